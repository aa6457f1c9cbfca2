"""The method auto: filters on the spectrum of the item-item matrix, summed with fitted weights.

X has an entry near 1 for each rating, less for one that is low for its user. With the numbers of ratings of
the users and of the items on the diagonals of Du and Di, let

    A = Du^-a X Di^-b,    AᵀA = V diag(e) Vᵀ + R,

where V holds the leading eigenvectors. The normalisation is that of graph filters (Shen et al. 2021).
A user's ratings give the weights x of a `Scale`, which are negative for dislikes, and the activity
n = Σ_j |x_j|. With a weight w for each of `TERMS`, item i scores

    Σ_f w_f β_if (x Di^-b V g_f(e) Vᵀ Di^b)_i                    the filters g_f of `_gains`
    + w_remainder (x Di^-b R Di^b)_i / mean(e)
    + w_neighbours (x Di^-b V diag(e) Vᵀ Di^b)_i / mean(e)       at the closest pairs of items alone
    + min(1, n / n₀) (w_popularity L_i + w_quality Q_i) / users
    + n (w L_i / ratings + w' log(1 + L_i) / items + w_flops F_i)
    + w_taste (t Di^-b T Tᵀ Di^b)_i.

- β_if = 1 / (1 − (V g_f Vᵀ)_ii) makes up for an item not being predicted from itself, as in EASE
  (Steck 2019).
- R stands for every small eigenvalue at once, as ridge filters such as EASE are linear in e there. It is
  exact for a small matrix, which then has no term of neighbours, and otherwise kept for the closest pairs.
- L_i is the item's likes, and Q_i the sum of its ratings in standard deviations from the mean. F_i is how
  far its share of good ratings falls below a fifth of the usual. n₀ is the activity of a light user.
- t is the user's ratings in standard deviations, and T the leading eigenvectors of the item-item matrix of
  those, scaled by the roots of their relative eigenvalues.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.jit import kernel
from ketlearn.recommend.lowrank import subspace
from ketlearn.recommend.neighbours import closest_pairs
from ketlearn.recommend.ranking import BLOCK, Scorer
from ketlearn.recommend.scales import Scale
from ketlearn.recommend.sparse import (
    Array,
    Arrays,
    Sparse,
    column_counts,
    packed,
    parts,
    row_counts,
    row_of_entries,
    spread,
    times,
    unpacked,
    with_values,
)

TASTE_RANK = 8
# The terms, with the weights that serve when there is nothing to validate on. The first are the filters g.
TERMS = {
    "first": -0.05,
    "leading 4": 0.0,
    "leading 10": 0.0,
    "leading 24": 0.0,
    "flat": -0.05,
    "ridge": 0.2,
    "linear": 0.1,
    "even leading 24": 0.0,
    "even ridge": 1.0,
    "remainder": 0.15,
    "neighbours": 0.0,
    "popularity": 0.06,
    "quality": 0.02,
    "popularity by activity": -0.06,
    "log popularity by activity": 0.2,
    "taste": 0.1,
}
FILTERS = 9
# The softmax does not learn the rest.
WEIGHTS = TERMS | {
    "flops": -5.0,  # so that they sink even for a user whose dislikes push all else down
    "evenness": 0.0,  # the weights are raised to the power 1 - evenness
}
_FLOP = 0.2  # an item with under this share of the good ratings that are usual for so many
# The entry of X, by a rating's opinion less its user's generosity. Even a dislike shows who meets what,
# and light users have none to spare.
_LINK_OPINIONS, _LINKS, _LIGHT_LINKS = [-1, -0.2, 0.1, 1], [0.3, 0.5, 0.85, 1.15], [0.7, 0.75, 0.9, 1.1]
_MOST_SELF = 0.8  # of an item's weight on itself that the others make up for, so that no boost passes 5
_GENEROSITY_PRIOR = 3  # ratings at the mean, by which a user's mean opinion is shrunk


@dataclass
class Filter(Scorer):
    """The terms, summed into factors and a chain of one or two sparse matrices.

    Attributes:
        left: Di^-b V, of shape (items, rank).
        taste: Di^-b T, of shape (items, taste rank).
        right: What multiplies a user's profile (min(1, n / n₀), n, x @ left, t @ taste), a row for each item.
        curves: The values, weights and tastes of a `Scale`, as rows.
        usual: n₀, of shape (1,).
        chain: The remainder and the neighbours: one matrix [item, item], or two [item, user] whose product it
            is.
    """

    left: Array
    taste: Array
    right: Array
    curves: Array
    usual: Array
    chain: list[Sparse]
    least_amplitude = 0.0  # a negative score speaks against an item, so it is never drawn

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Filter":
        if "scale" in arrays:  # format 1, in which every rating has the weight 1
            mean, deviation = arrays["scale"]
            curves = np.array([[mean - 2 * deviation, mean + 2 * deviation], [1, 1], [-2, 2]])
            arrays = {**arrays, "curves": curves, "usual": np.ones(1)}
        chain = [unpacked(name, arrays) for name in ("first", "second") if f"{name}.shape" in arrays]
        left, taste, right, curves, usual = (arrays[name] for name in _DENSE_PARTS)
        items, via = chain[0].shape[0], chain[0].shape[1 if len(chain) > 1 else 0]
        found = len(left), len(taste), right.shape, curves[:, 1].shape, usual.shape, chain[-1].shape
        if found != (items, items, (items, 2 + left.shape[1] + taste.shape[1]), (3,), (1,), (items, via)):
            raise ValueError("the parts do not fit together")  # and kernels trust them
        return cls(left, taste, right, curves, usual, chain)

    def arrays(self) -> Arrays:
        arrays = {name: getattr(self, name) for name in _DENSE_PARTS}
        for name, matrix in zip(("first", "second"), self.chain, strict=False):
            arrays |= packed(name, matrix)
        return arrays

    def weigh(self, rows: Sparse) -> tuple[Sparse, Array]:
        weights = np.empty(rows.nnz, np.float32)
        out = np.zeros((rows.shape[0], 2 + self.left.shape[1] + self.taste.shape[1]), np.float32)
        starts, columns, values = parts(rows)
        given = starts, columns, np.asarray(values, float)
        _weigh(*given, self.left, self.taste, self.curves, self.usual, weights, out)
        return with_values(rows, weights), out

    def profiles(self, rows: Sparse) -> Array:
        return self.weigh(rows)[1]

    def direct(self, rows: Sparse) -> Array:
        if self.side_by_side(rows.shape[0]):
            return times(self.chain[1], spread(rows, self.chain[0]).T)
        return spread(rows, *self._links).T

    def links(self) -> list[Sparse]:
        return self._links

    def side_by_side(self, rows: int) -> bool:
        # Where a user's items lead to most other users, no path can be skipped, and vectors pay.
        if rows < 8 or len(self.chain) == 1:
            return False
        return bool(3 * np.square(row_counts(self.chain[0]), dtype=float).sum() > self.chain[0].shape[1] ** 2)

    @cached_property
    def _links(self) -> list[Sparse]:
        return [self.chain[0], *(second.T.tocsr() for second in self.chain[1:])]


_DENSE_PARTS = "left", "taste", "right", "curves", "usual"


@kernel
def _on_curve(curves: Array, which: int, value: float) -> np.float32:
    """Do as np.interp(value, curves[0], curves[which]) does."""
    if value >= curves[0, -1]:
        return np.float32(curves[which, -1])
    above = 1
    while above < curves.shape[1] - 1 and curves[0, above] <= value:
        above += 1
    start, level = curves[0, above - 1], curves[which, above - 1]
    share = (value - start) / (curves[0, above] - start) if value > start else 0.0
    return np.float32(level + share * (curves[which, above] - level))


@kernel
def _weigh(
    starts: Array,
    columns: Array,
    values: Array,
    left: Array,
    taste: Array,
    curves: Array,
    usual: Array,
    weights: Array,
    out: Array,
) -> None:
    """Fill the weights, and zeroed profiles: 1 or less, the activity, and the sums of `left` and `taste`."""
    rank = left.shape[1]
    for row in range(len(out)):
        sums, tastes, activity = out[row, 2:], out[row, 2 + rank :], 0.0
        for at in range(starts[row], starts[row + 1]):
            item, weight = columns[at], _on_curve(curves, 1, values[at])
            weights[at], activity = weight, activity + abs(np.float64(weight))
            for k in range(rank):
                sums[k] += weight * left[item, k]
            opinion = _on_curve(curves, 2, values[at]) if taste.shape[1] else np.float32(0)
            for k in range(taste.shape[1]):
                tastes[k] += opinion * taste[item, k]
        out[row, 0], out[row, 1] = min(1.0, (activity + 0.02) / usual[0]), activity


class FilterParameters(NamedTuple):
    """How the terms are made. The numbers were chosen on real and simulated sets of many shapes."""

    rank: int
    passes: int  # of the subspace iteration
    user_power: float  # a
    item_power: float  # b
    exact: bool  # whether the remainder is cheap enough to apply through A itself
    light: bool  # whether most users have only a few ratings

    @classmethod
    def of(cls, ratings: Sparse, rated: bool, rank: int | None) -> "FilterParameters":
        """Choose them by the size of the ratings, and by whether those tell likes from dislikes."""
        users, items = ratings.shape
        cost = ratings.nnz + 2 * (users + items)  # of scoring one user
        exact, light = cost <= 250_000 and (users <= 1500 or cost <= 16 * items), ratings.nnz < 10 * users
        if rated and light:  # the few busy users hold most of what links the items, and are damped less
            return cls(rank or 80, 3, 0.15, 0.2, exact, light)
        # More eigenvectors pay where each rests on many ratings. The later eigenvalues then lie close
        # together, and more of them belong to rare items.
        rank = rank or (96 if ratings.nnz > 30 * (users + items) else 64)
        passes, item_power = (5, 0.25) if rank > 64 else (3, 0.18)
        return cls(rank, passes, 0.25, item_power - 0.06 * rated, exact, light)


class Terms:
    """The terms of the filter for some ratings. Each is in a unit that changes little with their number."""

    def __init__(
        self, ratings: Sparse, scale: Scale, parameters: FilterParameters, rng: np.random.Generator
    ) -> None:
        (users, items), (rank, passes, user_power, item_power, exact, light) = ratings.shape, parameters
        counts, sizes = column_counts(ratings).astype(np.float32), row_counts(ratings)
        owners = row_of_entries(ratings)
        links: Array = np.ones(ratings.nnz, np.float32)
        usual = 1.0
        if scale.rated:
            opinions = scale.opinion(ratings.data)
            generosity = np.bincount(owners, opinions - opinions.mean(), users) / (sizes + _GENEROSITY_PRIOR)
            links[:] = np.interp(
                opinions - generosity[owners], _LINK_OPINIONS, _LIGHT_LINKS if light else _LINKS
            )
            links = links / links.mean()
        if np.ptp(ratings.data):  # the constant terms suit the usual user, and would drown a first few values
            usual = float(np.quantile(sizes[sizes >= min(3, sizes.max())], 0.25))
        self.scale, self.usual = scale, usual
        self.item_scales: Array = np.maximum(counts, 1) ** item_power
        activity = np.maximum(sizes, 1).astype(np.float32) ** user_power
        matrix = with_values(ratings, links / (activity[owners] * self.item_scales[ratings.indices]))
        eigenvalues, vectors = subspace(matrix, max(1, min(rank, users // 2, items // 2)), passes, rng)
        self.left, self.right = vectors / self.item_scales[:, None], vectors * self.item_scales[:, None]
        self.gains = _gains(eigenvalues)
        # As in EASE, an item is not predicted from itself, and the others make up for it.
        self.boosts = 1 / (1 - np.minimum(np.square(vectors) @ self.gains, _MOST_SELF))
        self.boosts[:, -2:] *= (1 + counts / counts.mean() * 4)[:, None] ** -0.5  # less tilted towards hits

        unit = float(eigenvalues.mean())
        self.explained = None  # A^T A - R at the closest pairs, which the term of the neighbours adds back
        if exact:
            by_item = matrix.T.tocsr()
            scales = self.item_scales[row_of_entries(by_item)]
            self.chain = [
                with_values(by_item, by_item.data / scales / unit),
                with_values(by_item, by_item.data * scales),
            ]
        else:
            width = items if items <= 640 else int(np.clip(8 * ratings.nnz // items, 50, 80))
            pairs, explained = closest_pairs(matrix, vectors * np.sqrt(eigenvalues, dtype=np.float32), width)
            scales = self.item_scales[pairs.indices] / (self.item_scales * unit)[row_of_entries(pairs)]
            self.chain = [with_values(pairs, (pairs.data - explained) * scales)]
            self.explained = with_values(pairs, explained * scales)
        # What the chain holds besides R, for each eigenvector.
        self.overlap = (eigenvalues / unit * exact).astype(np.float32)

        (quality, self.flops), self.taste = np.zeros((2, items), np.float32), np.zeros((items, 0), np.float32)
        if scale.rated:
            good = np.bincount(ratings.indices, opinions > 0, items)
            self.flops[:] = np.maximum(_FLOP - (good + 1) / (1 + counts * good.sum() / ratings.nnz), 0)
            tastes = np.interp(ratings.data, scale.values, scale.tastes).astype(np.float32)
            quality = np.bincount(ratings.indices, tastes, items).astype(np.float32)
            size = max(1, min(TASTE_RANK, users // 4, items // 4))
            strengths, self.taste = subspace(with_values(matrix, matrix.data / links * tastes), size, 2, rng)
            self.taste *= (strengths / strengths[:1]).astype(np.float32) ** 0.5
        likes = scale.likes(ratings).astype(np.float32)
        # The terms that are the same for all users, and then those that grow with a user's activity.
        self.shared = np.c_[likes / users, quality / users, likes / ratings.nnz, np.log1p(likes) / items]

    def combine(self, weights: Mapping[str, float]) -> Filter:
        """Return the sum of the terms with these weights, which are named as in `WEIGHTS`."""
        single = np.array([weights.get(name, 0) for name in TERMS], np.float32)
        remainder, neighbours = single[FILTERS : FILTERS + 2]
        shared, flops = single[FILTERS + 2 : -1], self.flops * weights.get("flops", 0)
        right = [
            np.c_[self.shared[:, :2] @ shared[:2], self.shared[:, 2:] @ shared[2:] + flops],
            self.right * (self.boosts @ (self.gains * single[:FILTERS]).T - remainder * self.overlap),
            self.taste * (single[-1] * self.item_scales[:, None]),
        ]
        first = self.chain[0].data * remainder + (
            0 if self.explained is None else self.explained.data * neighbours
        )
        chain = [with_values(self.chain[0], first), *self.chain[1:]]
        return self._filter(np.hstack(right), chain, weights)

    def values(self, rows: Sparse, items: Array, given: Mapping[str, float]) -> Array:
        """Return every term of items[row, place], as values[row, place, term], given the other weights."""
        plain, rank = self._filter(self.right, self.chain, given), self.left.shape[1]
        values = np.zeros((*items.shape, len(TERMS)), np.float32)
        for start in range(0, len(items), BLOCK):
            weights, profiles = plain.weigh(rows[start : start + BLOCK])
            some, out = items[start : start + BLOCK], values[start : start + BLOCK]
            low_rank = self.right[some] @ (profiles[:, 2 : rank + 2, None] * np.c_[self.gains, self.overlap])
            out[..., :FILTERS] = low_rank[..., :-1] * self.boosts[some]
            out[..., FILTERS] = np.take_along_axis(plain.direct(weights).T, some, 1) - low_rank[..., -1]
            if self.explained is not None:
                out[..., FILTERS + 1] = np.take_along_axis(spread(weights, self.explained), some, 1)
            out[..., FILTERS + 2 : -1] = self.shared[some] * profiles[:, None, [0, 0, 1, 1]]
            out[..., -1] = (self.taste[some] @ profiles[:, rank + 2 :, None])[..., 0] * self.item_scales[some]
        return values

    def _filter(self, right: Array, chain: list[Sparse], weights: Mapping[str, float]) -> Filter:
        scale, usual = self.scale, np.array([self.usual], float)
        evened = np.sign(scale.weights) * np.abs(scale.weights) ** np.clip(
            1 - weights.get("evenness", 0), 0, 1
        )
        curves = np.array([scale.values, evened, scale.tastes])
        return Filter(self.left, self.taste / self.item_scales[:, None], right, curves, usual, chain)


def _gains(eigenvalues: Reals) -> Array:
    """Return g[k, f], the gain of eigenvector k = 0, 1, ... in each filter.

        first                1 for k = 0, and otherwise 0
        leading 4, 10, 24    1 / (1 + (k / 4)²),  1 / (1 + (k / 10)⁴),  1 / (1 + (k / 24)⁴)
        flat                 ½
        ridge                e_k / (e_k + λ), with λ the eigenvalue an eighth of the way down
        linear               e_k / e_0

    The two "even" filters have the same gains as their namesakes, and a β that is less for popular items.
    """
    place = np.arange(len(eigenvalues))
    filters = [
        place < 1,
        1 / (1 + (place / 4) ** 2),
        1 / (1 + (place / 10) ** 4),
        1 / (1 + (place / 24) ** 4),
        np.full(len(place), 0.5),
        eigenvalues / (eigenvalues + eigenvalues[len(place) // 8]),
        eigenvalues / eigenvalues[0],
    ]
    return np.stack([*filters, filters[3], filters[5]], axis=1, dtype=np.float32)
