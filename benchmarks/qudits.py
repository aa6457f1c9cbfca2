"""Qudits: how often the intervals hold the truth, and how often the test of fit rejects one state."""

import os
from functools import reduce
from itertools import product

import harness
import numpy as np

from ketlearn import state
from tests.oracles import kinds
from tests.oracles.rates import covers

RUNS = int(os.environ.get("BENCH_RUNS", 600))
TESTED = RUNS // 3  # the test of fit takes five times as long as the rest


def noisy(share, coloured=False):
    """Return a maker of a random pure state with a share of white or of random noise."""

    def make(dims, rng):
        pure = state.random_state(dims, rank=1, seed=rng)
        noise = state.random_state(dims, seed=rng) if coloured else np.eye(len(pure)) / len(pure)
        return (1 - share) * pure + share * noise

    return make


def entangled(dims, _):
    ket = np.eye(*dims).ravel() / np.sqrt(min(dims))
    return kinds.whitened(np.outer(ket, ket), 0.05)


KINDS = {
    "Σ\\|kk⟩, 5% white noise": entangled,
    "1% white noise": noisy(0.01),
    "15% coloured noise": noisy(0.15, coloured=True),
    "Ginibre": lambda dims, rng: state.random_state(dims, seed=rng),
    "rank 2": lambda dims, rng: state.random_state(dims, rank=2, seed=rng),
}


def in_bases(rho, dims, shots, rng):
    return state.simulate(rho, shots, dims=dims, seed=rng)


def by_projectors(rho, dims, pairs, rng):
    """Watch each product of |j>, |j> + |k> and |j> + i|k> alone, as with photons' spatial modes."""

    def kets(d):
        levels = np.eye(d)
        sums = [levels[j] + phase * levels[k] for j in range(d) for k in range(j) for phase in (1, 1j)]
        return [*levels, *(np.array(sums) / np.sqrt(2))]

    watched = np.array([reduce(np.kron, each) for each in product(*map(kets, dims))])
    chances = np.einsum("ki,ij,kj->k", watched.conj(), rho, watched).real
    return state.Counts.from_effects(watched, rng.poisson(pairs * chances.clip(0)), dims=dims)


CASES = [
    *(("Σ\\|kk⟩, 5% white noise", 1000, in_bases), ("1% white noise", 3000, in_bases)),
    *(("15% coloured noise", 100, in_bases), ("Ginibre", 300, in_bases), ("rank 2", 10_000, in_bases)),
    ("15% coloured noise", 5000, by_projectors),
]


if __name__ == "__main__":
    harness.say("## Qudits")
    harness.say(f"""How often each 95% interval held the truth in {RUNS:,} runs, and how often the test of fit
    gave p < 0.05 in {TESTED} of them. The target is the state's top eigenvector. Shots are those of each
    of the unbiased bases, or the pairs sent to each of d² projectors a site.""")
    harness.header("Levels", "State", "Settings", "Shots", "Fidelity", "Purity", "p < 0.05")
    for index, (dims, (kind, shots, measure)) in enumerate(product([(3, 3), (2, 3)], CASES)):
        rng, rows, chances = np.random.default_rng([harness.SEED, index]), [], []
        rho = KINDS[kind](dims, rng) + 0j
        values, vectors = np.linalg.eigh(rho)
        for run in range(RUNS):
            fit = state.fit(measure(rho, dims, shots, rng))
            rows.append(
                [covers(fit.fidelity(vectors[:, -1]), values[-1]), covers(fit.purity, values @ values)]
            )
            chances += [fit.p_value] if run < TESTED else []
        settings = "bases" if measure is in_bases else "projectors"
        shares = (
            f"{100 * share:.1f}%" for share in (*np.mean(rows, axis=0), np.mean(np.less(chances, 0.05)))
        )
        harness.row(" × ".join(map(str, dims)), kind, settings, shots, *shares)
