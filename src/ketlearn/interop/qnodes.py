"""The gates with which a PennyLane circuit prepares its state, whatever transforms it is under.

A transform keeps only what the circuit returns. `transpile` moves the qubits and mends that in the
measurement, and `diagonalize_measurements` turns the measurement into gates. So the circuit's own
measurements are replaced first, by one of the state of the wanted wires, and the transforms act on that.
"""

import copy
from collections.abc import Callable, Hashable, Sequence
from types import CellType, FunctionType
from typing import Any

from ketlearn.core.errors import InputError
from ketlearn.core.extras import require

_REMEDY = "Give the circuit without that transform."


def preparation(
    circuit: Callable[..., Any], args: Sequence[Any], wires: list[Hashable]
) -> tuple[list[Any], list[Hashable]]:
    """Return the gates of a QNode or a quantum function, and the wire on which each of `wires` ends."""
    qml, recorded = require("pennylane"), []

    def probed(function: Callable[..., Any]) -> Callable[..., Any]:
        if _is_transformed(function):
            return _rewrapped(function, probed)

        def prepare(*given: Any) -> Any:
            recorded.append(qml.tape.make_qscript(function)(*given))
            for gate in recorded[-1].operations:
                qml.apply(gate)
            # It has no basis to turn to. Nor has a density matrix, but `transpile` may change its wires.
            return qml.purity(wires)

        return prepare

    try:
        if isinstance(circuit, qml.QNode):
            node = copy.copy(circuit)
            node.func = probed(circuit.func)
            tapes = qml.workflow.construct_batch(node, level="user")(*args)[0]
        else:
            tapes = [qml.tape.make_qscript(probed(circuit))(*args)]
    except Exception as error:
        if not recorded:  # the fault is in the function itself
            raise
        raise InputError(
            f"A transform of the circuit fails on the state of the wires {wires}: {error} {_REMEDY}"
        ) from error
    if len(tapes) != 1:
        raise InputError(f"A transform makes {len(tapes)} circuits of this one, not one state. {_REMEDY}")
    ends = [list(each.wires) for each in tapes[0].measurements if type(each) is qml.measurements.PurityMP]
    if list(map(len, ends)) != [len(wires)]:
        raise InputError(f"A transform replaces the measurement, and may change the state. {_REMEDY}")
    return list(tapes[0].operations), ends[0]


def _is_transformed(function: object) -> bool:
    return isinstance(function, FunctionType) and function.__code__.co_name == "qfunc_transformed"


def _rewrapped(wrapper: Any, change: Callable[[Any], Any]) -> FunctionType:
    """Return a transformed quantum function, with `change(function)` in the place of its function."""
    inner = wrapper.__wrapped__
    cells = [CellType(change(inner)) if cell.cell_contents is inner else cell for cell in wrapper.__closure__]
    return FunctionType(wrapper.__code__, wrapper.__globals__, closure=tuple(cells))
