"""The counts that each of a few matrices with the same eigenvectors would give, for a fit of their mixture.

That fit has some twenty numbers, and a table of nine qubits has 10⁷ outcomes. So a large table is sampled,
with outcome k kept with the chance

    q_k = min(1, m n_k (1 + (μ̄_k / μ_k)²) / 2N),

for its count n_k, its mean μ_k at the maximum, and its mean μ̄_k under white noise. That follows its share of
the Fisher information. Its count is then divided by q_k (Horvitz and Thompson 1952). The sample only sets the
curvature: the slope at the maximum is known exactly, and a linear term makes up the sample's error in it.
"""

from dataclasses import dataclass

import numpy as np

from ketlearn.core import blocks
from ketlearn.core.arrays import Reals
from ketlearn.core.density import diagonal_in
from ketlearn.core.devices import Array, beside, fetch, namespace
from ketlearn.state.estimators.likelihood import Likelihood

_SAMPLED, _SAMPLE = 2**18, 2**15  # the outcomes past which a table is sampled, and m


@dataclass(frozen=True)
class LevelTable:
    """The log-likelihood of levels y is observed · ln(y table + background) - (sums + offsets) · y.

    Attributes:
        table: The means that each matrix gives, as [matrix, outcome], on the outcomes that were kept.
        sums: Its means, added over all outcomes.
        observed: The counts of the outcomes that were kept, each over its `chances`.
        chances: The chance that each had to be kept.
        background: Their accidentals.
        offsets: The error of the sample in each slope.
    """

    table: Array
    sums: Reals
    observed: Array
    chances: Array | float
    background: Array
    offsets: Reals | float = 0.0


def tabulate(
    likelihood: Likelihood, spectra: Reals, vectors: Array, matrix: Array, slack: Array
) -> LevelTable:
    """Return the likelihood of mixtures of some matrices.

    Args:
        likelihood: The counts.
        spectra: The eigenvalues of each matrix, as [matrix, eigenvector].
        vectors: The eigenvectors, as columns. If they are fewer, the rest of the space shares one eigenvalue.
        matrix: X at the maximum.
        slack: I - R there, as it acts on X.
    """
    xp, counts, accidentals = namespace(vectors), likelihood.observed, likelihood.accidentals
    sampled = likelihood.counts.observed.size > _SAMPLED and likelihood.model.fixed is None
    if sampled := sampled and counts.ndim == 2:
        places, chances, means = _sample(likelihood, likelihood.means(matrix))
    else:
        places, chances = xp.nonzero(counts.ravel())[0], 1.0
    weights, rest = split(spectra, vectors)
    table, sums = likelihood.signals(vectors, weights, rest, places)
    observed = counts.take(places) / chances
    background = 0 * observed if accidentals is None else accidentals.take(places)
    if not sampled:
        return LevelTable(table, sums, observed, chances, background)
    falls = weights @ diagonal_in(vectors, slack) + rest * float(slack.diagonal().real.sum())
    offsets = fetch(table @ (observed / means)) - (sums - likelihood.total * falls)
    return LevelTable(table, sums, observed, chances, background, offsets)


def split(spectra: Reals, vectors: Array) -> tuple[Reals, Reals]:
    """Return each matrix as weights on the ascending `vectors`, and a multiple of I. `spectra` descend."""
    dimension, kept = vectors.shape
    rest = spectra[..., kept:].sum(axis=-1) / max(dimension - kept, 1)
    return spectra[..., kept - 1 :: -1] - rest[..., None], rest


def _sample(likelihood: Likelihood, means: Array) -> tuple[Array, Array, Array]:
    """Return the flat places of the outcomes that are kept, the chance of each, and its mean."""
    xp, (rows, columns), rng = namespace(means), means.shape, np.random.default_rng(0)
    by_row, by_column = (beside(rng.random(shape), means) for shape in ((rows, 1), columns))
    starts, share = beside(np.arange(rows) * columns, means), _SAMPLE / 2 / likelihood.total

    def keep(counts: Array, means: Array, rates: Array, shift: Array, starts: Array) -> tuple[Array, Array]:
        chances = (rates / likelihood.dimension / (means + 1e-100)) ** 2
        chances += 1
        chances *= counts * share
        draws = shift + by_column  # whose fractions are uniform, and independent in pairs
        places = xp.nonzero((draws - xp.floor(draws) < chances).ravel())[0]
        return places + starts[0], chances.take(places).clip(max=1.0)

    parts = blocks.by_rows(keep, likelihood.observed, means, likelihood.rates, by_row, starts)
    places, chances = (xp.concat(part) for part in zip(*parts, strict=True))
    return places, chances, means.take(places).clip(1e-100)
