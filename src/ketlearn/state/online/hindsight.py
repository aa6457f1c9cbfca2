"""The best fixed state in hindsight, with a certificate, and the regret against it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import from_spectrum, nearest_spectrum
from ketlearn.state.online.effects import StackedEffects, as_outcomes, many_effects
from ketlearn.state.online.losses import Loss, as_loss, name_of
from ketlearn.state.online.settings import check_positive

# From each round's probability to a line that touches its loss from below: where, and at what slope.
Tangents: TypeAlias = Callable[[Reals], tuple[Reals, Reals]]

_STAGES, _STEPS = 30, 300


@dataclass(frozen=True)
class BestState:
    """The best fixed state that was found, with its certificate.

    Attributes:
        rho: The density matrix, of shape (d, d).
        loss: Its total loss.
        gap: No state has a total loss below `loss - gap`.
    """

    rho: Complexes = field(repr=False)
    loss: float
    gap: float


@dataclass(frozen=True)
class Regret:
    """How much more a learner lost than the best fixed state would have.

    Attributes:
        value: `loss - best.loss`. The truth is at most `best.gap` higher.
        loss: The learner's total loss.
        best: The best state in hindsight.
    """

    value: float
    loss: float
    best: BestState


def regret(
    predictions: ArrayLike, effects: ArrayLike, outcomes: ArrayLike, loss: str | Loss = "square"
) -> Regret:
    """Compare some predictions p with the best fixed state.

        regret = Σ_t loss(p_t, y_t) − min over ρ of Σ_t loss(tr(E_t ρ), y_t).

    Args:
        predictions: Of shape (T,), as `Learner.run` returns them.
        effects: Matrices of shape (T, d, d), or kets of shape (T, d).
        outcomes: From 0 to 1, of shape (T,).
        loss: "square", "absolute", "log" or a `Loss`.

    Returns:
        The regret, with both of its terms.

    Raises:
        InputError: If the shapes differ, or a value is out of range.

    >>> round(regret([0.5, 0.5], [[1, 0], [1, 0]], [1, 1], "absolute").value, 9)
    1.0
    """
    search = _Search(effects, outcomes, loss, 1e-6)
    checked = as_outcomes(predictions, search.outcomes.shape, "Predictions")
    total, best = float(search.loss.values(checked, search.outcomes).sum()), search.solve()
    return Regret(total - best.loss, total, best)


def best_state(
    effects: ArrayLike, outcomes: ArrayLike, loss: str | Loss = "square", *, tolerance: float = 1e-6
) -> BestState:
    """Find the state ρ with the least Σ_t loss(tr(E_t ρ), y_t).

    The search is accelerated projected gradient descent. Tangents to each round's loss add up to a linear
    loss, whose lowest eigenvalue bounds the least from below.

    Args:
        effects: Matrices of shape (T, d, d), or kets of shape (T, d).
        outcomes: From 0 to 1, of shape (T,).
        loss: "square", "absolute", "log" or a `Loss`.
        tolerance: The search ends once the gap is below this times (1 + the loss), or when its steps run out.

    Returns:
        The state, its loss and the gap.

    Raises:
        InputError: If the shapes differ, or a value is out of range.
    """
    return _Search(effects, outcomes, loss, check_positive(tolerance, "The tolerance")).solve()


class _Search:
    """Closes in on the least loss from both sides: from above with states, and from below with tangents."""

    def __init__(self, effects: ArrayLike, outcomes: ArrayLike, loss: str | Loss, tolerance: float) -> None:
        self.effects: StackedEffects = many_effects(effects)
        self.outcomes = as_outcomes(outcomes, self.effects.shape[:1])
        self.loss, self.tolerance = as_loss(loss), tolerance
        d = self.effects.rows.shape[1]
        self.rho, self.upper, self.lower = np.eye(d, dtype=complex) / d, np.inf, -np.inf

    def solve(self) -> BestState:
        rho = self.rho
        points, slopes = self._tangents(self.effects.probabilities(rho))
        # A linear loss is least on the lowest eigenvector of its gradient, which closes the gap at once.
        ket = np.linalg.eigh(self.effects.weighted_sum(slopes))[1][:, :1]
        if not any(self._closes(guess, points, slopes) for guess in (from_spectrum(np.ones(1), ket), rho)):
            tangents: Tangents = self._tangents
            width = 0.1 / np.abs(slopes).max()
            for _ in range(_STAGES):
                rho, slopes = self._descend(
                    rho, tangents, len(slopes) * np.abs(slopes).max() / self.tolerance
                )
                if self._closes(rho, *tangents(self.effects.probabilities(rho))):
                    break
                # A kink stalls the descent. The method of multipliers rounds it off, and keeps the optimum.
                tangents = partial(self._rounded_tangents, width, slopes)
                width *= 0.6
        return BestState(self.rho, self.upper, max(self.upper - self.lower, 0.0))

    def _closes(self, rho: Complexes, points: Reals, slopes: Reals) -> bool:
        """Take in a state and tangents, and say whether the bounds have met."""
        total = float(self.loss.values(self.effects.probabilities(rho).clip(0, 1), self.outcomes).sum())
        if total < self.upper:
            self.rho, self.upper = rho, total
        intercept = self.loss.values(points, self.outcomes).sum() - slopes @ points
        self.lower = max(
            self.lower, float(intercept + np.linalg.eigvalsh(self.effects.weighted_sum(slopes))[0])
        )
        return self.upper - self.lower <= self.tolerance * (1 + abs(self.upper))

    def _tangents(self, probabilities: Reals) -> tuple[Reals, Reals]:
        points = probabilities.clip(0, 1)
        return points, self.loss.slopes(points, self.outcomes)

    def _rounded_tangents(
        self, width: float, multipliers: Reals, probabilities: Reals
    ) -> tuple[Reals, Reals]:
        """Return the tangents at the z in [0, 1] that minimises loss(z) + (z - target)² / (2 width)."""
        targets = probabilities + width * multipliers
        if name_of(self.loss) == "absolute":
            points = (targets - (targets - self.outcomes).clip(-width, width)).clip(0, 1)
        else:
            points = np.full(len(targets), 0.5)
            for halving in range(2, 52):
                points += (
                    np.sign(targets - points - width * self.loss.slopes(points, self.outcomes)) / 2**halving
                )
        return points, (targets - points) / width

    def _descend(self, rho: Complexes, tangents: Tangents, steepest: float) -> tuple[Complexes, Reals]:
        """Run accelerated projected gradient descent, and return its last state and slopes."""
        now = self.effects.probabilities(rho)
        ahead, predicted, age = rho, now, 0
        slopes = tangents(now)[1]
        curvature = np.abs(slopes).sum() / len(rho) + 1 / steepest
        for count in range(1, _STEPS + 1):
            gradient = self.effects.weighted_sum(slopes)
            while True:
                state = from_spectrum(*nearest_spectrum(ahead - gradient / curvature))
                reached, move = self.effects.probabilities(state), state - ahead
                points, final = tangents(reached)
                length = np.vdot(move, move).real
                if length < 1e-26 or curvature > steepest:
                    return state, final
                if (final - slopes) @ (reached - predicted) <= curvature * length:
                    break
                curvature *= 2
            if count % 10 == 0 and self._closes(state, points, final):
                break
            age = 0 if np.vdot(move, state - rho).real < 0 else age + 1
            momentum = age / (age + 3)
            ahead, predicted = state + momentum * (state - rho), reached + momentum * (reached - now)
            rho, now, slopes, curvature = state, reached, tangents(predicted)[1], curvature * 0.9
        return state, final
