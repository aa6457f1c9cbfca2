"""What to fix in a gate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.process.coherent import BestFidelity, NearestUnitary
from ketlearn.process.representations import Dims, choi_ket, string_names
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.curved import Curved
from ketlearn.state.estimators.result import Fit


@dataclass(frozen=True)
class VirtualZ(Estimate):
    """The process fidelity after the best Z rotation of each qubit, with the rotations that give it.

    Apply rz(before), then the gate, then rz(after), where rz(θ) = exp(-iθZ/2).

    Attributes:
        value: The fidelity.
        low: The lower end of its 95% interval.
        high: The upper end.
        before: In radians, for each qubit from the left. It is zero where a rotation afterwards does the
            same.
        after: In radians, for each qubit.
    """

    before: Reals = field(default_factory=lambda: np.zeros(0), compare=False)
    after: Reals = field(default_factory=lambda: np.zeros(0), compare=False)


@dataclass(frozen=True, eq=False)
class ErrorBudget:
    """A gate's infidelity to its target U, by cause. `Gate.errors` makes it.

    The gate is U, then the rotation exp(-i Σ_P θ_P P / 2) that fits best, then noise.

    Attributes:
        infidelity: 1 - F, for the process fidelity F.
        coherent: The part that undoing that rotation would remove: about Σ_P θ_P² / 4.
        incoherent: The part that no unitary would remove.
        hamiltonian: The largest θ_P in radians, by the name of P, such as "ZZ", the largest first.
        pauli: The largest chances that the noise applies each string, as twirling would leave them. All of
            them add up to `incoherent`.
        unitary: The unitary that is nearest to the gate, of shape (d, d).
    """

    infidelity: Estimate
    coherent: Estimate
    incoherent: Estimate
    hamiltonian: dict[str, Estimate]
    pauli: dict[str, Estimate]
    unitary: Complexes = field(repr=False)


class ChoiState(Protocol):
    """A Choi state whose linear figures have intervals: a `Fit`, or a tracker's at one moment."""

    @property
    def rho(self) -> Complexes: ...
    def fidelity(self, ket: Complexes, /) -> Estimate: ...
    def expect(self, observable: Complexes, /) -> Estimate: ...


def error_budget(
    state: ChoiState, curved: Callable[[Curved], Estimate], target: Complexes, dims: Dims, most: int
) -> ErrorBudget:
    """Return the budget of a Choi state, with at `most` so many terms of each kind.

    `curved` gives a figure of that state which is not linear.
    """
    nearest, names = NearestUnitary(state.rho, target, dims), string_names(dims)
    rates = np.vecdot(nearest.kets, nearest.kets @ state.rho.T).real
    angles = {names[k]: _angle(state, nearest, k) for k in _largest(np.abs(nearest.angles), most)}
    chances = {names[k]: state.fidelity(nearest.kets[k]) for k in _largest(rates, most)}
    return ErrorBudget(
        infidelity=state.fidelity(choi_ket(target)).scaled(-1, 1),
        coherent=curved(BestFidelity(nearest.unitary, target)),
        incoherent=curved(BestFidelity(nearest.unitary)).scaled(-1, 1),
        hamiltonian=dict(sorted(angles.items(), key=lambda term: -abs(term[1].value))),
        pauli=dict(sorted(chances.items(), key=lambda term: -term[1].value)),
        unitary=nearest.unitary,
    )


def virtual_z(state: Fit, target: Complexes, inputs: int) -> VirtualZ:
    """Return the best fidelity of a Choi state of qubits, of which so many are inputs."""
    found = state.fidelity(choi_ket(target), free="z")
    before, after = -found.angles[:inputs], -found.angles[inputs:]
    signs_in, signs_out = (
        1 - 2 * (np.arange(2**n) >> np.arange(n)[::-1, None] & 1) for n in (inputs, len(after))
    )
    for qubit, own in enumerate(signs_in):
        for other, theirs in enumerate(signs_out):
            for sign in (1, -1):
                if np.allclose(target * own, sign * theirs[:, None] * target):  # U Z = ±Z U
                    before[qubit], after[other] = 0, after[other] + sign * before[qubit]
    return VirtualZ(found.value, found.low, found.high, before, np.angle(np.exp(1j * after)))


def _angle(state: ChoiState, nearest: NearestUnitary, string: int) -> Estimate:
    """Return θ_P of the fitted matrix, with the interval of the unbiased sum of counts along its tangent.

    Positivity biases eigenvalues, and hardly eigenvectors. So this value has two thirds of the sum's error.
    """
    found, value = state.expect(nearest.tangent(string)), nearest.angles[string]
    return Estimate(float(np.fmin(np.fmax(value, found.low), found.high)), found.low, found.high)


def _largest(sizes: Reals, most: int) -> list[int]:
    return [int(k) + 1 for k in np.argsort(-sizes[1:], kind="stable")[:most]]
