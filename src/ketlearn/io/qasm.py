"""OpenQASM 2 and 3, and Amazon Braket's dialect."""

from collections.abc import Iterable, Sequence
from itertools import starmap

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.circuit import Circuit
from ketlearn.core.errors import InputError

# The header, the declarations of the qubits and of the bits, and the measurement of a qubit into a bit.
_VERSIONS: dict[int | str, tuple[str, str, str, str]] = {
    2: ('OPENQASM 2.0;\ninclude "qelib1.inc";', "qreg q[{}];", "creg c[{}];", "measure q{0} -> c{1};"),
    3: ('OPENQASM 3.0;\ninclude "stdgates.inc";', "qubit[{}] q;", "bit[{}] c;", "c{1} = measure q{0};"),
    "braket": ("OPENQASM 3.0;", "qubit[{}] q;", "bit[{}] c;", "c{1} = measure q{0};"),
}


def dumps(
    circuit: Circuit,
    angles: ArrayLike,
    version: int | str = 2,
    *,
    measure: bool = False,
    comments: Iterable[str] = (),
    places: Sequence[int] | None = None,
) -> str:
    """Write a circuit as a program, with every digit of its angles.

    Args:
        circuit: The gates.
        angles: Their angles in radians, of shape (parameters,).
        version: 2, 3, or "braket" for Amazon Braket's OpenQASM 3. There a bit string starts with q[0] and
            c[0], so the most significant qubit goes first.
        measure: Whether to end by measuring every qubit.
        comments: Lines of text for the top, which are escaped.
        places: Qubit k goes on q[places[k]].

    Returns:
        The text of the program.

    Raises:
        InputError: If the version is unknown.

    >>> print(dumps(Circuit(2, [("ry", 0), ("cx", 0, 1)]), [0.5]), end="")
    OPENQASM 2.0;
    include "qelib1.inc";
    qreg q[2];
    ry(0.5) q[0];
    cx q[0], q[1];
    """
    if version not in _VERSIONS:
        raise InputError(f"There is no OpenQASM version {version!r}. Choose 2, 3 or braket.")
    (header, qubits, bits, measurement), braket = _VERSIONS[version], version == "braket"
    order = list(range(circuit.qubits))[:: -1 if braket else 1]  # the qubit of each classical bit
    places, gates = list(places or order), circuit.bound(angles)
    if places != sorted(order):
        comments = [*comments, f"Here qubits 0 to {circuit.qubits - 1} are on q{places}"]
    # Escaped, since a line break in a column's name would end the comment and start a statement.
    lines = [header, *(f"// {text.encode('unicode_escape').decode()}" for text in comments)]
    lines.append(qubits.format(max(places) + 1))
    if braket:  # it leaves out the qubits that have no gate
        gates = [("i", (qubit,), ()) for qubit in circuit.idle] + gates
    for name, targets, values in gates:
        argument = "".join(f"({np.format_float_positional(value, trim='0')})" for value in values)
        name = "cnot" if braket and name == "cx" else name
        lines.append(f"{name}{argument} {', '.join(f'q[{places[qubit]}]' for qubit in targets)};")
    if measure:
        each = [(f"[{places[qubit]}]", f"[{bit}]") for bit, qubit in enumerate(order)]
        whole = not braket and places == order
        lines += [bits.format(circuit.qubits), *starmap(measurement.format, [("", "")] if whole else each)]
    return "\n".join([*lines, ""])
