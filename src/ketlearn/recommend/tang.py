"""The quantum-inspired algorithm of Tang (2019): ModFKV, sampled inner products and rejection sampling."""

from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.checks import Seed, generator, number, whole
from ketlearn.core.errors import InputError
from ketlearn.recommend.lowrank import exact_svd
from ketlearn.recommend.ranking import Scorer
from ketlearn.recommend.settings import MAX_RANK, MAX_SAMPLES
from ketlearn.recommend.sparse import (
    Array,
    Arrays,
    Sparse,
    build,
    packed,
    row_of_entries,
    times,
    unpacked,
    with_values,
)
from ketlearn.recommend.tree import SampleTree

SAMPLES = 2000  # q, the rows and the columns of a sketch
DRAWS = 2000  # entries of a user's row, from which its inner products are estimated
_GROUPS = 5  # of the median of means
_MOST_TRIALS = 2**20  # at a time


def modfkv(
    tree: SampleTree,
    *,
    samples: int = SAMPLES,
    rank: int | None = None,
    threshold: float | None = None,
    seed: Seed = 0,
) -> "Sketch":
    """Describe a low-rank approximation of a matrix A by q of its rows (Tang 2019, after Frieze et al. 2004).

    Rows i_1 … i_q are drawn with P_i = |A_i|² / |A|², in the Frobenius norm. Then q columns are drawn, each
    by squared entry from a random one of those rows, which gives column j the chance F_j. With

        S[r, :] = A[i_r, :] / √(q P_(i_r)),    W[:, c] = S[:, j_c] / √(q F_(j_c)),

    the leading singular values Σ and left singular vectors U of W estimate those of S, and V = Sᵀ U Σ⁻¹
    estimates the right singular vectors of A. Repeated rows and columns are merged, which leaves V the same.

    Args:
        tree: A. Only the rows that are drawn are read.
        samples: q.
        rank: The most singular values to keep.
        threshold: Only those above it are kept.
        seed: The seed of the draws.

    Returns:
        S, U and Σ.

    Raises:
        InputError: If `tree` is no `SampleTree` or holds only zeros, or there is neither a rank nor a
            threshold.

    >>> tree = SampleTree.from_sparse([[1, 2], [2, 4]])
    >>> modfkv(tree, samples=50, rank=1).singular_values.round(6)
    array([5.])
    """
    if not isinstance(tree, SampleTree):
        raise InputError(
            f"modfkv takes a SampleTree, not a {type(tree).__name__}. Use SampleTree.from_sparse."
        )
    if rank is None and threshold is None:
        raise InputError("Give modfkv a rank, a threshold, or both.")
    q, rng = whole(samples, "samples", most=MAX_SAMPLES), generator(seed)
    least = 0.0 if threshold is None else number(threshold, "The threshold")
    if rank is None:  # the squares of W's singular values add up to the squared norm
        rank = int(min(MAX_RANK, (tree.norm / max(least, tree.norm / 100, 1e-150)) ** 2 + 1))
    rank = whole(rank, "The rank", most=MAX_RANK)
    drawn = tree.sample_rows(q, seed=rng)
    rows, repeats = np.unique(drawn, return_counts=True)
    sample = tree.to_sparse(rows)
    sample.data *= (np.sqrt(repeats / q) * tree.norm / tree.row_norms(rows))[row_of_entries(sample)]
    columns, repeats = np.unique(tree.sample_columns(rng.choice(drawn, q), seed=rng), return_counts=True)
    # A column's probability F is its share of the squares in the rescaled rows.
    transposed = _narrowed(sample, columns).T.tocsr()
    of_entry = row_of_entries(transposed)
    transposed.data *= (tree.norm * np.sqrt(repeats / q / np.bincount(of_entry, transposed.data**2)))[
        of_entry
    ]
    values, vectors = exact_svd(transposed, rank)
    return Sketch(rows, sample, vectors[:, values > least], values[values > least])


class Sketch(Scorer):
    """The output of `modfkv`, which describes the approximation

        D = A Sᵀ U Σ⁻² Uᵀ S.

    Args:
        rows: The distinct rows of A that were drawn, of shape (r,).
        sample: S, of shape (r, columns), kept as `sample_rows`. It is a rescaled copy of those rows, so later
            updates of the tree do not change it.
        left_vectors: U, of shape (r, rank).
        singular_values: The diagonal of Σ, of shape (rank,).
    """

    def __init__(self, rows: Integers, sample: Sparse, left_vectors: Reals, singular_values: Reals) -> None:
        self.rows, self.sample_rows = rows, sample
        self.left_vectors, self.singular_values = left_vectors, singular_values

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Sketch":
        """Rebuild it from an archive.

        Args:
            arrays: What `arrays` returned.

        Returns:
            The same scorer.
        """
        return cls(arrays["rows"], unpacked("sample", arrays), arrays["left"], arrays["values"])

    def arrays(self) -> Arrays:
        plain = {"rows": self.rows, "left": self.left_vectors, "values": self.singular_values}
        return plain | packed("sample", self.sample_rows)

    @cached_property
    def right(self) -> Reals:  # type: ignore[override]
        """The approximate right singular vectors, S^T U Sigma^-1, as columns. Sampling never forms them."""
        return np.ascontiguousarray(self.sample_rows.T @ (self.left_vectors / self.singular_values))

    def profiles(self, rows: Sparse) -> Array:
        """Return the users' factors.

        Args:
            rows: Ratings, as a CSR array of shape (users, items).

        Returns:
            An array of shape (users, factors), whose product with `right` is the low-rank part of the scores.
        """
        return times(rows, self.right)

    def inner_products(
        self, tree: SampleTree, row: int, *, draws: int | None = DRAWS, seed: Seed = 0
    ) -> Reals:
        """Estimate the inner products of a row x of A with the rows of S (Tang 2019).

        A column j that is drawn with chance x_j² / |x|² gives the unbiased estimate |x|² S[:, j] / x_j. The
        result is the median of five means of those.

        Args:
            tree: A.
            row: The place of x.
            draws: The number of columns to draw, or None for the exact products.
            seed: The seed of the draws.

        Returns:
            S x, of shape (r,).

        Raises:
            InputError: If the tree has other columns than the sketch, or no such row.
        """
        if tree.shape[1] != self.sample_rows.shape[1]:
            raise InputError(
                f"The tree has {tree.shape[1]} columns, but the sketch has {self.sample_rows.shape[1]}."
            )
        used, by_column, _ = self._access
        square = float(tree.row_norms(whole(row, "The row", 0))) ** 2
        if draws is None or not square:
            return np.asarray((_narrowed(tree.to_sparse([row]), used) @ by_column).toarray()[0])
        each = -(-whole(draws, "draws", most=MAX_SAMPLES) // _GROUPS)
        columns = tree.sample_columns(np.full(_GROUPS * each, row), seed=seed)
        means = build(
            square / each / tree.get(row, columns), columns, each * np.arange(_GROUPS + 1), tree.shape[1]
        )
        return np.asarray(np.median((_narrowed(means, used) @ by_column).toarray(), axis=0))

    def sample(
        self, tree: SampleTree, row: int, size: int = 1, *, draws: int | None = DRAWS, seed: Seed = None
    ) -> Integers:
        """Draw columns from a row of D by squared entry, by rejection, without forming the row (Tang 2019).

        Args:
            tree: A.
            row: The place of the row.
            size: The number of independent draws.
            draws: As in `inner_products`.
            seed: The seed of the draws.

        Returns:
            The columns, of shape (size,). A row of zeros gives none.

        Raises:
            InputError: As `inner_products` does.
        """
        rng, size = generator(seed), whole(size, "The size", 0, MAX_SAMPLES)
        return self._reject(self.inner_products(tree, row, draws=draws, seed=rng), size, None, rng)

    def draw(self, row: Sparse, size: int, allowed: Array, rng: np.random.Generator) -> Integers:
        """Do as `sample` does for a row that is given. Up to `DRAWS` ratings are read, not sampled.

        Args:
            row: One user's ratings, as a CSR array of shape (1, items).
            size: The number of draws.
            allowed: A mask of the items that may be drawn, of shape (items,).
            rng: The source of the draws.

        Returns:
            The columns drawn, of shape (size,), or none if all that are allowed score zero.
        """
        # Reading a short row costs less than sampling it.
        draws = None if row.nnz <= DRAWS else DRAWS
        products = self.inner_products(SampleTree.from_sparse(row), 0, draws=draws, seed=rng)
        return self._reject(products, size, allowed, rng)

    @cached_property
    def _access(self) -> tuple[Integers, Sparse, SampleTree]:
        """The columns that S uses, their entries, and a tree of S with each column weighed by its entries."""
        used, places, counts = np.unique(self.sample_rows.indices, return_inverse=True, return_counts=True)
        narrow = build(self.sample_rows.data, places, self.sample_rows.indptr, len(used))
        weighed = with_values(narrow, narrow.data * np.sqrt(counts)[places])
        return used.astype(np.int64), narrow.T.tocsr(), SampleTree.from_sparse(weighed)

    def _reject(
        self, products: Reals, size: int, allowed: Array | None, rng: np.random.Generator
    ) -> Integers:
        """Draw from w S, where w = products U Sigma^-2 U^T.

        Column j, with k_j entries, is proposed in proportion to k_j sum_t (w_t S_tj)^2. By Cauchy-Schwarz
        that is at least its squared entry, and the ratio of the two is the chance of accepting it.
        """
        used, by_column, tree = self._access
        weights = self.left_vectors @ (products @ self.left_vectors / self.singular_values**2)
        shares = (weights * tree.row_norms(np.arange(len(weights)))) ** 2
        accepted: list[Integers] = [np.zeros(0, np.int64)]
        missing, trials, tried = size, 32 * size + 64, 0
        while missing > 0 and shares.any():
            trials = min(trials, _MOST_TRIALS)
            proposed = tree.sample_columns(rng.choice(len(shares), trials, p=shares / shares.sum()), seed=rng)
            distinct, places = np.unique(proposed, return_inverse=True)
            part = by_column[distinct]
            chances = (part @ weights) ** 2 / (np.diff(part.indptr) * (part.power(2) @ weights**2))
            chances *= 1 if allowed is None else allowed[used[distinct]]
            accepted.append(proposed[rng.random(trials) < chances[places]][:missing])
            missing, tried, trials = missing - len(accepted[-1]), tried + trials, 2 * trials
            if missing and tried > 2000 * (size - missing + 10):
                # Nearly all is rejected, perhaps for ever: draw the rest from the same law by reading S.
                squares = (by_column @ weights) ** 2 * (1 if allowed is None else allowed[used])
                if squares.sum() > 1e-20 * shares.sum():
                    accepted.append(rng.choice(len(used), missing, p=squares / squares.sum()))
                break
        return used[np.concatenate(accepted)]


def _narrowed(matrix: Sparse, columns: Integers) -> Sparse:
    """Return matrix[:, columns] for sorted columns, at a cost that does not grow with the width."""
    places = np.minimum(np.searchsorted(columns, matrix.indices), len(columns) - 1)
    keep = columns[places] == matrix.indices
    return build(matrix.data[keep], places[keep], np.r_[0, keep.cumsum()][matrix.indptr], len(columns))
