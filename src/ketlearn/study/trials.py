"""One trial, what it returns, and the order of a plan's trials."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn.study.settings import Value

TrialRows: TypeAlias = Mapping[str, Any]
"""Columns by name: lists or 1-D arrays of one length, of numbers, truth values or text. A lone value is
repeated down its column. NaN, or a column that a trial leaves out, is an empty cell. No timings."""


@dataclass(frozen=True)
class Trial:
    """One trial of one cell. `trial["qubits"]` is the value of a setting.

    Attributes:
        settings: The value of each setting.
        labels: The same as JSON can carry them: a callable by its label, a file by the hash of its content.
        index: Which trial of its cell this is, from 0.
        seed: The seed of the plan. Draw from `rng` or `shared`, not from this.
    """

    settings: Mapping[str, Any]
    labels: Mapping[str, Any]
    index: int = 0
    seed: int = 0

    def __getitem__(self, name: str) -> Any:
        return self.settings[name]

    def rng(self) -> np.random.Generator:
        """Return, from their start, random numbers that no other trial has."""
        return self.shared(dict(self.labels))

    def shared(self, *keys: object) -> np.random.Generator:
        """Return random numbers that trials of the same `index` share, which pairs a comparison.

        With `shared("target")`, trial k of every learner faces the same target.

        Args:
            *keys: Text or numbers that name the stream.

        Returns:
            A generator at its start, which depends only on the plan's seed, `index` and `keys`. For a whole
            number to use as a seed, call its `integers(2**32)`.
        """
        text = json.dumps([self.seed, self.index, keys], sort_keys=True, default=lambda key: key.item())
        return np.random.default_rng(int.from_bytes(hashlib.sha256(text.encode()).digest()))


class Outcome(NamedTuple):
    """What a trial returns if it has arrays, such as images, beside its rows.

    Attributes:
        rows: Columns by name: lists of one length, or lone values, which are repeated down their column.
        arrays: Arrays of any shape by name, for `Results.arrays`.
    """

    rows: TrialRows
    arrays: Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class TrialGrid:
    """The trials of a plan, in order: the last axis changes fastest, after the trials of one cell."""

    options: dict[str, list[Value]]
    axes: list[str]
    trials: int
    seed: int

    def __len__(self) -> int:
        return self.trials * math.prod(map(len, self.options.values()))

    def trial(self, place: int) -> Trial:
        """Return the trial at a place in the order."""
        cell, index = divmod(place, self.trials)
        settings, labels = dict.fromkeys(self.options), dict.fromkeys(self.options)
        for name, options in reversed(self.options.items()):
            cell, which = divmod(cell, len(options))
            settings[name], labels[name] = options[which]
        return Trial(settings, labels, index, self.seed)

    def settings(self, part: str = "label") -> dict[str, Any]:
        """Return the label, or the value, of each setting. An axis has a tuple of them."""
        parts = {name: tuple(getattr(one, part) for one in listed) for name, listed in self.options.items()}
        return {name: found if name in self.axes else found[0] for name, found in parts.items()}
