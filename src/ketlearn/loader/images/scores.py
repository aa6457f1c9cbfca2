"""Judge drawn images by real ones that no generator saw."""

from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.io.images.collection import Pixels

_RIDGE = 0.02
_BLOCK = 4096


@dataclass(frozen=True)
class Score:
    """How some images compare with held-out real ones. Distances are Euclidean, between pixels.

    Attributes:
        accuracy: How often a kernel ridge classifier of the held-out images names the intended class.
        spread: The root mean square distance from a class's mean, over that of held-out images.
        distance: The mean distance to the nearest training image, over that of held-out images.
    """

    accuracy: float
    spread: float
    distance: float


class Judge:
    """A kernel ridge classifier and two yardsticks, all from held-out images of classes 0, 1, 2, ..."""

    def __init__(self, training: Pixels, held_out: Pixels, labels: Integers) -> None:
        self._training, self._held_out = training, held_out
        squares = _squared_distances(held_out, held_out)
        self._width = max(squares.mean() / 2, 1e-12)
        inverse = np.linalg.inv(np.exp(-squares / self._width) + _RIDGE * np.eye(len(labels)))
        wanted = np.eye(labels.max() + 1)[labels]
        self._weights = inverse @ wanted
        left_out = wanted - self._weights / inverse.diagonal()[:, None]  # each by a fit to all the others
        self.real = Score(float(np.mean(left_out.argmax(1) == labels)), 1.0, 1.0)
        self._spread, self._distance = _spread(held_out, labels), self._nearest(held_out)

    def score(self, images: Pixels, labels: Integers) -> Score:
        """Return the score of images that were meant to be of these classes."""
        votes = np.exp(-_squared_distances(images, self._held_out) / self._width) @ self._weights
        accuracy = float(np.mean(votes.argmax(1) == labels))
        return Score(accuracy, _spread(images, labels) / self._spread, self._nearest(images) / self._distance)

    def _nearest(self, images: Pixels) -> float:
        blocks = (self._training[start : start + _BLOCK] for start in range(0, len(self._training), _BLOCK))
        least = np.min([_squared_distances(images, block).min(1) for block in blocks], axis=0)
        return max(float(np.sqrt(least).mean()), 1e-6)


def _spread(images: Pixels, labels: Integers) -> float:
    each = [np.sqrt(images[labels == k].var(0, ddof=1).sum()) for k in np.unique(labels)]
    return max(float(np.mean(each)), 1e-6)


def _squared_distances(these: Pixels, those: Pixels) -> Reals:
    a, b = these.reshape(len(these), -1), those.reshape(len(those), -1)
    return np.asarray(np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 0), float)
