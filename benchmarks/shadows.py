"""Shadows: speed and error beside PennyLane, and the coverage of their intervals."""

import harness  # isort: skip

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pennylane as qml

from ketlearn import state
from ketlearn.interop import pennylane as bridge

# A file of shots in Polars, then PennyLane. One source serves the Python door and the command.
PEER = """
import numpy, pennylane, polars
table = polars.read_csv({path!r}, infer_schema=False)
recipes, bits = (
    numpy.frombuffer(table[name].str.join().item().encode(), numpy.uint8).reshape(len(table), -1) - ord(zero)
    for name, zero in (("basis", "X"), ("outcome", "0"))
)
pennylane.ClassicalShadow(bits, recipes).expval(pennylane.Z(0) @ pennylane.Z(7))
"""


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
    harness.say("How often the 95% interval holds the truth:")
    harness.header("Case (GHZ, 12 qubits)", f"Coverage of {runs:,} runs, %", "Width / (3.92 x spread)")
    for name, terms, settings in cases:
        rng, flip, found = np.random.default_rng(harness.SEED), settings.get("flip", 0), []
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
    rng = np.random.default_rng(harness.SEED)
    for qubits, shots in [(50, 10_000), (50, 100_000)]:
        recipes, bits = ghz_shots(rng, qubits, shots, white=0.2)
        # PennyLane takes shots x terms x qubits x 16 bytes.
        size = min(qubits - 1, 25 if shots < 10**5 else 3)
        terms = [qml.Z(q) @ qml.Z(q + 1) for q in range(size)] + [qml.X(q) for q in range(size)]
        asked = {f"{len(terms)} strings": terms}
        asked[f"a sum of {len(terms)}"] = qml.Hamiltonian([0.5] * len(terms), terms)
        for name, observable in asked.items():
            harness.race(
                f"`expect`, {name}",
                f"{qubits} qubits, {shots:,} shots",
                lambda o=observable, b=bits, r=recipes: bridge.read_shadow((b, r)).expect(o),
                "PennyLane",
                lambda o=observable, b=bits, r=recipes: qml.ClassicalShadow(b, r).expval(o),
                budget=0.15,
            )


def hamming(table, qubits):
    """Multiply rows of 2^n entries by the kernel 2^n (-2)^(-Hamming distance)."""
    for _ in range(qubits):
        table = (np.array([[2, -1], [-1, 2]]) @ table.reshape(len(table), 2, -1)).mT
    return table.reshape(len(table), -1)


def histograms(bits):
    bases, _, qubits = bits.shape
    cells = bits @ (1 << np.arange(qubits)[::-1]) + (np.arange(bases) << qubits)[:, None]
    return np.bincount(cells.ravel(), minlength=bases << qubits).reshape(bases, -1)


def plain_purity(bits):
    """The Hamming estimator in NumPy, with its standard error over bases."""
    (bases, shots, qubits), counts = bits.shape, histograms(bits)
    each = ((counts * hamming(1.0 * counts, qubits)).sum(axis=1) - shots * 2**qubits) / (shots * (shots - 1))
    return each.mean(), each.std(ddof=1) / bases**0.5


def plain_fidelity(unitaries, bits, ket):
    """The shadow estimate in NumPy, with its standard error over bases."""
    (bases, shots, qubits), turned = bits.shape, np.broadcast_to(ket, (len(bits), len(ket)))
    for qubit in range(qubits):
        turned = (unitaries[:, qubit] @ turned.reshape(bases, 2, -1)).mT
    each = (histograms(bits) * hamming(abs(turned) ** 2, qubits)).sum(axis=1) / shots
    return each.mean(), each.std(ddof=1) / bases**0.5


def ions():
    """Race plain NumPy on ten trapped ions, and then set the intervals side by side."""
    folder, neel, rows = harness.SHARED / "data/randomized/ions_10q", state.named_state("10" * 5), []
    for time in 0, 2, 5:
        unitaries, bits = map(np.load(folder / f"{time}ms.npz").get, ("unitaries", "outcomes"))
        read = partial(state.Shadow.from_unitaries, unitaries, bits)
        shadow, size = read(), "10 ions, 500 x 150"
        rows += [
            (f"purity of {k}, {time} ms", plain_purity(bits[..., :k]), shadow.purity(range(k)))
            for k in (1, 5, 10)
        ]
        if time == 0:
            rows.append(
                ("fidelity to Néel, 0 ms", plain_fidelity(unitaries, bits, neel), shadow.fidelity(neel))
            )
            for name, ours, theirs in [
                ("`purity`", lambda read=read: read().purity(), partial(plain_purity, bits)),
                (
                    "`fidelity`",
                    lambda read=read: read().fidelity(neel),
                    partial(plain_fidelity, unitaries, bits, neel),
                ),
            ]:
                harness.race(name, size, ours, "NumPy", theirs)
    harness.header("Ten ions, with 95% intervals", "Plain NumPy", "Ours", "Ratio of widths")
    for name, (value, error), ours in rows:
        plain = state.Estimate(value, value - 1.96 * error, value + 1.96 * error)
        harness.row(name, str(plain), str(ours), float((ours.high - ours.low) / (3.92 * error)))


def error(runs=100):
    harness.header("RMS error (GHZ, 50 qubits, 10% white noise)", "PennyLane", "Ours", "Ratio")
    cases = [
        ({"Z0Z7": 1}, 1),
        ({"Z0Z1Z2Z3": 1}, 1),
        ({"X0X7": 1}, 1),
        (chain(10, x=0.7), 1),
        ({"Z0Z7": 1}, 20),
    ]
    for terms, repeats in cases:
        rng, right, errors = np.random.default_rng(harness.SEED), truth(terms, 0.1, 0), []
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


def files(path):
    axes, bits = ghz_shots(np.random.default_rng(harness.SEED), 50, 1000)
    marks = [np.full((1000, 1), ord(mark)) for mark in ",\n"]
    lines = np.hstack([axes + ord("X"), marks[0], bits + ord("0"), marks[1]]).astype(np.uint8).tobytes()
    source, rival = PEER.format(path=str(path)), "Polars, PennyLane"
    for shots in (10**5, 10**6):
        path.write_bytes(b"basis,outcome\n" + lines * (shots // 1000))
        size, ours = f"50 qubits, {shots:,} shots", lambda: state.read_shadow(path).expect("Z0Z7")
        ours()
        harness.race("`read_shadow`, 1 string", size, ours, rival, lambda: exec(source, {}))
        whole = [harness.KETLEARN, "state", "expect", path, "Z0Z7"]
        harness.race("`state expect`", size, whole, rival, harness.python(source), repeats=2)


if __name__ == "__main__":
    harness.say("## Shadows")
    harness.say("From arrays or a file to the estimates. Ours come with intervals, and PennyLane's do not.")
    harness.races()
    speed()
    with tempfile.TemporaryDirectory() as folder:
        files(Path(folder, "shots.csv"))
    ions()
    error()
    coverage()
