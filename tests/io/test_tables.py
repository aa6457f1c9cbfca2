import math
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal

from ketlearn import InputError
from ketlearn.io.cells import Cells, PolarsCells
from ketlearn.io.numbers import Numbers
from ketlearn.io.times import Times


def polars_cells(texts):
    return PolarsCells(pl.Series(texts, dtype=pl.String))


@pytest.fixture(params=[Cells, polars_cells])
def cells(request):
    return request.param


@given(st.lists(st.text("01 é", max_size=3), min_size=1, max_size=20))
def test_both_kinds_of_cells_agree(texts):
    def facts(cells):
        return cells.distinct(), cells.matches("^0"), Cells.join([cells] * 2).texts

    assert_equal(facts(polars_cells(texts)), facts(Cells(texts)))


def test_letters_are_given_only_for_cells_of_one_length(cells):
    assert cells(["XZ", "01"]).letters(2).tolist() == [list(b"XZ"), list(b"01")]
    assert cells(["X", "011"]).letters(2) is None


def test_decimals_round_exactly_as_python_does(rng, cells):
    values = (rng.uniform(-9, 9, 1000) * 10.0 ** rng.integers(-70, 15, 1000)).tolist()
    texts = [f"{value:{form}}" for value in values for form in ("", ".3f", ".18e", ".6E")]
    texts += [f"{2**53 + 2 * k + 1}{tail}" for k in range(4) for tail in ("", ".0", ".01")]
    assert cells(texts).decimals(".").tolist() == list(map(float, texts))


@given(st.lists(st.text("019.,e+- ", max_size=8), min_size=1), st.sampled_from([".", ",", ""]))
def test_decimals_accept_nothing_that_python_would_not(texts, mark):
    for text, value in zip(texts, polars_cells(texts).decimals(mark), strict=True):
        for found in value, Cells([text]).decimals(mark)[0]:
            assert math.isnan(found) or found == float(text.replace(",", "."))
            assert math.isnan(found) or set(text) & set(".,") <= {mark}


@pytest.mark.parametrize(
    ("separator", "whole", "texts", "expected"),
    [
        (",", True, ["1.234", "1,234", "1,234.5", "+2"], [1.234, 1234, 1234.5, 2]),
        (",", False, ["1,234", "0,5"], [1.234, 0.5]),
        (";", True, ["1.234", "0,5", "1.234.567", "1 234,5"], [1234, 0.5, 1234567, 1234.5]),
        (";", True, ["1.234", "0.5", "1'234"], [1.234, 0.5, 1234]),
        ("\t", False, ["1.234", "2"], [1.234, 2]),
        (";", False, ["1,234", "\uff12"], [1.234, 2]),
    ],
)
def test_decimal_marks(separator, whole, texts, expected, cells):
    assert Numbers("value", separator, whole=whole)(cells(texts)).tolist() == expected


@pytest.mark.parametrize(("separator", "texts"), [(";", ["999", "1.000"]), (",", ["1,234"])])
def test_doubtful_mark_is_refused(separator, texts, cells):
    with pytest.raises(InputError, match="ambiguous"):
        Numbers("value", separator)(cells(texts))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%d %H:%M:%S,%f UTC",
        "%Y-%m-%d %H:%M:%S%z",
        "%Y/%m/%d %H:%M:%S",
        "%Y%m%dT%H%M%S",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%a %m/%d/%Y %H:%M:%S",
        "%H:%M:%S %d/%m/%Y",
        "%d %b %Y %H:%M:%S",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y, %H:%M:%S",
        "%a %b %d %H:%M:%S %Y",
    ],
)
def test_dates(spelling, cells):
    zone = timezone(-timedelta(hours=3.5)) if "%z" in spelling else UTC
    moments = [
        datetime(2026, 2, 12, 0, 5, 9, tzinfo=zone) + timedelta(hours=6 * k, seconds=k) for k in range(6)
    ]
    times, column = Times(","), cells([moment.strftime(spelling) for moment in moments])
    assert times(column).tolist() == [moment.timestamp() for moment in moments]
    if cells is polars_cells and "%Y%m" not in spelling:  # a large log must not be left to dateutil
        assert times._by_polars(column).tolist() == [moment.timestamp() for moment in moments]


def test_mark_that_proves_an_earlier_block_wrong_is_refused(cells):
    numbers = Numbers("value", ";")
    numbers(cells(["1.234"]))
    with pytest.raises(InputError, match="misread"):
        numbers(cells(["0,5"]))


def test_offsets_may_change(cells):
    assert Times(",")(cells(["1970-01-01T01:00:05+01:00", "1970-01-01T02:00:06+02:00"])).tolist() == [5, 6]


def test_clock_runs_past_midnight_between_blocks(cells):
    times = Times(",")
    assert [times(cells([clock]))[0] for clock in ("23:59:59.5", "0:00:01")] == [86399.5, 86401]


@pytest.mark.parametrize("zero", ["1900-01-01", "1904-01-02"])
def test_a_spreadsheets_clock_runs_past_midnight(zero, cells):
    assert Times(",")(cells(["23:59:59", zero, f"{zero} 00:00:05"])).tolist() == [86399, 86400, 86405]
    assert Times(",")(cells(["23:59:59", "24:00:05", "100:00:00"])).tolist() == [86399, 86405, 360000]
    assert np.diff(Times(",")(cells([f"{zero} 23:59:59", f"{zero} 00:00:05"]))).tolist() == [6]


@pytest.mark.parametrize(("step", "decimals"), [(1, 10), (30, 5), (30, 6), (600, 8), (7200, 10)])
def test_serials_are_dates(step, decimals, cells):
    seconds = 36007 + step * np.arange(8)
    found = Times(",")(cells([f"{46082 + second / 86400:.{decimals}f}" for second in seconds]))
    midnight = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
    assert found - midnight == pytest.approx(seconds, abs=86400 * 10.0**-decimals + 1e-3)


@pytest.mark.parametrize("step", [0.1, 1, 2.718281828, 30])
def test_seconds_of_the_same_size_stay_seconds(step, cells):
    seconds = (46082.1234567 + step * np.arange(8)).tolist()
    times = Times(",")
    assert [times(cells([repr(second)]))[0] for second in seconds] == seconds


def test_unix_milliseconds(cells):
    assert Times(",")(cells(["1800000000500"]))[0] == pytest.approx(1800000000.5, abs=1e-6)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["01/02/2026 10:00:00"], "ambiguous"),
        (["13/02/2026", "02/14/2026"], "cannot read"),
        (["2026-02-30"], "cannot read"),
        (["2026-02-01 10:00:00", "2026-02-01 10:00:75"], "cannot read"),
        (["2026-02-01 10:00:00", "17"], "cannot read"),
        (["12:30.5"], "cannot read"),
        (["2026-02-01 10:00:00 CET"], "cannot read"),
        (["Mon 01/02/2026 10:00:00"], "ambiguous"),
        (["10:00:00 01/02/2026"], "ambiguous"),
        (["02/02/2026", "03/02/2026"], "ambiguous"),
        (["01 02 2026"], "cannot read"),
        (["Feb 2026"], "cannot read"),
        (["1", ""], "empty"),
        (["46082.5", "46082.501"], "ambiguous"),
        (["23:59:59", "2026-02-01 00:00:01"], "cannot read"),
    ],
)
def test_bad_times(texts, cause, cells):
    with pytest.raises(InputError, match=cause):
        Times(",")(cells(texts))
