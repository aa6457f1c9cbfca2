"""How near to the data a run has come."""

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.distances import kl

_WINDOW = 50  # steps
_PROGRESS = 0.8  # a window that leaves more than this share of the distance has stalled
_NEAR = 5e-4  # below this, a stall is the players' jitter, which the falling rates will cure


class BestSoFar:
    """Keeps the angles nearest to the data. Hellinger's distance, unlike KL, sees mass in empty bins."""

    def __init__(self, target: Reals) -> None:
        self._target, self._roots, self.least, self.kl = target, np.sqrt(target), np.inf, np.inf
        self._window: list[float] = []
        self._before = np.inf

    def note(self, angles: Reals, probabilities: Reals, step: int) -> None:
        """Take note of a step."""
        gap = np.sqrt(probabilities) - self._roots
        self._window.append(distance := float(gap @ gap))
        if distance < self.least:
            self.least, self.angles, self.step = distance, angles.copy(), step
            self.kl = kl(self._target, probabilities)

    def beats(self, other: "BestSoFar") -> bool:
        """Say whether these angles are nearer to the data than another's, by both measures."""
        return self.least < other.least and self.kl < other.kl

    def trapped(self) -> bool:
        """Say whether the run has stalled far from the data, as it does when amplitudes have wrong signs."""
        if len(self._window) < _WINDOW:
            return False
        least, self._window = min(self._window), []
        stalled = least > max(_PROGRESS * self._before, _NEAR)
        self._before = np.inf if stalled else least
        return stalled
