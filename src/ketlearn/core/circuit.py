"""Circuits as data: a list of RY, CZ and CX gates on qubits that start in |0>.

Qubit 0 is the least significant bit of an outcome. The angles are kept apart from the gates.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy import empty
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Reals, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits

if TYPE_CHECKING:
    from ketlearn.core.simulator import Program

MAX_CIRCUIT_QUBITS = 26
_WIDTHS = {"ry": 1, "cz": 2, "cx": 2}


class Instruction(NamedTuple):
    """A gate's name (ry, cz or cx) and its qubits, the control first."""

    name: str
    qubits: tuple[int, ...]


def check_circuit_qubits(qubits: object) -> int:
    """Return a number of qubits, or refuse one that cannot be simulated."""
    return check_qubits(qubits, MAX_CIRCUIT_QUBITS, " for a simulated circuit. Use fewer.")


class Circuit:
    """A list of gates on n qubits that start in |0…0⟩. Qubit 0 is the least significant bit of an outcome.

    RY(θ) = exp(−iθY/2). Each RY takes the next of the angles, which are kept apart from the gates.

    Args:
        qubits: n, at most 26.
        gates: Such as ("ry", 0), ("cz", 0, 1) and ("cx", control, target), in the order that they act.
        shape: The shape of the angles, which are read row by row. By default they are a vector.

    Attributes:
        two_qubit_gates: The number of CZ and CX gates.

    Raises:
        InputError: If a gate is unknown or names a bad qubit, or `shape` does not fit the RY gates.

    >>> bell = Circuit(2, [("ry", 0), ("cx", 0, 1)])
    >>> bell.probabilities([math.pi / 2]).round(9)
    array([0.5, 0. , 0. , 0.5])
    """

    def __init__(
        self, qubits: int, gates: Iterable[Sequence[Any]], shape: Sequence[int] | None = None
    ) -> None:
        self.qubits = check_circuit_qubits(qubits)
        self.gates = tuple(self._checked(place, gate) for place, gate in enumerate(gates))
        rotations = sum(gate.name == "ry" for gate in self.gates)
        self.two_qubit_gates = len(self.gates) - rotations
        self.shape = (rotations,) if shape is None else tuple(shape)
        if math.prod(self.shape) != rotations:
            raise InputError(f"Angles of shape {self.shape} do not fit {rotations} RY gates.")

    def __repr__(self) -> str:
        return f"<Circuit of {self.qubits} qubits, with {self.two_qubit_gates} two-qubit gates>"

    @property
    def two_qubit_depth(self) -> int:
        """The number of layers of two-qubit gates."""
        reached = [0] * self.qubits
        for a, b in (gate.qubits for gate in self.gates if gate.name != "ry"):
            reached[a] = reached[b] = max(reached[a], reached[b]) + 1
        return max(reached)

    @property
    def idle(self) -> list[int]:
        """The qubits that no gate touches."""
        return sorted(set(range(self.qubits)).difference(*(gate.qubits for gate in self.gates)))

    def probabilities(self, angles: ArrayLike) -> Reals:
        """Return p_k = |⟨k|U(θ)|0⟩|² for each outcome k.

        Args:
            angles: θ in radians, of the circuit's `shape`.

        Returns:
            The probabilities, of shape (2^n,).

        Raises:
            InputError: If the angles have another shape, or are not finite.
        """
        return self._program.run(self.check_angles(angles))[0]

    def probabilities_and_gradient(self, angles: ArrayLike, weights: ArrayLike) -> tuple[Reals, Reals]:
        """Return the probabilities p, and the gradient of w·p, by the adjoint method (Jones and Gacon 2020).

        With ψ_j the state after gate j, and λ_j = U_{j+1}† … U_last† diag(w) ψ_last, one pass back gives

            ∂(w·p)/∂θ_j = ⟨λ_j| −iY |ψ_j⟩

        for every RY, where Y acts on its qubit and all amplitudes are real.

        Args:
            angles: θ in radians, of the circuit's `shape`.
            weights: w, of shape (2^n,). For a loss L(p), give ∂L/∂p.

        Returns:
            p, of shape (2^n,), and the gradient, of the angles' shape.

        Raises:
            InputError: If the angles or the weights have another shape, or are not finite.
        """
        program = self._program
        if program.kernel is not None and len(self.shape) == 2:
            p, gradient = empty(1 << self.qubits), empty(self.shape)
            try:
                program.kernel(program.sweeps, True, angles, weights, p, gradient)
                return p, gradient
            except (TypeError, ValueError, OverflowError):
                pass  # convert the input, or say what is wrong with it
        checked = as_reals(weights, "The weights")
        if checked.shape != (1 << self.qubits,):
            raise InputError(f"The weights have shape {checked.shape}. Give a vector of {1 << self.qubits}.")
        return program.run(self.check_angles(angles), checked)

    def check_angles(self, angles: ArrayLike) -> Reals:
        """Check that angles fit the circuit.

        Args:
            angles: In radians, of the circuit's `shape`.

        Returns:
            The same, as an array of floats.

        Raises:
            InputError: If they have another shape, or are not finite.
        """
        checked = as_reals(angles, "The angles")
        if checked.shape != self.shape:
            raise InputError(f"The angles have shape {checked.shape}, but the circuit takes {self.shape}.")
        return checked

    def bound(self, angles: ArrayLike) -> list[tuple[str, tuple[int, ...], tuple[float, ...]]]:
        """Pair the gates with their angles.

        Args:
            angles: In radians, of the circuit's `shape`.

        Returns:
            The name, the qubits and the angles (one or none) of each gate.

        Raises:
            InputError: If the angles do not fit.
        """
        values = iter(self.check_angles(angles).ravel().tolist())
        return [(name, qubits, (next(values),) if name == "ry" else ()) for name, qubits in self.gates]

    @cached_property
    def _program(self) -> "Program":
        from ketlearn.core.simulator import Program  # here, since an export needs no compiler

        return Program(self.qubits, self.gates)

    def _checked(self, place: int, gate: Sequence[Any]) -> Instruction:
        parts = (gate.name, *gate.qubits) if isinstance(gate, Instruction) else gate
        listed: Sequence[Any] = parts if isinstance(parts, tuple | list) and parts else [None]
        name, *qubits = listed
        name = str(name).lower()
        if not (
            len(qubits) == _WIDTHS.get(name)
            and all(isinstance(qubit, Integral) and 0 <= int(qubit) < self.qubits for qubit in qubits)
            and len(set(qubits)) == len(qubits)
        ):
            raise InputError(
                f"Gate {place} is {gate!r}. Give ('ry', a), ('cz', a, b) or ('cx', a, b), "
                f"with different qubits from 0 to {self.qubits - 1}."
            )
        return Instruction(name, tuple(map(int, qubits)))
