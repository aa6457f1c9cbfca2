"""The figures of some of a shadow's qubits, with no model of the state."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate
from ketlearn.state.shadows import direct, matched, populations, unitary, wide
from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.groups import group_of
from ketlearn.state.shadows.parities import MAX_PARITIES, Parities, have_room, string_means
from ketlearn.state.shadows.randomness import look_random, not_random
from ketlearn.state.vocabulary import QubitNames, Tensors, as_chain
from ketlearn.state.vocabulary.tensors import purity_of

_KEPT_APART = 2**20  # subsets times bases, past which Pauli bases that agree on these qubits are pooled
_PURE = 1 - 1e-9


class ReducedState:
    """What `Shadow.reduced` returns. Each figure is computed when first asked for, with its 95% interval.

    Args:
        grouped: The shots of those qubits.
        flips: Their readout errors.
        names: Their numbers or wires.
        visits: Returns the same shots with each visit to a basis apart, if their order is known.

    Attributes:
        qubits: The number of qubits.
    """

    def __init__(
        self,
        grouped: ShotsByBasis,
        flips: Flips,
        names: QubitNames,
        visits: Callable[[], ShotsByBasis] | None = None,
    ) -> None:
        self._visits = visits or (lambda: grouped)
        self._drawn, self._flips, self._names, self.qubits = grouped, flips, names, len(names)

    def __repr__(self) -> str:
        return f"ReducedState(qubits={self.qubits}, bases={len(self._drawn)})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.rho, dtype=dtype, copy=copy)

    @cached_property
    def random(self) -> bool:
        """Whether the bases look drawn evenly and independently, so that they can stand for all others."""
        return look_random(self._drawn)

    @cached_property
    def purity(self) -> Estimate:
        """tr ρ², from pairs of shots."""
        if not have_room(self._grouped):
            return wide.purity(self._if_random(), self._flips)
        if self._grouped.axes is None:
            return unitary.purity(self._parities())
        return matched.purity(self._parities(), self.random)

    @property
    def renyi(self) -> Estimate:
        """The second Rényi entropy, −log₂ tr ρ², in bits."""
        ends = self.purity.value, self.purity.high, self.purity.low
        return Estimate(*(0.0 - math.log2(end) if end else float(self.qubits) for end in ends))

    def fidelity(self, target: Any) -> Estimate:
        """Estimate the fidelity ⟨ψ|ρ|ψ⟩ to a pure state.

        Args:
            target: A state of these qubits, in any form that `Shadow.fidelity` takes.

        Returns:
            The fidelity, with its 95% interval.

        Raises:
            InputError: If the target is mixed or of another size, or the bases do not suit it.
        """
        found, alone = self._direct(target)
        if found is None:
            return self._from_all_strings(target)
        if alone or not have_room(self._grouped):
            return found
        return min(found, self._from_all_strings(target), key=lambda each: each.high - each.low)

    def direct_fidelity(self, target: Any) -> Estimate | None:
        """Estimate the fidelity to a stabiliser state, from bases that `fidelity_bases` drew for it.

        Args:
            target: As for `fidelity`.

        Returns:
            The fidelity, or None if the target is no stabiliser state or the bases were not drawn for it.
        """
        return self._direct(target)[0]

    def _direct(self, target: Any) -> tuple[Estimate | None, bool]:
        """Also say whether the shots have no other bases."""
        if (axes := self._drawn.axes) is None or (group := group_of(target, self._names)) is None:
            return None, False
        # A few of the group's bases may pass for random ones. Many random ones include some of the group's.
        if not (alone := all(map(group.coset, axes))) and self.random:
            return None, False
        return direct.fidelity(self._visits(), group, self._flips), alone

    def _from_all_strings(self, target: Any) -> Estimate:
        if not (self.random or have_room(self._grouped)):
            raise not_random(" For a stabiliser target, state.fidelity_bases draws bases that will do.")
        tensors = _pure(as_chain(target, self.qubits, self._names))
        if not have_room(self._grouped):
            return wide.fidelity(self._drawn, tensors, self._flips)
        if self._grouped.axes is None:
            return unitary.fidelity(self._parities(), tensors)
        return matched.fidelity(self._parities(), string_means(tensors), self.random)

    @cached_property
    def populations(self) -> dict[str, Estimate]:
        """⟨s|ρ|s⟩ for each string of bits s."""
        return populations.estimate(self._within_limits(), self._flips, self.random)

    @cached_property
    def rho(self) -> Complexes:
        """The density matrix nearest to the linear estimate. `state.fit` gives a more accurate one."""
        parities, dimension = self._parities(), 2**self.qubits
        means = (unitary if self._grouped.axes is None else matched).pauli_means(parities)
        return np.asarray(density.nearest(pauli.compose(means.reshape(dimension, -1) / dimension)))

    @cached_property
    def _grouped(self) -> ShotsByBasis:
        many = self._drawn.axes is not None and len(self._drawn) << self.qubits > _KEPT_APART
        return self._drawn.pooled() if many else self._drawn

    def _parities(self) -> Parities:
        grouped = self._within_limits()
        return Parities(self._if_random() if grouped.axes is None else grouped, self._flips)

    def _within_limits(self) -> ShotsByBasis:
        if not have_room(self._grouped):
            raise InputError(
                f"{self.qubits} qubits in {len(self._grouped):,} bases are past the limit of 12 qubits, or "
                f"of {MAX_PARITIES:,} outcomes. List fewer qubits."
            )
        return self._grouped

    def _if_random(self) -> ShotsByBasis:
        if not self.random:
            raise not_random()
        return self._drawn


def _pure(tensors: Tensors) -> Tensors:
    """Return a pure state's chain without Kraus indices, and refuse a mixed one."""
    if all(tensor.shape[2] == 1 for tensor in tensors):
        return tensors
    if purity_of(tensors) < _PURE:
        raise InputError(
            "The target is mixed, and the fidelity to it is not linear in the state. Give a pure target, or "
            "fit the state with state.fit."
        )
    # Any one string of Kraus indices that can occur gives the state itself.
    pure, carried = [], np.ones((1, 1))
    for tensor in tensors[::-1]:
        branches = tensor @ carried
        kraus = int(np.linalg.norm(branches.swapaxes(0, 2).reshape(tensor.shape[2], -1), axis=1).argmax())
        pure.append(tensor[:, :, kraus, None])
        carried = np.linalg.qr(branches[:, :, kraus].reshape(len(tensor), -1).T).R.T
        carried /= np.linalg.norm(carried)
    return as_chain(pure[::-1], len(tensors))
