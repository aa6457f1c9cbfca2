"""Quasi-Newton ascent of a likelihood, on a factor of the state.

The state is X = sum of |a><a| over the rows a of a factor, so it stays positive with no eigensolve. The
loss is tr X - sum f log p(X), whose gradient on a row is (I - R) a. Only gradients are used: the loss
itself would need a logarithm of every outcome, and loses its last digits long before the certificate does.
Under a constraint, each step starts by retracting the factor onto it, and R includes its multiplier: this is
L-BFGS on a manifold, in the factored form of Burer and Monteiro 2003.
"""

from functools import cached_property

from ketlearn.core import threads
from ketlearn.core.devices import Array, identity, namespace, on_host
from ketlearn.state.estimators import lbfgs
from ketlearn.state.measurements import Ratio
from ketlearn.state.measurements.gradients import Gradient
from ketlearn.state.models.density import UNCONSTRAINED, DensityMatrix


class Ascent:
    """The steps from one factor. `ratio` maps X to R.

    Steps use `gradient` in its place where that is quicker. X and R are then built only when asked for.
    """

    def __init__(
        self,
        ratio: Ratio,
        factor: Array,
        scale: float = 0.3,
        gradient: Gradient | None = None,
        model: DensityMatrix = UNCONSTRAINED,
    ) -> None:
        xp, device = namespace(factor), factor.device
        self._ratio_of, self._real, self._model = ratio, xp.float64, model
        self._gradient = gradient and gradient.at_rank(len(factor))
        self._identity = None if self._gradient else identity(factor.shape[1], factor)
        self.factor = xp.empty(factor.shape, dtype=factor.dtype, device=device)
        self.factor[:] = factor
        self._rows = self.factor.view(self._real)
        self._point = self._rows.ravel()
        pair = self._gradient.dtype if self._gradient else factor.dtype
        self._vectors = xp.zeros((lbfgs.ROWS, *factor.shape), dtype=pair, device=device)
        self._memory = self._vectors.view(self._vectors.real.dtype).reshape(lbfgs.ROWS, -1)
        self._held, self._pairs = xp.zeros(lbfgs.NUMBERS + len(factor), dtype=self._real, device=device), 0
        self._held[lbfgs.SCALE] = self._held[lbfgs.TYPICAL] = scale
        self._advance = lbfgs.compiled_advance if on_host(factor) else lbfgs.advance

    @property
    def scale(self) -> float:
        """The inverse of the curvature that recent steps met."""
        return float(self._held[lbfgs.TYPICAL])

    @property
    def slack(self) -> float:
        """The typical size of I - R."""
        return float(self._held[lbfgs.SLACK])

    @property
    def before(self) -> Array:
        """The factor, as it was before the last move."""
        return self.factor - lbfgs.last_move(self._vectors, self._pairs)

    @cached_property
    def state(self) -> Array:
        """X, as it was before the last move."""
        before = self.before
        return threads.product(before.T, before.conj())

    @cached_property
    def ratio(self) -> Array:
        """R, as it was before the last move."""
        return self._ratio_of(self.state)

    def certificate(self) -> float:
        """Return the model's bound on the gap for each count, at `state`."""
        return self._model.certificate(self.state, self.ratio)

    def is_within(self, goal: float) -> bool:
        """Return whether that bound is at most `goal`, which is quicker to tell."""
        return self._model.is_within(self.state, self.ratio, goal)

    def step(self) -> float:
        """Move the factor.

        Returns the typical size of R - I on the state's support, or infinity if the last move overshot.
        """
        if self._gradient is None:
            self._model.retract(self.factor)
            self.state = threads.product(self.factor.T, self.factor.conj())
            self.ratio = self._model.with_multiplier(self.state, self._ratio_of(self.state))
            slack = self._identity - self.ratio
            gradient = threads.product(self.factor, slack.T)
        else:
            vars(self).pop("state", None)
            vars(self).pop("ratio", None)
            gradient, slack = self._gradient(self.factor)
        gradient, slack = gradient.ravel().view(self._memory.dtype), slack.ravel().view(self._real)
        residual, self._pairs = self._advance(
            self._rows, self._point, gradient, slack, self._memory, self._held, self._pairs
        )
        if self._gradient is not None:
            self._gradient.follow(residual, self.factor)
        return residual
