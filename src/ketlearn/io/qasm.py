"""OpenQASM 2 and 3."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.circuit import Circuit
from ketlearn.core.errors import InputError

# The header, the declaration of the qubits, and the measurement.
_VERSIONS = {
    2: ('OPENQASM 2.0;\ninclude "qelib1.inc";', "qreg q[{}];", "creg c[{}];\nmeasure q -> c;"),
    3: ('OPENQASM 3.0;\ninclude "stdgates.inc";', "qubit[{}] q;", "bit[{}] c;\nc = measure q;"),
}


def dumps(
    circuit: Circuit,
    angles: ArrayLike,
    version: int = 2,
    *,
    measure: bool = False,
    comments: Iterable[str] = (),
) -> str:
    """Return a circuit as a program, with every digit of its angles.

    >>> print(dumps(Circuit(2, [("ry", 0), ("cx", 0, 1)]), [0.5]), end="")
    OPENQASM 2.0;
    include "qelib1.inc";
    qreg q[2];
    ry(0.5) q[0];
    cx q[0], q[1];
    """
    if version not in _VERSIONS:
        raise InputError(f"There is no OpenQASM version {version!r}. Choose 2 or 3.")
    header, declaration, measurement = _VERSIONS[version]
    # Escaped, since a line break in a column's name would end the comment and start a statement.
    lines = [header, *(f"// {text.encode('unicode_escape').decode()}" for text in comments)]
    lines.append(declaration.format(circuit.qubits))
    for name, qubits, values in circuit.bound(angles):
        argument = "".join(f"({np.format_float_positional(value, trim='0')})" for value in values)
        lines.append(f"{name}{argument} {', '.join(f'q[{qubit}]' for qubit in qubits)};")
    return "\n".join([*lines, *[measurement.format(circuit.qubits)] * measure, ""])
