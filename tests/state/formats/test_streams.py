import gzip
import io
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError
from ketlearn.io import tables
from ketlearn.state.read import read_counts, read_rows


class Pieces(io.RawIOBase):
    """A pipe that delivers the pieces that it was given."""

    def __init__(self, pieces):
        self.pieces, self.rest = iter(pieces), b""

    def read(self, size=-1):
        piece = self.rest or (next(self.pieces, b"") if size else b"")
        self.rest = piece[size:]
        return piece[:size]


def outcome_of(source):
    """Return every row that is read, and the error that ends them."""
    found = []
    try:
        for rows in read_rows(source):
            found += zip(
                rows.time.tolist(),
                rows.basis.tolist(),
                rows.outcome.tolist(),
                rows.count.tolist(),
                strict=True,
            )
    except InputError as error:
        return found, str(error)
    return found, None


HEADER = "time,basis,outcome,count,remark"
GOOD = st.tuples(
    st.floats(0, 2e9).map(repr),
    st.sampled_from(["XZ", "yy", '"ZX"', " ZZ "]),
    st.sampled_from(["00", "1", '"10"', "0x3"]),
    st.sampled_from(["0", "12", "3.5", " 7", '"8"', "1e3", "2 ", '"1,234"']),
    st.sampled_from(["", "é", '"a,b"', '"a\nb"', "#1", '5" x', ",,"]),
).map(",".join)
ODD = st.sampled_from(
    ["", ",,,,", "# note", HEADER, "1,XZ,00,-1,", "1,XQ,00,1,", "x,XZ,00,1,", "1,XZ", '1,XZ,0,1,"']
)


@given(
    lines=st.lists(st.one_of(GOOD, GOOD, GOOD, ODD), max_size=12),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    packed=st.booleans(),
    size=st.integers(1, 90),
)
def test_rows_depend_on_neither_chunks_nor_polars(lines, end, encoding, packed, size):
    data = end.join([HEADER, *lines]).encode(encoding)
    expected = outcome_of(io.BytesIO(data))
    data = gzip.compress(data) if packed else data
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "POLARS_AFTER", 0)
        patch.setattr(tables, "POLARS_FROM", 0)
        assert outcome_of(Pieces(data[at : at + size] for at in range(0, len(data), size))) == expected


RECORD = '{{"time": {}, "basis": "{}", "outcome": {}, "count": {}}}'


@pytest.mark.parametrize(
    "odd",
    [
        RECORD.format(2.5, "zy", '"1"', 7),
        RECORD.format(2.5, "ZY", 10, '"7"'),
        RECORD.format(2.5, "ZY", '"10"', "null"),
        RECORD.format(2.5, "ZY", '"10"', 7).replace("count", "tally"),
        RECORD.format(2.5, "ZY", '"10"', 7).replace("time", "tide"),
        RECORD.format(2.5, "ZY", '"10"', 77)[:-1],
        "",
    ],
)
def test_json_lines_do_not_depend_on_polars(odd, monkeypatch):
    usual = RECORD.format(1, "XZ", '"01"', 3)
    pieces = [f"{usual}\n{line}\n{usual}\n".encode() for line in (usual, odd)]
    expected = outcome_of(Pieces(pieces))
    assert expected[0][:4] == [(1, 2, 1, 3)] * 4
    monkeypatch.setattr(tables, "POLARS_AFTER", 0)
    monkeypatch.setattr(tables, "POLARS_FROM", 0)
    assert outcome_of(Pieces(pieces)) == expected


@pytest.mark.parametrize("mode", ["rb", "r"])
@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("basis,outcome\n", "Z,1\n"),
        ("setting,counts\r", "V,1\r"),
        ("", '{"Z": {"1": 1}}\n'),
        ("", "1,0,1,0,1\n"),
    ],
)
def test_each_line_of_a_pipe_is_yielded_at_once(header, line, mode):
    reader, writer = os.pipe()
    with os.fdopen(reader, mode) as source, ThreadPoolExecutor(1) as pool, os.fdopen(writer, "wb", 0) as sink:
        rows = read_rows(source)
        sink.write((header + line[:2]).encode())
        for _ in range(3):
            sink.write((line[2:] + line[:2]).encode())
            assert pool.submit(next, rows).result(timeout=20).count.tolist() == [1]


@pytest.mark.parametrize("good", [3, 100_000])
def test_good_rows_come_before_the_first_fault(good):
    text = "time,basis,outcome\n" + "1,XZ,01\n" * good + "soon,XZ,01\n1,XQ,01\n"
    found, error = outcome_of(io.StringIO(text))
    assert found == [(1, 2, 1, 1)] * good
    assert f"line {good + 2}: the time 'soon'" in error


def test_memory_does_not_grow_with_the_stream():
    def peak(pieces):
        tracemalloc.start()
        total = read_counts(Pieces([b"basis,outcome\n", *[b"XZ,01\n" * 100_000] * pieces])).total
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert total == 100_000 * pieces
        return most

    read_counts(io.BytesIO(b"basis,outcome\n" + b"XZ,01\n" * 100_000))
    assert peak(40) < 1.2 * peak(4)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"basis,outcome\nZ,?")))
    with pytest.raises(InputError, match="standard input, line 2"):
        read_counts("-")


def test_text_pipe_that_was_partly_read_loses_nothing():
    reader, writer = os.pipe()
    os.write(writer, b"greeting\nbasis,outcome\nZ,1\nZ,0\n")
    os.close(writer)
    with os.fdopen(reader) as source:
        source.readline()
        assert read_counts(source).total == 2


def test_unreadable_sources(tmp_path):
    for source in (tmp_path, tmp_path / "missing.csv", {"Z": {"0": 1}}):
        with pytest.raises(InputError, match="Cannot read"):
            read_counts(source)
