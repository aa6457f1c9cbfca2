import io

import numpy as np
import pytest

from ketlearn.io import tables
from ketlearn.state.read import read_counts, read_rows
from ketlearn.state.records import Records


@pytest.fixture(params=["csv", "polars"])
def both_paths(request, monkeypatch):
    """Run a test through `csv`, and again with Polars tried first on every chunk."""
    if request.param == "polars":
        monkeypatch.setattr(tables, "POLARS_AFTER", 0)
        monkeypatch.setattr(tables, "POLARS_FROM", 0)


def _stream(content):
    return io.BytesIO(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def counts_of():
    return lambda content, **options: read_counts(_stream(content), **options)


@pytest.fixture
def rows_of():
    return lambda content, **options: Records.join(read_rows(_stream(content), **options))


@pytest.fixture
def nonzero():
    """Return counts as {basis: {outcome: count}}."""
    return lambda counts: {
        basis: {f"{k:0{counts.qubits}b}": row[k] for k in np.flatnonzero(row)}
        for basis, row in zip(counts.bases, counts.observed, strict=True)
    }
