"""The data of qiskit-experiments' tomography, as counts.

A circuit there has an index for the input and for the basis of each qubit, which only the experiment's bases
can explain. The first index, and the lowest bit of an outcome, are of the qubit that is our rightmost letter.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ketlearn import process
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.interop import runs
from ketlearn.process.inputs import LETTERS, check_gate_dims
from ketlearn.state.counts import Counts
from ketlearn.state.labels import KETS
from ketlearn.state.measurements.unbiased import projectors
from ketlearn.state.records import Records

_AXES = np.array(list("ZXY"))  # by the index of a PauliMeasurementBasis
_MAX_EFFECT_BYTES = 2**30
_ROUNDING = 1e-12
CONDITIONAL = (
    "A gate that is conditional on a measurement or an input is not fitted here. Leave out the conditions, "
    "or use one of Qiskit's own fitters."
)


def is_experiment(result: object) -> bool:
    """Say whether a value is an `ExperimentData`."""
    return hasattr(result, "analysis_results")


def state_counts(data: Any) -> Counts:
    """Return the counts of a `StateTomography`, mitigated or not."""
    table, shots, indices, inputs, options = _tomography(data, None)
    if inputs.size:
        raise InputError("These are the data of a gate. Read them with read_process.")
    return of_state(options.measurement_basis, list(options.measurement_qubits), indices, table, shots)[0]


def gate_counts(data: Any, experiment: Any) -> process.Counts:
    """Return the counts of a `ProcessTomography`, mitigated or not."""
    table, _, indices, inputs, options = _tomography(data, experiment)
    if not inputs.size:
        raise InputError("These are the data of a state. Read them with read_counts.")
    prepared = options.preparation_basis, list(options.preparation_qubits), inputs
    return of_gate(*prepared, options.measurement_basis, list(options.measurement_qubits), indices, table)[0]


def calibration(data: Any) -> dict[str, dict[str, float]]:
    """Return the counts of the readout calibration that a mitigated tomography ran."""
    measured = [each for metadata, each in _circuits(data) if "m_idx" in metadata]
    calibrating = [(own["state_label"], each) for own, each in _circuits(data) if "state_label" in own]
    if not (measured and calibrating):
        raise InputError("These data have no readout calibration. Run the mitigated form of the tomography.")
    tomography, found = _inner(data.experiment), list[runs.CircuitResult]()
    # Every qubit of the experiment was calibrated, and some of them were measured.
    places = [tomography.physical_qubits.index(q) for q in tomography.analysis.options.measurement_qubits]
    for label, counts in calibrating:
        prepared, *keys = ("".join(key[-1 - place] for place in places[::-1]) for key in (label, *counts))
        found.append(
            runs.CircuitResult.from_numbers(prepared, [int(key, 2) for key in keys], counts.values())
        )
    return runs.to_calibration(found)


def of_state(
    basis: Any, qubits: list[int], indices: Integers, table: Integers, shots: Integers
) -> tuple[Counts, Reals | None]:
    """Return the counts of table[circuit, outcome], and the readout error that a mitigated basis holds."""
    if labels := _pauli_labels(basis, indices):
        return Counts.from_table(labels, table), _readout(basis, qubits)
    effects = _effects(basis, qubits, indices, table.shape[1])
    return Counts.from_effects(effects, table.ravel(), exposure=shots.repeat(table.shape[1])), None


def of_gate(
    source: Any,
    prepared: list[int],
    inputs: Integers,
    basis: Any,
    measured: list[int],
    indices: Integers,
    table: Integers,
) -> tuple[process.Counts, Reals | None]:
    """Return the same for a gate, given the basis, qubits and indices of its inputs and of its outputs."""
    dims, outcomes = check_qubit_dims(basis, measured), table.shape[1]
    check_gate_dims(check_qubit_dims(source, prepared), dims)
    preparations, states = _preparations(source, prepared, inputs)
    if labels := _pauli_labels(basis, indices):
        rows, readout = runs.gate_records(preparations, labels, table), _readout(basis, measured)
    else:
        settings = np.unique(indices, axis=0, return_inverse=True)[1].repeat(outcomes)
        rows, readout = Records(dims=dims, count=table.ravel().astype(float), basis=settings), None
        effects = _effects(basis, measured, indices, outcomes)
        rows = replace(rows, effects=effects, preparation=np.repeat(preparations, outcomes))
    return process.Counts.from_rows([rows], inputs=states), readout


def check_qubit_dims(basis: Any, qubits: Sequence[int]) -> tuple[int, ...]:
    """Return the dimension of each system of a basis, and refuse any but qubits."""
    dims = tuple(basis.matrix_shape(qubits)) or (1,)
    if set(dims) - {1, 2}:
        raise InputError(f"The experiment's systems have dimensions {dims}. This bridge is for qubits.")
    return dims


def _inner(experiment: Any) -> Any:
    """Return a tomography experiment, or the one inside a mitigated one."""
    parts = experiment.component_experiment() if hasattr(experiment, "component_experiment") else [experiment]
    found = [part for part in parts if hasattr(getattr(part.analysis, "options", None), "measurement_basis")]
    if len(found) != 1:
        raise InputError(
            f"The experiment has {len(found)} tomographies with their analyses, where one is needed. For a "
            "batch or parallel experiment, read each of its child_data(), with its experiment."
        )
    return found[0]


def _circuits(data: Any) -> Iterator[tuple[Mapping[str, Any], Mapping[str, int]]]:
    """Yield the metadata and the counts of each circuit, once all have run."""
    for datum in data.block_for_results().data():
        metadata = datum.get("metadata") or {}
        if "counts" not in datum or metadata.get("composite_clbits"):
            raise InputError("These data are not the counts of one tomography. Read each of child_data().")
        yield metadata.get("composite_metadata", [metadata])[0], datum["counts"]


def _tomography(data: Any, experiment: Any) -> tuple[Integers, Integers, Integers, Integers, Any]:
    """Return table[circuit, outcome], the shots, the indices of bases and of inputs, and the options."""
    from qiskit_experiments.library.tomography.fitters import tomography_fitter_data

    if (experiment := experiment or data.experiment) is None:
        raise InputError(
            "These data have lost their experiment, which says what each circuit prepared and measured. "
            "Give it: ExperimentData(experiment=...) or read_process(data, experiment=...)."
        )
    options = _inner(experiment).analysis.options
    listed = [{"metadata": own, "counts": counts} for own, counts in _circuits(data) if "m_idx" in own]
    if not listed:
        raise InputError(f"These data have no circuit of a tomography. {data.errors()}".strip())
    shape = options.measurement_basis.outcome_shape(options.measurement_qubits)
    outcomes, shots, indices, inputs = tomography_fitter_data(listed, outcome_shape=shape)
    if (
        len(outcomes) > 1
        or options.conditional_measurement_indices
        or options.conditional_preparation_indices
    ):
        raise InputError(CONDITIONAL if inputs.size else "The experiment is conditional. Use the fitter.")
    return outcomes[0], shots, indices, inputs, options


def _pauli_labels(basis: Any, indices: Integers) -> list[str]:
    """Return the label of each circuit's basis, or none if they are not Pauli's."""
    from qiskit_experiments.library.tomography.basis import PauliMeasurementBasis

    return (
        list(map("".join, _AXES[indices[:, ::-1]].tolist())) if type(basis) is PauliMeasurementBasis else []
    )


def _readout(basis: Any, qubits: list[int]) -> Reals | None:
    effects = [[basis.matrix([0], bit, [qubit]) for bit in (0, 1)] for qubit in qubits[::-1]]
    readout = np.diagonal(effects, axis1=2, axis2=3).real
    return None if np.abs(readout - np.eye(2)).max() < _ROUNDING else readout


def _effects(basis: Any, qubits: list[int], indices: Integers, outcomes: int) -> Complexes:
    if len(indices) * outcomes * 16 * 4 ** len(qubits) > _MAX_EFFECT_BYTES:
        raise InputError(
            f"The effects of {basis.name} on {len(qubits)} qubits are past the limit of 1 GiB. "
            "Use PauliMeasurementBasis, or measure fewer qubits."
        )
    distinct, which = np.unique(indices, axis=0, return_inverse=True)
    table = np.array([[basis.matrix(row, k, qubits) for k in range(outcomes)] for row in distinct.tolist()])
    return table[which].reshape(-1, *table.shape[2:])


def _preparations(
    source: Any, qubits: list[int], inputs: Integers
) -> tuple[list[str], dict[str, Complexes] | None]:
    """Return the label of each circuit's input and, unless all are Pauli eigenstates, each label's state."""
    lettered, columns = projectors(KETS.reshape(6, 1, 2))[:, 0], []
    for qubit, size, column in zip(qubits, source.index_shape(qubits), inputs.T, strict=True):
        own = np.array([source.matrix([index], [qubit]) for index in range(size)])
        distances = np.abs(own[:, None] - lettered).max(axis=(2, 3))
        if distances.min(axis=1).max() > _ROUNDING:
            rows = {str(row): row for row in inputs.tolist()}
            return list(map(str, inputs.tolist())), {key: source.matrix(rows[key], qubits) for key in rows}
        columns.append(np.array(list(LETTERS))[distances.argmin(axis=1)][column])
    return list(map("".join, zip(*columns[::-1], strict=True))), None
