"""Whole counts in Pauli bases as text, a basis at a time. Outcomes that did not occur are left out."""

import json
from collections.abc import Iterator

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
    outcomes = [f"{outcome:0{counts.qubits}b}" for outcome in range(2**counts.qubits)]
    for basis, row in zip(counts.bases, counts.observed, strict=True):
        yield basis, {bits: n for bits, n in zip(outcomes, row.astype(np.int64).tolist(), strict=True) if n}
