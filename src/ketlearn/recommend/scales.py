"""What the values mean: ratings on a scale that runs from dislike to like, or strengths such as plays."""

from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.recommend.sparse import Array, Sparse, column_counts

KINDS = ("ratings", "strengths")
LIKED = 0.4  # the least opinion that is a like: 4 of 5 stars, or 7 on a scale from 0 to 10
_STRAY = 0.001  # the share of values that may lie off the scale, as a 99 for "no answer" does
_JUDGED = 50_000  # about so many values are enough to show their scale
_MOST_STEPS = 21  # of a scale of stars or points: 0 to 10 in halves

# What a rating counts for in its user's profile, by its opinion. Above the middle of the scale, nearly all
# is in having chosen the item. These were chosen on MovieLens and MovieTweetings.
_OPINIONS = np.array([-1, -0.6, -0.2, 0, 0.1, 0.6, 1])
_WEIGHTS = np.array([-0.6, -0.25, -0.03, 0.3, 0.8, 1, 1.1])
# People choose what they expect to like, so a dislike that is common says little against the item's
# neighbours. All dislikes together weigh no more than this share of the rest.
_MOST_AGAINST = 0.08
# A strength counts as a low power of its ratio to the median: 40 plays weigh three times as much as one.
_RATIOS, _STRENGTH_POWER = 4.0 ** np.arange(-3, 6), 0.3


@dataclass(frozen=True)
class Scale:
    """Three curves through the points `values`, which are level beyond them.

    An opinion runs from -1, the bottom of the scale, through 0 in its middle to 1. A weight is what a value
    counts for in a user's profile, and is negative for a dislike. A taste is an opinion in standard
    deviations from the mean one. Every strength above zero is a like, and shows no taste.
    """

    values: Reals
    opinions: Reals
    weights: Reals
    tastes: Reals
    like: float  # the value of an item that is only known to be liked

    @classmethod
    def of(cls, values: Reals, kind: str) -> "Scale":
        """Return the scale of some ratings or strengths.

        >>> Scale.of(np.array([3.0, 4, 5]), "ratings").opinion(np.array([1, 3, 5]))
        array([-1.,  0.,  1.])
        """
        some = _some(values)
        if kind == "strengths":
            usual = np.median(some[some > 0]) if some.max() > 0 else 1.0
            points = usual * np.r_[-1, 0, _RATIOS]
            weights = np.r_[_WEIGHTS[0], 0, _RATIOS**_STRENGTH_POWER]
            return cls(points, np.sign(points), weights, np.zeros(len(points)), float(usual))
        low, high = some.min() if some.min() < 0 else max(values.min(), 0), some.max()
        if high > 0:  # scales start at 0 or 1, even if nobody gave the lowest mark
            low = min(low, high / 5)
        elif low == high:
            low -= 1
        signed = -low >= high / 4 > 0
        points = np.interp(_OPINIONS, [-1, 0, 1], [low, 0 if signed else (low + high) / 2, high])
        opinions, weights = np.interp(some, points, _OPINIONS), np.interp(some, points, _WEIGHTS)
        against, others = -weights[weights < 0].sum(), weights[weights > 0].sum()
        damping = min(1, _MOST_AGAINST * others / against) if against else 1
        tastes = np.clip(
            (_OPINIONS - opinions.mean()) / (opinions.std() if np.ptp(opinions) else np.inf), -2, 2
        )
        return cls(points, _OPINIONS, np.where(_WEIGHTS < 0, damping, 1) * _WEIGHTS, tastes, float(high))

    @property
    def rated(self) -> bool:
        """Whether the values tell likes from dislikes."""
        return bool(self.tastes.any())

    def opinion(self, values: Array) -> Reals:
        """Return the opinion, from -1 to 1, that each value stands for."""
        return np.asarray(np.interp(values, self.values, self.opinions))

    def liked(self, values: Array) -> Array:
        """Say which values are likes."""
        return np.asarray(self.opinion(values) >= LIKED - 1e-9 if self.rated else values > 0)

    def likes(self, matrix: Sparse) -> Reals:
        """Return each item's likes. One with ratings but no like has a trace, so that it can be drawn."""
        likes = np.bincount(matrix.indices, self.liked(matrix.data), matrix.shape[1])
        return np.asarray(np.maximum(likes, 0.01 * (column_counts(matrix) > 0)))


def guess_kind(values: Reals) -> str:
    """Tell strengths from ratings: a scale has a top that people use, while counts thin out.

    >>> guess_kind(np.array([1.0, 1, 2, 7, 120])), guess_kind(np.array([1.0, 1, 1, 2, 5, 5]))
    ('strengths', 'ratings')
    """
    some = _some(values)
    steps, counts = np.unique(some, return_counts=True)
    low, high = steps[0], steps[-1]
    if low < 0 or (len(steps) <= 2 and steps.tolist() not in ([1], [1, 2])):  # signed, or thumbs
        strengths = False
    elif len(steps) > _MOST_STEPS:
        percent = 90 <= high <= 100
        strengths = some.mean() < 0.4 * high or (not percent and (steps % 1 == 0).all())
    elif high > 10:
        strengths = some.mean() < 0.4 * high or (high % 5 != 0 and counts[-1] < 0.01 * len(some))
    else:  # counts that were cut off at the top have a heap there
        falling = (np.diff(np.r_[counts[:-1], counts[-1] / 2]) < 0).all() and counts[0] >= 2 * counts[-1]
        thin = counts[-1] < 0.01 * len(some) and some.mean() < 0.6 * high
        strengths = high == 1 == low or thin or (falling and low <= 1 and (np.diff(steps[:3]) == 1).all())
    return KINDS[bool(strengths)]


def _some(values: Reals) -> Reals:
    """Return a sample of the values, with the strays moved to the ends of the others."""
    some = values
    if len(values) > _JUDGED:  # not in strides, which could fall in step with the rows
        some = values[np.random.default_rng(0).integers(len(values), size=_JUDGED)]
    low, high = np.quantile(some, [_STRAY, 1 - _STRAY], method="nearest")
    return np.asarray(np.clip(some, low, high) if low < high else some)
