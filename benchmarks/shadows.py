"""Shadows and the Qiskit bridge: speed and error beside PennyLane and Qiskit, and the intervals' coverage.

Needs the dev extra. Name parts to run only those: python benchmarks/shadows.py coverage
"""

import harness  # isort: skip

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ketlearn import state


def ghz_shots(rng, qubits, bases, repeats=1, white=0.0, flip=0.0, axes=None):
    """Return the axes and bits of a GHZ state with white noise, and with each bit flipped by chance."""
    axes = rng.integers(3, size=(bases, qubits), dtype=np.int8) if axes is None else axes
    axes = axes.repeat(repeats, axis=0)
    noise = rng.integers(2, size=axes.shape, dtype=np.int8)
    bits = np.where(axes == 2, rng.integers(2, size=(len(axes), 1), dtype=np.int8), noise)
    ys = (axes == 1).sum(axis=1)
    stabilised = (axes != 2).all(axis=1) & (ys % 2 == 0)
    bits[:, 0] ^= stabilised & ((bits.sum(axis=1) + ys // 2) % 2 == 1)
    bits = np.where(rng.random((len(axes), 1)) < white, noise, bits)
    return axes, bits ^ (rng.random(axes.shape) < flip) if flip else bits


def chain(qubits, zz=1.0, x=0.0, z=0.0):
    terms = {f"Z{q}Z{q + 1}": zz for q in range(qubits - 1)}
    return terms | {f"X{q}": x for q in range(qubits)} | {f"Z{q}": z for q in range(qubits)}


def truth(terms, white, flip):
    """Of the terms used here, only even strings of Z have a mean."""
    even = {text: text.count("Z") for text in terms if set(text) <= set("Z0123456789")}
    return sum(terms[t] * (1 - white) * (1 - 2 * flip) ** size for t, size in even.items() if size % 2 == 0)


def coverage(runs=1000):
    pair, ising = {"Z0Z7": 1}, chain(12, x=0.7)
    two = np.array([[2] * 12, [0] * 12], np.int8)
    cases = [
        ("one string, 3 matches", pair, {"bases": 27, "white": 0.4}),
        ("one string, 10 matches", pair, {"bases": 90, "white": 0.4}),
        ("one string, 100 matches", pair, {"bases": 900, "white": 0.4}),
        ("one string near 1, 30 matches", pair, {"bases": 270, "white": 0.04}),
        ("one string, 20 shots a basis", pair, {"bases": 50, "repeats": 20, "white": 0.4}),
        ("two strings, 5 matches each", {"Z0Z7": 1, "X3X4": 0.5}, {"bases": 45, "white": 0.4}),
        ("Ising sum, 3 matches a term", ising, {"bases": 27, "white": 0.4}),
        ("Ising sum, 10 matches a term", ising, {"bases": 90, "white": 0.4}),
        ("Ising sum, 100 matches a term", ising, {"bases": 900, "white": 0.4}),
        ("Ising sum, 20 shots a basis", ising, {"bases": 50, "repeats": 20, "white": 0.4}),
        ("Ising sum, two bases", ising, {"bases": 2, "axes": two, "repeats": 200, "white": 0.4}),
        ("sum near its top", chain(12), {"bases": 270, "white": 0.03}),
        ("sum near its top, two bases", chain(12), {"bases": 2, "axes": two, "repeats": 100, "white": 0.03}),
        ("fully correlated terms", chain(12, zz=0, z=1), {"bases": 100}),
        ("fully correlated terms, 12 shots in all", chain(12, zz=0, z=1), {"bases": 12}),
        ("one string, known readout", pair, {"bases": 300, "white": 0.2, "flip": 0.05}),
        ("Ising sum, known readout", ising, {"bases": 300, "white": 0.2, "flip": 0.05}),
        ("Ising sum, 300 calibration shots", ising, {"bases": 2000, "white": 0.2, "flip": 0.05}),
    ]
    harness.header("Case (GHZ, 12 qubits)", f"Coverage of {runs:,} runs, %", "Width / (3.92 x spread)")
    for name, terms, settings in cases:
        rng, flip, found = np.random.default_rng(1), settings.get("flip", 0), []
        for _ in range(runs):
            readout = [[1 - flip, flip], [flip, 1 - flip]] if flip else None
            if "calibration" in name:
                readout = calibrated(rng, 12, flip, 300)
            found.append(
                state.Shadow.from_arrays(*ghz_shots(rng, 12, **settings)).expect(terms, readout=readout)
            )
        value, low, high = np.array([(e.value, e.low, e.high) for e in found]).T
        right = truth(terms, settings.get("white", 0), 0)
        covered = 100 * np.mean((low <= right) & (right <= high))
        harness.row(name, float(covered), float(np.mean(high - low) / (3.92 * value.std())))


def calibrated(rng, qubits, flip, shots):
    wrong = rng.binomial(shots, flip, (qubits, 2)) / shots
    matrices = np.stack([[1 - wrong[:, 0], wrong[:, 1]], [wrong[:, 0], 1 - wrong[:, 1]]]).transpose(2, 0, 1)
    return state.readout.Readout(matrices, np.full((qubits, 2), shots))


def speed():
    import pennylane as qml

    from ketlearn.interop import pennylane as bridge

    harness.header(
        "Qubits", "Shots", "Observables", "PennyLane, ms", "Ours from arrays, ms", "Ratio", "Asked again"
    )
    rng = np.random.default_rng(0)
    for qubits, shots in [(2, 1000), (10, 1000), (50, 1000), (50, 10_000), (50, 100_000), (200, 2000)]:
        recipes, bits = ghz_shots(rng, qubits, shots, white=0.2)
        size = min(
            qubits - 1, 25 if shots < 10**5 else 3
        )  # PennyLane takes shots x terms x qubits x 16 bytes
        pairs = [qml.Z(q) @ qml.Z(q + 1) for q in range(size)]
        terms = pairs + [qml.X(q) for q in range(size)]
        asked = {"1 string": pairs[0], f"{len(terms)} strings": terms}
        asked[f"a sum of {len(terms)}"] = qml.Hamiltonian([0.5] * len(terms), terms)
        shadow = bridge.read_shadow((bits, recipes))
        for name, observable in asked.items():
            theirs, ours, again = map(
                harness.seconds,
                [
                    lambda o=observable, b=bits, r=recipes: qml.ClassicalShadow(b, r).expval(o),
                    lambda o=observable, b=bits, r=recipes: bridge.read_shadow((b, r)).expect(o),
                    lambda o=observable, s=shadow: s.expect(o),
                ],
                [0.15] * 3,
            )
            harness.row(qubits, f"{shots:,}", name, 1e3 * theirs, 1e3 * ours, theirs / ours, theirs / again)


def error(runs=100):
    import pennylane as qml

    harness.header("RMS error (GHZ, 50 qubits, 10% white noise)", "PennyLane", "Ours", "Ratio")
    cases = [
        ({"Z0Z7": 1}, 1),
        ({"Z0Z1Z2Z3": 1}, 1),
        ({"X0X7": 1}, 1),
        (chain(10, x=0.7), 1),
        ({"Z0Z7": 1}, 20),
    ]
    for terms, repeats in cases:
        rng, right, errors = np.random.default_rng(2), truth(terms, 0.1, 0), []
        words = {text: zip(map(int, text[1::2]), text[::2], strict=True) for text in terms}
        operator = sum(
            terms[text] * qml.pauli.PauliWord(dict(word)) for text, word in words.items()
        ).operation()
        for _ in range(runs):
            recipes, bits = ghz_shots(rng, 50, 2000 // repeats, repeats, white=0.1)
            theirs = qml.ClassicalShadow(bits, recipes).expval(operator)
            errors.append(
                [theirs - right, state.Shadow.from_arrays(recipes, bits).expect(terms).value - right]
            )
        theirs, ours = np.sqrt(np.mean(np.square(errors), axis=0)).tolist()
        name = next(iter(terms)) if len(terms) == 1 else "Ising sum on 10 of them"
        harness.row(f"{name}, {2000 // repeats} bases x {repeats}", theirs, ours, theirs / ours)


def files():
    import polars

    harness.header("Shots of 50 qubits", "Polars parses, s", "read_shadow, s", "Command, s", "Command, MB")
    with tempfile.TemporaryDirectory() as folder:
        for shots in (1000, 10**6):
            axes, bits = ghz_shots(np.random.default_rng(0), 50, 1000)
            marks = [np.full((1000, 1), ord(mark)) for mark in ",\n"]
            lines = (
                np.hstack([axes + ord("X"), marks[0], bits + ord("0"), marks[1]]).astype(np.uint8).tobytes()
            )
            path = Path(folder, "shots.csv")
            with path.open("wb") as file:
                file.writelines([b"basis,outcome\n", *[lines] * (shots // 1000)])
            state.read_shadow(path)
            command = [sys.executable, "-m", "ketlearn", "state", "expect", path, "Z0Z7"]
            start = time.perf_counter()
            peak, wall = harness.peak_megabytes(command), time.perf_counter() - start
            parse = harness.seconds(lambda path=path: polars.read_csv(path, infer_schema=False))
            read = harness.seconds(lambda path=path: state.read_shadow(path))
            harness.row(f"{shots:,}", parse, read, wall, peak)


def qiskit():
    from qiskit.circuit.library import efficient_su2
    from qiskit_aer import AerSimulator
    from qiskit_aer.primitives import SamplerV2
    from qiskit_experiments.library import StateTomography
    from qiskit_experiments.library.tomography import fitters

    from ketlearn.interop import qiskit as bridge

    harness.header("Step", "Qubits", "Qiskit, ms", "Ours, ms", "Ratio")
    for qubits in (2, 5):
        circuit = efficient_su2(qubits, reps=1)
        circuit.assign_parameters(
            np.random.default_rng(0).uniform(0, 6, circuit.num_parameters), inplace=True
        )
        experiment, circuits = StateTomography(circuit), bridge.measurement_circuits(circuit)
        sampled = SamplerV2(seed=0).run(circuits, shots=1000).result()
        counted = AerSimulator(seed_simulator=0).run(circuits, shots=1000).result()
        own = [each.decompose() for each in experiment.circuits()]
        theirs = AerSimulator(seed_simulator=0).run(own, shots=1000).result()

        def tabulate(result=theirs, own=own):
            rows = zip(result.get_counts(), own, strict=True)
            return fitters.tomography_fitter_data([{"counts": n, "metadata": c.metadata} for n, c in rows])

        data = tabulate()
        basis = {"measurement_basis": experiment.analysis.options.measurement_basis}
        steps = {
            "make the circuits": (experiment.circuits, lambda c=circuit: bridge.measurement_circuits(c)),
            "count a sampler's shots": (
                lambda s=sampled: [bits.get_counts() for pub in s for bits in pub.data.values()],
                lambda s=sampled: bridge.read_counts(s),
            ),
            "a Result to a table of counts": (tabulate, lambda c=counted: bridge.read_counts(c)),
            "fit: linear_inversion, and auto": (
                lambda d=data, b=basis: fitters.linear_inversion(*d, **b),
                lambda d=data, b=basis: bridge.fitter(*d, **b),
            ),
        }
        for name, calls in steps.items():
            calls[1]()
            peer, ours = map(harness.seconds, calls)
            harness.row(name, qubits, 1e3 * peer, 1e3 * ours, peer / ours)


if __name__ == "__main__":
    # Files come first: a child's peak memory counts from its parent's.
    for part in (files, speed, error, coverage, qiskit):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
