import gzip
import io
import zipfile
from datetime import UTC, datetime, time

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_equal
from typer.testing import CliRunner

from ketlearn import InputError, loader, recommend, state
from ketlearn.cli.main import app
from ketlearn.io import package, text, workbook
from ketlearn.io.images import read_images
from ketlearn.state.read import read_readout, read_rows, read_state

COUNTS = [
    ["basis", "outcome", "count"],
    ["XZ", 0, 480],
    ["XZ", 1, 34.749],
    ["XZ", 10, 1e-12],
    ["XZ", "11", "5"],
]
OBSERVED = [[480, 34.749, 1e-12, 5]]


@pytest.fixture
def book(tmp_path):
    def write(*sheets, corner=(0, 0), hidden=()):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as made:
            for number, rows in enumerate(sheets):
                sheet = made.add_worksheet(f"Run {number}")
                for place, row in enumerate(rows):
                    sheet.write_row(corner[0] + place, corner[1], row)
                if number in hidden:
                    sheet.hide()
        return path

    return write


def ratings_of(path):
    ratings = recommend.read_ratings(path)
    return ratings.users, ratings.items, ratings.matrix.toarray()


READERS = {
    "counts": (lambda path: state.read_counts(path).observed, COUNTS),
    "wide": (lambda path: state.read_counts(path).observed, [["basis", 0, 1, 10, 11], ["XZ", 4, 3, 2, 1]]),
    "kwiat": (
        lambda path: state.read_counts(path).observed,
        [[1, 0, 30, 1, 0], [1, 0, 9, 0.7071, "0.7071j"]],
    ),
    "shadow": (lambda path: state.read_shadow(path).qubits, [["basis", "outcome"], ["XZ", 1], ["ZZ", 10]]),
    "samples": (lambda path: loader.read_samples(path).values, [["x"], [1.234], [-2500], [1 / 8]]),
    "ratings": (ratings_of, [["user", "item", "rating"], ["007", 12, 4.5], [7, "Amélie", 1]]),
    "titles": (recommend.read_titles, [["item", "title"], [12, "Up; again"], [13, "Down"]]),
    "images": (
        lambda path: read_images(path).pixels,
        [["label", *map("p{}".format, range(16))], [7, *range(16)]],
    ),
    "calibration": (read_readout, [["prepared", "outcome", "count"], [0, 0, 9], [10, 11, 8]]),
    "readout": (read_readout, [[0.975, 0.05], [0.025, 0.95]]),
    "target": (read_state, [[0.6, "0.1-0.2j"], ["0.1+0.2j", 0.4]]),
}


@pytest.mark.parametrize(("read", "rows"), READERS.values(), ids=READERS)
def test_a_workbook_and_gzip_give_what_csv_gives(read, rows, book, tmp_path):
    plain = "".join(",".join(map(str, row)) + "\n" for row in rows).replace("1.234", "1.2340").encode()
    (tmp_path / "plain.csv").write_bytes(plain)
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(plain[:9]) + gzip.compress(plain[9:]))
    expected = read(tmp_path / "plain.csv")
    assert_equal(read(tmp_path / "packed.csv.gz"), expected)
    assert_equal(read(book(rows)), expected)
    assert_equal(read(book([["Lab notes"], [], *rows], corner=(2, 1))), expected)


def test_numbers_keep_every_digit_and_outcomes_regain_their_zeros(book):
    assert state.read_counts(book(COUNTS)).observed.tolist() == OBSERVED
    assert state.read_counts(io.BytesIO(book(COUNTS).read_bytes())).observed.tolist() == OBSERVED


@pytest.mark.parametrize("decimals", [0, 3, 12])
def test_a_column_of_numbers_alone(decimals, book, rng):
    values = rng.normal(0, 300, (50, 1)).round(decimals)
    assert_equal(loader.read_samples(book(values.tolist())).values, values)


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        (datetime(2026, 2, 1, 3, 4, 5), datetime(2026, 2, 1, 3, 4, 5, tzinfo=UTC).timestamp()),
        (time(3, 4), 11040),
    ],
)
def test_date_cells_are_times(cell, seconds, book):
    (rows,) = read_rows(book([["time", "basis", "outcome"], [cell, "Z", 1]]))
    assert rows.time.tolist() == [seconds]


@pytest.mark.parametrize("style", ["hh:mm:ss", "[h]:mm:ss"])
@pytest.mark.parametrize("date_1904", [False, True])
def test_clock_cells_run_past_midnight(style, date_1904):
    seconds = [86390, 86400, 86410, 3 * 86400 + 5]
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"date_1904": date_1904}) as made:
        sheet = made.add_worksheet()
        sheet.write_row(0, 0, ["basis", "outcome", "time"])
        for row, second in enumerate(seconds, 1):
            sheet.write_row(row, 0, ["Z", 1])
            sheet.write(row, 2, second / 86400, made.add_format({"num_format": style}))
    (rows,) = read_rows(io.BytesIO(stream.getvalue()))
    assert rows.time.tolist() == seconds


def test_a_label_parts_the_states(book):
    path = book([["state", "basis", 0, 1], *([s, b, n, 1] for s, n in [(0.5, 9), (1, 3)] for b in "XZ")])
    with pytest.raises(InputError, match="--by state"):
        state.read_counts(path)
    assert [counts.total for counts in state.read_groups(path, "state").values()] == [20, 8]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["XZ", 0, "1.420"], "line 4: the count '1.420' is ambiguous"),
        (["XZ", float("1" * 20), 5], "line 4: the outcome .* is not a string of bits"),
        ([None, 0, 5], "line 4: the basis '' is empty"),
    ],
)
def test_a_doubtful_cell_is_refused_by_its_row(row, message, book):
    with pytest.raises(InputError, match=message):
        state.read_counts(book([COUNTS[0], row], corner=(2, 0)))


def test_an_error_is_not_an_empty_cell():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as made:
        sheet = made.add_worksheet()
        sheet.write_row(0, 0, ["basis", "n_0", "n_1"])
        sheet.write_row(1, 0, ["Z", 5])
        sheet.write_formula(1, 2, "=1/0", None, "#DIV/0!")
    with pytest.raises(InputError, match="line 2: the count '#DIV/0!'"):
        state.read_counts(io.BytesIO(stream.getvalue()))


@pytest.mark.parametrize("value", [0, ""], ids=["as xlsxwriter leaves it", "as openpyxl does"])
def test_a_formula_that_was_never_calculated_is_neither_zero_nor_missing(value):
    def with_formula(rows, row, column, value=value):
        with xlsxwriter.Workbook(stream := io.BytesIO()) as made:
            sheet = made.add_worksheet()
            for place, cells in enumerate(rows):
                sheet.write_row(place, 0, cells)
            sheet.write_formula(row, column, "=1+2", None, value)
        return io.BytesIO(stream.getvalue())

    wide = [["basis", "n_0", "n_1", "remark"], ["Z", 5, 1]]
    with pytest.raises(InputError, match="line 2: the count '#UNCALCULATED!'"):
        state.read_counts(with_formula(wide, 1, 2))
    with pytest.raises(InputError, match="line 4: the value of x '#UNCALCULATED!'"):
        loader.read_samples(with_formula([["x"], [1], [2]], 3, 0))
    with pytest.raises(InputError, match="line 3: the user '#UNCALCULATED!'"):
        recommend.read_ratings(with_formula([["user", "item"], [1, 2], [3, 4]], 2, 0))
    assert state.read_counts(with_formula(wide, 1, 3)).observed.tolist() == [[5, 1]]
    assert state.read_counts(with_formula(wide, 1, 2, 3)).observed.tolist() == [[5, 3]]


@pytest.mark.parametrize(("top", "left"), [(0, 0), (2, 1)])
def test_a_label_that_is_merged_over_rows_holds_for_each(top, left):
    def merged(header, first, second):
        with xlsxwriter.Workbook(stream := io.BytesIO()) as made:
            sheet = made.add_worksheet()
            sheet.merge_range(top, left, top, left + 2, "A title")
            sheet.write_row(top + 1, left, header)
            sheet.merge_range(top + 2, left, top + 3, left, first)
            sheet.merge_range(top + 4, left, top + 6, left, second)
            for row, cells in enumerate([[0, 4], [1, 3], [0, 2], [1, 1]], top + 2):
                sheet.write_row(row, left + 1, cells)
        return io.BytesIO(stream.getvalue())

    assert state.read_counts(merged(COUNTS[0], "X", "Z")).observed.tolist() == [[4, 3], [2, 1]]
    samples = loader.read_samples(merged(["x", "y", "z"], 7, 8))
    assert samples.values.tolist() == [[7, 0, 4], [7, 1, 3], [8, 0, 2], [8, 1, 1]]


def test_an_id_that_a_spreadsheet_rounded_or_lost_is_refused(book):
    with pytest.raises(InputError, match=r"line 3: the item .* spreadsheet"):
        recommend.read_ratings(book([["user", "item"], [1, 10**14], [1, 10**17 + 1]]))
    for item in "9.78031E+12", "#N/A", "#REF!":
        with pytest.raises(InputError, match=r"line 3: the item .* spreadsheet"):
            recommend.read_ratings(io.StringIO(f"user,item\n1,C++\n1,{item}\n"))
    assert recommend.read_ratings(io.StringIO("user,item\n1,#1\n1,2E+1\n")).items == ["#1", "2E+1"]


def test_only_one_sheet_may_hold_a_table_unless_it_is_named(book):
    other = [COUNTS[0], ["ZZ", 0, 1]]
    assert state.read_counts(book([["Remarks"]], [], COUNTS, other, hidden=[3])).observed.tolist() == OBSERVED
    path = book(other, COUNTS)
    with pytest.raises(InputError, match=r"several sheets: \['Run 0', 'Run 1'\].*book.xlsx#Run 0"):
        state.read_counts(path)
    assert state.read_counts(f"{path}#run 1").observed.tolist() == OBSERVED
    with pytest.raises(InputError, match="names no sheet"):
        state.read_counts(f"{path}#Run 2")


def test_a_workbook_is_no_saved_result_to_the_commands(book):
    path = book([[0], [1]], [[1], [0]])
    result = CliRunner().invoke(app, ["state", "simulate", f"{path}#Run 0", "--bases", "Z", "--shots", "7"])
    assert result.stdout == "basis,outcome,count\nZ,1,7\n"


def test_what_is_too_large_or_no_workbook_is_refused(book, monkeypatch):
    path = book(COUNTS)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as zipped:
        zipped.writestr("counts.csv", "XZ,00")
    for data, message in (stream.getvalue(), "not an xlsx"), (path.read_bytes()[:999], "Cannot read"):
        with pytest.raises(InputError, match=message):
            state.read_counts(io.BytesIO(data))
    monkeypatch.setattr(package, "MAX_SHEET_CELLS", 14)
    with pytest.raises(InputError, match="5 rows by 3 columns"):
        state.read_counts(path)
    monkeypatch.setattr(package, "MAX_WORKBOOK_BYTES", path.stat().st_size + 1)
    with pytest.raises(InputError, match="unpacks to more"):
        state.read_counts(path)


def test_a_far_cell_is_refused_before_the_sheet_is_loaded_unless_it_is_empty(monkeypatch):
    def with_far_cell(value):
        with xlsxwriter.Workbook(stream := io.BytesIO()) as made:
            sheet = made.add_worksheet()
            sheet.write_row(0, 0, ["HH", 5])
            sheet.write(999_999, 95, value, made.add_format({"bold": True}))
        return io.BytesIO(stream.getvalue())

    assert state.read_counts(with_far_cell(None)).total == 5
    monkeypatch.setattr(workbook, "_named", None)
    with pytest.raises(InputError, match="1,000,000 rows by 96 columns"):
        state.read_counts(with_far_cell(1))


def test_gzip_is_unpacked_a_chunk_at_a_time_and_checked():
    packed = gzip.compress(b"Z,0\n" * text.CHUNK_BYTES)
    with text.open_text(io.BytesIO(packed + bytes(9))) as opened:
        assert np.array_equal([len(chunk) for chunk in opened.chunks], [text.CHUNK_BYTES] * 4)
    for damaged in packed[:-3], packed[:-8] + bytes(8), packed + b"more and more text":
        with pytest.raises(InputError, match="Cannot read"), text.open_text(io.BytesIO(damaged)) as opened:
            opened.read()
