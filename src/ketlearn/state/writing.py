"""Whole counts in the built-in bases as text, a basis at a time."""

import json
from collections.abc import Iterator
from itertools import product

import numpy as np

from ketlearn.state.counts import Counts


def csv_text(counts: Counts) -> Iterator[str]:
    """Yield the long form, `basis,outcome,count`."""
    yield "basis,outcome,count\n"
    for basis, seen in _bases(counts):
        yield "".join([f"{basis},{outcome},{count}\n" for outcome, count in seen.items()])


def json_text(counts: Counts) -> Iterator[str]:
    """Yield `{basis: {outcome: count}}`."""
    for index, (basis, seen) in enumerate(_bases(counts)):
        yield f'{"," if index else "{"}\n "{basis}": {json.dumps(seen)}'
    yield "\n}\n"


def _bases(counts: Counts) -> Iterator[tuple[str, dict[str, int]]]:
    """Outcomes of qubits that did not occur are left out. Those of qudits stay, to show the levels."""
    gap, qudits = " " * (max(counts.dims) > 10), max(counts.dims) > 2
    outcomes = [gap.join(map(str, levels)) for levels in product(*map(range, counts.dims))]
    for basis, row in zip(counts.bases, counts.observed, strict=True):
        pairs = zip(outcomes, row.astype(np.int64).tolist(), strict=True)
        yield basis, {outcome: n for outcome, n in pairs if n or qudits}
