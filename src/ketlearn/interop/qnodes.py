"""The gates with which a PennyLane circuit prepares its state, whatever transforms it is under.

A transform keeps only what the circuit returns. `transpile` moves the qubits and mends that in the
measurement, and `diagonalize_measurements` turns the measurement into gates. So the circuit's own
measurements are replaced first, by one of the state of the wanted wires, and the transforms act on that.
"""

import copy
import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import CellType, FunctionType
from typing import Any

from ketlearn.core.errors import InputError
from ketlearn.core.extras import require

_REMEDY = "Give the circuit without that transform."
_UNWRAPPED = "Give that one itself, with its arguments as args."
_MEASURES = {"expval", "var", "probs", "sample", "counts"}


def preparation(
    circuit: Callable[..., Any], args: Sequence[Any], wires: list[Hashable]
) -> tuple[list[Any], list[Hashable]]:
    """Return the gates of a QNode or a quantum function, and the wire on which each of `wires` ends."""
    qml, recorded, keywords = require("pennylane"), [], dict[str, Any]()
    while isinstance(circuit, partial):
        args, keywords = (*circuit.args, *args), circuit.keywords | keywords
        circuit = circuit.func

    def probed(function: Callable[..., Any]) -> Callable[..., Any]:
        if _is_transformed(function):
            return _rewrapped(function, probed)

        if _calls_transformed(function):
            raise InputError(
                f"The function calls a transformed one, which may add gates to measure. {_UNWRAPPED}"
            )

        def prepare(*given: Any, **named: Any) -> Any:
            with qml.queuing.AnnotatedQueue() as queue:
                result = function(*given, **named)
            if not queue and result is not None and not (isinstance(result, list | tuple) and not result):
                raise InputError(f"The function applies no gate, and seems to run a QNode. {_UNWRAPPED}")
            recorded.append(qml.tape.QuantumScript.from_queue(queue))
            for gate in recorded[-1].operations:
                qml.apply(gate)
            # It has no basis to turn to. Nor has a density matrix, but `transpile` may change its wires.
            return qml.purity(wires)

        return prepare

    try:
        if isinstance(circuit, qml.QNode):
            node = copy.copy(circuit)
            node.func = probed(circuit.func)
            tapes = qml.workflow.construct_batch(node, level="user")(*args, **keywords)[0]
        else:
            tapes = [qml.tape.make_qscript(probed(circuit))(*args, **keywords)]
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


def _calls_transformed(function: object) -> bool:
    """Say whether a plain function names a transformed one that ends in a measurement."""
    if not isinstance(function, FunctionType):
        return False
    try:
        names = inspect.getclosurevars(function)
    except ValueError:  # a variable that is yet to be set
        return False
    named = filter(_is_transformed, [*names.nonlocals.values(), *names.globals.values()])
    codes = (getattr(inspect.unwrap(each), "__code__", None) for each in named)
    return any(code and _MEASURES.intersection(code.co_names) for code in codes)


def _rewrapped(wrapper: Any, change: Callable[[Any], Any]) -> FunctionType:
    """Return a transformed quantum function, with `change(function)` in the place of its function."""
    inner = wrapper.__wrapped__
    cells = [CellType(change(inner)) if cell.cell_contents is inner else cell for cell in wrapper.__closure__]
    return FunctionType(wrapper.__code__, wrapper.__globals__, closure=tuple(cells))
