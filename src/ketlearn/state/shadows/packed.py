"""Shots in Pauli bases, packed so that one pass over a few bytes finds those that measured a string."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate
from ketlearn.state.formats.digits import Digits
from ketlearn.state.labels import AXES
from ketlearn.state.records import Records
from ketlearn.state.shadows.bases import UNMEASURED, ShotsByBasis, distinct_rows
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.intervals import PHANTOMS, over_bases, reaches, sign_interval
from ketlearn.state.vocabulary import Pauli, QubitNames
from ketlearn.state.vocabulary.observables import spelled

_BIT = 3  # the plane of the outcomes, after those of the three axes
_PLANES = np.arange(_BIT, dtype=np.uint8)[:, None, None]
_SIGNS = np.array([1.0, -1.0])
_PACKED_AT_ONCE = 2**12  # rows, so that transposing them stays in the cache
_RESTLESS = 0.02  # the level at which bases are found to scatter more than their shots allow


@dataclass(frozen=True)
class Expectation(Estimate):
    """An estimate of an observable.

    Attributes:
        value: The mean.
        low: The lower end of its 95% interval.
        high: The upper end.
        shots: How many matched its rarest term. In bases other than Pauli's, every shot counts.
        unmeasured: The terms that no shot matched.
    """

    shots: int = 0
    unmeasured: tuple[str, ...] = ()

    def __str__(self) -> str:
        more = f" and {len(self.unmeasured) - 3:,} more" if len(self.unmeasured) > 3 else ""
        note = f" (no shot measured {', '.join(self.unmeasured[:3])}{more})" if self.unmeasured else ""
        return super().__str__() + note

    def to_json(self) -> dict[str, Any]:
        """Return the estimate as JSON takes it.

        Returns:
            The fields by name.
        """
        return vars(self) | {"unmeasured": list(self.unmeasured)}


class PackedShots:
    """Half a byte for each qubit of each row: a bit for each of X, Y and Z, and one for the outcome."""

    def __init__(self, blocks: Iterable[Records]) -> None:
        planes, sizes = [], []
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
        self.qubits: int = self._planes.shape[1]

    def by_basis(self, *, visits: bool = False) -> ShotsByBasis:
        """Return the shots of each basis together or, with `visits`, those of each run of rows in one."""
        x, y, z, bits = (np.unpackbits(plane, axis=1).T for plane in self._planes)
        measured = x | y | z
        axes = np.ascontiguousarray(UNMEASURED * (1 - measured) + y + 2 * z)
        if visits:
            changes = np.append(True, (axes[1:] != axes[:-1]).any(axis=1))
            first, basis = np.flatnonzero(changes), changes.cumsum() - 1
        else:
            first, basis = distinct_rows(axes)
        count = np.where(measured.any(axis=1), 1.0 if self._counts is None else self._counts, 0.0)
        return ShotsByBasis.merged(axes[first], basis, bits & measured, count)

    def records(self, places: list[int]) -> Records:
        """Return, in their order, the rows that measured all of a few qubits."""
        planes = self._planes[:, places]
        measured = _unpack(np.bitwise_and.reduce(planes[0] | planes[1] | planes[2]))
        basis, outcome = np.zeros((2, len(measured)), np.int64)
        for _, y, z, bit in planes.swapaxes(0, 1):
            basis, outcome = 3 * basis + (np.unpackbits(y) + 2 * np.unpackbits(z)), 2 * outcome + _unpack(bit)
        basis, outcome = basis[measured], outcome[measured]
        count = np.ones(len(basis)) if self._counts is None else self._counts[measured]
        return Records(dims=(2,) * len(places), basis=basis, outcome=outcome, count=count, marginal=True)

    def population(self, bits: list[int]) -> Expectation | None:
        """Return the share of the shots with Z on every qubit that gave these bits, if there are any."""
        matched = self._match(tuple((place, AXES.index("Z")) for place in range(self.qubits)))[0]
        if not (shots := self._tally(matched)):
            return None
        wanted = 0xFF * np.array(bits, np.uint8)[:, None]
        others = self._tally(matched & np.bitwise_or.reduce(self._planes[_BIT] ^ wanted))
        low, high = ((1 + end) / 2 for end in sign_interval(others, shots))
        return Expectation(1 - others / shots, low, high, int(shots))

    def expect(self, terms: dict[Pauli, float], flips: Flips | None, names: QubitNames) -> Expectation:
        """Return the mean of a sum of strings other than the identity, each from the shots that match it."""
        if len(terms) == 1 and flips is None:
            ((pauli, weight),) = terms.items()
            matched, odd = self._match(pauli)
            if shots := self._tally(matched):
                minus = self._tally(matched & odd)
                value = weight * (1 - 2 * minus / shots)
                low, high = sorted(weight * end for end in sign_interval(minus, shots))
                if self._visits is not None:
                    rows = _unpack(matched).nonzero()[0]
                    errors = ((weight * _SIGNS).take(np.unpackbits(odd).take(rows)) - value) / shots
                    if scattered := self._over_visits(value, abs(weight), rows, errors):
                        low, high = min(low, scattered.low), max(high, scattered.high)
                return Expectation(value, low, high, int(shots))
        return self._sum(terms, flips, names)

    @cached_property
    def _visits(self) -> Integers | None:
        """The number of each row's run of rows in one basis. None if a run is seldom more than one shot."""
        axes = self._planes[:_BIT].reshape(-1, self._planes.shape[2])
        before = axes >> 1
        before[:, 1:] |= axes[:, :-1] << 7
        visits = np.unpackbits(np.bitwise_or.reduce(axes ^ before)).cumsum(dtype=np.int64)
        return visits if self.shots >= 2 * visits[-1] else None

    def _over_visits(self, value: float, span: float, rows: Integers, errors: Reals) -> Estimate | None:
        """Return the interval with bases as its units, if they scatter more than their shots allow."""
        assert self._visits is not None
        weighted = errors if self._counts is None else errors * self._counts.take(rows)
        totals, variances = (np.bincount(self._visits[rows], each) for each in (weighted, weighted * errors))
        if not variances.any() or (freedom := variances.sum() ** 2 / (variances @ variances) - 1) < 0.5:
            return None
        influence = totals[variances > 0] * (1 + 1 / freedom) ** 0.5
        restless = chdtrc(freedom, freedom * (influence @ influence) / variances.sum()) < _RESTLESS
        return over_bases(value, influence, (-span, span)) if restless else None

    def _sum(self, terms: dict[Pauli, float], flips: Flips | None, names: QubitNames) -> Expectation:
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
                unmeasured.append(spelled(pauli, names))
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
        low, high = max(value - down, -span), min(value + up, span)
        if self._visits is not None:
            rows = errors.nonzero()[0]
            if scattered := self._over_visits(value, span, rows, errors[rows]):
                low, high = min(low, scattered.low), max(high, scattered.high)
        return Expectation(value, low - unknown, high + unknown, int(fewest), tuple(unmeasured))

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
