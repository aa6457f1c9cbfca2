"""A user's best items, exactly, without the full score of those that cannot be among them.

The items are taken a page at a time, longest factors first. A score p · q is summed a few factors at a time,
and Cauchy-Schwarz bounds what those after the k-th can add, as in Teflioudi et al. (2015):

    p · q ≤ p[:k] · q[:k] + |p[k:]| |q[k:]|.

Once few candidates can still pass the worst of the best so far, only those are finished.
"""

from collections.abc import Sequence

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.jit import kernel
from ketlearn.recommend.sparse import Array, Parts, Sparse, add_paths, as_chain, single_parts

_PAGE, _STEP = 256, 8  # items, and factors
_FEW = 12  # finishing so many items costs about as much as another step for the whole page
_TOGETHER = 8  # users whose given scores are gathered in one pass, as they share cache lines
_SLACK = 1.0001  # on each bound, for rounding


class Shortlist:
    """Items that score right @ profile + row @ chain, laid out for `fill`."""

    def __init__(self, right: Array, chain: Sequence[Sparse]) -> None:
        size, rank = right.shape
        pages, steps = -(-size // _PAGE), max(-(-rank // _STEP), 1)
        order = np.argsort(-np.einsum("ik,ik->i", right, right), kind="stable")
        places = np.empty(size, np.uint32)
        places[order] = np.arange(size)
        by_item = np.zeros((pages * _PAGE, steps * _STEP), np.float32)
        by_item[:size, :rank] = right[order]
        paged = np.ascontiguousarray(by_item.reshape(pages, _PAGE, -1).mT)
        # The bound is tightest in units where both sides have the same size.
        squares = np.square(paged)
        units = np.sqrt(squares.mean((0, 2))) + np.float32(1e-20)
        squares /= units[:, None]
        lengths = np.zeros((pages, steps, _PAGE), np.float32)
        for step in range(steps - 1, 0, -1):
            lengths[:, step - 1] = lengths[:, step] + squares[:, step * _STEP : (step + 1) * _STEP].sum(1)
        lengths = np.sqrt(lengths) * np.float32(_SLACK)
        first = paged[:, :_STEP]
        ranges = np.hstack([first.min(2), first.max(2), lengths[:, 0].max(1, keepdims=True)])
        self._layout = (
            order,
            places,
            by_item,
            paged.reshape(pages, steps, _STEP, _PAGE),
            units,
            lengths,
            ranges,
        )
        self._chain = as_chain(chain, places)

    def fill(
        self,
        rows: Sparse,
        profiles: Array,
        given: Array | None,
        items: Integers,
        scores: Array,
        allowed: Array | None = None,
    ) -> None:
        """Fill in each row's best unseen items and their scores, best first and padded with -1.

        `given[item, row]` takes the place of the chain's part. `allowed` is a mask of the items.
        """
        given = _NOTHING if given is None else np.ascontiguousarray(given, np.float32)
        profiles = np.ascontiguousarray(profiles, np.float32)
        barred = _NONE if allowed is None else self._layout[1][~allowed]
        _fill(single_parts(rows), barred, profiles, given, *self._chain, *self._layout, items, scores)


_NOTHING, _NONE = np.zeros((0, 0), np.float32), np.zeros(0, np.uint32)


@kernel
def _fill(
    rows: Parts,
    barred: Array,
    profiles: Array,
    given: Array,
    first: Parts,
    second: Parts,
    order: Integers,
    places: Array,
    by_item: Array,
    paged: Array,
    units: Array,
    lengths: Array,
    ranges: Array,
    items: Integers,
    scores: Array,
) -> None:
    starts, columns, _ = rows
    steps, n = lengths.shape[1], items.shape[1]
    together = _TOGETHER if len(given) else 1
    space, middle = np.empty(together * len(by_item), np.float32), np.empty(len(second[0]) - 1, np.float32)
    profile, tail_norms = np.empty(len(units), np.float32), np.empty(steps, np.float32)
    for k in range(len(middle)):
        middle[k] = 0
    for user in range(len(items)):
        sums = space[user % together * len(by_item) :][: len(by_item)]
        if not len(given):
            for place in range(len(sums)):
                sums[place] = 0
            add_paths(rows, user, first, second, middle, sums)
        elif user % together == 0:
            for place in range(len(order)):
                for k in range(min(together, len(items) - user)):
                    space[np.uint64(k * len(sums) + place)] = given[
                        np.uint64(order[place]), np.uint64(user + k)
                    ]
        for place in range(len(order), len(sums)):
            sums[place] = -np.inf
        for at in range(starts[user], starts[user + 1]):
            sums[places[columns[at]]] = -np.inf
        for place in barred:
            sums[place] = -np.inf
        later = 0.0
        for k in range(len(profile) - 1, -1, -1):
            if k % _STEP == _STEP - 1:
                tail_norms[k // _STEP] = later**0.5
            profile[k] = profiles[user, k] if k < profiles.shape[1] else 0
            later += np.float64(profile[k]) ** 2 * units[k]  # a square can leave single precision
        best, chosen = scores[user], items[user]
        for k in range(n):
            best[k], chosen[k] = -np.inf, -1
        for page in range(len(paged)):
            own, floor = sums[page * _PAGE : (page + 1) * _PAGE], best[0]
            most, candidates = ranges[page, 2 * _STEP] * tail_norms[0], np.int32(0)
            for k in range(_STEP):
                most += max(profile[k] * ranges[page, k], profile[k] * ranges[page, _STEP + k])
            for i in range(_PAGE):
                candidates = np.int32(candidates + (own[i] + most > floor))
            step = -1
            while candidates and step + 1 < steps and (step < 0 or candidates > _FEW):
                step += 1
                candidates, tail_norm, done = np.int32(0), tail_norms[step], np.uint64(step * _STEP)
                for i in range(_PAGE):
                    score = own[i]
                    for k in range(_STEP):
                        score += profile[done + np.uint64(k)] * paged[page, step, k, i]
                    own[i] = score
                    candidates = np.int32(candidates + (score + lengths[page, step, i] * tail_norm > floor))
            for i in range(_PAGE):
                if not candidates:
                    break
                if own[i] + lengths[page, step, i] * tail_norms[step] > floor:
                    candidates, place, score = np.int32(candidates - 1), page * _PAGE + i, own[i]
                    for k in range(np.uint64((step + 1) * _STEP), np.uint64(len(profile))):
                        score += by_item[place, k] * profile[k]
                    if score > best[0]:
                        _sink(best, chosen, n, score, order[place])
        for last in range(n - 1, 0, -1):
            score, item = best[last], chosen[last]
            best[last], chosen[last] = best[0], chosen[0]
            _sink(best, chosen, last, score, item)


@kernel
def _sink(scores: Array, items: Integers, size: int, score: np.float32, item: int) -> None:
    """Put an item in the place of a heap's root, which is the worst. Of equal scores, the later is worse."""
    node, child = 0, 1
    while child < size:
        if child + 1 < size and (scores[child + 1], items[child]) < (scores[child], items[child + 1]):
            child += 1
        if (score, items[child]) <= (scores[child], item):
            break
        scores[node], items[node] = scores[child], items[child]
        node, child = child, 2 * child + 1
    scores[node], items[node] = score, item
