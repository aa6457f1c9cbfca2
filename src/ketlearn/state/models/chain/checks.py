"""Whether a chain explains its shots.

Each shot gets a twin, drawn from the chain in the same basis. If the chain is right, a shot and its twin are
exchangeable, so statistics that use no model must agree between the two sets. That holds for any bases, few
or many, and with readout error. Each test gives a z-score. The chain was fitted to these shots, which lowers
the scores, so a failure is never a false alarm that the fit could have mended.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import progress
from ketlearn.state.models.chain.likelihood import shot_logs
from ketlearn.state.models.chain.sampling import draw
from ketlearn.state.models.chain.shots import Blocks
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.shadows.bases import ShotsByBasis

ALARM = 4.5  # standard deviations, for one test. The largest of many is held to the same chance
_MOST_BITS, _MOST_SHOTS = 10**8, 200_000  # that are checked. The rest would add time, and little power
_WIDTHS = (2, 4)  # of the windows of neighbouring qubits
_SPREAD = (
    4.0  # a bound on the variance that a cell adds to chi-squared: 2, and as much from the cell's partners
)
_STRETCH, _AT_ONCE = 128, 2**13  # qubits within which all pairs are compared, and shots that are held
_TAIL = 0.005  # the share of twins that are called unlikely
_BLOCKS, _TARGET_NATS, _TARGET_GAIN = (
    64,
    20.0,
    0.01,
)  # that a target is tried on, and its gain in all and a shot


class Misfit(NamedTuple):
    """A way in which the shots differ from the chain's.

    Attributes:
        test: "window", "windows", "pair" or "tail".
        places: The qubits where it is worst, counted from the left.
        score: In standard deviations.
    """

    test: str
    places: tuple[int, ...]
    score: float


def misfits(
    state: Purification, data: ShotsByBasis, blocks: Blocks, rng: np.random.Generator
) -> list[Misfit]:
    """Return the tests that a chain fails.

    Args:
        state: The fit.
        data: Its shots.
        blocks: The same, as dealt.
        rng: Drives the twins.
    """
    progress.stage("Testing the chain")
    most = min(_MOST_SHOTS, _MOST_BITS // state.qubits)
    kept = rng.binomial(data.count.astype(np.int64), min(most / data.count.sum(), 1))
    rows = np.arange(len(kept)).repeat(kept)
    twins = draw(state, data.settings, data.basis[rows], blocks.readout, rng)
    axes, flipped = nearest_axes(data)
    real, twin = (
        np.ascontiguousarray((2 * axes[twins.basis] + (bits ^ flipped[twins.basis])).T)
        for bits in (data.bits[rows], twins.bits)
    )
    found = [failure for width in _WIDTHS for failure in _windows(real, twin, min(width, state.qubits))]
    return [
        *found,
        *_pairs(real, twin),
        *_tail(state, blocks, Blocks.deal(twins, rng).through(blocks.readout)),
    ]


def prefers(target: Purification, state: Purification, blocks: Blocks) -> bool:
    """Say whether mixing a target into a chain would explain the shots much better.

    Entanglement that reaches across many qubits shows in no window, and a narrow chain takes it for noise.
    """
    blocks = replace(blocks, chosen=blocks.chosen[:: -(-len(blocks.chosen) // _BLOCKS)])
    gains = shot_logs(target, blocks.through(None)) - shot_logs(state, blocks)
    best = max(
        np.vdot(blocks.weights, np.logaddexp(gains + math.log(w), math.log1p(-w))) for w in (0.01, 0.1, 0.5)
    )
    return bool(best > _TARGET_NATS + _TARGET_GAIN * blocks.total)


def nearest_axes(data: ShotsByBasis) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return the Pauli axis nearest to each (basis, qubit), and whether it points the other way."""
    if data.axes is not None:
        return data.axes, np.zeros_like(data.axes)
    directions = data.directions
    axes = abs(directions).argmax(axis=2)
    return axes.astype(np.uint8), (np.take_along_axis(directions, axes[..., None], 2)[..., 0] < 0).view(
        np.uint8
    )


def _alarm(tests: int) -> float:
    """Return the score that the largest of many tests passes as seldom as one passes `ALARM`."""
    return math.sqrt(ALARM**2 + 2 * math.log(tests))


def _windows(real: NDArray[np.uint8], twin: NDArray[np.uint8], width: int) -> list[Misfit]:
    """Compare the outcomes of each run of neighbours, by Σ (a - b)² / (a + b) over the pairs that differ."""
    scores, cells = [], 6**width
    for start in range(len(real) - width + 1):
        one, two = (codes[start].astype(np.uint16) for codes in (real, twin))
        for j in range(start + 1, start + width):
            one, two = 6 * one + real[j], 6 * two + twin[j]
        differ = one != two  # the pairs that agree are counted in a cell of their own
        a, b = (np.bincount((cell + 1) * differ, minlength=cells + 1)[1:] for cell in (one, two))
        a, b = a[a + b > 1], b[a + b > 1]
        # The cube root of chi-squared is nearly normal (Wilson and Hilferty 1931).
        ninth = _SPREAD / (9 * max(len(a), 1))
        ratio = float(((a - b) ** 2 / (a + b)).sum()) / max(len(a), 1)
        scores.append((ratio ** (1 / 3) - 1 + ninth) / math.sqrt(ninth))
    worst = int(np.argmax(scores))
    places = tuple(range(worst, worst + width))
    together = float(np.mean(scores)) * math.sqrt(max(len(scores) / width, 1))  # neighbouring windows overlap
    if scores[worst] > _alarm(len(scores)):
        return [Misfit("window", places, scores[worst])]
    return [Misfit("windows", places, together)] if together > ALARM else []


def _pairs(real: NDArray[np.uint8], twin: NDArray[np.uint8]) -> list[Misfit]:
    """Compare the correlators of distant qubits, which a narrow chain cannot carry."""
    signs = np.kron(np.eye(3, dtype=np.float32), np.array([[1], [-1]], np.float32))  # [code, axis]
    worst, tests = Misfit("pair", (), 0.0), 1
    for first in range(0, len(real), _STRETCH):
        difference: Any = 0
        for start in range(0, real.shape[1], _AT_ONCE):
            parts = (codes[first : first + _STRETCH, start : start + _AT_ONCE].T for codes in (real, twin))
            one, two = (signs.take(part, axis=0).reshape(len(part), -1) for part in parts)
            difference = difference + np.stack([one.T @ one - two.T @ two, _together(one)])
        scores = abs(difference[0]) / np.sqrt(2 * difference[1] + 1)
        tests += scores.size // 2
        if scores.max() > worst.score:
            places = sorted(
                first + int(index) // 3 for index in np.unravel_index(scores.argmax(), scores.shape)
            )
            worst = Misfit("pair", tuple(places), float(scores.max()))
    return [worst] if worst.score > _alarm(tests) else []


def _together(signs: NDArray[Any]) -> NDArray[Any]:
    """Return how many shots measured each two Pauli operators."""
    measured = abs(signs)
    return measured.T @ measured


def _tail(state: Purification, real: Blocks, twins: Blocks) -> list[Misfit]:
    """Compare how many shots the chain finds very unlikely."""
    logs = shot_logs(state, twins)[twins.weights > 0]
    edge = np.quantile(logs, _TAIL) - 1e-3  # clear of ties, which a stabiliser state has many of
    seen, expected = real.weights[shot_logs(state, real) < edge].sum() / real.total, (logs < edge).mean()
    score = (
        2 * (math.sqrt(seen) - math.sqrt(max(expected, _TAIL))) / math.sqrt(1 / real.total + 1 / len(logs))
    )
    return [Misfit("tail", (), score)] if score > ALARM else []
