"""Counts as `{basis: {outcome: count}}`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ketlearn.state.labels import AXES, from_digits, parse_words
from ketlearn.state.rows import Rows


def rows_from_dict(counts: Mapping[str, Any], *, bits: Sequence[int] | None = None) -> Rows:
    """Return the rows of a dictionary of counts."""
    axes = parse_words(counts, AXES, "basis")
    return Rows(
        qubits=axes.shape[1],
        basis=np.repeat(from_digits(axes, 3), [len(outcomes) for outcomes in counts.values()]),
        outcome=np.array([int(key, 2) for outcomes in counts.values() for key in outcomes], np.int64),
        count=np.array([count for outcomes in counts.values() for count in outcomes.values()], float),
    )
