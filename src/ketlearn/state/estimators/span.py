"""Which directions of the state a measurement sees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes
from ketlearn.core.devices import Array
from ketlearn.state.estimators.design import Design
from ketlearn.state.estimators.likelihood import Likelihood

_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Span:
    """The span of the measured effects. `hidden[z, x]` marks the free strings that lie outside it."""

    likelihood: Likelihood
    hidden: NDArray[np.bool_]
    design: Design | None

    @property
    def complete(self) -> bool:
        """Whether the counts determine every state."""
        return not self.hidden.any()

    def holds(self, observable: Complexes) -> bool:
        """Whether the counts determine the expectation of an observable, with no appeal to positivity."""
        if self.complete:
            return True
        if self.hidden[0, 0]:  # the trace itself, and so the intensity, is unknown
            return False
        whole = outside = np.abs(self.likelihood.operators.decompose(observable))
        if self.design is not None:
            outside = np.abs(
                self.likelihood.operators.decompose(_outside(self.likelihood, self.design, observable))
            )
        return bool(outside.max(where=self.hidden, initial=0) <= _ROUNDING * whole.max())

    def hidden_direction(self, rng: np.random.Generator) -> Complexes:
        """Return a random Hermitian matrix that no count responds to."""
        matrix = self.likelihood.operators.compose(rng.normal(size=self.hidden.shape) * self.hidden)
        return np.asarray(matrix if self.design is None else _outside(self.likelihood, self.design, matrix))


def span_of(likelihood: Likelihood) -> Span:
    """Find the span from the bases, or else from the part of a generic matrix that no effect reaches."""
    if likelihood.coverage is not None:
        return Span(likelihood, likelihood.coverage == 0, None)
    operators, fixed = likelihood.operators, likelihood.model.fixed
    probe = operators.compose(np.random.default_rng(0).normal(size=2 * (likelihood.dimension,)))
    for diagonal in (False, True):  # the first is quick, and only the second names the right strings
        design = Design(likelihood, diagonal=diagonal)
        residual = operators.decompose(_outside(likelihood, design, probe)) / likelihood.dimension
        hidden = (np.abs(residual) > _ROUNDING) & (fixed is None or ~fixed)
        if not hidden.any() or likelihood.observed.ndim == 1:
            break
    return Span(likelihood, hidden, design)


def _outside(likelihood: Likelihood, design: Design, observable: Complexes) -> Array:
    return observable - likelihood.measurement.combine(
        design.weights(design.strings.decompose(observable), exact=True) * likelihood.rates
    )
