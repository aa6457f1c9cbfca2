"""Predicted ratings: the mean, a bias for the item, a bias for the user, and a model of what is left."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.core.simulator.lanes import load, minus, plus, spread, store
from ketlearn.recommend.lowrank import subspace
from ketlearn.recommend.ranking import BLOCK, Projection, Scorer
from ketlearn.recommend.shares import in_shares
from ketlearn.recommend.sparse import (
    Array,
    Arrays,
    Sparse,
    parts,
    row_counts,
    row_of_entries,
    with_values,
)

# Each bias is shrunk as if by this many ratings at the mean.
_ITEM_PRIOR, _USER_PRIOR = 4.0, 6.0
_BIAS_SWEEPS = 5  # of the two kinds of bias in turn
_RANK = 16  # of the factors: a multiple of the four lanes in which `_ridge` works
_RIDGE = 15.0  # the penalty λ, for residuals in standard deviations of the ratings
_SWEEPS = 4  # of the users' and the items' factors in turn, which start from singular vectors


@dataclass(frozen=True)
class Biases:
    """The baseline μ + b_u + b_i of a rating r (Koren et al. 2009), with shrunk offsets:

        b_u = Σ_i (r_ui − μ − b_i) / (n_u + 6),    b_i = Σ_u (r_ui − μ − b_u) / (n_i + 4).

    A user's offset is not kept: it comes from the user's ratings of the moment.

    Attributes:
        items: b_i, of shape (items,).
        mean: μ.
        deviation: The standard deviation of the ratings, which is the unit of the residuals.
        low: The least rating, at which predictions are clipped.
        high: The greatest.
    """

    items: Reals
    mean: float
    deviation: float
    low: float
    high: float

    @classmethod
    def fit(cls, ratings: Sparse) -> "Biases":
        """Solve the two equations in turn, for a CSR array of shape (users, items)."""
        values, rows, size = ratings.data, row_of_entries(ratings), ratings.shape[1]
        weights = 1 / (np.bincount(ratings.indices, minlength=size) + _ITEM_PRIOR)
        scale = np.array([values.mean(), values.std() or 1.0, values.min(), values.max()]).tolist()
        biases = cls(np.zeros(size), *scale)
        for _ in range(_BIAS_SWEEPS):
            users = biases.split(ratings)[0]
            sums = np.bincount(ratings.indices, values - biases.mean - users[rows], size)
            biases = cls(weights * sums.astype(float), *scale)
        return biases

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Biases":
        return cls(arrays["items"], *arrays["scale"].tolist())

    def arrays(self) -> Arrays:
        return {"items": self.items, "scale": np.array([self.mean, self.deviation, self.low, self.high])}

    def split(self, rows: Sparse) -> tuple[Reals, Sparse]:
        """Return each row's bias, and the residuals in standard deviations of the ratings."""
        rest, owners = rows.data - self.mean - self.items[rows.indices], row_of_entries(rows)
        users = np.bincount(owners, rest, rows.shape[0]) / (row_counts(rows) + _USER_PRIOR)
        return users, with_values(rows, (rest - users[owners]) / self.deviation)

    def rater(self, row: Sparse, residual: Scorer | None) -> Callable[[int], float]:
        """Return a function that does as `predict` does for one row and one item, and far sooner."""
        user, rest = self.split(row)
        factors = np.zeros(0) if residual is None else self.deviation * residual.profiles(rest)[0]
        right = np.zeros((len(self.items), 0)) if residual is None else residual.right
        return partial(self._rate, float(self.mean + user[0]), factors, right)

    def _rate(self, rating: float, factors: Reals, right: Array, item: int) -> float:
        if 0 <= item < len(right):
            rating += self.items.item(item) + float(factors.dot(right[item]))
        return self.low if rating < self.low else self.high if rating > self.high else rating

    def predict(self, rows: Sparse, owners: Integers, items: Integers, residual: Scorer | None) -> Reals:
        """Return the rating by each of `owners`, a row, of an item, which is -1 if it is unknown."""
        users, rest = self.split(rows)
        known = np.flatnonzero(items >= 0)
        out = self.mean + users[owners]
        out[known] += self.items[items[known]]
        if residual is not None:
            out[known] += self.deviation * _scores_at(residual, rest, owners[known], items[known])
        return np.asarray(np.clip(out, self.low, self.high))


class Factors(Projection):
    """Item factors q_i by alternating least squares on the rated entries alone (Koren et al. 2009).

    With the users' factors p_u, they minimise, over the residuals ρ,

        Σ_rated (ρ_ui − p_u · q_i)² + λ (Σ_u |p_u|² + Σ_i |q_i|²).

    `profiles` solves for p_u = (Σ_i q_i q_iᵀ + λ)⁻¹ Σ_i ρ_ui q_i, over the items that u rated.
    """

    @classmethod
    def fit(cls, residuals: Sparse, rng: np.random.Generator) -> "Factors":
        """Fit a CSR array of residuals, of shape (users, items), from its leading singular vectors."""
        values, vectors = subspace(residuals.astype(np.float32), min(_RANK, *residuals.shape), 2, rng)
        factors, by_item = cls(vectors * values**0.25), residuals.T.tocsr()
        for _ in range(_SWEEPS):
            factors = cls(cls(factors.profiles(residuals)).profiles(by_item))
        return factors

    def profiles(self, rows: Sparse) -> Array:
        out = np.zeros((rows.shape[0], _RANK))
        starts, columns, values = parts(rows)

        def solve(part: slice) -> None:
            _ridge(starts[part.start :], columns, values, self._padded, np.empty(_RANK**2), out[part])

        in_shares(solve, starts, 200 * rows.nnz)
        return out[:, : self.right.shape[1]]

    @cached_property
    def _padded(self) -> Reals:
        return np.pad(self.right, [(0, 0), (0, _RANK - self.right.shape[1])]).ravel()


@kernel
def _ridge(starts: Array, columns: Array, values: Reals, right: Reals, gram: Reals, out: Reals) -> None:
    """Fill each zeroed row with the ridge regression of its values on its items' factors."""
    for row in range(len(out)):
        for i in range(_RANK**2):
            gram[i] = 0.0 if i % (_RANK + 1) else _RIDGE
        for at in range(starts[row], starts[row + 1]):
            own = columns[at] * _RANK
            for i in range(_RANK):
                x = right[np.uint64(own + i)]
                out[row, i] += values[at] * x
                for j in range(i & -4, _RANK, 4):
                    store(
                        gram, i * _RANK + j, plus(load(gram, i * _RANK + j), spread(x), load(right, own + j))
                    )
        # Gaussian elimination on the upper triangle, which needs no pivots as the matrix is positive.
        for i in range(_RANK):
            inverse = 1 / gram[i * _RANK + i]
            for k in range(i + 1, _RANK):
                x = gram[i * _RANK + k] * inverse
                out[row, k] -= x * out[row, i]
                for j in range(k & -4, _RANK, 4):
                    rest = minus(load(gram, k * _RANK + j), spread(x), load(gram, i * _RANK + j))
                    store(gram, k * _RANK + j, rest)
        for i in range(_RANK - 1, -1, -1):
            x = out[row, i]
            for j in range(i + 1, _RANK):
                x -= gram[i * _RANK + j] * out[row, j]
            out[row, i] = x / gram[i * _RANK + i]


def _scores_at(scorer: Scorer, rows: Sparse, owners: Integers, items: Integers) -> Reals:
    if not scorer.side_by_side(1):
        return np.asarray(np.einsum("pk,pk->p", scorer.profiles(rows)[owners], scorer.right[items]))
    out, order = np.empty(len(items)), np.argsort(owners)
    for start in range(0, rows.shape[0], BLOCK):
        some = order[slice(*np.searchsorted(owners, [start, start + BLOCK], sorter=order))]
        out[some] = scorer.scores(rows[start : start + BLOCK])[items[some], owners[some] - start]
    return out
