"""Counts that wait for the bank's next step.

A step costs far more than a row. So updates are pooled for as long as that loses almost nothing: for a part
of the tracker's present memory (`Bank.limits`), and only while they look as the tracker expects. For shots,
that is Pearson's test, of each update and now and then of the whole pool. With N the shots of a setting, and
p ± σ the forecast of each probability, a step is due once

    Σ (y - N p)² / (N p + N² σ² + 1/2)  >  k + 6 √k + 8

for k degrees of freedom. For a projector it is due at a miss of four standard deviations.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import Observations, OutcomeMap, coefficients
from ketlearn.state.tracking.noise import RateNoise
from ketlearn.state.tracking.updates import Updates

_MOST_UPDATES = 2**17  # in one pool, so that the alarms look at least this often
_TESTED_SHOTS = 8  # the fewest that Pearson's test is run on, and the fewest between two tests of a pool
_TESTS = 32  # of a pool, while it grows e times larger
_DEVIATIONS = 4.0  # by which a projector's count misses its forecast, for a step to be due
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

    def begin(self, now: float) -> None:
        """Empty the pool, and start the next at this time."""
        self.table.fill(0)
        self.totals = PoolTotals(start=now, now=now)


class ShotPool(Pool):
    """Shots, in table[setting, outcome]."""

    def forecast(self, belief: Beliefs, intensity: float, rate: RateNoise | None) -> Reals:
        """Return what `fill` expects: each setting's row of p and then σ², and a row of workspace."""
        (settings, outcomes), design = self.table.shape, self.design
        expected = np.zeros((settings + 1, outcomes + 1))
        expected[:-1, :-1] = design.probabilities(belief.means[0])
        variances = belief.variances()[design.places].sum(axis=1) / outcomes**2
        expected[:-1, -1] = variances.repeat(2**design.inputs)
        return np.maximum(expected, 0, out=expected)

    def fill(
        self, updates: Updates, start: int, stop: int, expected: Reals, limits: tuple[float, float]
    ) -> tuple[int, bool]:
        """Add updates until `stop` or until a step is due. Return the next update, and whether one is."""
        rows = updates.rows
        times = _NO_TIMES if rows.time is None else rows.time
        columns = rows.basis, rows.outcome, rows.count, times, updates.bounds
        start, due, *totals = _fill(*columns, start, stop, self.table, expected, *limits, *self.totals)  # type: ignore[arg-type]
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
    zero = np.int64(0)  # a literal would have `_is_odd` compiled once more
    while start < stop and not due:
        first, end = np.uint64(bounds[start]), np.uint64(bounds[start + 1])
        setting, added = basis[first], 0.0
        for row in range(first, end):
            added += count[row]
        then = times[bounds[start + 1] - 1] if len(times) else now + added
        if added >= _TESTED_SHOTS:
            for column in range(outcomes):
                expected[settings, column] = 0
            for row in range(first, end):
                expected[settings, np.uint64(outcome[row])] += count[row]
            due = _is_odd(expected, settings, settings + 1, expected, setting, outcomes)
        if updates and (due or then - began > most_time):  # this update belongs to the next pool
            due = True
            break
        for row in range(first, end):
            table[np.uint64(setting), np.uint64(outcome[row])] += count[row]
        start, now, updates, shots = start + 1, then, updates + 1, shots + added
        moment += added * (now - began)
        due = due or shots >= most_shots or now - began > most_time or updates >= _MOST_UPDATES
        if shots >= next_test and not due:
            next_test = shots + (shots / _TESTS if shots > _TESTS * _TESTED_SHOTS else _TESTED_SHOTS)
            due = _is_odd(table, zero, settings, expected, zero, outcomes)
    return start, due, updates, shots, moment, began, now, next_test
