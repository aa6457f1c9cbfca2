"""The ways that a state may move, and the rate and weight of each.

Each model has a Kalman filter. Over a time t, in the terms of `kalman.predict` and `rotation`:

| Model | What happens to the state |
|---|---|
| Still | Nothing |
| Unitary walk, at rate r | A unitary walk of amount r t |
| Isotropic walk, at rate r | A walk of amount r t in all directions, as under changing decoherence |
| Large jump | It starts from the prior, and then walks as the leading model did |
| Small jump | One isotropic walk of 0.03 to 0.3, and then likewise. With projectors, the intensity steps |
| Rotation, at rate r | It turns under a Hamiltonian that the filter learns, and that walks slowly |

The weights are those of Bayes' rule, in which any model may take over from the mixture at any step. A step
that is the share g of the run so far gives a model the odds ε g of that, so no time scale is built in. With
L the likelihood of the step's counts under its filter:

    s = ε g / (w + ε g),    w ← (w + ε g) L / Σ (w + ε g) L

s is the share of its belief that the mixture replaces. This is the fixed-share rule (Herbster and Warmuth
1998), with the mixing of an interacting multiple model filter (Blom and Bar-Shalom 1988).

A rate is best thought of by its memory τ, the time over which its filter averages. With u the rate of a walk
whose memory is 1, a walk has r = u / τ², and a rotation r = u / τ⁴. Only a few rates of each kind are kept:
those around the best one, or else a slow one and a fast sentinel. A jump that has lost its weight is dropped.

The odds and thresholds here are not derived. They were set on simulated drifts, for the least trace distance.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.state.tracking.beliefs import Motion
from ketlearn.state.tracking.rotation import FORGOTTEN


class Slots(NamedTuple):
    """How many filters each kind of model has, in their order in the bank."""

    still: int
    unitary: int
    isotropic: int
    large: int
    small: int
    rotations: int

    def ranges(self) -> list[range]:
        """Return the numbers of each kind's filters."""
        return [range(*ends) for ends in pairwise(accumulate(self, initial=0))]


# By the number of qubits. The more coefficients there are, the dearer a filter is, and the sooner the counts
# rule a wrong rate out. Without covariances, a rotation cannot be followed.
_FEW, _DIAGONAL = Slots(1, 4, 3, 2, 2, 3), Slots(1, 4, 3, 2, 2, 0)
SLOTS = {1: _FEW, 2: _FEW, 3: Slots(1, 3, 2, 2, 2, 1), 4: Slots(1, 2, 1, 2, 2, 1), 5: _DIAGONAL, 6: _DIAGONAL}


class PoolLength(NamedTuple):
    """How many counts one step may take."""

    of_memory: float  # the share of the mixture's memory
    of_sweep: float  # or this share of a sweep through the bases, if more: no shorter memory is of use


# Short pools lessen the error by 1%, for nearly three times as many steps. Without covariances they are
# needed: the bands then rest on the `lag`, which sees no count until its pool has ended.
_LONG_POOLS, _SHORT_POOLS = PoolLength(1 / 5, 1 / 3), PoolLength(1 / 13, 1 / 10)


class _Ladder(NamedTuple):
    """A kind of model whose filters differ only in their rate."""

    power: int  # of the memory, against which the rate goes
    ratio: float  # of neighbouring rates. A memory that is off by half a rung adds 1% to the error
    from_start: float  # the odds that a rate too slow to have shown yet has held all along
    onset: float  # ε: the odds that a rate sets in while the run grows e times longer
    sentinel: float  # the memory, in steps, of a rate that watches for a drift to set in


_UNITARY = _Ladder(power=2, ratio=4, from_start=0.04, onset=1.5e-3, sentinel=1)
_ISOTROPIC = _Ladder(power=2, ratio=6, from_start=0.01, onset=1.5e-3, sentinel=1)
_ROTATION = _Ladder(power=4, ratio=64, from_start=0.025, onset=2e-3, sentinel=2)
_STOP, _JUMP = 5e-3, 0.02  # ε for motion to end, and for each kind of jump
_JUMP_PRONE = 25  # each jump that was found makes the next this many times likelier than the first was
_LIKELIEST_JUMP = 0.1  # the most odds that one step gives to a jump
_LEADS, _TRAILS = 0.3, 0.01  # weights at which a rate gets neighbours, and at which it makes way for them
_DROPPED = 1e-9  # the weight of a jump that is not worth its filter. A new one starts at about 1e-3
_SHOWN = 0.4  # a rate whose memory is below this share of the run would have shown, so a slower one is needed
_SHORTEST = 1 / 30  # in steps: a memory below this forgets everything already
_LEAST_SHARE = 1e-3  # a share of the mixture that is too small to be worth mixing in
_LEAST_PART = 0.01  # an unlikely jump would swamp the mixture's variance, though a 95% band need not cover it
# The variance of a new Hamiltonian is this many times r τ, so that it shows within one memory. It then gains
# only this share of r in unit time, as most Hamiltonians hardly change.
_NEW_HAMILTONIAN, _HAMILTONIAN_WALK = 10, 0.01
_TEMPO_KEPT = 0.9  # at each step, in its logarithm, so that a night's pause does not stretch it
_weight, _rate = attrgetter("weight"), attrgetter("rate")


@dataclass(slots=True)
class MotionModel:
    """One way that the state may move.

    Attributes:
        weight: Its posterior probability.
        rate: r, or 0 if the state does not drift.
        unitary: Whether it walks by rotations, or in any direction.
        held: The shots in its filter's memory.
        odds: Those with which it takes over at this step.
    """

    weight: float = 0.0
    rate: float = 0.0
    unitary: bool = False
    held: float = 0.0
    odds: float = 0.0


@dataclass(slots=True)
class BankTotals:
    """The running totals of a bank.

    Attributes:
        steps: Of the filters, each of which took a pool of updates.
        updates: In those pools.
        elapsed: The time from the first pool to the latest.
        shots: The sum of the counts.
        cells: The number of counts.
        tempo: The usual time a shot, lately.
        timed_shots: The shots up to the middle of the last pool at which time moved on.
        jumps: Roughly how many the models have found.
        alarms: How many were raised.
        sweeps: Through the bases, since the last alarm.
        armed_steps: The steps since the last alarm.
    """

    steps: float = 0
    updates: float = 0
    elapsed: float = 0.0
    shots: float = 0.0
    cells: float = 0
    tempo: float = 0.0
    timed_shots: float = 0.0
    jumps: float = 0.0
    alarms: float = 0
    sweeps: float = 0.0
    armed_steps: float = 0

    @property
    def span(self) -> float:
        """How long the run would have taken at its usual tempo."""
        return self.tempo * self.shots

    def add(self, updates: int, cells: int, shots: float, elapsed: float) -> float:
        """Count one step, and return g: the mean of its shares of the run's shots and of its time."""
        self.steps, self.updates, self.cells = self.steps + 1, self.updates + updates, self.cells + cells
        self.elapsed, self.shots = self.elapsed + elapsed, self.shots + shots
        growth = shots / (self.shots + 1e-300) / 2 + 1e-12
        middle = self.shots - shots / 2
        if self.steps == 1:
            self.timed_shots = middle
        elif elapsed:
            tempo = max(elapsed / max(middle - self.timed_shots, 1.0), 1e-300)
            self.tempo = tempo ** (1 - _TEMPO_KEPT) * self.tempo**_TEMPO_KEPT if self.tempo else tempo
            self.timed_shots = middle
            growth += elapsed / self.elapsed / 2
        return growth


class MotionModels:
    """The models of a bank, with their weights.

    Attributes:
        all: Each model, in the order of `slots`.
        leader: The number of the likeliest, before the latest step.
        born: The numbers of the large and the small jump that began at that step.
    """

    def __init__(self, qubits: int) -> None:
        self.slots, self.tally, self._dimension = SLOTS[qubits], BankTotals(), 2**qubits
        self.pool = _LONG_POOLS if self.slots.rotations else _SHORT_POOLS
        self.all = [MotionModel() for _ in range(sum(self.slots))]
        _, unitary, isotropic, self.large, self.small, self.rotations = self.slots.ranges()
        kinds = (_UNITARY, unitary), (_ISOTROPIC, isotropic), (_ROTATION, self.rotations)
        self._ladders = [(ladder, [self.all[k] for k in kind]) for ladder, kind in kinds if kind]
        self._jumps = self.all[self.large.start : self.small.stop]
        self.all[0].weight = 1.0
        for number in (*unitary, *self.rotations):
            self.all[number].unitary = True
        self.leader, self.born = 0, (self.large.start, self.small.start)

    def held(self) -> float:
        """Return the shots in the mixture's memory."""
        return sum([model.weight * model.held for model in self.all])

    def moving(self) -> float:
        """Return the weight of the models in which the state drifts."""
        return sum([model.weight for model in self.all if model.rate])

    def rotating(self) -> list[float]:
        """Return the weights of the rotations."""
        return [model.weight for model in self.all[self.rotations.start :]]

    def live(self) -> Integers:
        """Return the numbers of the models that are no rotations, and whose filters are worth a step."""
        return np.array([k for k in range(self.rotations.start) if self.all[k].weight])

    def plan(self, elapsed: float, growth: float, noise: float, small_jump: float) -> Motion:
        """Let each model take over from the mixture, and return how its belief moves.

        A walk of amount a leaves N / (1 + N a / noise) of the N shots in a memory.

        Args:
            elapsed: t, the time since the last step.
            growth: g.
            noise: The amount of a walk that undoes what one shot tells. Times the tempo, it is u.
            small_jump: The amount of a small jump.

        Returns:
            A plan for all the filters. For a rotation, the amount is the growth in the variance of its
            Hamiltonian.
        """
        models, held, unit = self.all, self.held(), noise * self.tally.tempo
        weights = [model.weight for model in models]
        self.leader, first_rotation = weights.index(max(weights)), self.rotations.start
        large, small = (min(kind, key=weights.__getitem__) for kind in (self.large, self.small))
        self.born, learnt = (large, small), sum(weights[first_rotation:]) >= 0.5
        models[0].odds = _STOP * growth
        for ladder, rungs in self._ladders:
            self._shift(ladder, rungs, elapsed, growth, unit)
        leader, odds = models[self.leader], _JUMP * growth * (1 + _JUMP_PRONE * self.tally.jumps)
        before = leader.rate * (self.leader < first_rotation), leader.unitary
        for model in self._jumps:
            model.odds = 0.0
        for model in (models[large], models[small]):
            model.weight, model.odds, (model.rate, model.unitary) = 0.0, min(odds, _LIKELIEST_JUMP), before

        moves = []
        for number, model in enumerate(models):
            model.weight += model.odds
            share = model.odds / model.weight if model.odds > _LEAST_SHARE * model.weight else 0.0
            model.held += share * (held - model.held)
            amount, unitary = model.rate * elapsed if model.weight else 0.0, model.unitary
            if number in self.born:
                amount, unitary, model.held = FORGOTTEN if number == large else small_jump, False, 0.0
            elif number < first_rotation:
                model.held /= 1 + model.held * amount / noise
            else:
                amount *= _HAMILTONIAN_WALK
                if not learnt:  # or else it takes over from the rotations, with their Hamiltonian
                    amount += _NEW_HAMILTONIAN * share * model.rate * _memory(_ROTATION, model.rate, unit)
            moves.append((share, amount, unitary))
        return Motion(*np.array(moves, order="F").T)

    def _shift(
        self, ladder: _Ladder, rungs: list[MotionModel], elapsed: float, growth: float, unit: float
    ) -> None:
        """Give each rate of one kind its odds, and replace the least likely if the run calls for another."""
        for rung in rungs:
            rung.odds = ladder.onset * growth
        if not elapsed:
            return
        if not rungs[0].rate:
            for place, rung in enumerate(rungs):
                rung.rate = _rate_of(ladder, elapsed * self._dimension, unit) * ladder.ratio**place
                rung.odds += ladder.from_start / 4**place
            return
        best, worst = max(rungs, key=_weight), min(rungs, key=_weight)
        memory, leads = _memory(ladder, best.rate, unit), best.weight > _LEADS
        if worst.weight > _TRAILS:
            return
        steps = [math.log(rung.rate / best.rate, ladder.ratio) for rung in rungs]
        if leads and memory > _SHORTEST * elapsed and not any(0.4 < step < 1.6 for step in steps):
            worst.rate = best.rate * ladder.ratio
        elif memory < _SHOWN * self.tally.span and not any(-1.6 < step < -0.4 for step in steps):
            worst.rate = best.rate / ladder.ratio
            worst.odds += ladder.from_start
        elif not leads and worst.weight < worst.odds:
            worst.rate = _rate_of(ladder, ladder.sentinel * elapsed, unit)
        else:
            return
        worst.weight = 0.0

    def weigh(self, scores: list[float], shots: float) -> Reals:
        """Weigh the models by their log-likelihoods of a step, and return their parts in the mixture."""
        models, before = self.all, max(map(_weight, self._jumps))
        best = max([score for model, score in zip(models, scores, strict=True) if model.weight])
        weights = [m.weight * math.exp(min(score - best, 0)) for m, score in zip(models, scores, strict=True)]
        total = sum(weights)
        for model, weight in zip(models, weights, strict=True):
            model.weight, model.held = weight / total, model.held + shots
        for model in self._jumps:
            model.weight *= model.weight > _DROPPED
        self.tally.jumps += max(max(map(_weight, self._jumps)) - before, 0) ** 2
        parts = [weight * (weight > _LEAST_PART * total) for weight in weights]
        return np.asarray(np.array(parts) / sum(parts))

    def pooling(self, noise: float, sweep: int, speed: float) -> tuple[float, float]:
        """Return the shots and the time to pool: parts of the mixture's memory, or of a `sweep` of updates.

        The memory is the harmonic mean of the models', in shots and in time. The time is also held to
        1 / `speed`.
        """
        tally, turnover, pace = self.tally, 0.0, 0.0
        least, span = self.pool.of_sweep * sweep / tally.updates, tally.span + 1e-300
        for number, model in enumerate(self.all):
            turnover += model.weight / max(model.held, 1.0)
            if number < self.rotations.start:
                pace += model.weight * model.held * model.rate / noise
            elif model.rate:
                pace += model.weight / _memory(_ROTATION, model.rate, noise * tally.tempo)
        shots = max(self.pool.of_memory / turnover, least * tally.shots)
        if not tally.elapsed:
            return shots, 0.0
        return shots, 1 / max(min(max(pace, 1 / span) / self.pool.of_memory, 1 / least / span), speed)

    def columns(self) -> dict[str, Reals]:
        """Return what is saved of the models, by column."""
        table = np.array([(model.weight, model.rate, model.unitary, model.held) for model in self.all])
        return dict(zip(COLUMNS, table.T.copy(), strict=True))

    def restore(self, columns: dict[str, Reals]) -> None:
        """Take the models that `columns` gave."""
        for model, *saved in zip(self.all, *(columns[name].tolist() for name in COLUMNS), strict=True):
            model.weight, model.rate, unitary, model.held = map(float, saved)
            model.unitary = bool(unitary)


COLUMNS = "weights", "rates", "unitary", "held"  # of the models, in a saved file


def _memory(ladder: _Ladder, rate: float, unit: float) -> float:
    """Return τ for a rate."""
    return max(math.pow(unit / (rate + 1e-200), 1 / ladder.power), 1e-300)


def _rate_of(ladder: _Ladder, memory: float, unit: float) -> float:
    """Return the rate whose memory is τ. Whatever the unit of time, it neither overflows nor vanishes."""
    return math.exp(min(max(math.log(unit) - ladder.power * math.log(memory), -400), 400))
