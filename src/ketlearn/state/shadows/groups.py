"""The stabiliser group of a target, and the part of it that each Pauli basis measures.

A Pauli string is an integer of 2n bits: its X part, above its Z part, with the leftmost qubit highest. Up to
sign, a product of strings is their exclusive or.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.state.shadows.bases import UNMEASURED
from ketlearn.state.vocabulary import QubitNames, as_chain
from ketlearn.state.vocabulary.circuits import gates_of, is_circuit
from ketlearn.state.vocabulary.named import canonical_name
from ketlearn.state.vocabulary.stabilisers import (
    MAX_STABILISER_QUBITS,
    graph_state,
    is_stabilisers,
    placed_steps,
)
from ketlearn.state.vocabulary.targets import unwrapped
from ketlearn.state.vocabulary.tensors import to_dense

Bits: TypeAlias = NDArray[np.uint8]

_MAX_KET_QUBITS = 16
_SAME = 1e-5  # the most that entries may differ by: Stim's matrices have single precision


class Coset(NamedTuple):
    """The stabilisers that become one basis when every I is replaced by Z.

    They are one string times the group that some checks generate, which have only I and Z. On the target,
    each has a known parity over the qubits that it acts on.

    Attributes:
        supports: Where the string and then each check acts, of shape (1 + checks, qubits).
        parities: Theirs on the target, of shape (1 + checks,).
    """

    supports: Bits
    parities: Bits


class StabiliserGroup:
    """The 2ⁿ signed Pauli strings that leave a state as it is (Aaronson and Gottesman 2004).

    Args:
        simulator: A `stim.TableauSimulator` that holds the state.

    Attributes:
        qubits: n.
        pivots: The n bits of a string, in the order (X part, Z part), that are uniform and independent over
            the group.
        rank: How many of those are in the X part. Z on every qubit measures a share 2^-rank of the group.
    """

    def __init__(self, simulator: Any) -> None:
        self._simulator, self.qubits = simulator, simulator.num_qubits
        _, _, x, z, _, _ = simulator.current_inverse_tableau().inverse().to_numpy()
        rows = _echelon(_number(row) for row in np.hstack([x, z]))
        self._generators = _bits(rows.values(), 2 * self.qubits).astype(np.float32)
        self._flipping = {top: row for top, row in rows.items() if top > self.qubits}
        self._diagonal = [row for top, row in rows.items() if top <= self.qubits]
        self.pivots, self.rank = 2 * self.qubits - np.array(list(rows)), len(self._flipping)
        # A string of I and Z has the parity that it has in any outcome along Z.
        measured = simulator.copy(seed=0).measure_many(*range(self.qubits))
        self._outcome, self._reduced = np.array(measured, np.uint8), lru_cache(4)(self._reduce)
        self._cosets: dict[bytes, Coset | None] = {}

    def draw(self, rng: np.random.Generator, number: int) -> Bits:
        """Return the bases of uniformly drawn stabilisers, as axes of shape (number, qubits)."""
        strings = rng.integers(2, size=(number, self.qubits)).astype(np.float32) @ self._generators % 2
        x, z = np.split(strings.astype(np.uint8), 2, axis=1)
        return np.where(x, z, np.uint8(2))

    def coset(self, axes: Bits) -> Coset | None:
        """Return what a basis measures, or None if no stabiliser has just its X and Y."""
        if (key := axes.tobytes()) not in self._cosets:
            self._cosets[key] = self._coset(axes) if axes.max() < UNMEASURED else None
        return self._cosets[key]

    def _coset(self, axes: Bits) -> Coset | None:
        import stim

        turned, ys = _number(axes < 2), _number(axes == 1)
        string, found, checks = self._reduced(turned)
        if string >> self.qubits != turned:
            return None
        # Strings of Z mend the places that have X where the basis has Y, or Y where it has X.
        mend = _reduced_by(((string ^ ys) & turned) << self.qubits, found)
        if mend >> self.qubits:
            return None
        x, z = _bits([string ^ mend], 2 * self.qubits).reshape(2, -1).view(bool)
        sign = self._simulator.peek_observable_expectation(stim.PauliString.from_numpy(xs=x, zs=z))
        parities = np.append(np.uint8(sign < 0), checks @ self._outcome % 2)
        return Coset(np.vstack([x | z, checks]), parities)

    def _reduce(self, turned: int) -> tuple[int, dict[int, int], Bits]:
        """For these places of X and Y: a string with them, the strings of Z that reach them, and the rest."""
        string = _reduced_by(turned << self.qubits, self._flipping) ^ turned << self.qubits
        rows = _echelon((row & turned) << self.qubits | row for row in self._diagonal)
        reaching = {top: row for top, row in rows.items() if top > self.qubits}
        checks = _bits([row for top, row in rows.items() if top <= self.qubits], self.qubits)
        return string, reaching, checks


def group_of(target: Any, qubits: QubitNames) -> StabiliserGroup | None:
    """Return the group of a target, or None if it is not recognised as a stabiliser state.

    Recognised are ghz and cluster, generators, circuits of Clifford gates, products of Pauli eigenstates, and
    on up to 16 qubits any form.
    """
    import stim

    size, target = check_qubits(len(qubits), MAX_STABILISER_QUBITS, "."), unwrapped(target)
    name, simulator = canonical_name(target) if isinstance(target, str) else "", stim.TableauSimulator()
    simulator.set_num_qubits(size)
    line = [(place, place + 1) for place in range(size - 1)]
    if name in ("ghz", "cluster") and line:
        simulator.do(graph_state(line if name == "cluster" else [(0, end) for _, end in line]))
        simulator.h(*range(1, size) if name == "ghz" else ())
    elif is_stabilisers(target):
        for gate, places in placed_steps(target, qubits):
            simulator.do(stim.CircuitInstruction(gate, places))
    elif (gates := _cliffords(target, qubits) or _from_amplitudes(target, qubits)) is None:
        return None
    else:
        for tableau, places in gates:
            simulator.do_tableau(tableau, places)
    return StabiliserGroup(simulator)


def no_stabiliser_state() -> InputError:
    """Return the refusal of a target that direct fidelity estimation cannot take."""
    return InputError(
        "The target is not recognised as a stabiliser state. Give ghz, cluster, a graph_state, generators "
        "such as ['XX', 'ZZ'], or a circuit whose every gate is Clifford. For others, use random bases."
    )


def _cliffords(target: Any, qubits: QubitNames) -> list[tuple[Any, list[int]]] | None:
    if not is_circuit(target):
        return None
    gates = [(_tableau(matrix.tobytes(), len(matrix)), places) for matrix, places in gates_of(target, qubits)]
    if any(tableau is None for tableau, _ in gates):
        return None
    return gates or [(_tableau(np.eye(2, dtype=complex).tobytes(), 2), [0])]


def _from_amplitudes(target: Any, qubits: QubitNames) -> list[tuple[Any, list[int]]] | None:
    places = list(range(len(qubits)))
    if is_circuit(target) and len(places) > _MAX_KET_QUBITS:
        return None
    chain = as_chain(target, len(places), qubits)
    if all(tensor.size == 2 for tensor in chain):
        gates = [(_nearest(tensor.ravel()), [place]) for place, tensor in enumerate(chain)]
    elif len(places) <= _MAX_KET_QUBITS and all(tensor.shape[2] == 1 for tensor in chain):
        gates = [(_nearest(to_dense(chain)), places)]
    else:
        return None
    return None if any(tableau is None for tableau, _ in gates) else gates


@lru_cache(256)
def _tableau(entries: bytes, size: int) -> Any:
    return _nearest(np.frombuffer(entries, complex).reshape(size, size))


def _nearest(array: Complexes) -> Any:
    """Return the tableau of a unitary or a ket, or None. Stim rounds to one, so that is checked."""
    import stim

    kind = "state_vector" if array.ndim == 1 else "unitary_matrix"
    try:
        tableau = getattr(stim.Tableau, f"from_{kind}")(array, endian="big")
    except ValueError:
        return None
    back = getattr(tableau, f"to_{kind}")(endian="big")
    phase = np.exp(1j * np.angle(np.vdot(back, array)))
    return tableau if np.abs(back * phase - array).max() < _SAME else None


def _echelon(rows: Iterable[int]) -> dict[int, int]:
    """Return independent rows with the same span over GF(2), by the length of each, which no two share."""
    found: dict[int, int] = {}
    for row in rows:
        if row := _reduced_by(row, found):
            found[row.bit_length()] = row
    return found


def _reduced_by(row: int, echelon: dict[int, int]) -> int:
    while row.bit_length() in echelon:
        row ^= echelon[row.bit_length()]
    return row


def _number(bits: NDArray[Any]) -> int:
    return int.from_bytes(np.packbits(bits).tobytes()) >> -len(bits) % 8


def _bits(numbers: Iterable[int], width: int) -> Bits:
    size = -(-width // 8)
    octets = np.frombuffer(b"".join(number.to_bytes(size) for number in numbers), np.uint8)
    return np.unpackbits(octets.reshape(-1, size), axis=1)[:, -width:]
