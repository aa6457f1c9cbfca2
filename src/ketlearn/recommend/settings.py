"""Limits, and checks of the settings that several methods share."""

import math
from numbers import Integral, Real

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown

MAX_RANK = 1024
MAX_SAMPLES = 10**7
MAX_VALUE = 1e15  # so that sums of squares fit in single precision


def whole(value: object, what: str, least: int = 1, most: float = math.inf) -> int:
    """Return a whole number within its limits, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"from {least} to {most:,}" if most < math.inf else f"of at least {least}"
        raise InputError(f"{what} must be a whole number {limits}, not {shown(value)}.")
    return int(value)


def number(value: object, what: str, least: float = 0, most: float = math.inf) -> float:
    """Return a finite number within its limits, or refuse it."""
    if not isinstance(value, Real) or not math.isfinite(value) or not least <= float(value) <= most:
        limits = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
        raise InputError(f"{what} must be a finite number {limits}, not {shown(value)}.")
    return float(value)


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    """Return the random numbers of a seed."""
    plain = seed is None or isinstance(seed, np.random.Generator)
    return np.random.default_rng(seed if plain else whole(seed, "The seed", 0))
