"""The questions that follow a fit: how often their answers are right, and how long they take.

python benchmarks/questions.py [coverage] [separable] [comparing] [planning] [speed]
"""

import os
import sys
from functools import partial
from operator import attrgetter

import harness
import numpy as np

from ketlearn import state
from tests.oracles import kinds, questions, restless
from tests.oracles.rates import covers

RUNS = int(os.environ.get("BENCH_RUNS", 400))
KINDS = kinds.KINDS | kinds.FRESH_KINDS
KINDS["GHZ, 5% white noise"] = lambda n, rng: kinds.whitened(kinds.ghz(n), 0.05)
WERNER, CIRCUIT, COLOURED = "GHZ, 5% white noise", "noisy circuit", "15% coloured noise"
FLIPS = np.array([[0.97, 0.06], [0.03, 0.94]])


def still(rho, shots, rng):
    return state.fit(state.simulate(rho, shots, seed=rng)), rho


def misread(rho, shots, rng):
    """Shots through a readout, which is corrected by a calibration of as many shots."""
    qubits = restless.qubits_of(rho)
    kets = {bit * qubits: state.named_state(bit * qubits) for bit in "01"}
    seen = {
        b: state.simulate(k, shots, bases=["Z" * qubits], readout=FLIPS, seed=rng) for b, k in kets.items()
    }
    calibration = {b: {f"{o:0{qubits}b}": n for o, n in enumerate(c.observed[0])} for b, c in seen.items()}
    return state.fit(state.simulate(rho, shots, readout=FLIPS, seed=rng), readout=calibration), rho


def disturbed(measure, strength, rho, shots, rng):
    counts, mean = measure(rho, shots, strength, rng)
    return state.fit(counts), mean


APPARATUS = {
    "Still": still,
    "Readout, calibrated": misread,
    "8 sweeps, still": partial(disturbed, restless.jitter, 0),
    "8 sweeps, 0.12 rad of jitter": partial(disturbed, restless.jitter, 0.12),
    "8 sweeps, 0.3 rad of jitter": partial(disturbed, restless.jitter, 0.3),
    "4 sweeps, 0.12 rad of jitter": partial(disturbed, partial(restless.jitter, sweeps=4), 0.12),
    "8 sweeps, noise varies by 2%": partial(disturbed, restless.fading, 0.02),
    "Projectors, 4% flicker": partial(disturbed, restless.flicker, 0.04),
    "Projectors, plates off by 1°": partial(disturbed, restless.plates, 1),
}
JITTER, FLICKER = "8 sweeps, 0.12 rad of jitter", "Projectors, 4% flicker"
COVERED = [
    (2, WERNER, 1000, "Still"),
    (2, CIRCUIT, 300, "Still"),
    (2, "Ginibre", 100, "Still"),
    (2, "rank 3", 10_000, "Still"),
    (2, COLOURED, 2000, "Readout, calibrated"),
    (2, WERNER, 2000, JITTER),
    (2, COLOURED, 20_000, FLICKER),
    (3, WERNER, 1000, "Still"),
    (3, "dephased Dicke", 300, "Still"),
    (3, "geometric spectrum", 3000, "Still"),
    (3, CIRCUIT, 1000, "Readout, calibrated"),
]


def share(events):
    return f"{100 * np.mean(events):.1f}%"


def renyi(rho):
    return -np.log2(np.vdot(rho, rho).real)


def distance_to(ket, rho):
    return np.abs(np.linalg.eigvalsh(rho - np.outer(ket, ket.conj()))).sum() / 2


def coverage():
    harness.say(f"""How often each 95% interval held the truth, in {RUNS} runs. Tangle and CHSH of three
    qubits are those of `reduced([0, 2])`. The target is the state's top eigenvector, rotated at random
    about Z. The last two are through `estimate`: the Rényi entropy, and the trace distance to that
    eigenvector. A star marks a truth at an end of its range.""")
    names = ["Negativity", "Tangle", "CHSH", "Free Z", "Free local", "Rényi", "Distance"]
    harness.header("Qubits", "State", "Shots", "Apparatus", *names)
    for index, (qubits, kind, shots, apparatus) in enumerate(COVERED):
        rng, dims = np.random.default_rng([harness.SEED, index]), (2,) * qubits
        rho, rows = KINDS[kind](qubits, rng) + 0j, []
        ket, ends = np.linalg.eigh(rho)[1][:, -1], [0, qubits - 1]
        target, functions = questions.turned(ket, rng.normal(size=qubits)), [renyi, partial(distance_to, ket)]
        for _ in range(RUNS):
            fit, mean = APPARATUS[apparatus](rho, shots, rng)
            pair = fit if qubits == 2 else fit.reduced(ends)
            free = [fit.fidelity(target, free=kind) for kind in ("z", "local")]
            rows.append([fit.negativity([0]), pair.tangle, pair.chsh, *free, *map(fit.estimate, functions)])
        two = questions.reduced(mean, dims, ends)
        truths = [questions.negativity(mean, dims, [0]), state.concurrence(two) ** 2, questions.chsh(two)]
        truths += [questions.best_fidelity(mean, target, kind, 12) for kind in ("z", "local")]
        truths += [function(mean) for function in functions]
        cells = [
            share([covers(found, truth) for found in column]) + "\\*" * bool(truth < 1e-9)
            for column, truth in zip(zip(*rows, strict=True), truths, strict=True)
        ]
        harness.row(qubits, kind, shots, apparatus, *cells)


def separable():
    harness.say("""How often a state on the boundary of the separable ones is called entangled, by an interval
    that lies above 0, above 2 for CHSH, or above 1/2 for the fidelity to a Bell or GHZ state.""")
    harness.header("Qubits", "State", "Shots", "Negativity", "Tangle", "CHSH", "Free Z")
    cases = {
        "GHZ in just enough white noise": lambda n, _: kinds.whitened(
            kinds.ghz(n), 1 - 1 / (1 + 2 ** (n - 1))
        ),
        "Dephased GHZ": lambda n, _: np.diag(kinds.ghz(n).diagonal()),
        "A random product": lambda n, rng: questions.product_mixture(n, 1, rng),
        "Three random products": lambda n, rng: questions.product_mixture(n, 3, rng),
    }
    for qubits, shots in [(2, 200), (2, 5000), (3, 1000)]:
        for name, make in cases.items():
            rng, rows = np.random.default_rng([harness.SEED, shots, len(name)]), []
            for _ in range(RUNS):
                fit = still(make(qubits, rng), shots, rng)[0]
                pair = fit if qubits == 2 else fit.reduced([0, 2])
                lows = fit.negativity([0]), pair.tangle, pair.chsh, fit.fidelity("ghz", free="z")
                rows.append(np.greater([found.low for found in lows], [0, 0, 2, 0.5]))
            harness.row(qubits, name, shots, *map(share, np.transpose(rows)))


def comparing():
    harness.say("""How often `compare` says at the 5% level that two runs differ: when they do not, and when
    the second has 0.2 rad more on its first qubit. Last is how often the distance's interval then held
    the truth. Shots are those of a basis in each sweep.""")
    harness.header("Qubits", "State", "Shots", "Apparatus", "Equal", "At the 1% level", "0.2 rad", "Distance")
    cases = [(2, WERNER, (1000, 1000), "Still"), (2, "pure", (100, 10_000), "Still")]
    cases += [(2, WERNER, (1000, 1000), name) for name in APPARATUS if "sweeps" in name or "Readout" in name]
    cases += [(2, WERNER, (20_000, 20_000), name) for name in APPARATUS if "Projectors" in name]
    cases += [
        (3, WERNER, (50, 50), "Still"),
        (3, CIRCUIT, (300, 300), "Still"),
        (3, WERNER, (1000, 1000), JITTER),
        (4, WERNER, (1000, 1000), "Still"),
    ]
    for index, (qubits, kind, shots, apparatus) in enumerate(cases):
        rng, measure = np.random.default_rng([harness.SEED, index]), APPARATUS[apparatus]
        rho, equal, moved = KINDS[kind](qubits, rng) + 0j, [], []
        for run in range(RUNS // (4 if qubits == 4 else 1)):
            first, before = measure(rho, shots[0], rng)
            equal.append(state.compare(first, measure(rho, shots[1], rng)[0]).p_value)
            if run % 2:
                second, after = measure(restless.phased(rho, 0.2), shots[1], rng)
                found = state.compare(first, second)
                moved.append([found.differ, covers(found.distance, state.trace_distance(before, after))])
        cells = [*(share(np.less(equal, level)) for level in (0.05, 0.01)), *map(share, np.transpose(moved))]
        harness.row(qubits, kind, " and ".join(f"{n:,}" for n in dict.fromkeys(shots)), apparatus, *cells)


def planning():
    harness.say("""The mean error bar of 40 runs that follow a plan, over the wanted one. From a pilot run of
    1,000 shots a basis, each of ten pilots gives its own plan, and the least and the most are shown.""")
    harness.header("Qubits", "State", "Figure", "Wanted", "Bases", "Shots", "From the state", "From a pilot")
    cases = [(2, WERNER, "fidelity", 0.005), (2, CIRCUIT, "chsh", 0.02), (2, "Ginibre", "purity", 0.05)]
    cases += [
        (3, WERNER, "fidelity", 0.02),
        (3, COLOURED, "negativity", 0.01),
        (4, "damped W", "fidelity", 0.003),
    ]
    for index, (qubits, kind, figure, error) in enumerate(cases):
        rng = np.random.default_rng([harness.SEED, index])
        rho = KINDS[kind](qubits, rng) + 0j
        ket = np.linalg.eigh(rho)[1][:, -1]
        asks = {"fidelity": partial(state.Fit.fidelity, target=ket), "negativity": state.Fit.negativity}
        ask, ratios = asks.get(figure, attrgetter(figure)), []
        sources = [(rho, 0), *((still(rho, 1000, rng)[0], None) for _ in range(10))]
        plans = [
            state.plan(source, error, figure=figure, target=ket, noise=noise) for source, noise in sources
        ]
        for plan in (plan for plan in plans if plan.reachable):  # a clean pilot seldom looks restless
            runs = [
                ask(state.fit(state.simulate(rho, plan.shots, bases=plan.bases, seed=rng))) for _ in range(40)
            ]
            ratios.append(np.mean([(found.high - found.low) / 2 for found in runs]) / error)
        pilots = f"{min(ratios[1:]):.2f} to {max(ratios[1:]):.2f}"
        pilots += f", and {len(plans) - len(ratios)} gave none" * (len(ratios) < len(plans))
        harness.row(qubits, kind, figure, error, len(plans[0].bases), plans[0].shots, ratios[0], pilots)


def speed():
    harness.say("The time of each answer on four qubits, with the fit and all that the interval needs.")
    asks = {
        "Negativity": lambda fit: fit.negativity([0, 2]),
        "Reduced, with CHSH and tangle": lambda fit: ((pair := fit.reduced([0, 2])).chsh, pair.tangle),
        "Free local": lambda fit: fit.fidelity("w", free="local"),
        "`estimate(state.entropy)`": lambda fit: fit.estimate(state.entropy),
        "Compare": lambda fit: str(state.compare(fit, state.fit(fit.counts))),
    }
    harness.header("Bases", *asks)
    every = state.simulate("w", qubits=4).bases
    for bases in (every, every[::2]):
        counts = state.simulate("w", qubits=4, noise=0.1, bases=bases, seed=harness.SEED)
        calls = [lambda ask=ask, counts=counts: ask(state.fit(counts)) for ask in asks.values()]
        harness.row(len(bases), *(harness.duration(harness.seconds(call, 1)) for call in calls))


if __name__ == "__main__":
    harness.say("## The questions that follow a fit")
    for part in (coverage, separable, comparing, planning, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
