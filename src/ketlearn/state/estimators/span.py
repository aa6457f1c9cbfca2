"""Which directions of the state a measurement sees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes
from ketlearn.core.devices import Array
from ketlearn.state.estimators.design import Design
from ketlearn.state.estimators.likelihood import Likelihood

_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Span:
    """The span of the measured effects. `hidden[z, x]` marks the Pauli strings that lie outside it."""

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
        outside = observable if self.design is None else _outside(self.likelihood, self.design, observable)
        return bool(np.abs(pauli.decompose(outside)[self.hidden]).max() <= _ROUNDING * _size(observable))

    def hidden_purity(self, rho: Complexes) -> float:
        """Return the part of tr rho² that lies in the hidden strings."""
        return float(np.square(pauli.decompose(rho)[self.hidden]).sum()) / len(rho)


def span_of(likelihood: Likelihood) -> Span:
    """Find the span from the bases, or else from the part of a generic matrix that no effect reaches."""
    if likelihood.coverage is not None:
        return Span(likelihood, likelihood.coverage == 0, None)
    design = Design(likelihood)
    probe = pauli.compose(np.random.default_rng(0).normal(size=2 * (likelihood.dimension,)))
    residual = pauli.decompose(_outside(likelihood, design, probe)) / likelihood.dimension
    return Span(likelihood, np.abs(residual) > _ROUNDING, design)


def _outside(likelihood: Likelihood, design: Design, observable: Complexes) -> Array:
    return observable - likelihood.measurement.combine(
        design.weights(observable, exact=True) * likelihood.rates
    )


def _size(observable: Complexes) -> float:
    return float(np.abs(pauli.decompose(observable)).max())
