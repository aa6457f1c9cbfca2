"""Every job takes the same sources: frames, Parquet and packed text. Other formats are refused by name."""

import gzip
import io
import multiprocessing
import pickle
import sys

import numpy as np
import polars as pl
import pytest
import scipy.io
from numpy.testing import assert_equal

from ketlearn import InputError, loader, recommend, state
from ketlearn.core.errors import UnfinishedLine
from ketlearn.io.images import read_images
from ketlearn.state.read import read_readout, read_rows, read_state

pd = pytest.importorskip("pandas")


def ratings_of(source):
    ratings = recommend.read_ratings(source)
    return ratings.users, ratings.items, ratings.matrix.toarray()


TABLES = {
    "long": (
        lambda source: state.read_counts(source).observed,
        {"basis": ["XZ"] * 3, "outcome": [0, 1, 11], "count": [480, 1.234, 7]},
    ),
    "wide": (lambda source: state.read_counts(source).observed, {"basis": ["X"], "0": [4], "1": [2.5]}),
    "shadow": (lambda source: state.read_shadow(source).qubits, {"basis": ["XZ"], "outcome": ["01"]}),
    "samples": (
        lambda source: loader.read_samples(source).values,
        {"name": ["a", "b", "c"], "x": [1.234, None, -2.0], "y": [1, 2, 3]},
    ),
    "ratings": (ratings_of, {"user": ["a", "b"], "item": ["007", "7"], "rating": [4.5, 1.0]}),
    "titles": (recommend.read_titles, {"item": [12, 13], "title": ["Up, again", "Down"]}),
    "images": (lambda source: read_images(source).pixels, {"label": [7]} | {f"p{k}": [k] for k in range(16)}),
    "calibration": (read_readout, {"prepared": ["0", "1"], "outcome": ["0", "1"], "count": [9, 8]}),
    "target": (read_state, {"real": [0.6, 0.0], "imag": [0.0, 0.8]}),
}


@pytest.mark.parametrize(("read", "columns"), TABLES.values(), ids=TABLES)
def test_a_frame_and_parquet_give_what_csv_gives(read, columns, tmp_path):
    frame = pl.DataFrame(columns, strict=False)
    frame.write_csv(tmp_path / "table.csv")
    frame.write_parquet(tmp_path / "table")
    expected, pandas = read(tmp_path / "table.csv"), pd.DataFrame(columns)
    for source in frame, frame.lazy(), tmp_path / "table", pandas, pandas.set_index(frame.columns[0]):
        assert_equal(read(source), expected)


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        (pd.to_datetime([60.5, 120], unit="s"), [60.5, 120]),
        (pd.to_datetime([60, 120], unit="s").as_unit("s"), [60, 120]),
        (pd.to_datetime([60.5, 120], unit="s", utc=True).tz_convert("Asia/Kolkata"), [60.5, 120]),
        (pd.to_timedelta([60.5, 120], unit="s"), [60.5, 120]),
    ],
)
def test_the_times_of_a_frame_are_seconds(times, seconds):
    (rows,) = read_rows(pd.DataFrame({"time": times, "basis": "Z", "outcome": [1, 0]}))
    assert rows.time.tolist() == seconds


def test_the_ids_of_a_frame_keep_their_types():
    users = pd.Series([7, "a", (1, 2)], dtype=object)
    frame = pd.DataFrame({"user": users, "item": pd.Categorical([3, 4, 3]), "rating": [1, 2, 3]})
    assert ratings_of(frame)[:2] == ([7, "a", (1, 2)], [3, 4])


def test_the_names_of_a_frame_are_no_row_of_a_matrix():
    assert read_state(pd.DataFrame([0.6, 0.8j])).tolist() == pytest.approx([0.6, 0.8j])


def test_a_frames_bad_row_is_named():
    with pytest.raises(InputError, match=r"the frame, row 1: the count '-2' is negative"):
        state.read_counts(pl.DataFrame({"setting": ["H", "V"], "counts": [1, -2]}))


def matlab():
    scipy.io.savemat(stream := io.BytesIO(), {"counts": np.ones(4)})
    return stream.getvalue()


@pytest.mark.parametrize(
    "read", [state.read_counts, loader.read_samples, recommend.read_ratings, read_images]
)
@pytest.mark.parametrize(
    ("data", "name"),
    [
        (matlab, "MATLAB"),
        (lambda: gzip.compress(b"RDX3\nX\n\0\0\0\3\0\4"), "R data"),
        (lambda: b"\x89HDF\r\n\x1a\n", "HDF5"),
        (lambda: pickle.dumps([1]), "pickle"),
        (lambda: b"PAR1\x15\x04 cut short", "Parquet"),
    ],
)
def test_a_binary_format_is_refused_by_name(read, data, name):
    with pytest.raises(InputError, match=name):
        read(io.BytesIO(data()))


def test_a_log_that_is_cut_within_a_letter_is_only_unfinished():
    rows = read_rows(io.BytesIO("basis,outcome,remark\nZ,0,\nZ,1,é".encode()[:-1]))
    assert len(next(rows)) == 1
    with pytest.raises(UnfinishedLine):
        next(rows)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ('date,"Price\n(USD)"\n2026-01-01,1.5\n2026-01-02,2.5\n', "Price (USD)"),
        (",local,dollars\nday,index,index\n2026-02-01,7,1.5\n2026-02-02,7,2.5\n", "3"),
        ('"x" "y"\n"1" 7 1.5\n"2" 7 2.5\n', "y"),
        ("Shots: 1000\n7 1.5\n7 2.5\n", "2"),
        ("%\n7 1.5\n7 2.5\n", "2"),
        ("```csv\nx,y\n7,1.5\n7,2.5\n```\n", "y"),
    ],
)
def test_headers_as_programs_write_them(text, column):
    assert loader.read_samples(io.StringIO(text), column).values.tolist() == [[1.5], [2.5]]


def _read_many_shots():
    sys.exit(state.read_counts(io.StringIO("basis,outcome\n" + "XZ,01\n" * 100_000)).total != 100_000)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_a_large_table_after_its_parent():
    with pytest.raises(SystemExit):
        _read_many_shots()
    (child := multiprocessing.get_context("fork").Process(target=_read_many_shots, daemon=True)).start()
    child.join(60)
    assert child.exitcode == 0
