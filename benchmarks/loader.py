"""The loader: its simulator beside other simulators, and `grow` beside mps-to-circuit.

    pip install qulacs pennylane arch mps-to-circuit    # and jax, for the JAX peers
    python benchmarks/loader.py [simulator] [grow] [large] [reading]

A simulator that is not installed is left out.
"""

import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from harness import header, peak_megabytes, peer, row, seconds

# isort: split
import numpy as np
from scipy import stats

from ketlearn import loader
from ketlearn.loader.distances import kl

LOG_NORMAL = stats.lognorm(1, scale=np.e)
# The most qubits at which each peer is the fastest, or near it.
PEERS = {"qulacs": 14, "lightning": 20, "pennylane-jax": 6, "tc-jax": 10}


def repeated(call, times):
    """Return the CPU time of a call that may be shorter than the clock's own."""
    return seconds(lambda: [call() for _ in range(times)], 0.3) / times


def simulator():
    circuits, rng = peer("circuits"), np.random.default_rng(0)
    header("Qubits, depth", "ketlearn, µs", "Fastest peer", "µs", "Ratio")
    for qubits, depth in [
        (3, 2),
        (4, 4),
        (6, 6),
        (8, 8),
        (10, 8),
        (12, 8),
        (14, 8),
        (16, 8),
        (18, 8),
        (20, 8),
    ]:
        inputs = rng.uniform(-np.pi, np.pi, (depth + 1, qubits)), rng.normal(size=1 << qubits)
        ours, times = partial(loader.ring(qubits, depth).probabilities_and_gradient, *inputs), {}
        _, gradient = ours()
        for name, most in PEERS.items():
            build, modules = circuits.PEERS[name]
            if qubits <= most and all(map(find_spec, modules)):
                theirs = partial(build(qubits, depth), *inputs)
                np.testing.assert_allclose(theirs()[1], gradient, atol=1e-9)
                times[name] = repeated(theirs, max(100 >> qubits, 1))
        mine, best = repeated(ours, max(8000 >> qubits, 1)), min(times, key=times.get)
        row(f"{qubits}, {depth}", 1e6 * mine, best, 1e6 * times[best], times[best] / mine)


def targets():
    from arch.data import nasdaq, sp500

    returns = np.diff(np.log([data.load()["Adj Close"] for data in (sp500, nasdaq)])).T

    def histogram(*qubits):
        data = returns[:, : len(qubits)]
        return np.histogramdd(data, [1 << n for n in qubits], np.quantile(data, [0.005, 0.995], axis=0).T)[0]

    for n in (6, 8, 10, 12):
        yield f"log-normal, {n}", np.diff(LOG_NORMAL.cdf((np.arange(2**n + 1) - 0.5) * 7 / (2**n - 1)))
    x = np.linspace(0, 1, 1024)
    yield "two peaks, 10", np.exp(-((x - 0.25) ** 2) / 0.01) + 0.6 * np.exp(-((x - 0.7) ** 2) / 0.03)
    for n in (4, 6):
        x = np.linspace(-3, 3, 1 << n)
        yield f"correlated normal, {n}+{n}", np.exp(-(x[:, None] ** 2 + x**2 - 1.4 * x * x[:, None]))
    for n in (6, 8, 10):
        yield f"S&P 500, {n}", histogram(n)
    for n in (3, 4, 5, 6):
        yield f"S&P 500 and NASDAQ, {n}+{n}", histogram(n, n)


def matrix_product_circuit(p):
    """Return the CX count and the KL of one layer of mps-to-circuit."""
    from mps_to_circuit import mps_to_circuit
    from qiskit import transpile
    from qiskit.quantum_info import Statevector
    from quimb.tensor import MatrixProductState

    state = MatrixProductState.from_dense(np.sqrt(p), [2] * (len(p).bit_length() - 1))
    state.permute_arrays("lpr")
    circuit = mps_to_circuit(list(state.arrays), method="approximate", shape="lpr", num_layers=1)
    circuit = transpile(circuit, basis_gates=["cx", "u"], optimization_level=3, seed_transpiler=0)
    return circuit.count_ops()["cx"], kl(p, Statevector(circuit).reverse_qargs().probabilities())


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def grow():
    header("Target, qubits", "Gates", "mps-to-circuit, KL", "grow, KL", "Ratio", "Seconds")
    for name, table in targets():
        p = table.ravel() / table.sum()
        gates, theirs = matrix_product_circuit(p)
        model, spent = timed(partial(loader.fit_distribution, p, gates=gates))
        row(name, gates, theirs, model.kl, model.kl / theirs, spent)


def large():
    header("20-qubit log-normal", "Gates", "KL", "Seconds")
    for options in ({"tolerance": 1e-4}, {"gates": 40}):
        model, spent = timed(partial(loader.fit_distribution, LOG_NORMAL, 20, bounds=(0, 7), **options))
        row(options, model.gates, model.kl, spent)
    code = "import numpy as np; from ketlearn.loader import ring; "
    code += "ring(24, 8).probabilities_and_gradient(np.ones((9, 24)), np.ones(2**24))"
    header("Probabilities and gradient", "Peak MB")
    row("24 qubits, depth 8", peak_megabytes([sys.executable, "-c", code]))


def reading():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.csv"
        np.savetxt(path, np.random.default_rng(0).normal(size=(10**6, 2)), "%.8f", ",", header="a,b")
        loader.read_samples(path)
        header("A million rows of two columns", "Seconds")
        row("read_samples", seconds(lambda: loader.read_samples(path)))
        row("numpy.loadtxt", seconds(lambda: np.loadtxt(path, delimiter=",")))


if __name__ == "__main__":
    _, first = timed(lambda: loader.fit_distribution([1, 2, 3, 5], gates=1))
    print(f"The first call took {first:.1f} s, with any compiling.")
    for part in sys.argv[1:] or ["simulator", "grow", "large", "reading"]:
        {"simulator": simulator, "grow": grow, "large": large, "reading": reading}[part]()
