"""Bridges to other frameworks: `ketlearn.interop.qiskit` and `ketlearn.interop.pennylane`."""
