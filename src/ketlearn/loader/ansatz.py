"""Circuits of a fixed shape."""

from ketlearn.core.checks import whole
from ketlearn.core.circuit import Circuit, check_circuit_qubits
from ketlearn.core.errors import InputError

ENTANGLERS = ("ring", "alternating", "chain")
MAX_DEPTH = 10_000


def ring(qubits: int, depth: int, *, entangler: str = "ring") -> Circuit:
    """Return a layer of RY, then `depth` times an entangler and another layer of RY.

    Args:
        qubits: n, at most 26.
        depth: The number of entanglers.
        entangler: One of these.

            - "ring", that of Zoufal et al. (2019): CZ from each qubit to the next, and from the last to the
              first. At any depth it moves in at most n(n − 1) + 1 directions, enough for 3 qubits only.
            - "alternating": CZ on the even pairs of neighbours, and in the next layer on the odd pairs.
            - "chain": CX from each qubit to the one below it. Like "alternating", it has no such ceiling.

    Returns:
        The circuit, whose angles have shape (depth + 1, n).

    Raises:
        InputError: If a size is out of range, or the entangler is unknown.

    >>> circuit = ring(3, 2)
    >>> circuit.shape, circuit.two_qubit_gates
    ((3, 3), 6)
    """
    n, depth = check_circuit_qubits(qubits), whole(depth, "The depth", 0, MAX_DEPTH)
    if entangler not in ENTANGLERS:
        raise InputError(f"There is no entangler {entangler!r}. Choose from {', '.join(ENTANGLERS)}.")
    rotations = [("ry", q) for q in range(n)]
    gates: list[tuple[object, ...]] = [*rotations]
    for layer in range(depth):
        if entangler == "ring":  # on two qubits, a second CZ would cancel the first
            gates += [("cz", q, (q + 1) % n) for q in range(n if n > 2 else n - 1)]
        elif entangler == "alternating":
            gates += [("cz", q, q + 1) for q in range(layer % 2 if n > 2 else 0, n - 1, 2)]
        else:
            gates += [("cx", q, q - 1) for q in range(n - 1, 0, -1)]
        gates += rotations
    return Circuit(n, gates, (depth + 1, n))
