"""Counts, pooled by outcome, with the measurement that gave them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ketlearn.core.arrays import Complexes, Integers, Reals, as_complexes, as_reals, describe_first
from ketlearn.core.density import is_positive
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_outcomes, qubits_of
from ketlearn.state.formats.mapping import plain_table, rows_from_dict
from ketlearn.state.labels import AXES, basis_labels, circular_note, from_digits, parse_words, polarisations
from ketlearn.state.measurement import Effects, Kets, Measurement, PauliBases
from ketlearn.state.pooling import pool
from ketlearn.state.records import Records
from ketlearn.state.repeats import Repeats

_CHUNK = 2**14  # entries that stay in cache
_NOT_PROBABILITIES = "shots is for probabilities in Pauli bases. Leave it out for counts."


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """How often each outcome of a measurement was seen. Make one with a `from_` method or `read_counts`.

    Without `exposure`, each row of `observed` holds the shots of one basis. With it, each entry is Poisson
    with mean intensity * exposure * probability + accidentals, for one unknown intensity.
    """

    measurement: Measurement
    observed: Reals
    exposure: Reals | None = None
    accidentals: Reals | None = None
    has_shots: bool = True  # false when probabilities were given in place of counts
    notes: tuple[str, ...] = ()  # what was assumed on the way in
    repeats: Repeats | None = None  # the counts of each sweep, if Pauli bases were listed more than once
    order: Reals | None = None  # rises with the place at which each basis or projector was listed, if known

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return self.measurement.qubits

    @property
    def total(self) -> float:
        """The sum of all counts."""
        return float(self.observed.sum())

    @property
    def bases(self) -> list[str]:
        """The label of each row of `observed`, for counts in Pauli bases."""
        if not isinstance(self.measurement, PauliBases):
            raise InputError("These counts are of general effects, and have no Pauli bases.")
        return basis_labels(self.measurement.bases, self.qubits)

    def __repr__(self) -> str:
        return f"Counts(qubits={self.qubits}, outcomes={self.observed.size}, total={self.total:g})"

    @classmethod
    def from_dict(
        cls, counts: Mapping[str, Any], *, shots: float | None = None, bits: Sequence[int] | None = None
    ) -> Self:
        """Take `{basis: {outcome: count}}`. Outcomes that are left out did not occur.

        Keys may be Qiskit's, with spaces or in hex. Where they hold more bits than the basis has letters,
        `bits` names the classical bit of each letter, with bit 0 rightmost as in Qiskit.

        >>> Counts.from_dict({"XZ": {"00": 480, "11": 520}})
        Counts(qubits=2, outcomes=4, total=1000)
        """
        if bits is None and isinstance(counts, dict):
            with suppress(InputError):  # the rows say better what is wrong, and where
                measurement, place = _place_bases(counts)
                if (table := plain_table(counts, measurement.qubits)) is not None:
                    return cls._of_table(measurement, table, place)._finish(shots, _Fractions().see(table))
        return cls.from_rows([rows_from_dict(counts, bits=bits)], shots=shots)

    @classmethod
    def from_table(cls, bases: Iterable[str], table: ArrayLike, *, shots: ArrayLike | None = None) -> Self:
        """Take `table[basis, outcome]`. For probabilities, give the `shots` of all or of each basis.

        A basis may be listed once for each sweep. A fit then tests the sweeps against each other.
        """
        measurement, place = _place_bases(bases)
        observed = _amounts(table, "The counts", (len(place), 2**measurement.qubits), broadcast=False)
        entries = _Fractions().see(observed)
        if shots is not None:
            each = _amounts(shots, "The shots", (len(place),))[:, None]
            if each.min() < 1:
                raise InputError(f"shots holds {each.min():g}. Give the shots of each basis, 1 or more.")
            if not (entries or observed.max() < 1.001 or np.abs(observed.sum(axis=1) - 100).max() < 0.5):
                raise InputError(_NOT_PROBABILITIES)
            observed = observed * (each / observed.sum(axis=1, keepdims=True).clip(1e-300))
            entries = _Fractions(has_shots=True)
        return cls._of_table(measurement, observed, place)._finish(None, entries)

    @classmethod
    def _of_table(cls, measurement: PauliBases, table: Reals, place: Integers) -> Self:
        """Take rows that belong at these places among the bases."""
        if len(place) == len(measurement.bases):
            order = place.argsort()
            return cls(measurement, table.take(order, axis=0), order=order[:, None].astype(float))
        basis, outcome = (
            measurement.bases[place].repeat(table.shape[1]),
            np.arange(table.size) % table.shape[1],
        )
        rows = Records(dims=(2,) * measurement.qubits, basis=basis, outcome=outcome, count=table.ravel())
        return cls(**pool(iter([rows])))

    @classmethod
    def from_projectors(
        cls,
        settings: Iterable[str],
        observed: ArrayLike,
        *,
        exposure: ArrayLike = 1,
        accidentals: ArrayLike | None = None,
        circular: str = "+i",
    ) -> Self:
        """Take the coincidences of polarisation projectors, such as "HD", with one unknown intensity.

        `exposure` is each count's time, times its detectors' efficiency. `accidentals` is the part of each
        count expected from background. `circular` is the sign in R = (H ± iV)/√2.
        """
        letters = parse_words(settings, polarisations(circular), "setting")
        rows = Records(
            dims=(2,) * letters.shape[1],
            basis=from_digits(letters >> 1, 3),
            outcome=from_digits(letters & 1, 2),
            notes=(circular_note(circular),),
            **_poisson_columns(len(letters), observed, exposure, accidentals),
        )
        return cls.from_rows([rows])

    @classmethod
    def from_effects(
        cls,
        effects: ArrayLike,
        observed: ArrayLike,
        *,
        exposure: ArrayLike = 1,
        accidentals: ArrayLike | None = None,
    ) -> Self:
        """Take the counts of any effects, (K, d, d), or of kets, (K, d), with one unknown intensity.

        The effects need not sum to the identity. `exposure` and `accidentals` are as in `from_projectors`.
        """
        array = as_effects(effects)
        columns = _poisson_columns(len(array), observed, exposure, accidentals)
        copies: dict[str, Any] = {
            name: None if column is None else column.copy() for name, column in columns.items()
        }
        return cls._of_effects(
            Records(dims=(2,) * qubits_of(array.shape[1], "Each effect"), effects=array, **copies)
        )

    @classmethod
    def from_rows(cls, blocks: Iterable[Records], *, shots: float | None = None) -> Self:
        """Pool the blocks of a reader. Rows in Pauli bases take memory for each basis, not for each row."""
        blocks = iter(blocks)
        first = next(blocks, None)
        if first is None:
            raise InputError("There are no counts. Give at least one.")
        if first.effects is not None:
            listed = [first, *blocks]
            said = first.has_shots if all(rows.has_shots is not False for rows in listed) else False
            return cls._of_effects(replace(Records.join(listed), has_shots=said), shots)
        fractions = _Fractions()

        def watched() -> Iterator[Records]:
            for rows in chain([first], blocks):
                fractions.see(rows.count, rows.has_shots)
                yield rows

        return cls(**pool(watched()))._finish(shots, fractions)

    @classmethod
    def _of_effects(cls, rows: Records, shots: float | None = None) -> Self:
        assert rows.effects is not None
        measurement = Kets(rows.effects) if rows.effects.ndim == 2 else Effects(rows.effects)
        counts = cls(measurement, rows.count, rows.exposure, rows.accidentals, notes=rows.notes)
        return counts._finish(shots, _Fractions(rows.has_shots).see(rows.count))

    def _finish(self, shots: float | None, entries: "_Fractions") -> Self:
        """Drop the bases without shots, and tell probabilities from counts."""
        observed, measurement = self.observed, self.measurement
        totals = observed.sum(axis=-1, keepdims=True)
        if not 0 < totals.sum() < 1e18:
            raise InputError(f"The counts add up to {totals.sum():g}. Give at least one, and under 1e18.")
        if self.exposure is None and isinstance(measurement, PauliBases) and not totals.all():
            used = totals[:, 0] > 0
            bases = PauliBases(measurement.bases[used], self.qubits)
            return replace(
                self,
                measurement=bases,
                observed=observed[used],
                repeats=self.repeats and self.repeats.mapped(lambda table: table[:, used]),
                order=None if self.order is None else self.order[used],
            )._finish(shots, entries)
        fractions = bool(entries)
        if shots is None:
            return replace(self, has_shots=False) if fractions else self
        percentages = self.exposure is None and np.abs(totals - 100).max() < 0.5
        if not isinstance(shots, Real) or not 1 <= shots < 1e15:
            raise InputError(f"shots is {shots}. Give the shots of each basis, 1 or more.")
        if self.exposure is not None or not (fractions or percentages or observed.max() < 1.001):
            raise InputError(_NOT_PROBABILITIES)
        # A basis that is listed twice has twice the shots.
        listings = totals.round().clip(1) if entries.largest < 1.001 else 1
        scale = shots * listings / totals
        repeats = self.repeats and self.repeats.mapped(lambda table: table * scale)
        return replace(self, observed=observed * scale, repeats=repeats)


class _Fractions:
    """Whether entries are probabilities, percentages or rates: small, and not whole. Pooling would hide that.

    A source that says what they are is believed.
    """

    def __init__(self, has_shots: bool | None = None) -> None:
        self._has_shots, self._whole, self.largest = has_shots, True, 0.0

    def see(self, entries: Reals, has_shots: bool | None = None) -> Self:
        if has_shots is not None and self._has_shots is not False:
            self._has_shots = has_shots
        self.largest = max(self.largest, float(entries.max(initial=0)))
        flat = entries.reshape(-1)
        for first in range(0, flat.size if self.largest <= 100.5 else 0, _CHUNK):
            part = flat[first : first + _CHUNK]
            if self._whole and ((whole := np.rint(part)) != part).any():
                self._whole = bool(np.abs(part - whole).max() <= 1e-9 * self.largest)
        return self

    def __bool__(self) -> bool:
        if self._has_shots is not None:
            return not self._has_shots
        return self.largest <= 100.5 and not self._whole


def _place_bases(bases: Iterable[str]) -> tuple[PauliBases, Integers]:
    """Return the distinct bases in order, and the place of each label among them."""
    labels = (bases,) if isinstance(bases, str) else tuple(bases)
    few = len(labels) <= 3**6 and set(map(type, labels)) == {str}
    return _place_few_labels(labels) if few else _place_labels(labels)


def _place_labels(labels: tuple[str, ...]) -> tuple[PauliBases, Integers]:
    axes = parse_words(labels, AXES, "basis")
    check_outcomes(*axes.shape)
    indices, place = np.unique(from_digits(axes, 3), return_inverse=True)
    indices.flags.writeable = False
    return PauliBases(indices, axes.shape[1]), place


# A sweep repeats its bases, and to parse them and set up their maps takes as long as a small fit.
_place_few_labels = lru_cache(8)(_place_labels)


def as_effects(effects: ArrayLike) -> Complexes:
    """Return a copy of kets, (K, d), or of positive matrices, (K, d, d)."""
    array = as_complexes(effects, "The effects")
    if array.ndim not in (2, 3) or array.shape[1] != array.shape[-1] or not len(array):
        raise InputError(f"The effects have shape {array.shape}. Give (K, d, d) matrices or (K, d) kets.")
    qubits_of(array.shape[1], "Each effect")
    if not (array[0].any() or array.any()):
        raise InputError("The effects are all zero. Give the operators that were measured.")
    if array.ndim == 2:
        return array.copy()
    hermitian, length = np.empty_like(array), _CHUNK // array[0].size + 1
    for first in range(0, len(array), length):
        faulty = _symmetrise(array[first : first + length], hermitian[first : first + length])
        if faulty.any():
            raise InputError(
                f"Effect {first + faulty.argmax()} is not Hermitian and positive, as an effect must be."
            )
    return hermitian


def _symmetrise(effects: Complexes, hermitian: Complexes) -> NDArray[np.bool_]:
    """Write the Hermitian parts, and return which effects are not Hermitian and positive up to rounding."""
    np.conjugate(effects.mT, out=hermitian)
    # A positive matrix is largest on its diagonal.
    slack = 1e-5 * np.abs(effects.diagonal(axis1=1, axis2=2)).max(axis=1) + 1e-300
    skew = (hermitian - effects).reshape(len(effects), -1).view(float)
    faulty = np.abs(skew, out=skew).max(axis=1) > 2 * slack
    hermitian += effects
    hermitian *= 0.5
    if faulty.any() or not is_positive(hermitian, slack[:, None]):
        faulty |= np.linalg.eigvalsh(hermitian)[:, 0] < -slack
    return np.asarray(faulty)


def _amounts(values: ArrayLike, what: str, shape: tuple[int, ...], *, broadcast: bool = True) -> Reals:
    array = as_reals(values, what)
    if array.shape != shape and not (broadcast and array.ndim == 0):
        raise InputError(f"{what} have shape {array.shape}, where {shape} is needed: one for each outcome.")
    if array.min() < 0:
        raise InputError(f"{what} cannot be negative, but {describe_first(array, array < 0)}.")
    return array if array.ndim else np.full(shape, array)


def _poisson_columns(
    size: int, observed: ArrayLike, exposure: ArrayLike, accidentals: ArrayLike | None
) -> dict[str, Any]:
    count = _amounts(observed, "The counts", (size,), broadcast=False)
    time = _amounts(exposure, "The exposures", (size,))
    if (impossible := (time == 0) & (count > 0)).any():
        raise InputError(f"Count {impossible.argmax()} has no exposure. Give it one above zero.")
    background = None if accidentals is None else _amounts(accidentals, "The accidentals", (size,))
    return {"count": count, "exposure": time, "accidentals": background}
