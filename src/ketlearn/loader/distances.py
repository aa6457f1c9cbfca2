"""How far a model is from its data."""

from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Reals

# A smaller probability counts as this, so that KL stays finite.
FLOOR = 1e-30
EXACT = 1e-12  # a KL below this is rounding


def kl(data: Reals, model: Reals) -> float:
    """Return KL(data||model) in nats."""
    seen = data > 0
    return max(float(data[seen] @ np.log(data[seen] / np.maximum(model[seen], FLOOR))), 0.0)


@dataclass(frozen=True)
class Distances:
    """How far a model p is from data q.

    Attributes:
        kl: KL(q‖p) = Σ q ln(q/p), in nats.
        tv: The total variation, ½ Σ |q − p|.
        ks: The Kolmogorov-Smirnov distance: the largest gap between the joint cumulative distributions.
    """

    kl: float
    tv: float
    ks: float

    @classmethod
    def between(cls, data: Reals, model: Reals, shape: tuple[int, ...]) -> "Distances":
        """Compare two distributions on a grid.

        Args:
            data: q, of shape (2^n,).
            model: p, of the same shape.
            shape: The grid's, with an axis for each column.

        Returns:
            All three distances.
        """
        gap = (data - model).reshape(shape)
        tv = float(np.abs(gap).sum() / 2)
        for axis in range(gap.ndim):
            np.cumsum(gap, axis, out=gap)
        return cls(kl(data, model), tv, float(np.abs(gap).max()))


@dataclass(frozen=True)
class HeldOut:
    """The errors of a second fit, which saw only some of the samples.

    Attributes:
        rows: The number that it did not see.
        seen: Its distances to the samples that it saw.
        unseen: Its distances to the others.
        noise: What a perfect model would score on so few, on average.
    """

    rows: int
    seen: Distances
    unseen: Distances
    noise: Distances
