"""Synthetic ratings of unlike shapes, and the slow, obvious twins of the recommendation kernels."""

import numpy as np
import scipy.sparse as sp


def _draw(rng, logits, users, items, mean_degree, skew):
    """Give each user a log-normal number of items, drawn without replacement from softmax(logits)."""
    popularity = -skew * np.log(rng.permutation(items) + 10.0)
    degrees = np.clip(rng.lognormal(np.log(mean_degree) - 0.32, 0.8, users).astype(int), 1, items // 2)
    rows = []
    for start in range(0, users, 256):
        block = np.arange(start, min(start + 256, users))
        keys = np.log(rng.standard_exponential((len(block), items), np.float32) + 1e-30)
        keys -= logits(block) + popularity
        rows += [np.argpartition(row, d)[:d] for row, d in zip(keys, degrees[block], strict=True)]
    matrix = sp.csr_matrix((np.ones(degrees.sum()), np.concatenate(rows), np.r_[0, degrees.cumsum()]))
    return matrix[:, matrix.getnnz(0) > 0].sorted_indices()


def tastes(users, items, mean_degree, rank=12, strength=2.0, skew=0.8, seed=0):
    """Users and items with Gaussian factors. With no strength, only popularity matters."""
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(users, rank)), rng.normal(size=(rank, items)) * strength / rank**0.5
    return _draw(rng, lambda block: left[block] @ right, users, items, mean_degree, skew)


def niches(users, items, mean_degree, groups=300, skew=0.6, seed=0):
    """Each item lies in one of many groups, and each user likes three: a matrix of high rank."""
    rng = np.random.default_rng(seed)
    group, liked = rng.integers(groups, size=items), rng.integers(groups, size=(users, 3, 1))
    return _draw(rng, lambda b: np.log(groups) * (liked[b] == group).any(1), users, items, mean_degree, skew)


def places(users, items, mean_degree, reach=0.04, skew=0.5, seed=0):
    """Users visit the items near them on a map: a spectrum with no gap."""
    rng = np.random.default_rng(seed)
    home, site = (rng.random(size) + 1j * rng.random(size) for size in (users, items))
    return _draw(
        rng, lambda b: -3 * np.log1p(abs(home[b, None] - site) / reach), users, items, mean_degree, skew
    )


def stars(users, items, mean_degree, rank=5, lean=1.0, seed=0):
    """Ratings from 1 to 5, by taste and quality. With no `lean`, users meet items whatever their taste."""
    rng = np.random.default_rng(seed)
    taste = rng.normal(size=(users, rank)) @ rng.normal(size=(rank, items)) / rank**0.5
    keys = rng.gumbel(size=taste.shape) + lean * taste - 0.7 * np.log(rng.permutation(items) + 10.0)
    degrees = np.clip(rng.lognormal(np.log(mean_degree) - 0.18, 0.6, (users, 1)), 3, items // 2)
    marks = np.round(3 + taste + rng.normal(0, 0.5, items) + rng.normal(0, 0.4, taste.shape)).clip(1, 5)
    return sp.csr_array(marks * (np.argsort(np.argsort(-keys)) < degrees))


class PythonTree:
    """The papers' structure as they draw it: a binary tree of squares for each row, and one over the rows."""

    def __init__(self, rows, columns):
        self.rows, self.columns = 1 << (rows - 1).bit_length(), 1 << (columns - 1).bit_length()
        self.values, self.trees, self.top = {}, {}, {}

    def set(self, row, column, value):
        self.values[row, column] = value
        tree = self.trees.setdefault(row, {})
        self._raise(tree, self.columns + column, value * value)
        self._raise(self.top, self.rows + row, tree[1])

    @staticmethod
    def _raise(tree, node, square):
        tree[node] = square
        while node > 1:
            node //= 2
            tree[node] = tree.get(2 * node, 0.0) + tree.get(2 * node + 1, 0.0)


def ease_scores(matrix, ridge):
    """Steck's closed form."""
    inverse = np.linalg.inv((matrix.T @ matrix).toarray() + ridge * np.eye(matrix.shape[1]))
    return matrix @ (np.eye(len(inverse)) - inverse / inverse.diagonal())


def ranking_quality(scores, train, test):
    """The mean nDCG@10 of dense scores, over the users with held-out items."""
    order = np.argsort(np.where(train.toarray(), np.inf, -scores))[:, :10]
    gains, wanted = 1 / np.log2(np.arange(2, 12)), test.toarray() != 0
    return np.mean(
        [gains @ w[o] / gains[: w.sum()].sum() for w, o in zip(wanted, order, strict=True) if w.any()]
    )
