"""How often the 95% intervals hold the truth, how wide they are, and how often a true model is rejected.

python benchmarks/calibration.py [intervals] [apparatus] [incomplete] [test]
"""

import sys
from functools import partial

import harness
import numpy as np

from ketlearn import state
from ketlearn.state.estimators.tangents import concurrence_witness
from tests.oracles import dense, kinds, restless
from tests.oracles.likelihood import ideal_widths
from tests.oracles.rates import covers

RUNS = {1: 1000, 2: 1000, 3: 1000, 4: 500, 5: 150}
CASES = [("1% white noise", 1000), ("10% white noise", 1000), ("noisy GHZ", 300), ("Ginibre", 100)]
CIRCUIT, DICKE, COLOURED = "noisy circuit", "dephased Dicke", "15% coloured noise"
APPARATUS = [  # its name, function and strength; the counts of a setting; the qubits and the kind of state
    ("Still, one sweep of shots", partial(restless.jitter, sweeps=1), 0, 1000, 2, CIRCUIT),
    ("Still, 3 sweeps", partial(restless.jitter, sweeps=3), 0, 1000, 2, None),
    ("Still, 8 sweeps", restless.jitter, 0, 500, 3, DICKE),
    ("Still, projectors", restless.flicker, 0, 20_000, 2, COLOURED),
    ("0.12 rad of jitter, 8 sweeps", restless.jitter, 0.12, 5000, 2, None),
    ("0.1 rad of jitter, 8 sweeps", restless.jitter, 0.1, 1000, 3, CIRCUIT),
    ("0.1 rad of jitter, 4 sweeps", partial(restless.jitter, sweeps=4), 0.1, 2000, 2, DICKE),
    ("0.12 rad of jitter, 2 sweeps", partial(restless.jitter, sweeps=2), 0.12, 2000, 2, None),
    ("Noise that varies by 2%, 8 sweeps", restless.fading, 0.02, 2000, 2, CIRCUIT),
    ("1% flicker", restless.flicker, 0.01, 60_000, 2, COLOURED),
    ("4% flicker", restless.flicker, 0.04, 60_000, 2, None),
    ("5% flicker", restless.flicker, 0.05, 5000, 2, CIRCUIT),
    ("3% flicker", restless.flicker, 0.03, 20_000, 3, DICKE),
    ("3% flicker", restless.flicker, 0.03, 10_000, 1, COLOURED),
    (
        "3% flicker, 16 projectors",
        partial(restless.flicker, settings=restless.SIXTEEN),
        0.03,
        60_000,
        2,
        None,
    ),
    ("A rate that wanders by 3%", restless.wander, 0.03, 60_000, 2, CIRCUIT),
    ("Plates off by 1°", restless.plates, 1, 60_000, 2, None),
    ("Plates off by 2°", restless.plates, 2, 10_000, 2, CIRCUIT),
    ("Plates off by 1°", restless.plates, 1, 20_000, 3, COLOURED),
    ("Plates off by 1°, alike at each visit", restless.marked_plates, 1, 60_000, 2, COLOURED),
    ("Shots, with axes off by 0.05 rad", restless.tilts, 0.05, 5000, 2, CIRCUIT),
    ("Shots, with axes off by 0.05 rad", restless.tilts, 0.05, 5000, 2, None),
    ("Shots, with axes off by 0.05 rad", restless.tilts, 0.05, 2000, 4, DICKE),
]


def intervals():
    harness.say("""Each cell gives how often the 95% interval held the truth, and its mean width over the
    ideal: 3.92 standard deviations at the Cramér-Rao bound, with the true state known. The fewer the runs,
    the more a share strays by chance. The entropy has its width in bits.""")
    harness.header(
        "Qubits", "State", "Shots", "Runs", "Fidelity", "<Z..Z>", "Purity", "Concurrence", "Entropy"
    )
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
            ends, entropies = [], []
            for _ in range(RUNS[qubits]):
                fit = state.fit(state.simulate(rho, shots, seed=rng))
                figures = [fit.fidelity(ket), fit.expect(label), fit.purity]
                entropies.append(fit.entropy)
                ends.append(
                    [(e.low, e.high) for e in figures + [fit.concurrence for _ in range(qubits == 2)]]
                )
            low, high = np.moveaxis(np.array(ends), -1, 0)
            covered = ((low <= truths) & (truths <= high)).mean(axis=0)
            widths = (high - low).mean(axis=0) / ideal_widths(rho, shots, gradients)
            cells = [f"{100 * c:.1f}%, {w:.2f}" for c, w in zip(covered, widths, strict=True)]
            held = np.mean([covers(e, state.entropy(rho)) for e in entropies])
            entropy = f"{100 * held:.1f}%, {np.mean([e.high - e.low for e in entropies]):.2f}"
            harness.row(qubits, kind, shots, RUNS[qubits], *cells, *[""] * (qubits != 2), entropy)


def apparatus():
    harness.say("""On a restless apparatus: a Bell state with 4% white noise, and kinds of state that had no
    part in the design. Each cell gives the coverage, in brackets that from shot noise alone, and the mean
    width over 3.92 times the RMS error. The truth is the mean state that the source gave. For a still
    apparatus, the last number is the width over that from shot noise alone.""")
    harness.header("Apparatus", "State", "Counts", "Runs", "Fidelity", "Purity", "<X..XY>")
    for name, measure, strength, counts, qubits, kind in APPARATUS:
        rng = np.random.default_rng([harness.SEED, qubits, counts])
        rho = (kinds.FRESH_KINDS[kind](qubits, rng) if kind else kinds.whitened(kinds.ghz(2), 0.04)) + 0j
        ket, label, ends = np.linalg.eigh(rho)[1][:, -1], "X" * (qubits - 1) + "Y", []
        for _ in range(runs := RUNS[qubits] // (1 if qubits <= 2 else 4)):
            table, mean = measure(rho, counts, strength, rng)
            fits = [fit := state.fit(table), fit.shot_noise_only()]
            ends.append(
                [
                    [(e.value, e.low, e.high) for e in (f.fidelity(ket), f.purity, f.expect(label))]
                    for f in fits
                ]
            )
        truths = [
            state.fidelity(mean, ket),
            state.purity(mean),
            np.vdot(dense.pauli_matrix(label), mean).real,
        ]
        values, low, high = np.moveaxis(np.array(ends), -1, 0)
        covered, widths = 100 * ((low <= truths) & (truths <= high)).mean(axis=0), (high - low).mean(axis=0)
        ideal = 3.92 * np.sqrt(((values[:, 0] - truths) ** 2).mean(axis=0)) if strength else widths[1]
        cells = [f"{a:.0f}% ({b:.0f}%), {w:.2f}" for a, b, w in zip(*covered, widths[0] / ideal, strict=True)]
        harness.row(name, f"{kind or 'Bell'}, {qubits} qubits", counts, runs, *cells)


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
    for part in (intervals, apparatus, test):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
