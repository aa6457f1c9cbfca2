"""Choose the filter's weights on ratings that it has not seen."""

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.recommend.filter import TERMS, WEIGHTS, FilterParameters, Terms
from ketlearn.recommend.ranking import Popularity, Scorer
from ketlearn.recommend.scales import Scale
from ketlearn.recommend.sparse import (
    Array,
    Sparse,
    entries,
    row_counts,
    with_values,
)
from ketlearn.recommend.splits import hits, last_of_each_row, ndcg

_FEWEST_HELD = 100  # liked ratings, below which the default weights are surer than fitted ones
_BEST, _POPULAR, _RANDOM = 70, 20, 10  # a user's candidates
_RIDGE, _RIDGE_IF_RATED = 3.0, 20.0  # ratings have more terms to weigh, and fewer hits to weigh them on
_CLEAR = 3.5  # standard errors
_GOOD = 0.1  # the least opinion that is plainly above the middle, as 3 is among half stars from 0.5 to 5
_EVENNESS = 0.75  # then 40 plays weigh a third more than one


def choose_weights(
    ratings: Sparse, scale: Scale, parameters: FilterParameters, rng: np.random.Generator
) -> dict[str, float]:
    """Hold out a fifth of some users' ratings, and return the weights that rank the liked ones best.

    Each user u has up to 100 candidate items, with the vector φ_ui of their terms, and m_u of them are
    held-out likes. Newton's method maximises the likelihood of a softmax with a ridge λ,

        Σ_u m_u^-½ Σ_(i liked) log(exp(w · φ_ui) / Σ_j exp(w · φ_uj)) − λ |w|² / 2.

    The default weights win if their nDCG is clearly higher, and popularity wins unless it is clearly beaten.
    """
    train, rows, wanted = _hold_out(ratings, scale, rng)
    if wanted.nnz < _FEWEST_HELD:
        return WEIGHTS
    terms = Terms(train, scale, parameters, rng)

    best = terms.combine(WEIGHTS).best(rows, _BEST)[0]
    popular = Popularity(scale.likes(train)).best(rows, _POPULAR)[0]
    # Random items keep the weights from lifting what no candidate resembles.
    random = rng.integers(ratings.shape[1], size=(len(best), _RANDOM))
    items = np.sort(np.hstack([best, popular, np.where(hits(random, rows), -1, random)]))
    valid = np.diff(items, prepend=-1) > 0
    found = hits(items, wanted) & valid
    useful = np.flatnonzero(found.any(1))
    if not len(useful):
        return WEIGHTS

    strengths = bool(not scale.rated and np.ptp(ratings.data))
    given = WEIGHTS | {"evenness": _EVENNESS * strengths}
    values = terms.values(rows[useful], items[useful], given)
    fitted = _fit_softmax(values, valid[useful], found[useful], _RIDGE_IF_RATED if scale.rated else _RIDGE)
    learnt = given | dict(zip(TERMS, fitted.tolist(), strict=True))
    ours = _gains(terms.combine(learnt), rows, wanted)
    if strengths:  # they count in full, unless they prove to be chance
        gains = _gains(terms.combine(full := learnt | {"evenness": 0.0}), rows, wanted)
        if _lead(ours, gains, 0) <= 0:
            learnt, ours = full, gains
    usual, plain = (ndcg(hits(ranking[:, :_POPULAR], wanted), wanted) for ranking in (best, popular))
    if _lead(usual, ours) > 0:
        learnt, ours = WEIGHTS, usual
    # Where tastes do not show, weights that were fitted to these ratings can lead popularity by chance.
    # So a narrow lead must show again, on other ratings.
    ahead = _lead(ours, plain) > 0
    if ahead and _lead(ours, plain, _CLEAR) <= 0:
        train, rows, wanted = _hold_out(ratings, scale, rng)
        again = Terms(train, scale, parameters, rng).combine(learnt)
        ours, plain = (_gains(scorer, rows, wanted) for scorer in (again, Popularity(scale.likes(train))))
        ahead = _lead(ours, plain, 0.5) > 0
    if ahead:
        return learnt
    tie_breakers = {name: 1e-3 * weight for name, weight in WEIGHTS.items()}
    return tie_breakers | {"popularity": 1.0}


def _hold_out(ratings: Sparse, scale: Scale, rng: np.random.Generator) -> tuple[Sparse, Sparse, Sparse]:
    """Return the ratings to fit; and, of the users with a good one held out, their rows and those.

    Any rating plainly above the middle of the scale is good, so that the weights suit every bar for a like.
    """
    counts = row_counts(ratings)
    budget = int(np.clip((ratings.nnz + 10 * sum(ratings.shape)) // 150, 600, 4000))
    users = rng.permutation(np.flatnonzero(counts >= 3))
    # First, those with a fifth to spare.
    users = np.sort(users[np.argsort(counts[users] < 5, kind="stable")][:budget])
    chosen = with_values(ratings, np.arange(ratings.nnz))[users]
    held = np.zeros(ratings.nnz, bool)
    held[chosen.data] = last_of_each_row(
        chosen, rng.permutation(chosen.nnz), np.maximum(counts[users] // 5, 1)
    )
    train, wanted = entries(ratings, ~held), entries(ratings, held & (scale.opinion(ratings.data) >= _GOOD))
    users = np.flatnonzero(row_counts(wanted))
    return train, train[users], wanted[users]


def _gains(scorer: Scorer, rows: Sparse, wanted: Sparse) -> Reals:
    return ndcg(hits(scorer.best(rows, _POPULAR)[0], wanted), wanted)


def _lead(gains: Reals, others: Reals, errors: float = 1.5) -> float:
    """Return how far the mean gain leads another, beyond some standard errors."""
    return float((gains - others).mean() - errors * (gains - others).std() / len(gains) ** 0.5)


def _polish(values: Array, masked: Array, found: Array, weights: Reals, units: Array) -> Reals:
    """Lean on the close pairs if that clearly ranks better: a softmax underrates their long tail."""
    users, places = np.nonzero(found)
    gains = 1 / np.log2(np.arange(found.shape[1] + 1) + 2)
    shares = 1 / gains.cumsum()[found.sum(1) - 1][users]

    def quality(logits: Array) -> Reals:
        ranks = np.count_nonzero(logits[users] >= logits[users, places, None], axis=1) - 1
        return np.bincount(users, shares * gains[ranks]).astype(float)

    pairs = np.array([name in ("remainder", "neighbours") for name in TERMS]) * np.nan_to_num(units, posinf=0)
    logits, lean = values @ weights.astype(np.float32), values @ pairs.astype(np.float32)
    steps = np.array([0, 0.25, 0.5, 1, 2, 4, 16], np.float32) * logits.std() / (lean.std() or 1)
    tried = [quality(logits + step * lean + masked) for step in steps]
    best = int(np.argmax([_lead(each, tried[0]) for each in tried]))
    return np.asarray(weights + steps[best] * pairs)


def _fit_softmax(values: Array, valid: Array, found: Array, ridge: float) -> Reals:
    """Maximise the likelihood that a softmax of values[user, candidate] @ weights picks those found."""
    size = values.shape[2]
    values -= values.mean(1, keepdims=True)
    spreads = (values @ np.array(list(TERMS.values()), np.float32)).std(1)
    values /= (spreads + 0.2 * spreads.mean() + 1e-30)[:, None, None]
    flat = values.reshape(-1, size)
    units = np.sqrt(np.einsum("it,it->t", flat, flat) / len(flat))
    units[units < 1e-6 * units.max(initial=1e-20)] = np.inf  # a term that says nothing
    flat /= units
    # Users with many held-out items count for more, but not in proportion.
    targets = (found / np.sqrt(found.sum(1, keepdims=True))).astype(np.float32)
    mass, pull = targets.sum(1, keepdims=True), targets.ravel() @ flat
    weights, masked = np.zeros(size), np.where(valid, 0, -np.inf).astype(np.float32)
    for _ in range(15):
        logits = (flat @ weights.astype(np.float32)).reshape(valid.shape) + masked
        chances = np.exp(logits - logits.max(1, keepdims=True))
        chances /= chances.sum(1, keepdims=True)
        means = (chances[:, None, :] @ values)[:, 0]
        rooted = flat * np.sqrt(chances * mass).reshape(-1, 1)
        curvature = rooted.T @ rooted - (means * mass).T @ means + ridge * np.eye(size)
        step = np.linalg.solve(curvature, pull - (means * mass).sum(0) - ridge * weights)
        move = (flat @ step.astype(np.float32)).std()
        weights += step / max(1, move / 0.4)
        if move < 0.02:
            break
    weights = _polish(values, masked, found, weights, units) / units
    return np.asarray(weights / (np.abs(weights).max() or 1))
