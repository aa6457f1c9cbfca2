"""From gates to stages of sweeps.

CX is CZ between two quarter turns. Moving a CZ past a rotation of one of its qubits makes the rotation's
sense depend on the other, and at the end of the circuit a CZ changes no probability. So only rotations are
left, each with a mask of the qubits that reverse it. A stage is as many of them as can run on a few
qubits, so that each block of amplitudes goes through all of them while it is in the cache.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.simulator.kernels import LEAST_QUBITS, OUTER

WHOLE_QUBITS = 14  # up to here, the state is one block
BLOCK_QUBITS = 14
RUN_QUBITS = 5  # the lowest qubits are in every block, so that it is made of whole cache lines


@dataclass
class _Rotation:
    order: int
    mask: int
    after: dict[int, int]  # how many rotations of other qubits must come first
    angle: int = -1
    quarters: int = 0


@dataclass(frozen=True)
class Stage:
    """Sweeps, and the blocks that they run on: see `kernels.run_blocks`."""

    sweeps: Integers
    outers: Integers
    offsets: Integers
    run: int


def plan(qubits: int, gates: Iterable[tuple[str, tuple[int, ...]]]) -> list[Stage]:
    """Return the stages that give a circuit's probabilities. There is at least one."""
    qubits = max(qubits, LEAST_QUBITS)
    wires, done = _rotations(qubits, gates), [0] * qubits
    stages: list[Stage] = []
    while not stages or any(done[q] < len(wires[q]) for q in range(qubits)):
        local = list(range(qubits)) if qubits <= WHOLE_QUBITS else _best_block(wires, done)
        # Where a qubit has not yet been turned from |0>, the amplitudes are zero and need no work.
        outers = _sums([1 << q for q in range(qubits) if done[q] and q not in local])
        used = sum(1 << k for k, q in enumerate(local) if done[q])
        low = next((k for k, q in enumerate(local) if k != q), len(local))
        offsets = _sums([1 << q for q in local[low:]])
        stages.append(Stage(_sweeps(wires, done, local, used), outers, offsets, 1 << low))
    return stages


def _rotations(qubits: int, gates: Iterable[tuple[str, tuple[int, ...]]]) -> list[list[_Rotation]]:
    """Return the rotations of each qubit."""
    wires: list[list[_Rotation]] = [[] for _ in range(qubits)]
    masks, angles = [0] * qubits, 0
    waits: list[dict[int, int]] = [{} for _ in range(qubits)]

    def latest(order: int, qubit: int, free: bool) -> _Rotation:
        wire = wires[qubit]
        if not wire or waits[qubit] or (free and wire[-1].angle >= 0):
            wire.append(_Rotation(order, masks[qubit], waits[qubit]))
            waits[qubit] = {}
        return wire[-1]

    for order, (name, places) in enumerate(gates):
        a, b = places[0], places[-1]
        if name == "ry":
            latest(order, a, True).angle, angles = angles, angles + 1
            continue
        if name == "cx":
            latest(order, b, False).quarters -= 1
        masks[a], masks[b] = masks[a] ^ 1 << b, masks[b] ^ 1 << a
        waits[a][b], waits[b][a] = len(wires[b]), len(wires[a])
        if name == "cx":
            latest(order, b, False).quarters += 1
    return wires


def _ready(wires: list[list[_Rotation]], done: list[int], qubits: Iterable[int]) -> list[int]:
    """Return those of the qubits whose next rotation can run, the earliest in the circuit first."""
    pending = [(wires[q][done[q]], q) for q in qubits if done[q] < len(wires[q])]
    ready = [(r.order, q) for r, q in pending if all(done[other] >= n for other, n in r.after.items())]
    return [q for _, q in sorted(ready)]


def _best_block(wires: list[list[_Rotation]], done: list[int]) -> list[int]:
    """Return the qubits on which the most rotations can run: a window, or the next that the circuit uses."""
    high, free = list(range(RUN_QUBITS, len(wires))), BLOCK_QUBITS - RUN_QUBITS
    windows = [(high + high)[start : start + free] for start in range(len(high))]
    soonest = sorted(high, key=lambda q: wires[q][done[q]].order if done[q] < len(wires[q]) else np.inf)

    def progress(local: Sequence[int]) -> int:
        trial = done.copy()
        while ready := _ready(wires, trial, local):
            for q in ready:
                trial[q] += 1
        return sum(trial)

    return max(([*range(RUN_QUBITS), *sorted(some)] for some in [*windows, soonest[:free]]), key=progress)


def _sweeps(wires: list[list[_Rotation]], done: list[int], local: list[int], used: int) -> Integers:
    """Pair up all the rotations that can run on the local qubits, and count them as done."""
    rows, outside = [], ~sum(1 << q for q in local)

    def take(qubit: int) -> list[int]:
        stride = 1 << local.index(qubit)
        if not _ready(wires, done, [qubit]):
            return [stride, 0, -1, 0]
        rotation = wires[qubit][done[qubit]]
        done[qubit] += 1
        mask = sum((rotation.mask >> q & 1) << k for k, q in enumerate(local))
        return [stride, mask | (rotation.mask & outside) << OUTER, rotation.angle, rotation.quarters]

    while ready := _ready(wires, done, local):
        if ready[0] < 2:
            first, second = take(0), take(1)
        else:
            first, others = take(ready[0]), [q for q in local[2:] if q != ready[0]]
            second = take([*_ready(wires, done, others), *others][0])
        used |= first[0] | second[0]
        reach = 1 << max(used.bit_length(), 2)
        rows.append([[*first, reach], [*second, reach]])
    return np.array(rows, np.int64).reshape(-1, 2, 5)


def _sums(bits: list[int]) -> Integers:
    """Return the sum of every subset of ascending bits, in order."""
    sums = np.zeros(1, np.int64)
    for bit in bits:
        sums = np.concatenate([sums, sums + bit])
    return sums
