"""Counts, pooled by outcome, with the measurement that gave them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Integers, Reals, as_reals, describe_first
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_OUTCOMES, MAX_TABLE, check_dims, check_outcomes, dims_of
from ketlearn.state.effects import as_effects, by_setting
from ketlearn.state.formats.mapping import plain_table, rows_from_dict
from ketlearn.state.labels import (
    AXES,
    circular_note,
    from_digits,
    parse_words,
    polarisations,
    size_of,
)
from ketlearn.state.measurements import Effects, Kets, Measurement, PauliBases
from ketlearn.state.measurements.unbiased import basis_numbers, count_bases, in_bases
from ketlearn.state.pooling import pool
from ketlearn.state.records import Records
from ketlearn.state.repeats import Repeats
from ketlearn.state.vocabulary import QubitNames

_CHUNK = 2**14  # entries that stay in cache
_NOT_PROBABILITIES = "shots is for probabilities in Pauli bases. Leave it out for counts."


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """How often each outcome of a measurement was seen. Make one with a `from_` method or `read_counts`.

    Without `exposure`, each row of `observed` holds the shots of one setting. With it, each entry is Poisson
    with mean intensity * exposure * probability + accidentals, for one unknown intensity.

    Attributes:
        measurement: The effects.
        observed: The counts, of shape (settings, outcomes), or (effects,) for effects that were watched
            alone.
        exposure: The time of each count, times its detectors' efficiency.
        accidentals: The part of each count that is expected from background.
        has_shots: False when probabilities were given in place of counts.
        notes: What was assumed on the way in.
        repeats: The counts of each sweep, if settings were listed more than once.
        order: Rises with the place at which each basis or projector was listed, if that is known.
        leaked: The shots that were left out, because a qubit was found outside its two levels.
        site_names: The qubits' own numbers or wires, if they came from Qiskit, PennyLane or a shadow.
    """

    measurement: Measurement
    observed: Reals
    exposure: Reals | None = None
    accidentals: Reals | None = None
    has_shots: bool = True
    notes: tuple[str, ...] = ()
    repeats: Repeats | None = None
    order: Reals | None = None
    leaked: float = 0.0
    site_names: QubitNames | None = None

    @property
    def qubits(self) -> int:
        """The number of qubits, or of qudits."""
        return self.measurement.qubits

    @property
    def dims(self) -> tuple[int, ...]:
        """The dimension of each site, from left to right."""
        return self.measurement.dims

    @property
    def total(self) -> float:
        """The sum of all counts."""
        return float(self.observed.sum())

    @property
    def bases(self) -> list[str]:
        """The label of each row of `observed`, for counts in Pauli or other mutually unbiased bases."""
        if (labels := self.measurement.labels) is None:
            raise InputError("These counts are of general effects, and have no Pauli bases.")
        return labels

    def __repr__(self) -> str:
        return f"Counts({size_of(self.dims)}, outcomes={self.observed.size}, total={self.total:g})"

    @classmethod
    def from_dict(
        cls, counts: Mapping[str, Any], *, shots: float | None = None, bits: Sequence[int] | None = None
    ) -> Self:
        """Take counts in Pauli bases, as a dictionary.

        Args:
            counts: `{basis: {outcome: count}}`. Outcomes that are left out did not occur. Keys may be
                Qiskit's, with spaces or in hex.
            shots: For probabilities, the shots of each basis.
            bits: Where the keys hold more bits than the basis has letters, the classical bit of each letter,
                with bit 0 rightmost as in Qiskit.

        Returns:
            The counts.

        Raises:
            InputError: If a basis or an outcome is not understood, or a count is negative.

        >>> Counts.from_dict({"XZ": {"00": 480, "11": 520}})
        Counts(qubits=2, outcomes=4, total=1000)
        """
        if bits is None and isinstance(counts, dict):
            with suppress(InputError):  # the rows say better what is wrong, and where
                measurement, place = _place_bases(counts, MAX_OUTCOMES)
                if (table := plain_table(counts, measurement.qubits)) is not None:
                    return cls._of_table(measurement, table, place)._finish(shots, _Fractions().see(table))
        return cls.from_rows([rows_from_dict(counts, bits=bits)], shots=shots)

    @classmethod
    def from_table(
        cls,
        bases: Iterable[str],
        table: ArrayLike,
        *,
        shots: ArrayLike | None = None,
        dims: Iterable[int] | None = None,
    ) -> Self:
        """Take a table of counts in Pauli bases, or in the mutually unbiased bases of qudits.

        Args:
            bases: The label of each row, such as "XZ". A basis may be listed once for each sweep, and a fit
                then tests the sweeps against each other. A qudit's letters are those of `unbiased_bases`.
            table: The counts, of shape (bases, outcomes), with the leftmost site most significant.
            shots: For a table of probabilities, the shots of all bases or of each.
            dims: The dimension of each site, if they are not all qubits.

        Returns:
            The counts.

        Raises:
            InputError: If a label is unknown, the shapes disagree, or a count is negative.

        >>> Counts.from_table(["ZZ"], [[50, 0, 0, 0, 0, 50]], dims=(2, 3))
        Counts(dims=(2, 3), outcomes=6, total=100)
        """
        if dims is None:
            measurement, place = _place_bases(bases, MAX_TABLE)
        else:
            sites = check_dims(dims)
            numbers, place = np.unique(basis_numbers(bases, sites), return_inverse=True)
            measurement = in_bases(numbers, sites)
        return cls.of_settings(measurement, place, table, shots)

    @classmethod
    def of_settings(
        cls, measurement: Measurement, place: Integers, table: ArrayLike, shots: ArrayLike | None = None
    ) -> Self:
        """Take a table of shots in the settings of any measurement.

        Args:
            measurement: The settings, each of which has a row or more.
            place: The setting of each row.
            table: The counts, of shape (rows, outcomes).
            shots: As in `from_table`.

        Returns:
            The counts.

        Raises:
            InputError: If the shapes disagree, or a count is negative.
        """
        observed = _amounts(table, "The counts", (len(place), measurement.shape[1]), broadcast=False)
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
    def _of_table(cls, measurement: Measurement, table: Reals, place: Integers) -> Self:
        """Take rows that belong at these places among the settings."""
        settings, outcomes = measurement.shape
        if len(place) == settings:
            order = place.argsort()
            return cls(measurement, table.take(order, axis=0), order=order[:, None].astype(float))
        basis, outcome = place.repeat(outcomes), np.arange(table.size) % outcomes
        rows = Records(dims=measurement.dims, basis=basis, outcome=outcome, count=table.ravel())
        return cls(**pool(iter([rows]), settings, outcomes, measurement.take))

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

        Args:
            settings: K words, with one of H, V, D, A, R, L for each photon.
            observed: The count of each, of shape (K,).
            exposure: Each count's time, times its detectors' efficiency: one number, or K.
            accidentals: The part of each count that is expected from background.
            circular: The sign in R = (H ± iV)/√2.

        Returns:
            The counts.

        Raises:
            InputError: If a letter is unknown, the shapes disagree, or a number is negative.
        """
        return cls.from_rows([projector_records(settings, observed, exposure, accidentals, circular)])

    @classmethod
    def from_effects(
        cls,
        effects: ArrayLike,
        observed: ArrayLike,
        *,
        exposure: ArrayLike = 1,
        accidentals: ArrayLike | None = None,
        dims: Iterable[int] | None = None,
        settings: ArrayLike | None = None,
    ) -> Self:
        """Take the counts of any effects or kets, of qubits or of qudits.

        By default each count is Poisson, with one unknown intensity, and the effects need not sum to
        anything.

        Args:
            effects: Positive matrices, of shape (K, d, d), or kets, of shape (K, d).
            observed: The count of each, of shape (K,).
            exposure: As in `from_projectors`.
            accidentals: As in `from_projectors`.
            dims: The dimension of each site. By default they are qubits if d is a power of two, and else one
                qudit.
            settings: For shots, the label of each effect's setting, of shape (K,). The effects of a setting
                must sum to the identity, and its total is then taken as fixed.

        Returns:
            The counts.

        Raises:
            InputError: If an effect is not positive, the shapes disagree, or a count is negative.

        >>> Counts.from_effects(np.eye(6), [9, 0, 0, 0, 0, 11], dims=(2, 3))
        Counts(dims=(2, 3), outcomes=6, total=20)
        """
        array = as_effects(effects)
        columns = _poisson_columns(len(array), observed, exposure, accidentals)
        copies: dict[str, Any] = {
            name: None if column is None else column.copy() for name, column in columns.items()
        }
        if settings is not None:
            if (
                np.shape(settings) != (len(array),)
                or accidentals is not None
                or np.any(np.not_equal(exposure, 1))
            ):
                raise InputError(f"settings needs {len(array)} labels, and no exposure or accidentals.")
            copies = {"count": copies["count"], "basis": np.unique(settings, return_inverse=True)[1]}
        return cls._of_effects(
            Records(dims=dims_of(array.shape[1], "Each effect", dims), effects=array, **copies)
        )

    @classmethod
    def from_rows(cls, blocks: Iterable[Records], *, shots: float | None = None) -> Self:
        """Pool the blocks of a reader. Rows in bases take memory for each basis, and not for each row.

        Args:
            blocks: Records, as `read_rows` yields them.
            shots: For probabilities, the shots of each basis.

        Returns:
            The counts.

        Raises:
            InputError: If there are none, or too many outcomes.
        """
        blocks = iter(blocks)
        first = next(blocks, None)
        if first is None:
            raise InputError("There are no counts. Give at least one.")
        dims = first.dims
        if first.preparation is not None:
            raise InputError(
                "These counts have preparations, and so are of a gate. Give them to process.fit."
            )
        if first.effects is not None:
            listed = [first, *blocks]
            said = first.has_shots if all(rows.has_shots is not False for rows in listed) else False
            return cls._of_effects(replace(Records.join(listed), has_shots=said), shots)
        shape = count_bases(dims), math.prod(check_dims(dims))
        return cls.pooled(chain([first], blocks), shape, partial(in_bases, dims=dims), shots)

    @classmethod
    def pooled(
        cls,
        blocks: Iterable[Records],
        shape: tuple[int, int],
        measure: Callable[[Integers], Measurement],
        shots: float | None = None,
    ) -> Self:
        """Pool records whose bases number the settings of any measurement.

        Args:
            blocks: One or more.
            shape: How many settings there could be, and the outcomes of each.
            measure: Returns the measurement in the settings with some ascending numbers.
            shots: For probabilities, the shots of each setting.

        Returns:
            The counts.
        """
        fractions = _Fractions()

        def watched() -> Iterator[Records]:
            for rows in blocks:
                fractions.see(rows.count, rows.has_shots)
                yield rows

        return cls(**pool(watched(), *shape, measure))._finish(shots, fractions)

    @classmethod
    def _of_effects(cls, rows: Records, shots: float | None = None) -> Self:
        assert rows.effects is not None
        kind = Kets if rows.effects.ndim == 2 else Effects
        if rows.exposure is None:
            table, numbered = by_setting(rows)
            return cls.pooled([numbered], table.shape[:2], kind(table, rows.dims).take, shots)
        measurement = kind(rows.effects, rows.dims)
        counts = cls(measurement, rows.count, rows.exposure, rows.accidentals, notes=rows.notes)
        return counts._finish(shots, _Fractions(rows.has_shots).see(rows.count))

    def _finish(self, shots: float | None, entries: "_Fractions") -> Self:
        """Drop the bases without shots, and tell probabilities from counts."""
        observed, measurement = self.observed, self.measurement
        totals = observed.sum(axis=-1, keepdims=True)
        if not 0 < totals.sum() < 1e18:
            raise InputError(f"The counts add up to {totals.sum():g}. Give at least one, and under 1e18.")
        if self.exposure is None and not totals.all():
            used = totals[:, 0] > 0
            return replace(
                self,
                measurement=measurement.take(np.flatnonzero(used)),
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
        return replace(
            self, observed=observed * scale, repeats=repeats, leaked=self.leaked * float(scale.mean())
        )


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


def _place_bases(bases: Iterable[str], limit: int) -> tuple[Measurement, Integers]:
    """Return the distinct bases in order, and the place of each label among them."""
    labels = (bases,) if isinstance(bases, str) else tuple(bases)
    few = len(labels) <= 3**6 and set(map(type, labels)) == {str}
    return (_place_few_labels if few else _place_labels)(labels, limit)


def _place_labels(labels: tuple[str, ...], limit: int) -> tuple[Measurement, Integers]:
    axes = parse_words(labels, AXES, "basis")
    check_outcomes(len(axes), 2 ** axes.shape[1], limit)
    indices, place = np.unique(from_digits(axes, 3), return_inverse=True)
    indices.flags.writeable = False
    return PauliBases(indices, axes.shape[1]), place


# A sweep repeats its bases, and to parse them and set up their maps takes as long as a small fit.
_place_few_labels = lru_cache(8)(_place_labels)


def _amounts(values: ArrayLike, what: str, shape: tuple[int, ...], *, broadcast: bool = True) -> Reals:
    array = as_reals(values, what)
    if array.shape != shape and not (broadcast and array.ndim == 0):
        raise InputError(f"{what} have shape {array.shape}, where {shape} is needed: one for each outcome.")
    if array.min() < 0:
        raise InputError(f"{what} cannot be negative, but {describe_first(array, array < 0)}.")
    return array if array.ndim else np.full(shape, array)


def projector_records(
    settings: Iterable[str],
    observed: ArrayLike,
    exposure: ArrayLike,
    accidentals: ArrayLike | None,
    circular: str,
) -> Records:
    """Check the arguments of `Counts.from_projectors`, and return them as records."""
    letters = parse_words(settings, polarisations(circular), "setting")
    return Records(
        dims=(2,) * letters.shape[1],
        basis=from_digits(letters >> 1, 3),
        outcome=from_digits(letters & 1, 2),
        notes=(circular_note(circular),),
        **_poisson_columns(len(letters), observed, exposure, accidentals),
    )


def _poisson_columns(
    size: int, observed: ArrayLike, exposure: ArrayLike, accidentals: ArrayLike | None
) -> dict[str, Any]:
    count = _amounts(observed, "The counts", (size,), broadcast=False)
    time = _amounts(exposure, "The exposures", (size,))
    if (impossible := (time == 0) & (count > 0)).any():
        raise InputError(f"Count {impossible.argmax()} has no exposure. Give it one above zero.")
    background = None if accidentals is None else _amounts(accidentals, "The accidentals", (size,))
    return {"count": count, "exposure": time, "accidentals": background}
