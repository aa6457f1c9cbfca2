"""How often the 95% intervals hold the truth, how wide they are, and how often a true model is rejected.

python benchmarks/calibration.py [intervals] [incomplete] [test]
"""

import sys

import harness
import numpy as np

from ketlearn import state
from ketlearn.state.batch.tangents import concurrence_witness
from tests.oracles import dense, kinds
from tests.oracles.likelihood import ideal_widths

RUNS = {1: 1000, 2: 1000, 3: 1000, 4: 500, 5: 150}
CASES = [("1% white noise", 1000), ("10% white noise", 1000), ("noisy GHZ", 300), ("Ginibre", 100)]


def intervals():
    harness.say("""Each cell gives how often the 95% interval held the truth, and its mean width over the
    ideal: 3.92 standard deviations at the Cramér-Rao bound, with the true state known. The fewer the runs,
    the more a share strays by chance.""")
    harness.header("Qubits", "State", "Shots", "Runs", "Fidelity", "<Z..Z>", "Purity", "Concurrence")
    for qubits in RUNS:
        for kind, shots in CASES:
            rng = np.random.default_rng([harness.SEED, qubits])
            rho = kinds.KINDS[kind](qubits, rng)
            ket, label = np.linalg.eigh(rho)[1][:, -1], "Z" * qubits
            gradients = [kinds.projector(ket), dense.pauli_matrix(label), 2 * rho]
            truths = [state.fidelity(rho, ket), np.vdot(gradients[1], rho).real, state.purity(rho)]
            if qubits == 2:
                gradients.append(concurrence_witness(rho))
                truths.append(state.concurrence(rho))
            ends = []
            for _ in range(RUNS[qubits]):
                fit = state.fit(state.simulate(rho, shots, seed=rng))
                figures = [fit.fidelity(ket), fit.expect(label), fit.purity]
                ends.append(
                    [(e.low, e.high) for e in figures + [fit.concurrence for _ in range(qubits == 2)]]
                )
            low, high = np.moveaxis(np.array(ends), -1, 0)
            covered = ((low <= truths) & (truths <= high)).mean(axis=0)
            widths = (high - low).mean(axis=0) / ideal_widths(rho, shots, gradients)
            cells = [f"{100 * c:.1f}%, {w:.2f}" for c, w in zip(covered, widths, strict=True)]
            harness.row(qubits, kind, shots, RUNS[qubits], *cells, *[""] * (qubits != 2))


def incomplete():
    harness.say("""The fidelity of a GHZ state with 5% white noise, from 1,000 shots in each of two bases.
    The usual witness is the sum of the chances of passing each basis's check, less one.""")
    harness.header("Qubits", "Runs", "Truth", "Usual witness", "Our lower end", "Our upper end", "Covered")
    for qubits, runs in [(2, 100), (4, 30), (8, 5)]:
        rng, truth, found = np.random.default_rng([harness.SEED, qubits]), 0.95 + 0.05 / 2**qubits, []
        even = np.bitwise_count(np.arange(2**qubits)) % 2 == 0
        for _ in range(runs):
            counts = state.simulate(
                "ghz", qubits=qubits, noise=0.05, bases=["X" * qubits, "Z" * qubits], seed=rng
            )
            usual = (counts.observed[0, even].sum() + counts.observed[1, [0, -1]].sum()) / 1000 - 1
            figure = state.fit(counts).fidelity("ghz")
            found.append([usual, figure.low, figure.high, figure.low <= truth <= figure.high])
        *means, covered = np.mean(found, axis=0)
        harness.row(qubits, runs, truth, *means, f"{100 * covered:.0f}%")


def test():
    harness.say("How often the test of fit rejects counts that a state did give.")
    harness.header("Qubits", "State", "Shots", "Runs", "p < 0.05", "p < 0.01")
    for qubits, runs in [(2, 150), (3, 100), (4, 60), (5, 40)]:
        for kind, shots in [("pure", 5), ("Ginibre", 20), ("noisy GHZ", 1000)]:
            rng = np.random.default_rng([harness.SEED, qubits])
            rho = kinds.KINDS[kind](qubits, rng)
            values = np.array(
                [state.fit(state.simulate(rho, shots, seed=rng), seed=i).p_value for i in range(runs)]
            )
            harness.row(
                qubits, kind, shots, runs, *(f"{100 * (values < p).mean():.1f}%" for p in (0.05, 0.01))
            )


if __name__ == "__main__":
    harness.say("## Error bars and the test of fit")
    for part in (intervals, incomplete, test):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
