"""The ways that a state may move, and kernels that keep each model's rate and weight.

The models are: still; a unitary random walk and a walk in any direction, each at a ladder of rates; jumps,
large and small, at the few most likely times; and a rotation under an unknown Hamiltonian, at a ladder of
speeds. Any model may take over from the mixture at any step. With projector counts, a small jump is one of
the intensity alone.
"""

import math

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.jit import kernel

# Where each kind of model starts. On many qubits, the table ends before the rotations.
STILL, UNITARY, ISOTROPIC, LARGE, SMALL, TURNING, MODELS = 0, 1, 8, 15, 18, 21, 25

# The rows of the table of models. HELD is the shots in a model's memory. The rows from SHARE on are one
# step's plan: the share of a belief that the mixture replaces, how far it wanders and whether unitarily, and
# its part in the next mixture.
COLUMNS = "weights", "rates", "unitary", "held"
WEIGHT, RATE, IS_UNITARY, HELD, SHARE, AMOUNT, TURNS, PART, ROWS = range(9)

# The running totals. TEMPO is the usual time a shot, lately, and TIMED the shots when time last moved on.
# JUMPS is roughly how many the models have found, and SWEEPS and ARMED count from the last alarm.
TALLY = (
    "steps", "updates", "elapsed", "shots", "cells", "tempo",
    "timed_shots", "jumps", "alarms", "sweeps", "armed_steps",
)  # fmt: skip
STEPS, UPDATES, ELAPSED, SHOTS, CELLS, TEMPO, TIMED, JUMPS, ALARMS, SWEEPS, ARMED = range(len(TALLY))

# Models that differ only in their rate: the first and the end; the ratio of neighbouring rates; the power of
# the memory that the rate goes against; the odds that a rate has held from the start; and the odds that it
# sets in while the run grows e times longer.
_LADDERS = (
    (UNITARY, ISOTROPIC, 4.0, 2.0, 0.04, 7e-4),
    (ISOTROPIC, LARGE, 4.0, 2.0, 0.01, 7e-4),
    (TURNING, MODELS, 64.0, 4.0, 0.025, 1e-3),
)
_STOP, _JUMP = 5e-3, 0.02  # likewise, the odds that motion ends, and of each kind of jump
POOLS = 13  # to a memory


def new_table(models: int) -> Reals:
    """Return the table of a run that has not begun."""
    table = np.zeros((ROWS, models))
    table[WEIGHT, STILL] = table[IS_UNITARY, UNITARY:ISOTROPIC] = table[IS_UNITARY, TURNING:] = 1
    return table


@kernel
def _memory(rate: float, unit: float, power: float) -> float:
    """Return the time over which a model averages, where a walk at the `unit` rate does so over time one."""
    return math.pow(unit / (rate + 1e-200), 1 / power)


@kernel
def climb(table: Reals, tally: Reals, elapsed: float, growth: float, noise: float, d: float) -> None:
    """Keep each ladder over the rates that the run calls for, by moving one model to its other end.

    The odds that each takes over at this step are left in the row SHARE.
    """
    # The span is how long the run would have taken at its usual tempo. A night's pause does not stretch it.
    unit, span = noise * tally[TEMPO], tally[TEMPO] * tally[SHOTS]
    for first, end, rung, power, odds, switch in _LADDERS:
        if end > table.shape[1]:
            continue
        slowest = fastest = first
        for model in range(first, end):
            table[SHARE, model] = switch * growth
            if elapsed and not table[RATE, model]:
                table[RATE, model] = unit / math.pow(elapsed * d, power) * math.pow(rung, model - first + 0.0)
                table[SHARE, model] += odds / math.pow(4.0, model - first + 0.0)
            slowest = model if table[RATE, model] < table[RATE, slowest] else slowest
            fastest = model if table[RATE, model] > table[RATE, fastest] else fastest
        if not elapsed:
            continue
        low, high, upper = table[RATE, slowest], table[RATE, fastest], 0.0
        for model in range(first, end):
            upper += table[WEIGHT, model] * (table[RATE, model] > 1.01 * math.sqrt(low) * math.sqrt(high))
        longest = _memory(low, unit, power)
        hurried = table[WEIGHT, fastest] > 0.3 and _memory(high, unit, power) > elapsed / 30
        if hurried or longest > 3 * span + elapsed * d:
            table[RATE, slowest], table[WEIGHT, slowest] = high * rung, 0.0
        elif upper < 0.02 and longest < 0.4 * span:
            table[RATE, fastest], table[WEIGHT, fastest] = low / rung, 0.0
            table[SHARE, fastest] += odds


@kernel
def count_step(
    table: Reals, tally: Reals, cells: Reals, elapsed: float, updates: int
) -> tuple[float, float, int, int, int]:
    """Add a step to the tally, and return its shots and its share of the run.

    Then come the leading model, and the least likely large and small jump, whose places new ones will take.
    """
    shots = 0.0
    for k in range(len(cells)):
        shots += cells[k, 0]
    tally[STEPS] += 1
    tally[UPDATES] += updates
    tally[ELAPSED] += elapsed
    tally[SHOTS] += shots
    tally[CELLS] += len(cells)
    growth = shots / tally[SHOTS] / 2 + 1e-12
    if elapsed:
        tempo = elapsed / max(tally[SHOTS] - tally[TIMED], 1.0)
        tally[TEMPO] = tempo * math.pow(tally[TEMPO] / tempo, 0.9) if tally[TEMPO] else tempo
        tally[TIMED] = tally[SHOTS]
        growth += elapsed / tally[ELAPSED] / 2
    leader, large, small = STILL, LARGE, SMALL
    for model in range(table.shape[1]):
        weight = table[WEIGHT, model]
        leader = model if weight > table[WEIGHT, leader] else leader
        large = model if LARGE <= model < SMALL and weight < table[WEIGHT, large] else large
        small = model if SMALL <= model < TURNING and weight < table[WEIGHT, small] else small
    return shots, growth, leader, large, small


@kernel
def plan(
    table: Reals,
    tally: Reals,
    elapsed: float,
    growth: float,
    noise: float,
    held: float,
    leader: int,
    large: int,
    small: int,
    small_amount: float,
    new_turns: bool,
) -> None:
    """Let each model take over from the mixture, which holds `held` shots, and plan how its belief moves.

    For a rotation, AMOUNT is the growth in the variance of its Hamiltonian.
    """
    # After a jump, the state goes on walking as it did before.
    rate, unitary = table[RATE, leader] * (leader < TURNING), table[IS_UNITARY, leader]
    for model in range(table.shape[1]):
        odds, born = table[SHARE, model], model == (large if model < SMALL else small)
        if born:
            odds = min(_JUMP * growth * (1 + 25 * tally[JUMPS]), 0.1)
            table[WEIGHT, model] = 0.0
            table[RATE, model], table[IS_UNITARY, model] = rate, unitary
        elif model == STILL or LARGE <= model < TURNING:
            odds = _STOP * growth * (model == STILL)
        table[WEIGHT, model] += odds
        share = odds / (table[WEIGHT, model] + 1e-300)
        share *= share >= 1e-3
        kept = 0.0 if born else table[HELD, model] + share * (held - table[HELD, model])
        amount, turns = table[RATE, model] * elapsed, table[IS_UNITARY, model]
        if model >= TURNING:
            # A rotation starts fast enough to show within one memory, and then hardly changes.
            memory = _memory(table[RATE, model], noise * tally[TEMPO], 4.0)
            amount = table[RATE, model] * (10 * share * new_turns * memory + elapsed / 100)
        elif born:
            amount, turns = 50.0 if model == large else small_amount, 0.0
        else:
            kept /= 1 + kept * amount / noise
        table[SHARE, model], table[HELD, model] = share, kept
        table[AMOUNT, model], table[TURNS, model] = amount, turns


@kernel
def weigh(table: Reals, tally: Reals, scores: Reals, shots: float) -> None:
    """Weigh the models by how well each foresaw a step's counts."""
    best, total, before, after, likely = -np.inf, 0.0, 0.0, 0.0, 0.0
    for model in range(len(scores)):
        if table[WEIGHT, model] > 0 and scores[model] > best:
            best = scores[model]
    for model in range(len(scores)):
        table[HELD, model] += shots
        before = max(before, table[WEIGHT, model] * (LARGE <= model < TURNING))
        table[WEIGHT, model] *= math.exp(min(scores[model] - best, 0.0))
        total += table[WEIGHT, model]
    for model in range(len(scores)):
        weight = table[WEIGHT, model] = table[WEIGHT, model] / total
        after = max(after, weight * (LARGE <= model < TURNING))
        # An unlikely jump would swamp the variance, though a 95% band need not cover it.
        table[PART, model] = weight * (weight > 0.01)
        likely += table[PART, model]
    for model in range(len(scores)):
        table[PART, model] /= likely
    rise = max(after - before, 0.0)
    tally[JUMPS] += rise * rise


@kernel
def pooling(table: Reals, tally: Reals, noise: float, fewest: float, speed: float) -> tuple[float, float]:
    """Return the shots and the time to pool: a small part of the memory, but `fewest` updates or more.

    In one over `speed`, the state turns as far as its error.
    """
    least, span, turnover, pace = fewest / tally[UPDATES], tally[TEMPO] * tally[SHOTS], 0.0, 0.0
    for model in range(table.shape[1]):
        weight, rate, held = table[WEIGHT, model], table[RATE, model], table[HELD, model]
        turnover += weight / max(held, 1.0)
        pace += weight * (
            held * rate / noise if model < TURNING else 1 / _memory(rate, noise * tally[TEMPO], 4.0)
        )
    shots = max(1 / (POOLS * turnover), least * tally[SHOTS])
    if not tally[ELAPSED]:
        return shots, 0.0
    return shots, 1 / max(min(POOLS * max(pace, 1 / span), 1 / (least * span)), speed)
