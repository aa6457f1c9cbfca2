"""A unit is converted or refused, and a mean is not a count."""

import json
import math

import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError
from ketlearn.state.formats import columns as names

pytestmark = pytest.mark.usefixtures("both_paths")

# How a header may say "a second", with the number that is then 50,000 a second.
RATES = {
    **dict.fromkeys(["{} (Hz)", "{}_hz", "{}Hz", "{} [cps]", "{}/s", "{} (1/s)", "{} (s⁻¹)"], 5e4),
    **dict.fromkeys(["{} per second", "{}_per_sec", "{} rate", "Rate of {}", "{} (counts/s)"], 5e4),
    **dict.fromkeys(["{}./s", "{} (/s)", "{} / s", "{} (s^-1)", "{} [s$^{{-1}}$]", "{} s-1"], 5e4),
    **dict.fromkeys(["{} (count/s)", "{} (count s^-1)", "{}/sec"], 5e4),
    **dict.fromkeys(["{} (kHz)", "{}_KHZ", "{} rate, kcps", "{}/ms", "{} in kHz", "{} (kcounts/s)"], 50),
    **{
        "{} (MHz)": 0.05,
        "{} (mHz)": 5e7,
        "{} (mcps)": 5e7,
        "{} per min": 3e6,
        "{} (cpm)": 3e6,
        "{}/100ms": 5e3,
    },
}
DURATIONS = {
    **dict.fromkeys(["{} (ms)", "{}_msec", "{}Ms", "{}ms", "{}/ms", "{} in milliseconds"], 3e3),
    **{"{} [µs]": 3e6, "{}_usec": 3e6, "{} (min)": 0.05, "{} (nsec)": 3e9, "{} (ps)": 3e12, "{} (s)": 3},
}


@pytest.fixture(params=["table", "json"])
def read(request, rows_of):
    def one_projector(columns):
        record = {"setting": "HV"} | columns
        table = "\n".join("\t".join(map(str, cells)) for cells in (record, record.values()))
        return rows_of(table if request.param == "table" else json.dumps(record))

    return one_projector


@pytest.mark.parametrize("spelling", RATES)
def test_rates_are_multiplied_by_the_exposure(spelling, read):
    def rate(name):
        return {spelling.format(name): RATES[spelling]}

    singles = read({"counts": 9, "exposure": 10, **rate("singles1"), **rate("singles2"), "window_ns": 3})
    assert_allclose(singles.accidentals, [5e4 * 5e4 * 3e-9 * 10])
    both = read({**rate("coincidences"), "exposure": 10, **rate("accidentals")})
    assert_allclose([both.count, both.accidentals, both.exposure], [[5e5], [5e5], [10]])
    assert both.has_shots


@pytest.mark.parametrize("spelling", DURATIONS)
def test_exposures_and_windows_in_any_unit(spelling, read):
    times = {spelling.format(name): DURATIONS[spelling] for name in ("exposure", "window")}
    rows = read({"counts": 9, "s1": 20, "s2": 30, **times})
    assert_allclose([rows.exposure, rows.accidentals], [[3], [600]])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"counts": 9, "exposure (ticks)": 2}, r"unit of the column 'exposure \(ticks\)'"),
        ({"counts": 9, "dwell_cycles": 2}, "unit of the column"),
        ({"counts": 9, "exposure (Hz)": 2}, "unit of the column"),
        ({"counts (x1000)": 9}, "unit of the column"),
        ({"counts (a.u.)": 9}, "unit of the column"),
        ({"counts": 9, "accidentals (%)": 2}, "unit of the column"),
        ({"counts": 9, "efficiency (dB)": 2}, "unit of the column"),
        ({"counts": 9, "s1": 2, "s2": 2, "window [bins]": 1e-5}, "unit of the column"),
        ({"counts": 9, "singles1 (k)": 2, "singles2 (k)": 2, "window_ns": 1}, "unit of the column"),
        ({"counts": 9, "timestamp (ticks)": 2}, "unit of the time"),
        *(
            ({"counts": 9, "exposure": 2, name: 2}, "unit of the column .* another name")
            for name in [
                "acc_per_gate",
                "acc_s",
                "acc (corrected, k)",
                "acc (dB)",
                "acc (1000)",
                "acc (APD, k)",
                "acc (10 us)",
            ]
        ),
        ({"counts": 9, "s1 (kcts/frame)": 2, "s2 (kcts/frame)": 2, "window_ns": 1}, "unit of the column"),
        ({"counts": 9, "singles1 (ms)": 2, "singles2": 2, "window_ns": 1}, "unit of the column"),
        ({"counts": 9, "exposure_setting": "10 ms"}, "unit of the column"),
        ({"counts (10 s)": 9, "exposure": 2}, "another time than the exposure"),
        ({"counts": 9, "acc (10 s)": 2}, "another time than the exposure"),
        ({"counts (net)": 9, "accidentals": 2}, "twice"),
        ({"counts (corrected)": 9, "efficiency": 0.5}, "twice"),
        ({"counts": 9, "unit": "a.u."}, "the unit 'a.u.'"),
        ({"counts": 9, "unit": "/s"}, "the unit '/s'"),
        ({"counts": 9, "unit": "kHz"}, "the unit 'kHz'"),
        ({"counts": 9, "exposure": 2, "exposure_unit": "ms"}, "the unit 'ms'"),
        ({"counts": 9, "accidentals (Hz)": 2}, "Add a column exposure"),
        ({"counts (Hz)": 9, "exposure": 2, "accidentals": 2}, "ambiguous"),
    ],
)
def test_any_other_unit_is_refused(columns, cause, read):
    with pytest.raises(InputError, match=cause):
        read(columns)


def test_a_point_may_group_milliseconds_but_not_kilohertz(rows_of):
    with pytest.raises(InputError, match=r"'2\.500' is ambiguous"):
        rows_of("setting;counts;exposure (ms)\nH;5;2.500")
    assert_allclose(rows_of("setting;counts (kHz);exposure\nH;1.044;2").count, [2088])


def test_singles_ask_for_their_window(read):
    assert "give the coincidence window" in " ".join(read({"counts": 9, "s1": 20, "s2": 30}).notes)


def test_projectors_take_the_exposure_and_window_around_them(rows_of):
    record = {"setting": "HV", "counts": 9, "singles1_khz": 50, "singles2_khz": 40}
    rows = rows_of(json.dumps({"exposure_ms": 500, "setup": {"window_ns": 3}, "data": [record]}))
    assert_allclose([rows.exposure, rows.accidentals], [[0.5], [3]])
    assert rows_of('{"exposure": 2, "HH": 5}\n{"exposure": 4, "HV": 7}').exposure.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("columns", "count", "exposure"),
    [
        ({"mean counts": 180.2, "repeats": 5, "exposure": 4}, 901, 20),
        ({"counts (Hz)": 45.05, "repeats": 5, "seconds_each": 4}, 901, 20),
        ({"count rate": 225.25, "duration": 4}, 901, 4),
    ],
)
def test_totals_that_the_header_gives_are_used(columns, count, exposure, read):
    rows = read(columns)
    assert_allclose([rows.count, rows.exposure], [[count], [exposure]])
    assert rows.has_shots


@pytest.mark.parametrize(
    "columns",
    [
        {"coincidences": 1019.95},
        {"coincidences": 1019.95, "repeats": 5, "seconds_each": 4},
        {"mean counts": 1020},
        {"counts (Hz)": 1020},
        {"counts (Hz)": 1020, "repeats": 5, "exposure": 4},
        {"mean rate": 1020, "exposure": 4},
    ],
)
def test_other_means_have_no_shots_and_say_what_to_give(columns, read):
    rows = read(columns)
    assert rows.has_shots is False
    assert "totals" in " ".join(rows.notes)


@pytest.mark.parametrize(
    "content",
    ["basis,0,1\nZ,480.5,519.25", '{"Z": [480.5, 519.25]}', '{"Z": [480, 519]}\n{"Z": [480.5, 1], "n": 1}'],
)
def test_means_in_bases_need_their_shots(content, counts_of):
    assert not counts_of(content).has_shots


def test_shots_make_counts_of_means_and_percentages(counts_of):
    for counts in (
        counts_of("basis,0,1\nZ,131.5,368.5", shots=1000),
        counts_of("basis,0,1,shots\nZ,26.3,73.7,1000"),
    ):
        assert_allclose(counts.observed, [[263, 737]])
        assert (counts.has_shots, counts.notes) == (True, ())


def test_rates_in_bases_keep_their_omitted_zeros(rows_of):
    rows = rows_of("basis,outcome,counts/s,exposure\nZ,0,12.5,4")
    assert (rows.count.tolist(), rows.exposure, rows.has_shots) == ([50], None, True)


def test_means_with_unequal_exposures_must_say_what_they_are(counts_of):
    with pytest.raises(InputError, match=r"line 3: .*ambiguous"):
        counts_of("setting,repeats,seconds_each,coincidences\nH,5,4,10.5\nV,5,8,10.25")


def test_a_time_beside_a_window_must_rise(counts_of):
    with pytest.raises(InputError, match="Name it exposure"):
        counts_of("setting,time,counts,s1,s2,window_ns\nHH,10,5,9,9,3\nHV,10,5,9,9,3")


def test_no_name_of_counts_hides_a_rate():
    known = [name for name, (role, _) in names._ROLES.items() if role in ("count", "accidentals", "shots")]
    others = ["single", "singles", "single count", "singles A", "s1", "background count", "click", "shot"]
    for name in known + others:
        for spelling, value in RATES.items():
            column = names.role_of(spelling.format(name))
            if column and column.role != "index" and not math.isnan(column.unit or 0):
                assert column.rate, column
                assert (column.unit or 1) * value == pytest.approx(5e4), column


@pytest.mark.parametrize("name", ["acc/s", "Acc./s", "acc (/s)", "background count/s", "acc (s⁻¹)"])
def test_a_second_makes_no_plural(name, read):
    assert read({"count(s)": 9, "exposure": 10, name: 50}).accidentals.tolist() == [500]
    assert read({"coinc/s": 9, "exposure": 10}).count.tolist() == [90]


@pytest.mark.parametrize("remark", ["D1-D2", "D1", "APD", "HH port", "ch 1 & 2", "10 s", "3 ns", "raw, each"])
def test_remarks_in_brackets_change_nothing(remark, read):
    rows = read({f"counts ({remark})": 9, "exposure (set)": 10, "efficiency (det)": 0.5})
    assert (rows.count.tolist(), rows.exposure.tolist()) == ([9], [5])


def test_the_time_in_the_name_of_the_counts_is_their_exposure(read):
    rows = read({"counts (10 s)": 9, "acc (Hz)": 2})
    assert_allclose([rows.count, rows.exposure, rows.accidentals], [[9], [10], [20]])
    assert rows.has_shots is not False


@pytest.mark.parametrize("name", ["counts (net)", "counts (corrected)", "cc (background subtracted)"])
def test_corrected_counts_give_no_error_bars_and_yield_to_raw_ones(name, read):
    rows = read({name: 9})
    assert (rows.count.tolist(), rows.has_shots) == ([9], False)
    assert "give the raw counts" in " ".join(rows.notes)
    assert read({name: 9, "counts (raw)": 12}).count.tolist() == [12]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("background_subtracted", value) for value in (False, 0)],
        *[("acc_corrected", "no"), ("background light", "off"), ("window glass", "BK7")],
        *[("exposure_id", 7), ("dwell_count", 3), ("singles monitor", "ok")],
        *[("unit", "coincidences"), ("units", "cts"), ("unit", "A")],
    ],
)
def test_side_columns_are_named_and_let_be(name, value, read, rows_of):
    rows = read({"counts": 9, name: value})
    assert (rows.count.tolist(), rows.exposure.tolist(), rows.accidentals) == ([9], [1], None)
    for found in (
        rows,
        rows_of(f"basis,0,1,{name}\nZ,9,1,{value}"),
        rows_of(f"basis,outcome,count,{name}\nZ,0,9,{value}"),
    ):
        assert f"Columns not used: {name}" in found.notes


def test_every_row_of_a_column_of_units_is_checked(counts_of):
    with pytest.raises(InputError, match="the unit 'kHz'"):
        counts_of("setting,counts,unit\nH,900,cts\nV,1,kHz")


def with_remark(remark, place, separator=","):
    lines = ["setting,counts,exposure,accidentals", "H,10400,10,50", "V,600,10,50"]
    lines.insert(place, remark)
    return "\n".join([*lines, ""]).replace(",", separator)


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    ("remark", "separator", "exposure", "accidentals"),
    [
        *[(f"{start},counts,s,Hz", mark, 10, 500) for start in ("#", "", "# units") for mark in ",;\t"],
        ("# -,counts,s,Hz", " ", 10, 500),
        ("#,,[ms],[kHz]", ",", 0.01, 500),
        ("# accidentals in Hz", ",", 10, 500),
        ("# The accidentals are rates.", ",", 10, 500),
        ("# Exposure: ms; acc per 100 ms", ",", 0.01, 5),
        ("#,counts,s,counts", ",", 10, 50),
        ("# pump 80 MHz, singles: 50 kHz, accidentals peak at 5 Hz", ",", 10, 50),
        ("# Coincidences in the lab (run 7), frequency in Hz, accidentals: measured", ",", 10, 50),
        ("# raw counts from Tuesday", " ", 10, 50),
        ("# accidentals per setting", ",", 10, 50),
        (",-,[-],-", ",", 10, 50),
        ("#H,1,10,50", ",", 10, 50),
    ],
)
def test_units_on_a_line_of_their_own_are_applied(remark, separator, exposure, accidentals, place, rows_of):
    rows = rows_of(with_remark(remark, place, separator))
    assert_allclose(
        [rows.count, rows.exposure, rows.accidentals], [[10400, 600], [exposure] * 2, [accidentals] * 2]
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_remark("#,counts,s,a.u.", 1), r"unit of the column 'accidentals \(a.u.\)'"),
        (with_remark("#,,ticks,a.u.", 0), "unit of the column"),
        (with_remark("# accidentals per gate", 0), "unit of the column"),
        (with_remark("# accidentals were logged in Hz", 0), "line 1: .*ambiguous"),
        (with_remark("# counts and accidentals in Hz", 1), "line 2: .*ambiguous"),
        (with_remark("# Units: counts, s, Hz", 1), "ambiguous"),
        (with_remark("# all rates in kHz", 2), "line 3: .*ambiguous"),
        ("setting,counts,exposure (s)\n#,,ms\nH,1,1", "line 2: .*does not fit"),
        ("basis,0,1\n#,Hz,Hz\nZ,1,1", "line 2: .*does not fit"),
    ],
)
def test_or_they_are_refused(content, cause, counts_of):
    with pytest.raises(InputError, match=cause):
        counts_of(content)


def test_whole_numbers_beside_repeats_say_how_they_were_taken(read):
    rows = read({"repeats": 5, "seconds_each": 4, "coincidences": 1020})
    assert rows.count.tolist() == [1020]
    assert any("totals over 'repeats'" in note and "'mean counts'" in note for note in rows.notes)
    for columns in {"repeats": 1, "counts": 9}, {"repeats": 5, "mean counts": 9}:
        assert "totals over" not in " ".join(read(columns).notes)
