"""Whole counts in the built-in bases as text, a basis at a time."""

import json
from collections.abc import Iterator
from itertools import product

import numpy as np

from ketlearn.state.counts import Counts
from ketlearn.state.labels import AXES
from ketlearn.state.shadows import Shadow


def csv_text(counts: Counts | Shadow) -> Iterator[str]:
    """Yield the long form, `basis,outcome,count`."""
    yield "basis,outcome,count\n"
    for basis, seen in _bases(counts):
        yield "".join([f"{basis},{outcome},{count}\n" for outcome, count in seen.items()])


def json_text(counts: Counts | Shadow) -> Iterator[str]:
    """Yield `{basis: {outcome: count}}`."""
    for index, (basis, seen) in enumerate(_bases(counts)):
        yield f'{"," if index else "{"}\n "{basis}": {json.dumps(seen)}'
    yield "\n}\n"


def _bases(counts: Counts | Shadow) -> Iterator[tuple[str, dict[str, int]]]:
    """Outcomes of qubits that did not occur are left out. Those of qudits stay, to show the levels."""
    if isinstance(counts, Shadow):
        yield from _long_bases(counts)
        return
    gap, qudits = " " * (max(counts.dims) > 10), max(counts.dims) > 2
    outcomes = [gap.join(map(str, levels)) for levels in product(*map(range, counts.dims))]
    for basis, row in zip(counts.bases, counts.observed, strict=True):
        pairs = zip(outcomes, row.astype(np.int64).tolist(), strict=True)
        yield basis, {outcome: n for outcome, n in pairs if n or qudits}


def _long_bases(shadow: Shadow) -> Iterator[tuple[str, dict[str, int]]]:
    data, word = shadow.by_basis, f"S{shadow.qubits}"
    labels = np.frombuffer(f"{AXES}I".encode(), np.uint8)[data.settings].view(word).ravel()
    outcomes, counts = (data.bits + ord("0")).view(word).ravel(), data.count.astype(np.int64)
    for label, start, stop in zip(labels.tolist(), data.starts, data.starts[1:], strict=False):
        rows = zip(outcomes[start:stop].tolist(), counts[start:stop].tolist(), strict=True)
        yield label.decode(), {outcome.decode(): count for outcome, count in rows}
