"""What a chain is fitted to: shots, their detectors, and the settings of the fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self, cast

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_CHAIN_BITS, MAX_CHAIN_BOND, MAX_CHAIN_QUBITS, check_qubits
from ketlearn.state.models.chain.shots import GROUPS, Blocks
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.readout import Readout
from ketlearn.state.records import Records
from ketlearn.state.shadows import Shadow
from ketlearn.state.shadows.bases import UNMEASURED, ShotsByBasis, distinct_rows
from ketlearn.state.vocabulary import as_chain
from ketlearn.state.vocabulary.qubits import Names

_FEWEST_SHOTS = 20 * GROUPS  # so that no group is empty
_NEGLIGIBLE = 1e-12  # a Schmidt weight of a target


@dataclass(frozen=True, eq=False)
class Experiment:
    """Shots that a chain can be fitted to.

    Attributes:
        shadow: The shots.
        readout: One matrix a qubit, if there is readout error.
        bond: The largest bond to allow.
        seed: Of everything random in the fit and its figures.
        searched: The shots that there were at the last search from scratch, if more have come since.

    Raises:
        InputError: If the shots are too many or too few, or leave a qubit out, or the bond is past the limit.
    """

    shadow: Shadow
    readout: Readout | None
    bond: int
    seed: int
    searched: int = 0

    def __post_init__(self) -> None:
        qubits = check_qubits(self.shadow.qubits, MAX_CHAIN_QUBITS, " for a chain. Fit stretches of it.")
        if not isinstance(self.bond, Integral) or not 1 <= self.bond <= MAX_CHAIN_BOND:
            raise InputError(
                f"bond is {self.bond!r}. Give a whole number from 1 to the limit of {MAX_CHAIN_BOND}."
            )
        if qubits < 2 or self.shadow.shots < _FEWEST_SHOTS:
            raise InputError(
                f"A chain needs at least 2 qubits and {_FEWEST_SHOTS} shots, and these are "
                f"{self.shadow.shots:,} shots of {qubits}. A Shadow's own estimates take any number."
            )
        if self.data.bits.size > MAX_CHAIN_BITS:
            raise InputError(
                f"{len(self.data.bits):,} different shots of {qubits} qubits are past the limit of "
                f"{MAX_CHAIN_BITS:,} bits for a chain. Give at most {MAX_CHAIN_BITS // qubits:,}."
            )
        if self.data.axes is not None and (idle := (self.data.axes == UNMEASURED).any(axis=0)).any():
            raise InputError(
                f"Some bases leave qubit {self.shadow.names[idle.argmax()]} unmeasured. A chain needs every "
                "qubit in every shot."
            )

    @property
    def data(self) -> ShotsByBasis:
        """The shots, grouped by basis."""
        return self.shadow.by_basis

    @cached_property
    def blocks(self) -> Blocks:
        """The shots, as the kernels take them."""
        blocks = Blocks.deal(self.data, self.random("deal"))
        return blocks.through(None if self.readout is None else self.readout.factors)

    def random(self, purpose: str) -> np.random.Generator:
        """Return a generator for one purpose, so that no figure depends on which were asked for before it."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def extended(self, more: Shadow) -> Self:
        """Return the experiment with further shots of the same qubits.

        Raises:
            InputError: If they are of other qubits.
        """
        if more.qubits != self.shadow.qubits or (more.qubit_names.given and more.names != self.shadow.names):
            raise InputError(
                f"The further shots are of {more.qubits} qubits from {more.names[0]} on, and the chain of "
                f"{self.shadow.qubits} from {self.shadow.names[0]} on. Give the same qubits, in that order."
            )
        old, new = self.data, more.by_basis
        pauli = old.axes is not None and new.axes is not None
        settings = np.concatenate([part.settings if pauli else part.unitaries for part in (old, new)])
        first, which = distinct_rows(settings)
        basis = which[np.append(old.basis, len(old) + new.basis)]
        data = ShotsByBasis.merged(
            settings[first], basis, np.vstack([old.bits, new.bits]), np.append(old.count, new.count)
        )
        return replace(
            self, shadow=shadow_of(data, self.shadow.qubit_names), searched=self.searched or self.shadow.shots
        )


def pure_target(target: Any, shadow: Shadow) -> Purification:
    """Return a target on a shadow's qubits, in canonical form.

    Raises:
        InputError: If it is mixed, or is not on those qubits.
    """
    goal = Purification.of(as_chain(target, shadow.qubits, shadow.qubit_names), least=_NEGLIGIBLE)
    if goal.kraus > 1:
        raise InputError("The target is a mixed state. A chain's fidelity needs a pure one.")
    return goal


def shadow_of(data: ShotsByBasis, names: Names = None) -> Shadow:
    """Return the shadow of shots that are grouped by basis."""
    basis = data.basis if data.axes is None else data.axes[data.basis]
    rows = Records(
        dims=(2,) * data.bits.shape[1], basis=cast(Any, basis), outcome=cast(Any, data.bits), count=data.count
    )
    return Shadow([rows], names, unitaries=data.settings if data.axes is None else None)
