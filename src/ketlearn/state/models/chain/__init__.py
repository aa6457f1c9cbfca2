"""Matrix-product states of long chains of qubits, pure or locally purified, learnt by likelihood."""
