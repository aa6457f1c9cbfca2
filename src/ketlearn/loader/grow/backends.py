"""The error rates of a Qiskit backend."""

import math
from typing import Any

from ketlearn.core.errors import InputError
from ketlearn.core.extras import require

_PULSES = 2  # the sx gates that an RY is compiled to
_BROKEN = 0.5  # a device marks a dead gate with an error of 1


def backend_named(name: str) -> Any:
    """Return a snapshot such as "fake_torino", or a backend of the user's saved IBM Quantum account."""
    runtime = require("ibm", "qiskit_ibm_runtime")
    from qiskit.exceptions import QiskitError
    from qiskit_ibm_runtime import fake_provider

    if name.lower().startswith("fake"):
        snapshots = {key.lower().removesuffix("v2"): kind for key, kind in vars(fake_provider).items()}
        kind = snapshots.get(name.lower().replace("_", "").removesuffix("v2"))
        if not hasattr(kind, "backend_name"):
            raise InputError(f"qiskit-ibm-runtime has no snapshot {name!r}. Give one such as fake_torino.")
        return kind()  # type: ignore[misc]
    try:
        return runtime.QiskitRuntimeService().backend(name)
    except (QiskitError, runtime.exceptions.IBMError, OSError) as error:
        raise InputError(f"Cannot get the backend {name!r} from your IBM Quantum account: {error}") from None


def error_rates(backend: Any) -> tuple[dict[tuple[int, int], float], list[float], list[float]]:
    """Return the average infidelity of a gate on each pair and of an RY on each qubit, and readout errors.

    `backend` is a `BackendV2`, its `Target`, or a name. What it does not report is 0.
    """
    backend = backend_named(backend) if isinstance(backend, str) else backend
    target = getattr(backend, "target", backend)
    if not hasattr(target, "operation_names") or not target.num_qubits:
        raise InputError(f"The backend is a {type(backend).__name__}. Give a Qiskit backend, or its name.")
    qubits, pairs = range(target.num_qubits), dict[tuple[int, int], float]()
    for name in {"cz", "cx", "ecr", "rzz", "rxx"} & set(target.operation_names):
        for pair in target.qargs_for_operation_name(name) or ((a, b) for a in qubits for b in range(a)):
            key = min(pair), max(pair)
            pairs[key] = min(pairs.get(key, 1.0), _infidelity(target, name, pair))
    rotations = [_PULSES * _infidelity(target, "sx", (q,)) or _infidelity(target, "ry", (q,)) for q in qubits]
    readout = [getattr(_properties(target, "measure", (q,)), "error", None) or 0.0 for q in qubits]
    working = {pair: error for pair, error in sorted(pairs.items()) if error < _BROKEN}
    return working, [min(error, _BROKEN) for error in rotations], readout


def _properties(target: Any, name: str, qubits: tuple[int, ...]) -> Any:
    return target[name].get(qubits) if name in target.operation_names else None


def _infidelity(target: Any, name: str, qubits: tuple[int, ...]) -> float:
    """Return a gate's reported error or, if it is greater, what T1 and T2 take while the gate lasts."""
    gate, fidelity, size = _properties(target, name, qubits), 1.0, 2 ** len(qubits)
    time = getattr(gate, "duration", None) or 0.0
    for qubit in qubits if target.qubit_properties else ():
        t1, t2 = (getattr(target.qubit_properties[qubit], t, None) or math.inf for t in ("t1", "t2"))
        fidelity *= (1 + math.exp(-time / t1) + 2 * math.exp(-time / min(t2, 2 * t1))) / 4
    return float(max(getattr(gate, "error", None) or 0.0, (1 - fidelity) * size / (size + 1)))
