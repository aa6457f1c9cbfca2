"""Shots in local bases on any number of qubits, and what they say with no model of the state."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, as_complexes, as_reals, describe_first
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.cells import shown
from ketlearn.state.counts import Counts
from ketlearn.state.estimate import Estimate
from ketlearn.state.formats.digits import LongLabels
from ketlearn.state.labels import AXES
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.records import Records
from ketlearn.state.shadows import dense, unitary
from ketlearn.state.shadows.bases import ShotsByBasis, bloch_vectors, distinct_rows
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.packed import Expectation, PackedShots
from ketlearn.state.shadows.randomness import look_random, not_random
from ketlearn.state.shadows.reduced import ReducedState
from ketlearn.state.shadows.table import as_digits
from ketlearn.state.vocabulary import QubitNames, listed, outcome_bits, pauli_terms
from ketlearn.state.vocabulary.observables import spelled

Subset = Iterable[Hashable] | int | None

_UNITARY = 5e-3  # the most that an entry of u u† may be off: files round to three or four decimals
_ON_AXIS = 1e-6  # the most that a direction may be off X, Y or Z, and be that axis


class Shadow:
    """Shots in local bases on any number of qubits: a classical shadow (Huang et al. 2020).

    Make one with a `from_` method or `read_shadow`. Its figures need no fit and no model of the state, and
    their intervals take the basis, not the shot, as the independent unit.

    Args:
        blocks: Rows whose outcomes are bits [row, qubit]. Their bases are axes in that shape, or else number
            the `unitaries`.
        names: The number or wire of each qubit, from left to right.
        first: The end at which `counts` and `reduced` put the first qubit of a list: "left" or "right".
        unitaries: Of shape (bases, qubits, 2, 2).

    Attributes:
        qubits: The number of qubits.
        shots: The number of shots.
        notes: What the reader of a file assumed, or did not use.

    Raises:
        InputError: If there are no shots, or the names do not fit.

    >>> shadow = Shadow.from_dict({"ZZX": {"000": 48, "111": 52}, "ZZY": {"011": 4}})
    >>> print(shadow.expect("Z0Z1"))
    0.923 [0.811, 0.970]
    >>> print(shadow.expect("XII"))
    0.000 [-1.000, 1.000] (no shot measured X0)
    """

    def __init__(
        self,
        blocks: Iterable[Records],
        names: Iterable[Hashable] | None = None,
        first: str = "left",
        *,
        unitaries: Complexes | None = None,
    ) -> None:
        self.notes: tuple[str, ...] = ()
        self._packed = None
        if unitaries is None:
            self._packed = PackedShots(map(self._noted, blocks))
            self.shots, self.qubits = self._packed.shots, self._packed.qubits
        else:
            rows: Any = Records.join(blocks)
            self.by_basis = ShotsByBasis.merged(unitaries, rows.basis, rows.outcome, rows.count)
            self.shots, self.qubits = int(rows.count.sum()), rows.qubits
        self.qubit_names = QubitNames(self.qubits, names, first)

    def _noted(self, rows: Records) -> Records:
        self.notes = tuple(dict.fromkeys(self.notes + rows.notes))
        return rows

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The number, or wire, of the qubit at each letter of a basis, from left to right."""
        return self.qubit_names.names

    @cached_property
    def by_basis(self) -> ShotsByBasis:
        """The shots, grouped by basis. Shots in the same basis are one group, wherever they stood."""
        assert self._packed
        return self._packed.by_basis()

    def __repr__(self) -> str:
        return f"Shadow(qubits={self.qubits}, shots={self.shots})"

    @classmethod
    def from_arrays(
        cls,
        bases: ArrayLike,
        outcomes: ArrayLike,
        counts: ArrayLike | None = None,
        *,
        names: Iterable[Hashable] | None = None,
        first: str = "left",
    ) -> Self:
        """Take shots in Pauli bases, row by row.

        Args:
            bases: Strings such as "XZ", or an array (rows, qubits) with 0, 1, 2 for X, Y, Z.
            outcomes: Strings such as "01", or an array (rows, qubits) of bits, with 0 for eigenvalue +1.
            counts: The shots of each row, if a row is not one shot.
            names: The number of each qubit, from left to right. By default the leftmost is 0.
            first: The end at which `counts` and `reduced` put the first qubit of a list. Qiskit's is "right".

        Returns:
            The shadow.

        Raises:
            InputError: If the arrays do not fit each other, or hold other values.
        """
        labels = LongLabels()
        axes = as_digits(bases, "bases", 3, labels)
        labels_are_text, labels.qubits = bool(labels.qubits), axes.shape[1]
        bits = as_digits(outcomes, "outcomes", 2, labels)
        if axes.shape != bits.shape:
            raise InputError(
                f"The bases have shape {axes.shape} and the outcomes {bits.shape}. Give a bit for each axis."
            )
        weights = None if counts is None else as_reals(counts, "The counts")
        if weights is not None:
            if weights.shape != axes.shape[:1]:
                raise InputError(
                    f"The counts have shape {weights.shape}. Give {len(axes)}: one for each row."
                )
            if (faulty := (weights < 0) | (weights != weights.round())).any():
                raise InputError(
                    f"The counts must be numbers of shots, but {describe_first(weights, faulty)}."
                )
        if names is None and not labels_are_text:
            names = range(axes.shape[1])
        count = np.ones(len(axes)) if weights is None else weights
        rows = Records(dims=(2,) * axes.shape[1], basis=cast(Any, axes), outcome=cast(Any, bits), count=count)
        return cls([rows], names, first)

    @classmethod
    def from_unitaries(
        cls, unitaries: ArrayLike, outcomes: ArrayLike, *, names: Iterable[Hashable] | None = None
    ) -> Self:
        """Take shots in any local bases, such as Haar-random ones.

        Args:
            unitaries: Of shape (bases, qubits, 2, 2). Each acts on its qubit before a measurement of Z. If
                they all turn X, Y or Z into ±Z, as Cliffords do, the shots are kept in those Pauli bases.
            outcomes: Bits of shape (bases, shots, qubits), or (bases, qubits) for one shot a basis.
            names: The number of each qubit. By default they count from 0.

        Returns:
            The shadow.

        Raises:
            InputError: If the shapes do not fit each other, or a matrix is not unitary.
        """
        gates = _as_unitaries(unitaries)
        bases, qubits = gates.shape[:2]
        given = outcomes if isinstance(outcomes, np.ndarray) else as_reals(outcomes, "The outcomes")
        if given.ndim not in (2, 3) or (len(given), given.shape[-1]) != (bases, qubits):
            raise InputError(
                f"The outcomes have shape {given.shape}. For these unitaries give bits [basis, shot, qubit], "
                f"of shape ({bases}, shots, {qubits})."
            )
        bits: Any = as_digits(given.reshape(-1, qubits), "outcomes", 2, LongLabels())
        basis, names = np.arange(bases).repeat(len(bits) // bases), range(qubits) if names is None else names
        directions = bloch_vectors(gates)
        if abs(directions - directions.round()).max() < _ON_AXIS:
            axes, against = abs(directions).argmax(axis=2).astype(np.uint8), directions.sum(axis=2) < 0
            return cls.from_arrays(axes[basis], bits ^ against[basis], names=names)
        first, which = distinct_rows(gates)
        rows = Records(dims=(2,) * qubits, basis=which[basis], outcome=bits, count=np.ones(len(bits)))
        return cls([rows], names, unitaries=gates[first])

    @classmethod
    def from_dict(
        cls, counts: Mapping[str, Mapping[Any, Any]], *, names: Iterable[Hashable] | None = None
    ) -> Self:
        """Take counts in Pauli bases.

        Args:
            counts: `{basis: {outcome: count}}`.
            names: As in `from_arrays`.

        Returns:
            The shadow.

        Raises:
            InputError: If the dictionary is not of that form.
        """
        if not isinstance(counts, Mapping) or not all(isinstance(row, Mapping) for row in counts.values()):
            raise InputError(
                f"The counts are {shown(counts)}. Give a dictionary like {{'XZ': {{'00': 48}}}}."
            )
        bases = [basis for basis, row in counts.items() for _ in row]
        keys = (key for row in counts.values() for key in row)
        outcomes = [hex(key) if isinstance(key, Integral) else str(key) for key in keys]
        return cls.from_arrays(
            bases, outcomes, [n for row in counts.values() for n in row.values()], names=names
        )

    def counts(self, qubits: Sequence[Hashable] | None = None) -> Counts:
        """Return the counts of a few qubits, to fit their reduced state.

        Args:
            qubits: By default all, which keep their names. The first that is listed becomes the leftmost
                letter. In a shadow from Qiskit, or one that was read with `zero="right"`, it becomes the
                rightmost, as it does in Qiskit.

        Returns:
            The counts, for `state.fit`.

        Raises:
            InputError: If a qubit is unknown or repeated, or there are more than 12.
        """
        places, names = self.qubit_names.part(qubits)
        check_qubits(len(places))
        if self._packed:
            counts = Counts.from_rows([self._packed.records(places)])
        else:
            counts = dense.to_counts(self.by_basis.on(places))
        return replace(counts, site_names=names)

    def reduced(self, qubits: Subset = None, *, readout: ReadoutLike | None = None) -> ReducedState:
        """Return the state of some qubits, with its purity, fidelities, populations and matrix.

        Args:
            qubits: By default all. They are ordered as in `counts`.
            readout: Of all the shadow's qubits: one 2x2 matrix M[measured, true] for all, one for each from
                left to right, or calibration counts `{prepared: {outcome: count}}`.

        Returns:
            The reduced state. Its figures are computed when first asked for.

        Raises:
            InputError: If a qubit is unknown or repeated, or the readout does not fit.
        """
        places, names = self.qubit_names.part(qubits)
        grouped = self.by_basis if places == list(range(self.qubits)) else self.by_basis.on(places)
        visits = (lambda: packed.by_basis(visits=True).on(places)) if (packed := self._packed) else None
        return ReducedState(grouped, Flips(readout, self.qubits).on(places), names, visits)

    def purity(self, qubits: Subset = None, *, readout: ReadoutLike | None = None) -> Estimate:
        """Estimate tr ρ² of some qubits, from pairs of shots (Brydges et al. 2019; Elben et al. 2020).

            tr ρ² = 2⁻ᵏ Σ_P ⟨P⟩²

        over the Pauli strings P of k qubits, with each square from the products of two different shots.

        Args:
            qubits: By default all. The error grows exponentially with their number.
            readout: As in `reduced`.

        Returns:
            The purity, with its 95% interval.

        Raises:
            InputError: As `reduced` does, or if the estimate needs random bases and these are not.
        """
        return self.reduced(qubits, readout=readout).purity

    def renyi(self, qubits: Subset = None, *, readout: ReadoutLike | None = None) -> Estimate:
        """Estimate the second Rényi entropy of some qubits, S₂ = −log₂ tr ρ².

        Args:
            qubits: By default all.
            readout: As in `reduced`.

        Returns:
            The entropy in bits, with its 95% interval.

        Raises:
            InputError: As `purity` does.
        """
        return self.reduced(qubits, readout=readout).renyi

    def fidelity(self, target: Any, qubits: Subset = None, *, readout: ReadoutLike | None = None) -> Estimate:
        """Estimate the fidelity to a pure state (Huang et al. 2020).

            ⟨ψ|ρ|ψ⟩ = 2⁻ᵏ Σ_P ⟨ψ|P|ψ⟩ ⟨P⟩

        Random bases say little of it past about 15 qubits. There, fit a chain. Or, for a stabiliser target,
        measure in the bases of `fidelity_bases`, which give it at any size (Flammia and Liu 2011).

        Args:
            target: A name such as "ghz" or "cluster"; a ket; tensors A[left, spin, kraus, right]; a circuit
                of Qiskit, PennyLane or Stim; a `graph_state`; stabiliser generators such as `["XX", "ZZ"]`;
                or a state of Qiskit or QuTiP.
            qubits: Those that the target is on, by default all. They are ordered as in `counts`.
            readout: As in `reduced`.

        Returns:
            The fidelity, with its 95% interval.

        Raises:
            InputError: As `purity` does, or if the target is mixed or of another size.
        """
        return self.reduced(qubits, readout=readout).fidelity(target)

    def populations(
        self, qubits: Subset = None, *, readout: ReadoutLike | None = None
    ) -> dict[str, Estimate]:
        """Estimate the chance ⟨s|ρ|s⟩ of each outcome along Z, on up to 12 qubits.

        Args:
            qubits: By default all. They are ordered as in `counts`.
            readout: As in `reduced`.

        Returns:
            An estimate for each string of bits.

        Raises:
            InputError: As `purity` does, or if there are too many qubits.
        """
        return self.reduced(qubits, readout=readout).populations

    @overload
    def expect(  # type: ignore[overload-overlap]
        self, observable: list[Any] | tuple[Any, ...], *, readout: ReadoutLike | None = None
    ) -> list[Expectation]: ...

    @overload
    def expect(self, observable: object, *, readout: ReadoutLike | None = None) -> Expectation: ...

    def expect(
        self, observable: object, *, readout: ReadoutLike | None = None
    ) -> Expectation | list[Expectation]:
        """Estimate an observable, or each of a list.

        A Pauli string's value is the mean parity of the shots whose basis matches it. In other bases it is
        Σ D z / Σ D², where z is a basis's mean parity, and D the product of its directions along the letters.

        Args:
            observable: "ZZI", "Z0Z1", a sum such as "0.5*Z0Z1 - X2" or `{"Z0Z1": 0.5}`, an operator of
                Qiskit, PennyLane or QuTiP, or a matrix. A bit for each qubit, such as "001", is the
                population of that outcome.
            readout: As in `reduced`.

        Returns:
            The mean with its 95% interval, or a list of them.

        Raises:
            InputError: If the observable cannot be read, or bases other than Pauli's are not random.
        """
        flips = None if readout is None else Flips(readout, self.qubits)
        if (several := listed(observable)) is not None:
            return [self._expect(each, flips) for each in several]
        return self._expect(observable, flips)

    def _expect(self, observable: object, flips: Flips | None) -> Expectation:
        if (bits := outcome_bits(observable, (2,) * self.qubits)) is not None:
            return self._population(bits, flips)
        terms = pauli_terms(observable, self.qubit_names)
        constant = terms.pop((), 0.0)
        if self._packed:
            found = self._packed.expect(terms, flips, self.qubit_names)
        elif self._random:
            mean = unitary.expectation(self.by_basis, terms, flips or Flips(None, self.qubits))
            found = Expectation(mean.value, mean.low, mean.high, self.shots)
        else:
            raise not_random()
        value, low, high = (constant + number for number in (found.value, found.low, found.high))
        return Expectation(value, low, high, found.shots, found.unmeasured)

    def _population(self, bits: list[int], flips: Flips | None) -> Expectation:
        along_z = self._packed.population(bits) if self._packed else None
        if along_z and flips is None:
            return along_z
        if self._packed and not along_z:
            every_z = spelled(
                tuple((place, AXES.index("Z")) for place in range(self.qubits)), self.qubit_names
            )
            return Expectation(0.5**self.qubits, 0.0, 1.0, 0, (every_z,))
        state = ReducedState(self.by_basis, flips or Flips(None, self.qubits), self.qubit_names)
        found = state.fidelity("".join(map(str, bits)))
        return Expectation(found.value, found.low, found.high, along_z.shots if along_z else self.shots)

    @cached_property
    def _random(self) -> bool:
        return look_random(self.by_basis)


def _as_unitaries(unitaries: ArrayLike) -> Complexes:
    """Return matrices that are unitary up to rounding, made exactly so."""
    gates = as_complexes(unitaries, "The unitaries")
    if gates.ndim != 4 or gates.shape[2:] != (2, 2) or not gates.size:
        raise InputError(f"The unitaries have shape {gates.shape}. Give an array [basis, qubit, 2, 2].")
    errors = abs(np.einsum("bqij,bqkj->bqik", gates, gates.conj()) - np.eye(2)).max(axis=(2, 3))
    if not errors.max() <= _UNITARY:
        basis, qubit = np.argwhere(~(errors <= _UNITARY))[0]
        raise InputError(
            f"The matrix of qubit {qubit} in basis {basis} is not unitary. Give the gates applied."
        )
    if errors.max() > 1e-12:
        left, _, right = np.linalg.svd(gates)
        return np.asarray(left @ right)
    return gates
