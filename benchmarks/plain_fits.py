"""What a competent user writes in NumPy for the parts of a batch fit that no library does."""

from functools import reduce
from itertools import count

import harness
import numpy as np

baselines = harness.peer("numpy_baselines")


def kets_of(bases):
    return np.concatenate([reduce(np.kron, baselines.KETS[list(map("XYZ".index, basis))]) for basis in bases])


def mle(effects, observed, gap=1.0):
    """The method of `numpy_baselines.mle`, for any effects or kets, which are first made to sum to I."""
    kets, seen = effects.ndim == 2, observed > 0
    values, vectors = np.linalg.eigh(effects.T @ effects.conj() if kets else effects.sum(axis=0))
    whitening = vectors / np.sqrt(values) @ vectors.conj().T
    size, total = len(values), observed.sum()
    rows = (
        effects[seen] @ whitening.T if kets else (whitening @ effects[seen] @ whitening).reshape(-1, size**2)
    )
    conjugates, frequencies = rows.conj(), observed[seen] / total

    def born(x):
        return np.vecdot(rows, rows @ x.T).real if kets else (conjugates @ x.ravel()).real

    def ratio(p):
        weights = frequencies / p
        return rows.T * weights @ conjugates if kets else (weights @ rows).reshape(size, size)

    def loss(p):
        return -frequencies @ np.log(p) if p.min() > 0 else np.inf

    x = y = np.eye(size, dtype=complex) / size
    px = py = born(x)
    t, step = 1, 1 / size
    for iteration in range(1, 5000):
        ascent, loss_y = ratio(py), loss(py)
        while True:
            z = baselines.project(y + step * ascent)
            pz, move = born(z), z - y
            if loss(pz) <= loss_y - np.vdot(ascent, move).real + np.vdot(move, move).real / 2 / step + 1e-15:
                break
            step /= 2
        if iteration % 10 == 0 and total * (np.linalg.eigvalsh(ratio(pz))[-1] - 1) < gap:
            break
        t = 1 if np.vdot(move, z - x).real < 0 else t
        t_next = (1 + (1 + 4 * t * t) ** 0.5) / 2
        y, py, t = z + (t - 1) / t_next * (z - x), pz + (t - 1) / t_next * (pz - px), t_next
        if py.min() <= 0:
            y, py, t = z, pz, 1
        x, px, step = z, pz, step * 1.1
    rho = whitening @ z @ whitening
    return rho / rho.trace().real


def few_bases(bases, table, rank=32, gap=1.0):
    """SciPy's L-BFGS on a factor of low rank, turned into each basis, with a Lanczos certificate."""
    from scipy.optimize import minimize
    from scipy.sparse.linalg import LinearOperator, eigsh

    size, half, frequencies = table.shape[1], len(bases[0]) // 2, table / table.sum()
    lefts = [kets_of([basis[:half]]).conj() for basis in bases]
    rights = [kets_of([basis[half:]]).conj() for basis in bases]
    weights, steps = np.empty(table.shape), count(1)

    def turn(left, right, columns):
        return (right @ (left @ columns.reshape(len(left), -1)).reshape(len(left), len(right), -1)).reshape(
            size, -1
        )

    def ratio(columns, update=False):
        total = 0
        for index, (left, right) in enumerate(zip(lefts, rights, strict=True)):
            turned = turn(left, right, columns)
            if update:
                weights[index] = frequencies[index] / np.vecdot(turned, turned).real.clip(1e-300)
            total = total + turn(left.conj().T, right.conj().T, turned * weights[index, :, None])
        return total

    def loss(x):
        factor = x.view(complex).reshape(size, rank)
        gradient = 2 * (factor - ratio(factor, update=True))
        return x @ x + np.vdot(frequencies, np.log(weights + 1e-300)), gradient.view(float).ravel()

    def check(intermediate_result):
        if next(steps) % 20 == 0:
            operator, x = LinearOperator((size, size), ratio, dtype=complex), intermediate_result.x
            top = eigsh(operator, 1, which="LA", tol=0.3 * gap / table.sum(), return_eigenvectors=False)[0]
            if (top * (x @ x) - 1) * table.sum() < gap:
                raise StopIteration

    start = np.random.default_rng(0).normal(size=2 * size * rank) / (2 * size * rank) ** 0.5
    options = {"ftol": 0, "gtol": 0, "maxiter": 1000}
    found = minimize(loss, start, method="L-BFGS-B", jac=True, callback=check, options=options).x
    factor = found.view(complex).reshape(size, rank)
    return factor @ factor.conj().T / (found @ found)


def simulate(rho, shots, rng):
    chances = baselines.probabilities(rho)
    return rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))


def bootstrap(table, figure, rng, runs=100):
    """Return the 95% interval of a figure, from linear fits of resampled counts."""
    shots = table.sum(axis=1).astype(int)
    fits = (baselines.linear(rng.multinomial(shots, table / shots[:, None])) for _ in range(runs))
    return np.quantile([figure(rho) for rho in fits], [0.025, 0.975])


def misfits(table, runs, rng):
    """Return chi-squared at the maximum, for the counts and for simulated ones."""
    shots, rho = table.sum(axis=1).astype(int), baselines.mle(table)
    tables = [simulate(rho, shots, rng) for _ in range(runs)]
    fits = [rho, *(baselines.mle(other, len(rho) ** 2 / 16) for other in tables)]
    means = [baselines.probabilities(fit) * shots[:, None] for fit in fits]
    return [((n - mean) ** 2 / (mean + 0.5)).sum() for n, mean in zip([table, *tables], means, strict=True)]
