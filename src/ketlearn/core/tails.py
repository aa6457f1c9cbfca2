"""Tails of skewed distributions, by Wilson and Hilferty's rule that a gamma's cube root is nearly normal.

The rule is good to a few percent of a tail probability, and spares every command SciPy's import time.
"""

import math


def chi_squared_tail(value: float, freedom: float) -> float:
    """Return the chance that a chi-squared variable exceeds `value`.

    >>> round(chi_squared_tail(18.307, 10), 3)
    0.05
    """
    variance = 2 / (9 * freedom)
    score = (math.cbrt(max(value, 0) / freedom) - 1 + variance) / math.sqrt(variance)
    return math.erfc(score / math.sqrt(2)) / 2


def gamma_quantile(shape: float, score: float) -> float:
    """Return the quantile of a unit-scale gamma variable that matches a normal one of `score`."""
    return shape * max(1 - 1 / (9 * shape) + score / (3 * math.sqrt(shape)), 0) ** 3 if shape > 0 else 0.0
