"""Values that lie far from all the others of their column."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ketlearn.loader.figures import Figures, Marginal
from ketlearn.loader.samples import Samples

_FAR = 5  # the gap before an outlier, in distances from its neighbour to the far quartile
_MOST, _BULK = 4, 5  # distinct values: the most outliers at each end, and the fewest that they leave
_CODE = re.compile(r"-?999+(\.9+|\.25)?")  # what loggers and databases write for no value


@dataclass(frozen=True)
class Outlier:
    """A value far from the rest, and its share of the rows. Unless `kept`, it was taken for a missing one."""

    column: str
    value: float
    share: float
    kept: bool


def screened(samples: Samples, *, keep: bool) -> tuple[Samples, Figures, tuple[Outlier, ...]]:
    """Return the samples, their figures and outliers. Codes such as -9999 are skipped, unless `keep`."""
    figures, found, coded = Figures.of_samples(samples), [], []
    for name, column, marginal in zip(samples.names, samples.values.T, figures.marginals, strict=True):
        for sign, side in (1, marginal), (-1, marginal.negated):
            for value, share in _lowest(side):
                kept = keep or not _CODE.fullmatch(f"{value:.12g}")
                found.append(Outlier(name, sign * value, share, kept))
                coded += [] if kept else [column == sign * value]
    if not (missing := np.any(coded, axis=0)).any():
        return samples, figures, tuple(found)
    rest = Samples.of(np.where(missing[:, None], np.nan, samples.values), samples.weights, samples.names)
    rest, figures, others = screened(replace(rest, skipped=samples.skipped + rest.skipped), keep=keep)
    return rest, figures, (*(outlier for outlier in found if not outlier.kept), *others)


def _lowest(column: Marginal) -> Iterator[tuple[float, float]]:
    """Yield the values below the innermost wide gap, with their shares."""
    values = column.values[: max(min(_MOST, len(column.values) - _BULK), 0) + 1]
    reach = column.quantile(0.75) - values[1:]
    gaps = np.flatnonzero((reach > 0) & (np.diff(values) > _FAR * reach))
    yield from zip(values[: gaps.max(initial=-1) + 1].tolist(), column.weights.tolist(), strict=False)
