"""A unit is converted or refused, and a mean is not a count."""

import json

import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError

pytestmark = pytest.mark.usefixtures("both_paths")

# How a header may say "a second", with the number that is then 50,000 a second.
RATES = {
    **dict.fromkeys(["{} (Hz)", "{}_hz", "{}Hz", "{} [cps]", "{}/s", "{} (1/s)", "{} (s⁻¹)"], 5e4),
    **dict.fromkeys(["{} per second", "{}_per_sec", "{} rate", "Rate of {}", "{} (counts/s)"], 5e4),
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
