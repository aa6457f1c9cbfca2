"""Counts that wait for the bank's next step.

A step costs far more than a row. So updates are pooled for as long as that loses almost nothing: for a part
of the tracker's present memory (`Bank.limits`), and only while they look as the tracker expects. For shots,
that is Pearson's test, of each update and now and then of the whole pool. With N the shots of a setting, and
p ± σ the forecast of each probability, a step is due once

    Σ (y - N p)² / (N p + N² σ² + 1/2)  >  k + 6 √k + 8

for k degrees of freedom. For a projector it is due at a miss of four standard deviations.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import FULL_QUBITS, Observations, OutcomeMap, coefficients
from ketlearn.state.tracking.noise import RateNoise
from ketlearn.state.tracking.updates import Updates

_MOST_UPDATES = 2**17  # in one pool, so that the alarms look at least this often
_TESTED_SHOTS = 8  # the fewest that Pearson's test is run on, and the fewest between two tests of a pool
_TESTS = 32  # of a pool, while it grows e times larger
_DEVIATIONS = 4.0  # by which a projector's count misses its forecast, for a step to be due
_FEW_QUBITS = 2
_NO_TIMES = np.empty(0)


class PoolTotals(NamedTuple):
    """What a pool holds. Without timestamps, time is shots, or rows of projectors.

    Attributes:
        updates: Their number.
        shots: The sum of their counts.
        moment: The sum of the shots times their time since `start`.
        start: When the last pool ended.
        now: The time of the latest counts.
        next_test: The shots at which the whole pool is next tested.
    """

    updates: float = 0.0
    shots: float = 0.0
    moment: float = 0.0
    start: float = 0.0
    now: float = 0.0
    next_test: float = 0.0


class Piece(NamedTuple):
    """Some of a pool's counts, and their mean time."""

    data: Observations
    time: float


@dataclass
class Pool:
    """What both kinds of pool keep."""

    design: OutcomeMap
    table: Reals
    totals: PoolTotals = PoolTotals()  # noqa: RUF009 (it is immutable)

    def middle(self) -> float:
        """Return the mean time of the counts."""
        _, shots, moment, start, now, _ = self.totals
        return start + moment / shots if shots else now

    def merged(self) -> int:
        """Return the number of the first updates, which are not kept apart."""
        return int(self.totals.updates)

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that, with `totals`, are the whole state, by their saved names. Not copies."""
        return {"pool.table": self.table}

    def begin(self, now: float) -> None:
        """Empty the pool, and start the next at this time."""
        self.table.fill(0)
        self.totals = PoolTotals(start=now, now=now)


class ShotPool(Pool):
    """Shots, in table[setting, outcome].

    Attributes:
        recent: The latest updates again, in a ring. A row holds one's counts, its setting and time, and then
            the pool's shots and moment after it. Each time round, those are `merged` with the rest.
    """

    def __init__(self, design: OutcomeMap) -> None:
        super().__init__(design, np.zeros(design.shape))
        # With few coefficients, or no covariances, a whole pool is taken about as quickly as one update.
        rows = design.sweep // 3 if _FEW_QUBITS < design.qubits <= FULL_QUBITS else 1
        self.recent = np.zeros((rows, design.shape[1] + 4))

    def merged(self) -> int:
        return int(self.totals.updates) // len(self.recent) * len(self.recent)

    def parts(self) -> dict[str, Reals]:
        return super().parts() | {"pool.recent": self.recent}

    def pieces(self, start: int, intensity: float) -> Iterator[Piece]:
        """Yield the updates from `start` on: any merged ones at once, and then each recent one."""
        merged, outcomes = self.merged(), self.table.shape[1]
        recent = self.recent[: int(self.totals.updates) - merged]
        shots, moment = self.recent[-1, -2:].tolist()
        if start < merged and shots:
            table = self.table.copy() if len(recent) else self.table
            for row in recent:
                table[int(row[outcomes])] -= row[:outcomes]
            yield Piece(self.design.shots(table), self.totals.start + moment / shots)
        for row in recent[max(start - merged, 0) :]:
            *counts, setting, time, _, _ = row.tolist()
            if any(counts):
                yield Piece(self.design.of_settings(np.array([int(setting)]), row[None, :outcomes]), time)

    def forecast(self, belief: Beliefs, intensity: float, rate: RateNoise | None) -> Reals:
        """Return what `fill` expects: each setting's row of p and then σ²."""
        (settings, outcomes), design = self.table.shape, self.design
        expected = np.zeros((settings, outcomes + 1))
        expected[:, :-1] = design.probabilities(belief.means[0])
        variances = belief.variances()[design.places].sum(axis=1) / outcomes**2
        expected[:, -1] = variances.repeat(2**design.inputs)
        return np.maximum(expected, 0, out=expected)

    def fill(
        self, updates: Updates, start: int, stop: int, expected: Reals, limits: tuple[float, float]
    ) -> tuple[int, bool]:
        """Add updates until `stop` or until a step is due. Return the next update, and whether one is."""
        rows = updates.rows
        times = _NO_TIMES if rows.time is None else rows.time
        columns = rows.basis, rows.outcome, rows.count, times, updates.bounds
        tables = self.table, self.recent, expected
        start, due, *totals = _fill(*columns, start, stop, *tables, *limits, *self.totals)  # type: ignore[arg-type]
        self.totals = PoolTotals._make(totals)
        return start, due

    def data(self, intensity: float) -> Observations:
        """Return the counts."""
        return self.design.shots(self.table)


class ProjectorPool(Pool):
    """Projector counts, one row each: the count, its exposure, its background, and then its effect."""

    def forecast(self, belief: Beliefs, intensity: float, rate: RateNoise | None) -> Reals:
        """Return what `fill` expects: the coefficients times the intensity, and then their covariance."""
        assert rate is not None
        mean, (flicker, walk) = belief.means[0] * intensity, rate.level
        noise = (flicker + walk * len(self.table)) * mean[:, None] * mean
        return np.vstack([mean, belief.covariances[0] * intensity**2 + noise])

    def fill(
        self, updates: Updates, start: int, stop: int, expected: Reals, limits: tuple[float, float]
    ) -> tuple[int, bool]:
        """Add updates until `stop` or until a step is due. Return the next update, and whether one is.

        With no limit on its shots, the pool is the first. That one ends where a second sweep begins.
        """
        rows, mean, first = updates.rows, expected[0], limits[0] == math.inf
        assert rows.exposure is not None
        most = len(self.table) if first else max(len(mean), 6)
        for row in range(start, stop):
            pooled, shots, moment, began, now, _ = self.totals
            now, held = now + 1 if rows.time is None else float(rows.time[row]), int(pooled)
            if rows.effects is None:
                effect = self.design.effect(rows.basis[row], rows.outcome[row])  # type: ignore[index]
            else:
                effect = coefficients(rows.effects[row])
            count, exposure = float(rows.count[row]), rows.exposure[row]
            background = 0 if rows.accidentals is None else rows.accidentals[row]
            if first:
                odd = held >= len(mean) and (self.table[:held, 3:] == effect).all(axis=1).any()
            else:
                rate = max(exposure * effect.dot(mean), 0) + background
                beyond = ((count - rate) / _DEVIATIONS) ** 2 - rate - 1
                odd = beyond > 0 and beyond > exposure**2 * effect.dot(expected[1:]).dot(effect)
            if held and (odd or held >= most or now - began > limits[1]):
                return row, True
            self.table[held, :3], self.table[held, 3:] = (count, exposure, background), effect
            self.totals = PoolTotals(pooled + 1, shots + count, moment + count * (now - began), began, now)
            if odd or held + 1 >= most or shots + count >= limits[0] or now - began > limits[1]:
                return row + 1, True
        return stop, False

    def pieces(self, start: int, intensity: float) -> Iterator[Piece]:
        """Yield all the counts at once."""
        yield Piece(self.data(intensity), self.middle())

    def head(self, rows: int) -> "ProjectorPool":
        """Return a pool of the first rows, for its `intensity` and `data`."""
        return ProjectorPool(self.design, self.table[:rows], PoolTotals(updates=rows))

    def intensity(self) -> float:
        """Return the intensity that these counts would show in the maximally mixed state."""
        count, exposure, background, trace = self.table[:, :4].T
        signal = max(count.sum() - background.sum(), math.sqrt(count.sum()))
        return float(signal / max(exposure @ trace, 1e-300))

    def data(self, intensity: float) -> Observations:
        """Return the counts, with exposures in units of an intensity."""
        used = self.table[: int(self.totals.updates)]
        return Observations.of_projectors(used[:, 3:], used[:, :3] * [1, intensity, 1])


@kernel
def _is_odd(counts: Reals, first: int, last: int, expected: Reals, setting: int, outcomes: int) -> bool:
    """Run Pearson's test on the rows of counts from `first` to `last`, the first of which is of `setting`."""
    pearson = freedom = 0.0
    while first < last:
        shots, outcome = 0.0, 0
        while outcome < outcomes:
            shots += counts[first, outcome]
            outcome += 1
        freedom += (outcomes - 1) * (shots > 0)
        while outcome and shots > 0:
            outcome -= 1
            mean = shots * expected[setting, outcome]
            miss = counts[first, outcome] - mean
            pearson += miss * miss / (mean + shots * shots * expected[setting, outcomes] + 0.5)
        first, setting = first + 1, setting + 1
    return pearson > freedom + 6 * math.sqrt(freedom) + 8


@kernel
def _fill(
    basis: Integers,
    outcome: Integers,
    count: Reals,
    times: Reals,
    bounds: Integers,
    start: int,
    stop: int,
    table: Reals,
    recent: Reals,
    expected: Reals,
    most_shots: float,
    most_time: float,
    updates: float,
    shots: float,
    moment: float,
    began: float,
    now: float,
    next_test: float,
) -> tuple[int, bool, float, float, float, float, float, float]:
    """As `ShotPool.fill`. It takes the fields of `PoolTotals`, and returns them last."""
    settings, outcomes, due = len(table), table.shape[1], False
    zero: Any = np.int64(0)  # a literal would have `_is_odd` compiled once more
    slot: Any = np.int64(updates) % len(recent)
    while start < stop and not due:
        first, end = np.uint64(bounds[start]), np.uint64(bounds[start + 1])
        setting, added = basis[first], 0.0
        for column in range(outcomes):
            recent[slot, column] = 0
        for row in range(first, end):
            recent[slot, np.uint64(outcome[row])] += count[row]
            added += count[row]
        then = times[bounds[start + 1] - 1] if len(times) else now + added
        due = added >= _TESTED_SHOTS and _is_odd(recent, slot, slot + 1, expected, setting, outcomes)
        if updates and (due or then - began > most_time):  # this update belongs to the next pool
            due = True
            break
        for row in range(first, end):
            table[np.uint64(setting), np.uint64(outcome[row])] += count[row]
        start, now, updates, shots = start + 1, then, updates + 1, shots + added
        moment += added * (now - began)
        recent[slot, outcomes], recent[slot, outcomes + 1] = setting, now
        recent[slot, outcomes + 2], recent[slot, outcomes + 3] = shots, moment
        slot = slot + 1 if slot + 1 < len(recent) else zero
        due = due or shots >= most_shots or now - began > most_time or updates >= _MOST_UPDATES
        if shots >= next_test and not due:
            next_test = shots + (shots / _TESTS if shots > _TESTS * _TESTED_SHOTS else _TESTED_SHOTS)
            due = _is_odd(table, zero, settings, expected, zero, outcomes)
    return start, due, updates, shots, moment, began, now, next_test
