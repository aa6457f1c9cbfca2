"""Qiskit: circuits for states and gates, their results, and a fitter for qiskit-experiments.

Labels and matrices are in Qiskit's order, so the first of the qubits is the rightmost letter.
"""

from ketlearn.interop.qiskit.circuits import (
    calibration_circuits,
    fidelity_circuits,
    measurement_circuits,
    process_circuits,
)
from ketlearn.interop.qiskit.fitters import fitter
from ketlearn.interop.qiskit.projection import projection_circuit, projection_qasm
from ketlearn.interop.qiskit.results import (
    choi,
    density_matrix,
    read_calibration,
    read_counts,
    read_process,
    read_shadow,
)

__all__ = [
    "calibration_circuits",
    "choi",
    "density_matrix",
    "fidelity_circuits",
    "fitter",
    "measurement_circuits",
    "process_circuits",
    "projection_circuit",
    "projection_qasm",
    "read_calibration",
    "read_counts",
    "read_process",
    "read_shadow",
]
