"""Maximum likelihood among the states that share the Pauli symmetries of the counts.

Stabiliser states keep such symmetries under most noise, and then have about d free numbers, not d².
"""

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.batch.likelihood import Likelihood
from ketlearn.state.batch.linear import direct_inversion
from ketlearn.state.batch.mle import Maximum, climb
from ketlearn.state.batch.spectrum import Candidate


def fit_symmetric(likelihood: Likelihood, found: Maximum) -> Candidate | None:
    """Fit within the group of the Pauli strings that stand out of the noise, if that group is small."""
    kept, dimension = _group(likelihood), likelihood.dimension
    if kept is None:
        return None

    def twirl(matrix: Complexes) -> Complexes:
        return pauli.from_coefficients(pauli.to_coefficients(matrix) * kept)

    values, vectors = np.linalg.eigh(twirl(found.whitened))
    used = values > 1e-3 / likelihood.total
    factor = (vectors[:, used] * np.sqrt(values[used])).T
    size = np.count_nonzero(kept)
    best = climb(lambda x: twirl(likelihood.ratio(twirl(x))), factor, likelihood.total, size / 2)
    matrix = twirl(best.whitened)
    rank = np.count_nonzero(np.linalg.eigvalsh(matrix) > 0.1 / likelihood.total)
    return Candidate(matrix, size / dimension * rank - 1)


def _group(likelihood: Likelihood) -> Reals | None:
    """Return 1 / d on the group's strings, and 0 on the others."""
    coverage, dimension = likelihood.coverage, likelihood.dimension
    if coverage is None or not coverage.all() or (linear := direct_inversion(likelihood)) is None:
        return None
    squares = pauli.to_coefficients(linear) ** 2 * coverage
    clear = np.flatnonzero(squares > 2 * np.log(squares.size) + 4)
    largest, members = min(4 * dimension, dimension**2 // 4), np.zeros(1, np.int64)
    kept = np.zeros(dimension**2)
    while True:
        kept[members] = 1 / dimension
        clear = clear[kept[clear] == 0]
        if not len(clear):
            return kept.reshape(dimension, dimension) if len(members) > 1 else None
        if 2 * len(members) > largest:
            return None
        members = np.concatenate([members, members ^ clear[0]])
