"""Counts that wait for the bank's next step.

A step costs far more than a row. So updates are pooled for as long as that loses almost nothing: for a small
part of the tracker's present memory, and only while they look as the tracker expects.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import Observations, OutcomeMap, coefficients
from ketlearn.state.tracking.noise import RateNoise
from ketlearn.state.tracking.updates import Updates

# A pool's totals. MOMENT is the sum of shots times the time since START, when the last pool ended.
UPDATES, SHOTS, MOMENT, START, NOW, NEXT_CHECK = range(6)
_MOST_UPDATES = 2**17
_NO_TIMES = np.empty(0)


@dataclass
class Pool:
    """The totals that both kinds of pool keep. Without timestamps, time is shots, or rows of projectors."""

    design: OutcomeMap
    table: Reals
    totals: Reals = field(default_factory=lambda: np.zeros(6))

    def middle(self) -> float:
        """Return the mean time of the counts."""
        _, shots, moment, start, now, _ = self.totals.tolist()
        return float(start + moment / shots if shots else now)

    def empty(self) -> None:
        """Start the next pool."""
        now = self.totals[NOW]
        self.table.fill(0)
        self.totals.fill(0)
        self.totals[START] = self.totals[NOW] = now


class ShotPool(Pool):
    """Shots, in table[basis, outcome]."""

    def forecast(self, belief: Beliefs, intensity: float, rate: RateNoise | None) -> Reals:
        """Return what `fill` expects: each basis's probabilities, and then the variance of one of them."""
        expected = np.empty((len(self.table), self.table.shape[1] + 1))
        _forecast(belief.means[0], belief.variances(), self.design.places, self.design.outcomes, expected)
        return expected

    def fill(
        self, updates: Updates, start: int, stop: int, expected: Reals, limits: tuple[float, float]
    ) -> tuple[int, bool]:
        """Add updates until `stop` or until a step is due. Return the next update, and whether one is."""
        rows = updates.rows
        times = _NO_TIMES if rows.time is None else rows.time
        columns = rows.basis, rows.outcome, rows.count, times, updates.bounds
        return _fill(*columns, start, stop, self.table, self.totals, expected, *limits)  # type: ignore[arg-type]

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
        rows, totals, mean, first = updates.rows, self.totals, expected[0], limits[0] == math.inf
        assert rows.exposure is not None
        most = len(self.table) if first else max(len(mean), 6)
        for row in range(start, stop):
            now, held = totals[NOW] + 1 if rows.time is None else rows.time[row], int(totals[UPDATES])
            if rows.effects is None:
                effect = self.design.effects(rows.basis[row], rows.outcome[row])  # type: ignore[index]
            else:
                effect = coefficients(rows.effects[row])
            count, background = rows.count[row], 0 if rows.accidentals is None else rows.accidentals[row]
            exposure = rows.exposure[row]
            if first:
                odd = held >= len(mean) and (self.table[:held, 3:] == effect).all(axis=1).any()
            else:  # four standard deviations from the forecast
                rate = max(exposure * effect.dot(mean), 0) + background
                beyond = (count - rate) ** 2 / 16 - rate - 1
                odd = beyond > 0 and beyond > exposure**2 * effect.dot(expected[1:]).dot(effect)
            if held and (odd or held >= most or now - totals[START] > limits[1]):
                return row, True
            self.table[held, :3], self.table[held, 3:] = (count, exposure, background), effect
            totals[: MOMENT + 1] += 1, count, count * (now - totals[START])
            totals[NOW] = now
            if odd or held + 1 >= most or totals[SHOTS] >= limits[0] or now - totals[START] > limits[1]:
                return row + 1, True
        return stop, False

    def head(self, rows: int) -> "ProjectorPool":
        """Return a pool of the first rows, for its `intensity` and `data`."""
        head = ProjectorPool(self.design, self.table[:rows])
        head.totals[UPDATES] = rows
        return head

    def intensity(self) -> float:
        """Return the intensity that these counts would show in the maximally mixed state."""
        count, exposure, background, trace = self.table[:, :4].T
        signal = max(count.sum() - background.sum(), math.sqrt(count.sum()))
        return float(signal / max(exposure @ trace, 1e-300))

    def data(self, intensity: float) -> Observations:
        """Return the counts, with exposures in units of an intensity."""
        used = self.table[: int(self.totals[UPDATES])]
        return Observations(used[:, 3:].copy(), used[:, :3] * [1, intensity, 1])


@kernel
def _forecast(mean: Reals, variances: Reals, places: Integers, outcomes: Reals, expected: Reals) -> None:
    d = len(outcomes)
    seen = np.empty(d)
    for basis in range(len(places)):
        doubt = 0.0
        for string in range(d):
            seen[string] = mean[places[basis, string]]
            doubt += variances[places[basis, string]]
        expected[basis, d] = max(doubt, 0.0) / (d * d)
        for outcome in range(d):
            chance = 0.0
            for string in range(d):
                chance += outcomes[outcome, string] * seen[string]
            expected[basis, outcome] = max(chance, 0.0)


@kernel
def _is_odd(pearson: float, freedom: float) -> bool:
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
    totals: Reals,
    expected: Reals,
    most_shots: float,
    most_time: float,
) -> tuple[int, bool]:
    updates, shots, moment, began, now, next_check = totals
    outcomes, due = table.shape[1], False
    while start < stop and not due:
        first, last = np.uint64(bounds[start]), np.uint64(bounds[start + 1] - 1)
        line, added = np.uint64(basis[first]), count[last]
        for row in range(first, last):
            added += count[row]
        then = times[last] if len(times) else now + added
        if added >= 8:
            pearson, slack = 0.0, 0.5 + added**2 * expected[line, outcomes]
            for o in range(outcomes):  # as if no outcome had occurred, which the rows then correct
                pearson += (added * expected[line, o]) ** 2 / (added * expected[line, o] + slack)
            for row in range(first, last + np.uint64(1)):
                mean = added * expected[line, np.uint64(outcome[row])]
                pearson += ((count[row] - mean) ** 2 - mean**2) / (mean + slack)
            due = _is_odd(pearson, outcomes - 1.0)
        if updates and (due or then - began > most_time):
            due = True
            break
        table[line, np.uint64(outcome[last])] += count[last]
        for row in range(first, last):
            table[line, np.uint64(outcome[row])] += count[row]
        start, now, updates, shots = start + 1, then, updates + 1, shots + added
        moment += added * (now - began)
        due = due or shots >= most_shots or now - began > most_time or updates >= _MOST_UPDATES
        if shots >= next_check and not due:
            next_check, pearson, freedom = shots + max(8, shots / 32), 0.0, 0.0
            for b in range(len(table)):
                total = 0.0
                for o in range(outcomes):
                    total += table[b, o]
                if total:
                    freedom, slack = freedom + outcomes - 1, 0.5 + total**2 * expected[b, outcomes]
                    for o in range(outcomes):
                        mean = total * expected[b, o]
                        pearson += (table[b, o] - mean) ** 2 / (mean + slack)
            due = _is_odd(pearson, freedom)
    totals[UPDATES], totals[SHOTS], totals[MOMENT] = updates, shots, moment
    totals[NOW], totals[NEXT_CHECK] = now, next_check
    return start, due
