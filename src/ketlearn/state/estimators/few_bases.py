"""The maximum for a few Pauli bases of many qubits, with no eigensolve of a d x d matrix.

Unless the shots far outnumber the outcomes, that maximum has a low rank. A factor with rows to spare finds
it, and the spare rows die. If none does, the maximum may be one of many, and a factor of low rank would pick
one that claims more than was measured. It is then given up.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.core.density import overlap
from ketlearn.core.krylov import Product, steps_for, top_eigenvalue
from ketlearn.state.estimators.ascent import Ascent
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.measurements.gradients import Gradient, Rotations

_LEAST_DIMENSION = 256
_ROUNDS = (8, 12, 20, 30, 50, 80, 120, 160)  # steps between rotations of the rows to the eigenvectors
_TRIAL = 3  # rounds within which a row must die
_TESTS = 4  # failures of the certificate that show a missing direction


def apply_to(likelihood: Likelihood, levels: int = 4) -> bool:
    """Return whether the counts are plain shots of enough qubits, in at most d / `levels` Pauli bases."""
    few = likelihood.dimension >= max(_LEAST_DIMENSION, levels * len(likelihood.observed))
    return few and likelihood.plain and likelihood.coverage is not None


def are_one(likelihood: Likelihood) -> bool:
    """Return whether the maximum is just the frequencies of one such basis."""
    return apply_to(likelihood) and len(likelihood.observed) == 1 and likelihood.readout is None


def ranks(likelihood: Likelihood) -> list[int]:
    """Return the ranks that are worth a try."""
    if not apply_to(likelihood, 1):
        return []
    first = 36 + len(likelihood.observed) // 8
    return [rank for rank in (first, 4 * first) if 5 * rank <= likelihood.dimension]


def ascend(
    likelihood: Likelihood, rank: int, gap: float, progress: Callable[[float], None] | None
) -> tuple[Ascent | None, bool]:
    """Return an ascent from this rank, unless it was given up, and whether it is within `gap` nats."""
    ratio, total, goal = likelihood.ratio(), likelihood.total, gap / likelihood.total
    gradient = likelihood.gradient()
    # The fewer the bases, the more steps cost as little as one test of the certificate.
    due = goal * min(0.02 + len(likelihood.observed) / 100, 0.3)
    factor, scale, tests = _start(likelihood, gradient, rank), 0.3, 0
    for done, length in enumerate(_ROUNDS, 1):
        ascent = Ascent(ratio, factor, scale, gradient)
        for _ in range(length):
            residual = ascent.step()
            if progress is not None:
                progress(residual * total)
            if residual <= due:
                break
        weights, vectors = np.linalg.eigh(ascent.factor @ ascent.factor.conj().T)
        full = len(weights) == rank and weights[0] > max(goal, 1e-4 * weights[rank // 2])
        if full and (done >= _TRIAL or residual <= due):
            return None, False
        if residual <= due:
            if _is_within(ascent, gradient, goal, len(likelihood.observed)):
                return ascent, True
            due, tests = 0.3 * residual, tests + 1
            if tests == _TESTS:
                break
        alive = weights > 1e-3 * min(goal, 1e-3)
        factor, scale = vectors[:, alive].conj().T @ ascent.factor, ascent.scale
    return ascent, False


def _is_within(ascent: Ascent, gradient: Gradient | None, goal: float, bases: int) -> bool:
    """Return whether the certificate is at most `goal`. Where that is quicker, R is only multiplied by.

    Its top eigenvalue then has half of the margin, and the error of finding it has the other half.
    """
    factor = ascent.before
    if not isinstance(gradient, Rotations) or steps_for(d := factor.shape[1], goal / 2) * bases > 4 * d:
        return ascent.is_within(goal)
    pulls, slack = gradient.exact(factor)
    half = (goal - overlap(factor, pulls)) / max(overlap(factor, factor), 1) / 2
    if half < goal / 8:
        return False
    steps = steps_for(d, half / (1 + 2 * half))
    return top_eigenvalue(lambda column: column - gradient.times(slack, column), d, steps) <= 1 + half


def _start(likelihood: Likelihood, rotations: Gradient | None, rank: int) -> Complexes:
    """Return equal parts of about the directions that the counts favour most, so as to prefer none."""
    favour: Product
    if isinstance(rotations, Rotations) and rotations.at_rank(rank) is rotations:
        favour = partial(rotations.times, likelihood.observed / likelihood.total)
    else:
        favour = likelihood.measurement.combine(likelihood.observed / likelihood.total).dot
    columns = np.random.default_rng(0).normal(size=(likelihood.dimension, 2 * rank)).view(complex)
    for _ in range(2):
        columns = np.linalg.qr(favour(favour(columns)) + 1e-14 * columns)[0]
    return np.asarray(columns.T * rank**-0.5)
