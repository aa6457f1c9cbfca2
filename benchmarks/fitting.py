"""The speed and memory of batch fits, and of what goes with them.

python benchmarks/fitting.py [spectra] [fits] [figures]
"""

import harness  # isort: skip

import signal
import sys
import time
import warnings
from functools import partial

import numpy as np
import plain_fits as plain
from harness import race, say

from ketlearn import state
from ketlearn.state import Counts
from tests.oracles import kinds

SPECTRA = ["pure", "10% white noise", "rank 3", "power law", "Ginibre", "noisy GHZ"]
baselines, rng = plain.baselines, np.random.default_rng(harness.SEED)


def size(qubits):
    return f"{qubits} qubit{'s' * (qubits > 1)}"


def truth(qubits, kind="10% white noise"):
    return kinds.KINDS[kind](qubits, rng)


def draw(qubits, kind="10% white noise"):
    return baselines.bases(qubits), state.simulate(truth(qubits, kind), seed=rng).observed


def fit_table(bases, table, method="auto", **options):
    return state.fit(Counts.from_table(bases, table), method, **options)


def fit_effects(effects, observed, method):
    return state.fit(Counts.from_effects(effects, observed), method)


def random_effects(qubits, rank):
    """Return three times as many effects as a state has numbers, or kets at rank 1, with their counts."""
    roots = rng.normal(size=(3 * 4**qubits, 2**qubits, rank, 2)) @ [1, 1j]
    observed = rng.poisson(100 / rank * (roots.conj() * (truth(qubits) @ roots)).real.sum(axis=(1, 2)))
    return roots[..., 0] if rank == 1 else roots @ roots.conj().mT, observed


def baseline_ratio(table, ours):
    """The baseline's line search can stall for many minutes, so it is cut off."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(int(25 * ours) + 2)
    start = time.process_time()
    try:
        return harness.seconds(lambda: baselines.mle(table), 0.1) / ours
    except KeyboardInterrupt:
        return f"over {int((time.process_time() - start) / ours)}"
    finally:
        signal.alarm(0)


def spectra():
    say("""How many times as fast `mle` is as `numpy_baselines.mle`, an accelerated projected gradient that
    uses the product structure. Both start from a bare table, and stop within one nat.""")
    harness.header("Qubits", "Ours, median", *SPECTRA)
    for qubits in (5, 6, 7, 8):
        tables = [draw(qubits, kind) for kind in SPECTRA]
        times = [harness.seconds(partial(fit_table, *table, "mle"), 0.1) for table in tables]
        ratios = [baseline_ratio(table, took) for (_, table), took in zip(tables, times, strict=True)]
        harness.row(qubits, harness.duration(np.median(times)), *ratios)


def fits():
    say("""Fits, from bare arrays. The NumPy peers check no input. `auto` has no peer, and is raced against
    the less accurate maximum likelihood. Arbitrary effects are random, and three times as many as a state has
    numbers. The peer for a few bases of many qubits holds the rank to 32, and so picks one state where
    many fit equally well; ours then goes on to the full rank.""")
    harness.races()
    warnings.simplefilter("ignore")
    peer = harness.peer("tomography")
    for method, name, sizes in [
        ("linear", "linear_inversion", (6,)),
        ("mle", "cvxpy_gaussian_lstsq", (5,)),
    ]:
        for qubits in sizes:
            bases, table = draw(qubits)
            settings = np.array([["ZXY".index(letter) for letter in basis] for basis in bases])
            ours, theirs = (
                partial(fit_table, bases, table, method),
                peer.qiskit(name, settings, table.astype(int)),
            )
            race(f"`{method}`", size(qubits), ours, f"qiskit-experiments `{name}`", theirs)
    for method, sizes in [("linear", (9,)), ("auto", (6,))]:
        for qubits in sizes:
            bases, table = draw(qubits)
            theirs = partial(baselines.linear if method == "linear" else baselines.mle, table)
            race(f"`{method}`", size(qubits), partial(fit_table, bases, table, method), "NumPy", theirs)
    bases = ["X" * 10, "Z" * 10]
    table = state.simulate("ghz", qubits=10, noise=0.05, bases=bases, seed=rng).observed
    ours, theirs = partial(fit_table, bases, table, "mle"), partial(plain.few_bases, bases, table)
    race("`mle`, GHZ in two bases", size(10), ours, "NumPy", theirs)
    for qubits, count in [(10, 2), (9, 20)]:
        bases = ["".join(letters) for letters in rng.choice(list("XYZ"), (count, qubits))]
        some = state.simulate(truth(qubits), bases=bases, seed=rng)
        ours, theirs = (partial(fit, some.bases, some.observed) for fit in (fit_table, plain.few_bases))
        what = f"`mle`, {count} random bases"
        race(what, size(qubits), partial(ours, "mle"), "NumPy", theirs)
    for qubits, rank in [(5, 1), (5, 2)]:
        given, what = random_effects(qubits, rank), "kets" if rank == 1 else "effects"
        race(
            f"`mle`, any {what}",
            size(qubits),
            partial(fit_effects, *given, "mle"),
            "NumPy",
            partial(plain.mle, *given),
        )


def figures():
    say("""Intervals and the test of fit include their fit. The peer of an interval is a bootstrap
    of 100 linear fits, and that of the test refits as many simulated experiments as ours does.""")
    harness.races()
    given, ket = draw(6), state.named_state("w", 6)
    theirs = partial(plain.bootstrap, given[1], lambda rho: (ket @ rho @ ket).real, rng)
    race("`fit.fidelity`", size(6), lambda: fit_table(*given).fidelity(ket), "NumPy", theirs)
    theirs = partial(plain.misfits, given[1], 4, rng)
    race("`fit.p_value`", size(6), lambda: fit_table(*given).p_value, "NumPy", theirs)


if __name__ == "__main__":
    say("""## Batch fits

    Unless a row says otherwise, the counts are 1,000 shots in every Pauli basis of a random pure state
    with 10% white noise.""")
    state.fit(state.simulate("ghz", qubits=4, noise=0.1), "auto").purity  # noqa: B018  compiles
    state.simulate(state.project(np.eye(256)))  # and loads what large sizes need
    for part in (spectra, fits, figures):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
