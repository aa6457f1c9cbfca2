"""A fitter for the state tomography of qiskit-experiments."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.state import fit
from ketlearn.state.counts import Counts

_AXES = np.array(list("ZXY"))  # by the index of a PauliMeasurementBasis
_MAX_EFFECT_BYTES = 2**30


def fitter(
    outcome_data: Integers,
    shot_data: Integers,
    measurement_data: Integers,
    preparation_data: Integers,
    measurement_basis: Any = None,
    measurement_qubits: Sequence[int] | None = None,
    conditional_measurement_indices: Sequence[int] | None = None,
    *,
    method: str = "auto",
    seed: int = 0,
    target: Any = None,
    p_value: bool = False,
    **preparation: Any,
) -> tuple[Complexes | list[Complexes], dict[str, Any]]:
    """Fit the data of StateTomography or MitigatedStateTomography: `analysis.set_options(fitter=fitter)`.

    `fitter_options` may give the `method` and `seed` of `state.fit`. A `target` adds a fidelity with its
    interval to the result's `fitter_metadata`, and `p_value` adds the goodness of fit. Where the experiment
    is conditional, each is a list with an entry for each state.
    """
    if np.size(preparation_data) or measurement_basis is None:
        raise InputError("This fitter is for state tomography. For a process, use one of Qiskit's own.")
    for name in preparation.keys() - {"preparation_basis", "preparation_qubits"}:
        raise InputError(f"The fitter has no option {name!r}. Its options are method, seed, target, p_value.")
    start = time.perf_counter()
    qubits = list(measurement_qubits or range(measurement_data.shape[1]))
    given = list(conditional_measurement_indices or ())
    kept = [place for place in range(len(qubits)) if place not in given]
    fitted = [qubits[place] for place in kept]
    dims = tuple(measurement_basis.matrix_shape(fitted)) or (1,)
    if set(dims) - {1, 2}:
        raise InputError(f"The measured systems have dimensions {dims}. This fitter is for qubits.")
    states, parts = [], []
    shape = measurement_basis.outcome_shape(qubits)
    for rows, table, part in _components(outcome_data, measurement_data, shape, given, kept):
        rho = np.eye(2 ** len(kept), dtype=complex)
        part |= dict.fromkeys(["gap", "p_value", "fidelity"])
        if kept and table.any():
            indices = measurement_data[rows][:, kept]
            counts, readout = _counts(measurement_basis, fitted, indices, table, shot_data[rows])
            result = fit(counts, method=method, readout=readout, seed=seed)
            rho, part["gap"] = result.rho, result.gap
            part["p_value"] = result.p_value if p_value else None
            part["fidelity"] = None if target is None else result.fidelity(target).to_json()
        # The analysis reads the chance of each condition from the trace.
        states.append(rho * (table.sum() / shot_data[rows].sum()))
        parts.append(part)
    metadata = parts[0] if len(parts) == 1 else {name: [part[name] for part in parts] for name in parts[0]}
    metadata |= {"fitter": f"ketlearn_{method}", "input_dims": (1,), "output_dims": dims}
    return states[0] if len(states) == 1 else states, metadata | {"fitter_time": time.perf_counter() - start}


def _components(
    outcomes: Integers, indices: Integers, shape: Sequence[int], given: list[int], kept: list[int]
) -> Iterator[tuple[Integers, Integers, dict[str, Any]]]:
    """Yield the bases, the counts [basis, outcome] and the conditions of each state to fit."""
    # Place 0 is the least significant digit of an outcome, and so the last axis.
    order = [-1 - place for place in [*given[::-1], *kept[::-1]]]
    split = outcomes.reshape(*outcomes.shape[:2], *shape[::-1]).transpose(0, 1, *order)
    split = split.reshape(*outcomes.shape[:2], np.prod([shape[place] for place in given], dtype=int), -1)
    keys = list(map(tuple, indices[:, given].tolist()))
    for circuit_outcome, tables in enumerate(split):
        for key in dict.fromkeys(keys):
            rows = np.flatnonzero([each == key for each in keys])
            for outcome in range(split.shape[2]):
                part: dict[str, Any] = {}
                if len(split) > 1:
                    part["conditional_circuit_outcome"] = circuit_outcome
                if given:
                    part |= {"conditional_measurement_index": key, "conditional_measurement_outcome": outcome}
                yield rows, tables[rows, outcome], part


def _counts(
    basis: Any, qubits: list[int], indices: Integers, table: Integers, shots: Integers
) -> tuple[Counts, Reals | None]:
    """Return the counts, and the readout error that a mitigated Pauli basis holds."""
    from qiskit_experiments.library.tomography.basis import PauliMeasurementBasis

    if type(basis) is PauliMeasurementBasis:
        counts = Counts.from_table(map("".join, _AXES[indices[:, ::-1]].tolist()), table)
        effects = [[basis.matrix([0], bit, [qubit]) for bit in (0, 1)] for qubit in qubits[::-1]]
        readout = np.diagonal(effects, axis1=2, axis2=3).real
        return counts, None if np.abs(readout - np.eye(2)).max() < 1e-12 else readout
    if table.size * 16 * 4 ** len(qubits) > _MAX_EFFECT_BYTES:
        raise InputError(
            f"The effects of {basis.name} on {len(qubits)} qubits are past the limit of 1 GiB. "
            "Use PauliMeasurementBasis, or measure fewer qubits."
        )
    effects = [basis.matrix(index, k, qubits) for index in indices.tolist() for k in range(table.shape[1])]
    return Counts.from_effects(effects, table.ravel(), exposure=shots.repeat(table.shape[1])), None
