"""The loader: its simulator and `grow` beside other tools, and its circuits beside raw data and under noise.

python benchmarks/loader.py [simulator] [grow] [returns] [noise] [commands]

A simulator that is not installed is left out.
"""

from harness import KETLEARN, SEED, command, duration, header, peer, python, race, races, row, say, seconds  # isort: skip

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import StatePreparation
from qiskit.quantum_info import Statevector
from scipy import stats

from ketlearn import loader
from ketlearn.loader.distances import kl

LOG_NORMAL = stats.lognorm(1, scale=np.e)
# The most qubits at which each peer is the fastest, or near it.
PEERS = {"qulacs": 14, "lightning": 20, "pennylane-jax": 6, "tc-jax": 10}


def simulator():
    say("One pass of probabilities and gradient on the RY/CZ ring, beside the fastest other simulator:")
    circuits, rng = peer("circuits"), np.random.default_rng(SEED)
    header("Qubits, depth", "Time", "Fastest peer", "Its time", "Times as fast")
    for qubits, depth in (3, 2), (8, 8), (13, 8), (16, 8), (20, 8):
        inputs = rng.uniform(-np.pi, np.pi, (depth + 1, qubits)), rng.normal(size=1 << qubits)
        ours, times = partial(loader.ring(qubits, depth).probabilities_and_gradient, *inputs), {}
        _, gradient = ours()
        for name, most in PEERS.items():
            build, modules = circuits.PEERS[name]
            if qubits <= most and all(map(find_spec, modules)):
                theirs = partial(build(qubits, depth), *inputs)
                np.testing.assert_allclose(theirs()[1], gradient, atol=1e-9)
                times[name] = seconds(theirs)
        mine, best = seconds(ours), min(times, key=times.get)
        row(f"{qubits}, {depth}", duration(mine), best, duration(times[best]), times[best] / mine)
    source = "import numpy as np; from ketlearn.loader import ring; "
    source += "ring(24, 8).probabilities_and_gradient(np.ones((9, 24)), np.ones(2**24))"
    header("The same, in a process of its own", "Peak MB")
    row("24 qubits, depth 8", round(command(python(source), 1)[1]))


def targets():
    from arch.data import nasdaq, sp500

    both = np.diff(np.log([data.load()["Adj Close"] for data in (sp500, nasdaq)])).T

    def histogram(*qubits):
        data = both[:, : len(qubits)]
        return np.histogramdd(data, [1 << n for n in qubits], np.quantile(data, [0.005, 0.995], axis=0).T)[0]

    for n in (6, 12):
        yield f"log-normal, {n}", np.diff(LOG_NORMAL.cdf((np.arange(2**n + 1) - 0.5) * 7 / (2**n - 1)))
    x = np.linspace(0, 1, 1024)
    yield "two peaks, 10", np.exp(-((x - 0.25) ** 2) / 0.01) + 0.6 * np.exp(-((x - 0.7) ** 2) / 0.03)
    for n in (6,):
        x = np.linspace(-3, 3, 1 << n)
        yield f"correlated normal, {n}+{n}", np.exp(-(x[:, None] ** 2 + x**2 - 1.4 * x * x[:, None]))
    for n in (6, 10):
        yield f"S&P 500, {n}", histogram(n)
    for n in (3, 6):
        yield f"S&P 500 and NASDAQ, {n}+{n}", histogram(n, n)


def matrix_product_circuit(p):
    """Return one layer of mps-to-circuit, in CX and one-qubit gates."""
    from mps_to_circuit import mps_to_circuit
    from quimb.tensor import MatrixProductState

    state = MatrixProductState.from_dense(np.sqrt(p), [2] * (len(p).bit_length() - 1))
    state.permute_arrays("lpr")
    circuit = mps_to_circuit(list(state.arrays), method="approximate", shape="lpr", num_layers=1)
    return transpile(circuit, basis_gates=["cx", "u"], optimization_level=3, seed_transpiler=0)


def exact_circuit(p):
    circuit = QuantumCircuit(len(p).bit_length() - 1)
    circuit.append(StatePreparation(np.sqrt(p)), circuit.qubits)
    return transpile(circuit, basis_gates=["cx", "u"], seed_transpiler=0)


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def grow():
    say("""
        `grow` beside one layer of mps-to-circuit, at the same number of two-qubit gates. That tool does not
        search, so it is the quicker: `grow` spends its time on a lower KL. The returns are about 5,000
        samples, so on 8 qubits or more their KL is mostly sampling noise, which no short circuit follows.
    """)
    header(
        "Target, qubits", "Gates", "mps-to-circuit, KL", "`grow`, KL", "Ratio", "Its time", "`grow`'s time"
    )
    matrix_product_circuit(np.arange(8) / 28)
    for name, table in targets():
        p = table.ravel() / table.sum()
        circuit, their_time = timed(partial(matrix_product_circuit, p))
        gates, theirs = circuit.count_ops()["cx"], kl(p, Statevector(circuit).reverse_qargs().probabilities())
        model, spent = timed(partial(loader.fit_distribution, p, gates=gates, seed=SEED))
        row(name, gates, theirs, model.kl, model.kl / theirs, duration(their_time), duration(spent))
    model, spent = timed(partial(loader.fit_distribution, LOG_NORMAL, 20, bounds=(0, 7), gates=40, seed=SEED))
    row("log-normal, 20", model.gates, "", model.kl, "", "", duration(spent))

    say("Targets that a short circuit loads exactly, beside Qiskit's `StatePreparation`, transpiled:")
    header("Target, qubits", "Its gates", "`grow`'s gates", "`grow`, KL", "Its time", "`grow`'s time")
    rng = np.random.default_rng(SEED)
    exact = {
        "random, 4": rng.dirichlet(np.ones(16)),
        "GHZ, 10": np.bincount([0, 1023]) / 2,
        "W, 10": np.bincount(2 ** np.arange(10), minlength=1024) / 10,
    }
    for name, p in exact.items():
        ours, theirs = partial(loader.fit_distribution, p, seed=SEED), partial(exact_circuit, p)
        model, times = ours(), [duration(seconds(call, 0.1)) for call in (theirs, ours)]
        row(name, theirs().count_ops()["cx"], model.gates, model.kl, *times)


def daily_returns():
    """Return the daily log returns of the S&P 500, NASDAQ and WTI, on the days that have all three."""
    import pandas as pd
    from arch.data import nasdaq, sp500, wti

    prices = [sp500.load()["Adj Close"], nasdaq.load()["Adj Close"], wti.load()["DCOILWTICO"]]
    return np.diff(np.log(pd.concat(prices, axis=1, sort=True).dropna().to_numpy()), axis=0)


def figures(values, weights):
    """Return the means, spreads, correlations and both 99% CVaRs of weighted rows."""
    values = values.reshape(len(weights), -1)
    covariance = np.atleast_2d(np.cov(values.T, aweights=weights, bias=True))
    spreads = np.sqrt(covariance.diagonal())
    cvars = [
        np.diff(np.minimum(weights[x.argsort()].cumsum(), 0.01), prepend=0) @ np.sort(x) / 0.01
        for x in (*values.T, *-values.T)
    ]
    return weights @ values, spreads, covariance / np.outer(spreads, spreads), np.array(cvars)


def returns():
    say("""
        Default fits to daily returns of the S&P 500, NASDAQ and WTI, against the raw data. Each row is the
        worst of the whole series and of random spans of 250 to 2,500 days, with the columns in random order.
    """)
    header(
        "Columns", "Fits", "Mean, in sd", "Spread, %", "Correlation", "99% CVaR, %", "Gates", "Median time"
    )
    data, rng = daily_returns(), np.random.default_rng(SEED)
    for columns in 1, 2, 3:
        errors, gates, times = [], [], []
        for days in len(data), 2500, 1000, 500, 250:
            raw = data[rng.integers(len(data) - days + 1) :][:days, rng.permutation(3)[:columns]]
            model, spent = timed(partial(loader.fit, raw, seed=SEED))
            ours, true = figures(model.grid, model.probabilities), figures(raw, np.full(days, 1 / days))
            scales = true[1], true[1] / 100, 1, true[3] / 100
            errors.append([np.abs((a - b) / s).max() for a, b, s in zip(ours, true, scales, strict=True)])
            gates, times = [*gates, model.gates], [*times, spent]
        row(columns, len(times), *np.max(errors, 0), f"{min(gates)}-{max(gates)}", duration(np.median(times)))


def noise():
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel, depolarizing_error
    from qiskit_ibm_runtime.fake_provider import FakeTorino

    say("""
        The S&P 500 on 6 qubits under noise, simulated by Aer. The circuit chosen for the noise stands beside
        the best of plain fits of 4 to 18 gates, and beside the default fit. On the backend, those are fitted
        to a line, and Qiskit's transpiler chooses their qubits. TV is the total variation from the target.
    """)
    raw = daily_returns()[:, 0]
    fit = partial(loader.fit, raw, holdout=0, seed=SEED)
    cvar = f"99% CVaR, % (the data: {-100 * figures(raw, np.full(len(raw), 1 / len(raw)))[3][0]:.2f})"
    header("Noise", "Gates", "TV", "Best length", "Its TV", "Ratio", cvar, "The default's", "Time")

    def compare(name, options, plain, outcomes):
        model, spent = timed(partial(fit, **options))
        seen = {each: outcomes(each) for each in (model, *plain.values())}
        tv = {each: np.abs(p - each.target).sum() / 2 for each, p in seen.items()}
        best = min(plain.values(), key=tv.get)
        cvars = (-100 * figures(each.grid, seen[each])[3][0] for each in (model, plain[15]))
        row(name, model.gates, tv[model], best.gates, tv[best], tv[model] / tv[best], *cvars, duration(spent))

    def depolarised(rate, model):
        errors, circuit = NoiseModel(), model.to_qiskit()
        errors.add_all_qubit_quantum_error(depolarizing_error(4 / 3 * rate, 2), "cz")
        circuit.save_probabilities()
        return (
            AerSimulator(method="density_matrix", noise_model=errors)
            .run(circuit)
            .result()
            .data()["probabilities"]
        )

    def measured(model):
        circuit = model.to_qiskit(backend, measure=True)
        if model.noisy is None:
            circuit = transpile(model.to_qiskit(measure=True), backend, seed_transpiler=0)
        counts = simulator.run(circuit, shots=400_000).result().get_counts().int_outcomes()
        return np.bincount(list(counts), list(counts.values()), 64) / 400_000

    plain = {gates: fit(gates=gates) for gates in range(4, 19)}
    for rate in 0.001, 0.005, 0.02:
        compare(f"{rate:.1%} a gate", {"error_rate": rate}, plain, partial(depolarised, rate))
    backend, plain = FakeTorino(), {gates: fit(gates=gates, coupling="line") for gates in range(4, 19)}
    simulator = AerSimulator.from_backend(backend, method="density_matrix")
    compare("FakeTorino", {"backend": backend}, plain, measured)


PREPARE = """import numpy as np, qiskit, qiskit.qpy
counts = np.histogram(np.loadtxt("samples.csv", skiprows=1), 8)[0]
circuit = qiskit.QuantumCircuit(3)
circuit.prepare_state(np.sqrt(counts / counts.sum()))
qiskit.qpy.dump(qiskit.transpile(circuit, basis_gates=["cx", "u"]), open("m.qpy", "wb"))
"""


def commands():
    say("The whole command on 3 qubits, beside a short script around Qiskit:")
    races()
    np.savetxt("samples.csv", np.random.default_rng(SEED).normal(size=10**6), "%.8f", header="x", comments="")
    ours = [KETLEARN, "loader", "fit", "samples.csv", "--qubits=3", "-o", "m.npz"]
    race("`loader fit`", "1,000,000 rows", ours, "Qiskit", python(PREPARE), stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (simulator, grow, returns, noise, commands)}
    loader.fit_distribution(np.arange(16), gates=3)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        say("## The loader")
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
