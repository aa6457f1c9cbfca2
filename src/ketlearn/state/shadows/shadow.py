"""Shots in Pauli bases, packed so that one pass over a few bytes finds those that measured a string."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ketlearn.core.arrays import Complexes, Integers, Reals, as_complexes, as_reals, describe_first
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.cells import Cells, RowError, shown
from ketlearn.state.counts import Counts
from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import AXES
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.records import Records
from ketlearn.state.shadows.bases import UNMEASURED, ShotsByBasis, distinct_rows
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.intervals import PHANTOMS, reaches, sign_interval
from ketlearn.state.shadows.table import Digits, LongLabels
from ketlearn.state.vocabulary import Pauli, QubitNames, listed, outcome_bits, pauli_terms
from ketlearn.state.vocabulary.observables import spelled

_BIT = 3  # the plane of the outcomes, after those of the three axes
_PLANES = np.arange(_BIT, dtype=np.uint8)[:, None, None]
_SIGNS = np.array([1.0, -1.0])
_PACKED_AT_ONCE = 2**12  # rows, so that transposing them stays in the cache


@dataclass(frozen=True)
class Expectation(Estimate):
    """An estimate, with the shots that matched its rarest term, and the terms that no shot matched."""

    shots: int = 0
    unmeasured: tuple[str, ...] = ()

    def __str__(self) -> str:
        more = f" and {len(self.unmeasured) - 3:,} more" if len(self.unmeasured) > 3 else ""
        note = f" (no shot measured {', '.join(self.unmeasured[:3])}{more})" if self.unmeasured else ""
        return super().__str__() + note

    def to_json(self) -> dict[str, Any]:
        """Return the fields by name."""
        return vars(self) | {"unmeasured": list(self.unmeasured)}


class Shadow:
    """Shots in Pauli bases on any number of qubits. Make one with a `from_` method or `read_shadow`.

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
        if first not in ("left", "right"):
            raise InputError(f"first is {shown(first)}. Give left or right.")
        self._first = first
        planes, sizes = [], []
        self._unitaries = unitaries
        if unitaries is not None:
            joined: Any = Records.join(blocks)
            self.by_basis = ShotsByBasis.merged(unitaries, joined.basis, joined.outcome, joined.count)
            self.shots, self.qubits = int(joined.count.sum()), joined.qubits
            self._qubits = QubitNames(self.qubits, names)
            return
        for block in blocks:
            axes, bits, counts = cast(Any, (block.basis, block.outcome, block.count))
            if not counts.all():
                axes, bits, counts = axes[counts > 0], bits[counts > 0], counts[counts > 0]
            for start in range(0, len(axes), _PACKED_AT_ONCE):
                rows = slice(start, start + _PACKED_AT_ONCE)
                planes.append(_pack(axes[rows], bits[rows]))
                some = None if (counts[rows] == 1).all() else counts[rows]
                sizes.append((len(axes[rows]), some))
        total = sum(size if counts is None else counts.sum() for size, counts in sizes)
        if not 0 < total < 1e15:
            raise InputError(f"There are {total:g} shots. Give at least one, and under 1e15.")
        self.shots = int(total)
        # [X, Y, Z or bit; place; row / 8]. The rows that fill out a block's last byte match no axis.
        self._planes: NDArray[np.uint8] = np.concatenate(planes, axis=2)
        self._counts: Reals | None = None
        if any(counts is not None for _, counts in sizes):
            self._counts = np.concatenate(
                [np.append(np.ones(size) if c is None else c, np.zeros(-size % 8)) for size, c in sizes]
            )
        self.qubits = self._planes.shape[1]
        self._qubits = QubitNames(self.qubits, names)

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The number, or wire, of the qubit at each letter of a basis, from left to right."""
        return self._qubits.names

    @property
    def qubit_names(self) -> QubitNames:
        """The same, in the form that lines up observables and targets with the letters."""
        return self._qubits

    @cached_property
    def by_basis(self) -> ShotsByBasis:
        """The shots, grouped by basis. Shots in the same Pauli basis are one group, wherever they stood."""
        x, y, z, bits = (np.unpackbits(plane, axis=1).T for plane in self._planes)
        measured = x | y | z
        axes = UNMEASURED * (1 - measured) + y + 2 * z
        first, basis = distinct_rows(axes)
        count = measured.any(axis=1) * (1.0 if self._counts is None else self._counts)
        return ShotsByBasis.merged(axes[first], basis, bits & measured, count)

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
        """Take a basis and an outcome for each row, and its count if a row is not one shot.

        Both are either strings, such as "XZ" and "01", or arrays [row, qubit] with 0, 1, 2 for X, Y, Z and
        with bits. `names` numbers the qubits from left to right. By default the leftmost is 0. `first` is
        the end at which the method `counts` puts the first qubit of a list: "right" is Qiskit's way.
        """
        labels = LongLabels()
        axes = _digits(bases, "bases", 3, labels)
        labels_are_text, labels.qubits = bool(labels.qubits), axes.shape[1]
        bits = _digits(outcomes, "outcomes", 2, labels)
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
        """Take shots in any local bases."""
        gates = as_complexes(unitaries, "The unitaries")
        bases, shots, qubits = np.shape(outcomes)
        bits: Any = _digits(np.reshape(outcomes, (-1, qubits)), "outcomes", 2, LongLabels())
        basis = np.arange(bases).repeat(shots)
        rows = Records(dims=(2,) * qubits, basis=basis, outcome=bits, count=np.ones(len(bits)))
        return cls([rows], range(qubits) if names is None else names, unitaries=gates)

    @classmethod
    def from_dict(
        cls, counts: Mapping[str, Mapping[Any, Any]], *, names: Iterable[Hashable] | None = None
    ) -> Self:
        """Take `{basis: {outcome: count}}`."""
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

        The first that is listed becomes the leftmost letter. In a shadow from Qiskit, or one that was read
        with `zero="right"`, it becomes the rightmost, as it does in Qiskit.
        """
        places = range(self.qubits) if qubits is None else [self._qubits.place(name) for name in qubits]
        if qubits is not None and self._first == "right":
            places = places[::-1]
        if len(set(places)) < check_qubits(len(places)):
            raise InputError(f"The qubits are {shown(qubits)}. List each once.")
        planes = self._planes[:, places]
        measured = _unpack(np.bitwise_and.reduce(planes[0] | planes[1] | planes[2]))
        basis, outcome = np.zeros((2, len(measured)), np.int64)
        for _, y, z, bit in planes.swapaxes(0, 1):
            basis, outcome = 3 * basis + (np.unpackbits(y) + 2 * np.unpackbits(z)), 2 * outcome + _unpack(bit)
        basis, outcome = basis[measured], outcome[measured]
        count = np.ones(len(basis)) if self._counts is None else self._counts[measured]
        rows = Records(dims=(2,) * len(places), basis=basis, outcome=outcome, count=count, marginal=True)
        return Counts.from_rows([rows])

    @overload
    def expect(  # type: ignore[overload-overlap]
        self, observable: list[Any] | tuple[Any, ...], *, readout: ReadoutLike | None = None
    ) -> list[Expectation]: ...

    @overload
    def expect(self, observable: object, *, readout: ReadoutLike | None = None) -> Expectation: ...

    def expect(
        self, observable: object, *, readout: ReadoutLike | None = None
    ) -> Expectation | list[Expectation]:
        """Estimate an observable, or each of a list, from the mean of the shots that match each term.

        An observable is "ZZI", "Z0Z1", a sum such as "0.5*Z0Z1 - X2" or `{"Z0Z1": 0.5}`, or an operator of
        Qiskit or PennyLane. A bit for each qubit, such as "001", is the population of that outcome.
        `readout` is one 2x2 matrix a qubit, from left to right, or calibration counts.
        """
        flips = None if readout is None else Flips(readout, self.qubits)
        if (several := listed(observable)) is not None:
            return [self._expect(each, flips) for each in several]
        return self._expect(observable, flips)

    def _expect(self, observable: object, flips: Flips | None) -> Expectation:
        if (bits := outcome_bits(observable, (2,) * self.qubits)) is not None:
            return self._population(bits, flips)
        terms = pauli_terms(observable, self._qubits)
        constant = terms.pop((), 0.0)
        if len(terms) == 1 and flips is None:
            ((pauli, weight),) = terms.items()
            matched, odd = self._match(pauli)
            if shots := self._tally(matched):
                minus = self._tally(matched & odd)
                low, high = sorted(constant + weight * end for end in sign_interval(minus, shots))
                return Expectation(constant + weight * (1 - 2 * minus / shots), low, high, int(shots))
        return self._sum(constant, terms, flips)

    def _population(self, bits: list[int], flips: Flips | None) -> Expectation:
        """Return the share of the shots with Z on every qubit that gave these bits."""
        if flips is not None:
            raise InputError("A population is not corrected for readout. Fit shadow.counts() with readout=.")
        every_z = tuple((place, AXES.index("Z")) for place in range(self.qubits))
        matched = self._match(every_z)[0]
        if not (shots := self._tally(matched)):
            return Expectation(0.5**self.qubits, 0.0, 1.0, 0, (spelled(every_z, self._qubits),))
        wanted = 0xFF * np.array(bits, np.uint8)[:, None]
        others = self._tally(matched & np.bitwise_or.reduce(self._planes[_BIT] ^ wanted))
        low, high = ((1 + end) / 2 for end in sign_interval(others, shots))
        return Expectation(1 - others / shots, low, high, int(shots))

    def _sum(self, constant: float, terms: dict[Pauli, float], flips: Flips | None) -> Expectation:
        """Terms that share a shot err together, so errors are added shot by shot before they are squared."""
        # What each shot added to the error, and how far shots like it would pull the sum if they went wrong.
        errors, downs, ups = np.zeros((3, 8 * self._planes.shape[2]))
        whole, rest = np.zeros((2, self.qubits))
        total, span, unknown, fewest, unmeasured = 0.0, 0.0, 0.0, float(self.shots), []
        for pauli, weight in terms.items():
            matched, odd = self._match(pauli)
            rows = _unpack(matched).nonzero()[0]
            counts = np.ones(len(rows)) if self._counts is None else self._counts.take(rows)
            shots = float(len(rows) if self._counts is None else counts.sum())
            fewest = min(fewest, shots)
            if not shots:
                unknown += abs(weight)
                unmeasured.append(spelled(pauli, self._qubits))
                continue
            if flips is None:
                values, largest = (weight * _SIGNS).take(np.unpackbits(odd).take(rows)), abs(weight)
            else:
                places = [place for place, _ in pauli]
                scores = np.array([flips.scores[place].take(self._bits(place, rows)) for place in places])
                values = weight * scores.prod(axis=0)
                largest = abs(weight) * np.abs(flips.scores[places]).max(axis=1).prod()
                whole[places] += values @ counts / shots
                rest[places] += values / scores @ counts / shots
            mean = float(values @ counts) / shots
            total, span = total + mean, span + abs(weight)
            # One shot shows no spread. Its distance from zero overstates the spread, which is safe.
            errors[rows] += (values - mean) / (shots * (shots - 1)) ** 0.5 if shots > 1 else values
            share = PHANTOMS / (shots + PHANTOMS)
            downs[rows] += share * (largest + mean)
            ups[rows] += share * (largest - mean)
        squares = errors**2 if self._counts is None else self._counts * errors**2
        variance = float(squares.sum()) + (flips.variance(whole, rest) if flips else 0)
        down, up = reaches(variance, float(squares @ errors))
        down, up = max(down, float(downs.max())), max(up, float(ups.max()))
        # Undoing readout error can overshoot what any state gives. The interval then starts from the edge.
        value = min(max(total, -span), span)
        low, high = max(value - down, -span) - unknown, min(value + up, span) + unknown
        return Expectation(constant + value, constant + low, constant + high, int(fewest), tuple(unmeasured))

    def _match(self, pauli: Pauli) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return, packed, which rows measured a string, and which have an odd number of ones on it."""
        (place, axis), planes = pauli[0], self._planes
        matched, odd = planes[axis, place], planes[_BIT, place]
        for place, axis in pauli[1:]:
            matched, odd = matched & planes[axis, place], odd ^ planes[_BIT, place]
        return matched, odd

    def _tally(self, packed: NDArray[np.uint8]) -> float:
        if self._counts is None:
            return float(np.count_nonzero(np.unpackbits(packed)))
        return float(self._counts.compress(_unpack(packed)).sum())

    def _bits(self, place: int, rows: Integers) -> NDArray[np.uint8]:
        return np.unpackbits(self._planes[_BIT, place]).take(rows)


def _pack(axes: Digits, bits: Digits) -> NDArray[np.uint8]:
    flags = np.empty((_BIT + 1, *axes.shape[::-1]), np.bool_)
    np.equal(np.ascontiguousarray(axes.T), _PLANES, out=flags[:_BIT])
    flags[_BIT] = bits.T.view(np.bool_)
    return np.packbits(flags, axis=2)


def _unpack(packed: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.unpackbits(packed).view(np.bool_)


def _digits(values: Any, what: str, base: int, labels: LongLabels) -> Digits:
    """Return strings, or rows of numbers below `base`, as digits."""
    if (
        isinstance(values, str)
        or not isinstance(values, Collection)
        or not (np.iterable(values) and len(values))
    ):
        raise InputError(f"The {what} are {shown(values)}. Give a list or an array, with one for each shot.")
    if isinstance(next(iter(values)), str):
        cells = Cells(values.tolist() if isinstance(values, np.ndarray) else list(values))
        try:
            return np.asarray(labels.basis_cells(cells) if base == 3 else labels.outcome_cells(cells))
        except RowError as error:
            raise InputError(f"Row {error.row}: {error}") from None
    whole = isinstance(values, np.ndarray) and values.dtype.kind in "biu"
    array = np.asarray(values) if whole else as_reals(values, f"The {what}")
    if array.ndim != 2 or not array.size:
        raise InputError(f"The {what} have shape {array.shape}. Give an array [shot, qubit], or strings.")
    if array.min() < 0 or array.max() >= base or not (whole or np.array_equal(array, array.round())):
        allowed = "0, 1 or 2 for X, Y or Z" if base == 3 else "bits, with 0 for eigenvalue +1"
        fault = describe_first(array, ~np.isin(array, range(base)))
        raise InputError(f"The {what} must be {allowed}, but {fault}.")
    return array.view(np.uint8) if array.itemsize == 1 else array.astype(np.uint8)
