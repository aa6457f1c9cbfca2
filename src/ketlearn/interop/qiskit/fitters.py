"""A fitter for the state and process tomography of qiskit-experiments."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ketlearn import process
from ketlearn.core.arrays import Complexes, Integers
from ketlearn.core.errors import InputError
from ketlearn.interop.qiskit import experiments
from ketlearn.state import Fit, fit


def fitter(
    outcome_data: Integers,
    shot_data: Integers,
    measurement_data: Integers,
    preparation_data: Integers,
    measurement_basis: Any = None,
    measurement_qubits: Sequence[int] | None = None,
    conditional_measurement_indices: Sequence[int] | None = None,
    *,
    preparation_basis: Any = None,
    preparation_qubits: Sequence[int] | None = None,
    conditional_preparation_indices: Sequence[int] | None = None,
    method: str = "auto",
    seed: int = 0,
    target: Any = None,
    p_value: bool = False,
    **unknown: Any,
) -> tuple[Complexes | list[Complexes], dict[str, Any]]:
    """Fit the data of `StateTomography` or `ProcessTomography`, mitigated or not.

    Choose it with `analysis.set_options(fitter=fitter)`. The analysis supplies the data. `method`, `seed`,
    `target` and `p_value` go in its `fitter_options`.

    Args:
        outcome_data: The counts, of shape (conditions, circuits, outcomes).
        shot_data: The shots of each circuit.
        measurement_data: The index of each qubit's basis, of shape (circuits, qubits).
        preparation_data: That of each qubit's input. For a state it has no columns.
        measurement_basis: What the indices of bases stand for.
        measurement_qubits: The physical qubits that were measured.
        conditional_measurement_indices: The places among those on whose outcomes a state is conditional.
        preparation_basis: What the indices of inputs stand for.
        preparation_qubits: The physical qubits that were prepared.
        conditional_preparation_indices: Is refused.
        method: As in `state.fit` and `process.fit`.
        seed: The same.
        target: A state or a gate. It adds "fidelity" to the metadata, with `value`, `low` and `high`.
        p_value: Whether to add the goodness of fit to the metadata.
        **unknown: Are refused.

    Returns:
        The density matrix or the Choi matrix, and the result's `fitter_metadata`. For a conditional state,
        the matrix and each entry of the metadata are lists.

    Raises:
        InputError: If an option is unknown, the systems are not qubits, or a gate is conditional.
    """
    for name in unknown:
        raise InputError(f"The fitter has no option {name!r}. Its options are method, seed, target, p_value.")
    if measurement_basis is None or (np.size(preparation_data) and preparation_basis is None):
        raise InputError(
            "This fitter needs the basis of the measurements, and for a gate that of its inputs."
        )
    start = time.perf_counter()
    qubits = list(measurement_qubits or range(measurement_data.shape[1]))
    given = list(conditional_measurement_indices or ())
    kept = [place for place in range(len(qubits)) if place not in given]
    fitted = [qubits[place] for place in kept]
    sizes = {"input_dims": (1,), "output_dims": experiments.check_qubit_dims(measurement_basis, fitted)}

    def figures(result: Fit | process.Gate) -> dict[str, Any]:
        fidelity = None if target is None else result.fidelity(target).to_json()
        return {"gap": result.gap, "p_value": result.p_value if p_value else None, "fidelity": fidelity}

    matrices, parts = [], []
    if np.size(preparation_data):
        if given or conditional_preparation_indices or len(outcome_data) > 1:
            raise InputError(experiments.CONDITIONAL)
        prepared = list(preparation_qubits or range(preparation_data.shape[1]))
        inputs = preparation_basis, prepared, preparation_data
        of_gate, readout = experiments.of_gate(
            *inputs, measurement_basis, qubits, measurement_data, *outcome_data
        )
        gate = process.fit(of_gate, method, readout=readout, seed=seed)
        matrices, parts, sizes["input_dims"] = [gate.choi], [figures(gate)], (2,) * len(prepared)
    else:
        shape = measurement_basis.outcome_shape(qubits)
        for rows, table, part in _components(outcome_data, measurement_data, shape, given, kept):
            rho, found = np.eye(2 ** len(kept), dtype=complex), dict.fromkeys(["gap", "p_value", "fidelity"])
            if kept and table.any():
                indices = measurement_data[rows][:, kept]
                counts, readout = experiments.of_state(
                    measurement_basis, fitted, indices, table, shot_data[rows]
                )
                result = fit(counts, method=method, readout=readout, seed=seed)
                rho, found = result.rho, figures(result)
            # The analysis reads the chance of each condition from the trace.
            matrices.append(rho * (table.sum() / shot_data[rows].sum()))
            parts.append(part | found)
    metadata = parts[0] if len(parts) == 1 else {name: [part[name] for part in parts] for name in parts[0]}
    metadata |= sizes | {"fitter": f"ketlearn_{method}", "fitter_time": time.perf_counter() - start}
    return matrices[0] if len(matrices) == 1 else matrices, metadata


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
