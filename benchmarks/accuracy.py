"""The default fit beside maximum likelihood: the infidelity of its state, and the errors of its figures."""

import time

import harness
import numpy as np

from ketlearn import state
from tests.oracles.kinds import FRESH_KINDS, KINDS

RUNS = {1: 200, 2: 100, 3: 30, 4: 10, 5: 4, 6: 2}
FIGURE_RUNS = {1: 400, 2: 400, 3: 300, 4: 150, 5: 80, 6: 40}
SHOTS = (100, 1000, 10_000)
MARGIN = 3  # standard deviations from 1, within which a figure counts as at the boundary


def compare(kind, qubits, shots):
    rng, totals = np.random.default_rng([harness.SEED, qubits, shots]), np.zeros((2, 2))
    for _ in range(RUNS[qubits]):
        rho = kind(qubits, rng)
        counts = state.simulate(rho, shots, seed=rng)
        for total, method in zip(totals, ("auto", "mle"), strict=True):
            start = time.process_time()
            fit = state.fit(counts, method)
            spent = time.process_time() - start
            total += 1 - state.fidelity(fit.rho, rho), spent
    return totals[0] / totals[1]


def geometric_mean(values, axis=None):
    return np.exp(np.log(values).mean(axis))


def states():
    harness.say(f"""The infidelity of `auto`'s `rho` to the true state, over that of `mle` on the same counts:
    below 1, `auto` is the better. Each cell is a ratio of means over fresh states, as a geometric mean over
    100, 1,000 and 10,000 shots a basis. From one qubit up, each mean is of
    {", ".join(map(str, RUNS.values()))} states. The last {len(FRESH_KINDS)} kinds had no part in the design.
    The last rows give the time of `auto` over that of `mle`.""")
    harness.header("State", *(f"{qubits} qubits" for qubits in RUNS))
    results = []
    for name, kind in (KINDS | FRESH_KINDS).items():
        results.append([[compare(kind, qubits, shots) for shots in SHOTS] for qubits in RUNS])
        harness.row(name, *(f"{x:.2f}" for x in geometric_mean(np.array(results[-1])[..., 0], 1)))
    losses, costs = np.moveaxis(np.array(results), -1, 0)
    harness.row("**Geometric mean**", *(f"{x:.2f}" for x in geometric_mean(losses, (0, 2))))
    harness.row("**Time, typical**", *(f"{x:.1f}" for x in geometric_mean(costs, (0, 2))))
    harness.row("**Time, worst**", *(f"{x:.1f}" for x in costs.max(axis=(0, 2))))
    harness.header("3 to 6 qubits", "Geometric mean", "Worst kind, size and shots")
    for name, part in [("All kinds", losses[:, 2:]), ("The fresh kinds", losses[len(KINDS) :, 2:])]:
        harness.row(name, f"{geometric_mean(part):.2f}", f"{part.max():.2f}")


def errors_of(kind, qubits, shots):
    """Return the bias over the spread, the RMS error over that of mle, and how many values were pinned."""
    rng = np.random.default_rng([harness.SEED, qubits, shots])
    rho = kind(qubits, rng)
    ket = np.linalg.eigh(rho)[1][:, -1]
    truth, found, pinned = np.array([state.fidelity(rho, ket), state.purity(rho)]), [], 0
    for _ in range(FIGURE_RUNS[qubits]):
        counts = state.simulate(rho, shots, seed=rng)
        fit, likeliest = state.fit(counts), state.fit(counts, "mle").rho
        figures = [fit.fidelity(ket), fit.purity]
        pinned += sum(e.value in (e.low, e.high) and e.value not in (2.0**-qubits, 1) for e in figures)
        found.append([figures, [state.fidelity(likeliest, ket), state.purity(likeliest)]])
    errors = np.array(found) - truth
    spreads, (ours, theirs) = errors[:, 0].std(axis=0), np.sqrt((errors**2).mean(axis=0))
    return (
        np.abs(errors[:, 0].mean(axis=0)) / spreads * (1 - truth > MARGIN * spreads),
        ours / theirs,
        [pinned, 0],
    )


def figures():
    harness.say(f"""The figures of `auto`, over those last kinds at each number of shots. The bias is in
    standard deviations, where the truth is at least {MARGIN} of them below 1. "By chance" is what the worst
    would be with so few runs and no bias at all. The error is the RMS error over that of `mle`. "Pinned"
    counts the values on an end of their interval, other than a limit of the figure.""")
    columns = [f"{what}, {how}" for what in ("Bias", "Error") for how in ("typical", "worst")]
    harness.header("Qubits", "Runs", "Figure", *columns[:2], "Bias, by chance", *columns[2:], "Pinned")
    for qubits, runs in FIGURE_RUNS.items():
        cells = np.array([errors_of(kind, qubits, shots) for kind in FRESH_KINDS.values() for shots in SHOTS])
        chance = (
            np.abs(np.random.default_rng(0).normal(size=(1000, len(cells)))).max(axis=1).mean() / runs**0.5
        )
        for place, name in enumerate(["Fidelity", "Purity"]):
            biases, ratios = cells[:, 0, place], cells[:, 1, place]
            numbers = [
                np.median(biases[biases > 0]),
                biases.max(),
                chance,
                geometric_mean(ratios),
                ratios.max(),
            ]
            harness.row(qubits, runs, name, *(f"{x:.2f}" for x in numbers), int(cells[:, 2].sum()))


if __name__ == "__main__":
    state.fit(state.simulate("ghz", qubits=4, noise=0.1))
    harness.say("## Accuracy of the default fit")
    states()
    figures()
