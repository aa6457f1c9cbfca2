"""Gates: speed beside NumPy and Qiskit, the accuracy of `auto`, and how honest the figures are.

python benchmarks/gates.py [speed] [accuracy] [figures] [terms] [drift]
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np

from ketlearn import process, state
from ketlearn.process.writing import csv_text
from tests.oracles import channels, drifting
from tests.oracles.dense import words
from tests.oracles.rates import covers

RUNS = int(os.environ.get("BENCH_RUNS", 400))
LARGEST = int(os.environ.get("BENCH_QUBITS", 5))


def fitted(table, method):
    qubits = table.shape[2].bit_length() - 1
    return process.fit(process.Counts.from_table(words("01+R", qubits), words("XYZ", qubits), table), method)


def with_fidelity(table, unitary):
    return fitted(table, "auto").fidelity(unitary)


def speed():
    peer = harness.peer("processes")
    harness.say("""Four inputs a qubit, in every basis, with 1,000 shots of a random gate under 2% damping and
    2% white noise. Both maximum likelihoods start from a bare table, and stop within one nat; ours goes
    closer on two qubits. Our default also gives the fidelity's interval. Qiskit's is linear inversion, made
    positive. The command also tests the fit and says what to fix.""")
    harness.races()
    tables = {}
    for qubits in range(1, LARGEST + 1):
        rng = np.random.default_rng([harness.SEED, qubits])
        unitary, truth = peer.noisy_gate(qubits, rng)
        tables[qubits] = peer.measure(truth, 1000, rng), unitary
    for qubits in (2, 3):
        with_fidelity(*tables[qubits])
    peer.qiskit_fit(tables[1][0], "linear_inversion")
    for qubits, (table, _) in list(tables.items())[1:]:
        rival = ("NumPy", partial(peer.mle, table)) if qubits < 5 else ()
        harness.race("`mle`", f"{qubits} qubits", partial(fitted, table, "mle"), *rival)
    for qubits, (table, unitary) in list(tables.items())[1:]:
        rival = (
            ("qiskit-experiments", partial(peer.qiskit_fit, table, "linear_inversion")) if qubits < 5 else ()
        )
        harness.race("`auto`", f"{qubits} qubits", partial(with_fidelity, table, unitary), *rival)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("cz", "ccx", "cz,cz")[: LARGEST - 1]:
            counts, path = process.simulate(name, noise=0.04, seed=harness.SEED), Path(folder, "gate.csv")
            path.write_text("".join(csv_text(counts)))
            command = [harness.KETLEARN, "process", "fit", path, "--target", name]
            harness.race("`process fit`", f"{len(counts.input_dims)} qubits", command, repeats=2)


def accuracy():
    runs, ratios = {1: 100, 2: 12, 3: 2}, []
    harness.say(f"""The infidelity of `auto`'s Choi state to the truth, over that of `mle`, for random gates
    under each kind of noise. A cell is a ratio of means over {", ".join(map(str, runs.values()))} gates, from
    one qubit up, at 300, 1,000 and 10,000 shots.""")
    harness.header("Noise", *(f"{qubits} qubits" for qubits in runs))
    for index, kind in enumerate(channels.NOISES):
        rng, row = np.random.default_rng([harness.SEED, index]), np.zeros((len(runs), 3, 2))
        for qubits, count in runs.items():
            for _ in range(count):
                kraus = channels.noisy_gate(kind, qubits, rng)[1]
                truth = channels.choi(kraus) / 2**qubits
                for cell, shots in zip(row[qubits - 1], (300, 1000, 10_000), strict=True):
                    counts = process.simulate(kraus, shots, seed=rng)
                    cell += [
                        1 - state.fidelity(process.fit(counts, m).state.rho, truth) for m in ("auto", "mle")
                    ]
        ratios.append(row[..., 0] / row[..., 1])
        harness.row(kind, *(", ".join(f"{ratio:.2f}" for ratio in own) for own in ratios[-1]))
    harness.say(
        f"Their geometric mean is {np.exp(np.log(ratios).mean()):.2f}, and the worst {np.max(ratios):.2f}."
    )


def ideal_width(kraus, unitary, shots):
    """Return the width of a 95% interval at the Cramér-Rao bound, among maps that preserve the trace."""
    qubits = len(unitary).bit_length() - 1
    inputs, bases = words("01+R", qubits), words("XYZ", qubits)
    strings = np.array([channels.pauli_matrix(word) for word in words("IXYZ", qubits)[1:]])
    kets = np.concatenate([channels.analysers(basis) for basis in bases])
    slopes = np.einsum("ko,qop,kp->kq", kets.conj(), strings, kets).real / len(unitary)
    # Four inputs a qubit are a basis, so each one's output is free, and F is a sum over those outputs.
    every = np.array([channels.pauli_matrix(word) for word in words("IXYZ", qubits)])
    given = np.array([channels.ket(label) for label in inputs])
    duals = np.linalg.inv(np.einsum("ki,pij,kj->kp", given.conj(), every, given).real)
    gradients = duals.T @ channels.ptm(unitary[None])[1:].T / len(unitary) ** 2
    chances = channels.probabilities(kraus, inputs, bases).reshape(len(inputs), -1) + 1e-12
    variance = sum(
        gradient @ np.linalg.solve(shots * slopes.T / own @ slopes, gradient)
        for gradient, own in zip(gradients, chances, strict=True)
    )
    return 2 * 1.96 * np.sqrt(variance)


def figures():
    harness.say(f"""The figures of `auto`, in {RUNS} runs, or a quarter as many on three qubits: the bias in
    standard deviations, and how often the 95% interval held the truth. The width is over that at the
    Cramér-Rao bound. The last column is over all entries of the transfer matrix, in a twentieth of the
    runs.""")
    names = ["Fidelity: bias", "held", "width", "Bias of `mle`", "Unitarity: bias", "held", "Transfer matrix"]
    harness.header("Qubits", "Noise", "Shots", *names)
    kinds = list(channels.NOISES)
    cases = [(1, kinds[2], 1000), (1, kinds[1], 100), (1, kinds[7], 10_000), (2, kinds[2], 1000)]
    cases += [(2, kinds[0], 10_000), (2, kinds[4], 300), (2, kinds[6], 4000), (3, kinds[2], 1000)]
    for index, (qubits, kind, shots) in enumerate(cases):
        rng, rows, entries = np.random.default_rng([harness.SEED, index]), [], []
        unitary, kraus = channels.noisy_gate(kind, qubits, rng)
        truths, matrix = (channels.fidelity(kraus, unitary), channels.unitarity(kraus)), channels.ptm(kraus)
        for run in range(RUNS // (4 if qubits == 3 else 1)):
            gate = process.fit(process.simulate(kraus, shots, seed=rng))
            likeliest = channels.fidelity(process.fit(gate.counts, "mle").kraus, unitary)
            found, unitarity = gate.fidelity(unitary), gate.unitarity
            held = covers(found, truths[0]), covers(unitarity, truths[1])
            rows.append([found.value, unitarity.value, likeliest, *held, found.high - found.low])
            if run % 20 == 0 or qubits == 1:
                low, high = gate.ptm_intervals
                entries.append(((low <= matrix) & (matrix <= high))[1:].mean())
        means = np.mean(rows, axis=0)
        bias = [f"{own:z.2f}" for own in (means[:3] - [*truths, truths[0]]) / np.std(rows, axis=0)[:3]]
        width = f"{means[5] / ideal_width(kraus, unitary, shots):.2f}"
        cells = (
            bias[0],
            f"{means[3]:.1%}",
            width,
            bias[2],
            bias[1],
            f"{means[4]:.1%}",
            f"{np.mean(entries):.1%}",
        )
        harness.row(qubits, kind, f"{shots:,}", *cells)


def terms():
    harness.say(f"""A CZ with 0.03 rad of ZZ, 0.1 rad of ZI and then dephasing of 1.5% a qubit, at 4,000
    shots, in {RUNS // 4} runs.""")
    harness.header("Term", "Truth", "Mean", "Mean error", "Held")
    rng, target, rows = np.random.default_rng(harness.SEED), process.named_gate("cz"), []
    noise = channels.NOISES["dephasing"](2, rng)
    kraus = noise @ channels.rotation({"ZZ": 0.03, "ZI": 0.1}) @ target
    best = channels.fidelity(noise, np.eye(4))
    truths = {"ZZ, rad": 0.03, "ZI, rad": 0.1, "Rate of IZ": 0.015 * 0.985, "Incoherent": 1 - best}
    truths["Coherent"] = best - channels.fidelity(kraus, target)
    truths["After virtual Z"] = channels.fidelity(channels.rotation({"ZI": -0.1}) @ kraus, target)
    for _ in range(RUNS // 4):
        gate = process.fit(process.simulate(kraus, 4000, seed=rng))
        budget = gate.errors(target)
        named = budget.hamiltonian["ZZ"], budget.hamiltonian["ZI"], budget.pauli["IZ"]
        rows.append([*named, budget.incoherent, budget.coherent, gate.fidelity(target, free="z")])
    for (name, truth), column in zip(truths.items(), zip(*rows, strict=True), strict=True):
        values, held = (
            np.array([own.value for own in column]),
            np.mean([covers(own, truth) for own in column]),
        )
        harness.row(
            name, *(f"{own:.4f}" for own in (truth, values.mean(), abs(values - truth).mean())), f"{held:.0%}"
        )


def drift():
    runs = {1: RUNS // 8, 2: RUNS // 40}
    harness.say(f"""`GateTracker` over ten sweeps of 500 shots a setting, on a gate with 2% white noise that
    goes 0.3 rad or loses 3%. A cell has how often the band held the fidelity at the end of each sweep, its
    median width, the RMS error, and the runs with an alarm, of {runs[1]} and {runs[2]}.""")
    harness.header("Motion", "√X", "CZ")
    for index, motion in enumerate(drifting.MOTIONS):
        rng, cells = np.random.default_rng([harness.SEED, index]), []
        for qubits, gate in (1, "sx"), (2, "cz"):
            trial = partial(drifting.trial, rng, gate, motion, 500, 10 * 12**qubits, travel=0.3)
            held, width, error, alarms = np.transpose([trial() for _ in range(runs[qubits])])
            rms, alarmed = np.sqrt(np.mean(error**2)), np.count_nonzero(alarms[-1])
            cells.append(f"{held.mean():.0%}, {np.median(width):.3f}, {rms:.4f}, {alarmed}")
        harness.row(motion, *cells)


if __name__ == "__main__":
    harness.say("## Gates")
    for part in (speed, accuracy, figures, terms, drift):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
