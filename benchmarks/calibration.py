"""How often the 95% intervals hold the truth, how wide they are, and how often a true model is rejected.

python benchmarks/calibration.py [intervals] [test]

Widths are over the ideal: 3.92 standard deviations at the Cramér-Rao bound, with the true state known.
"""

import sys

import harness
import numpy as np

from ketlearn import state
from ketlearn.state.batch.tangents import concurrence_witness
from tests.oracles import dense, kinds

RUNS = 1000
CASES = [("1% white noise", 1000), ("10% white noise", 1000), ("noisy GHZ", 300), ("Ginibre", 100)]


def ideal_widths(rho, shots, gradients):
    qubits = len(rho).bit_length() - 1
    effects = dense.effects(dense.words("XYZ", qubits)).reshape(-1, rho.size)
    effects = effects.real + effects.imag  # an isometry on Hermitian matrices
    information = effects.T * (shots / (effects @ (rho.real + rho.imag).ravel())) @ effects
    centred = np.array([g - np.vdot(g, rho).real * np.eye(len(rho)) for g in gradients])
    flat = (centred.real + centred.imag).reshape(len(centred), -1)
    return 3.92 * np.sqrt(np.vecdot(flat, np.linalg.solve(information, flat.T).T))


def intervals():
    harness.header("Qubits", "State", "Shots", "Fidelity", "<Z..Z>", "Purity", "Concurrence")
    for qubits in range(1, 6):
        for kind, shots in CASES:
            rng = np.random.default_rng([2027, qubits])
            rho = kinds.KINDS[kind](qubits, rng)
            ket, label = np.linalg.eigh(rho)[1][:, -1], "Z" * qubits
            gradients = [kinds.projector(ket), dense.pauli_matrix(label), 2 * rho]
            truths = [state.fidelity(rho, ket), np.vdot(gradients[1], rho).real, state.purity(rho)]
            if qubits == 2:
                gradients.append(concurrence_witness(rho))
                truths.append(state.concurrence(rho))
            ends = []
            for _ in range(RUNS):
                fit = state.fit(state.simulate(rho, shots, seed=rng))
                figures = [fit.fidelity(ket), fit.expect(label), fit.purity]
                ends.append(
                    [(e.low, e.high) for e in figures + [fit.concurrence for _ in range(qubits == 2)]]
                )
            low, high = np.moveaxis(np.array(ends), -1, 0)
            covered = ((low <= truths) & (truths <= high)).mean(axis=0)
            widths = (high - low).mean(axis=0) / ideal_widths(rho, shots, gradients)
            cells = [f"{100 * c:.1f}%, {w:.2f}" for c, w in zip(covered, widths, strict=True)]
            harness.row(qubits, kind, shots, *cells, *[""] * (qubits != 2))


def test():
    harness.header("Qubits", "State", "Shots", "Runs", "p < 0.05", "p < 0.01")
    for qubits, runs in [(2, 300), (3, 200), (4, 200), (5, 100)]:
        for kind, shots in [("pure", 5), ("Ginibre", 20), ("noisy GHZ", 1000)]:
            rng = np.random.default_rng([2027, qubits])
            rho = kinds.KINDS[kind](qubits, rng)
            values = np.array(
                [state.fit(state.simulate(rho, shots, seed=rng), seed=i).p_value for i in range(runs)]
            )
            harness.row(
                qubits, kind, shots, runs, *(f"{100 * (values < p).mean():.1f}%" for p in (0.05, 0.01))
            )


if __name__ == "__main__":
    for part in (intervals, test):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
