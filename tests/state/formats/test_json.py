import json

import numpy as np
import pytest

from ketlearn import InputError
from ketlearn.state import Counts


def spread(bits, places, length=127):
    return f"{sum(int(bit) << place for bit, place in zip(bits, places, strict=True)):0{length}b}"


PLACES = [126, 90, 64, 3, 0]
FIVE = {"11000": 3, "00111": 5}
IDLE = "".join("X" if 126 - k in PLACES else "I" for k in range(127))


@pytest.mark.parametrize(
    ("basis", "outcomes", "bits", "expected"),
    [
        ("XZ", {"0 1": 3, "1 0": 5}, None, {"01": 3, "10": 5}),
        ("XZ", {"0x1": 3, "0x2": 5}, None, {"01": 3, "10": 5}),
        ("XZ", {"1": 3, "10": 5}, None, {"01": 3, "10": 5}),
        ("XZ", {"01 101": 1, "01 000": 2, "10 111": 5}, None, {"01": 3, "10": 5}),
        ("XZ", {"00 00": 1, "01 00": 3, "10 00": 5}, None, {"00": 1, "01": 3, "10": 5}),
        ("XZ", {"11 01": 3, "01 10": 5}, [1, 0], {"01": 3, "10": 5}),
        ("XZ", {"0x4": 3, "0x3": 5}, [0, 2], {"01": 3, "10": 5}),
        ("XIZ", {"011": 1, "001": 2, "110": 5}, None, {"01": 3, "10": 5}),
        ("X_Z", {"01": 3, "10": 5}, None, {"01": 3, "10": 5}),
        ("XZI", {"0x2": 3, "0x4": 5}, None, {"01": 3, "10": 5}),
        ("XXXXX", {spread(k, PLACES): n for k, n in FIVE.items()}, None, FIVE),
        ("XXXXX", {hex(int(spread(k, PLACES), 2)): n for k, n in FIVE.items()}, None, FIVE),
        ("XXXXX", {spread(k, PLACES[::-1]): n for k, n in FIVE.items()}, PLACES[::-1], FIVE),
        (IDLE, {spread(k, PLACES): n for k, n in FIVE.items()}, None, FIVE),
    ],
)
def test_only_the_measured_qubits_are_kept(basis, outcomes, bits, expected, counts_of, nonzero):
    table = "basis,outcome,count\n" + "".join(f"{basis},{key},{n}\n" for key, n in outcomes.items())
    for counts in [
        Counts.from_dict({basis: outcomes}, bits=bits),
        counts_of(json.dumps({basis: outcomes}), bits=bits),
        counts_of(table, bits=bits),
    ]:
        assert nonzero(counts) == {basis.replace("I", "").replace("_", ""): expected}


@pytest.mark.parametrize(
    ("counts", "bits", "cause"),
    [
        ({"XZ": {"011": 1}}, None, "has 3 bits.*--bits"),
        ({"XZ": {"0x4": 1}}, None, "has 3 bits.*--bits"),
        ({"XZ": {"01 10": 1}}, None, "ambiguous.*--bits"),
        ({"XZ": {"01 00": 1, "00 10": 1}}, None, "ambiguous.*--bits"),
        ({"XXXXX": {spread("11000", PLACES): 1}}, None, "127 bits.*--bits"),
        ({"XI": {"0": 1}, "IX": {"0": 1}}, None, "other qubits"),
        ({"XZ": {"011": 1}}, [5, 0], "Check bits"),
        ({"XZ": {"011": 1}}, [0], "bits lists 1"),
        ({"XZ": {"011": 1}}, [1, 1], "different bit"),
        ({"XZ": {"00": 1}, "ZZ": {"00": -1}}, None, "'ZZ'.*-1"),
        ({"XZ": {"00": float("nan")}}, None, "nan"),
        ({"XZ": {"00": None}}, None, "None"),
        ({"XZ": {"00": 1j}}, None, "1j"),
        ({"XZ": {"00": [1]}}, None, "finite number"),
        ({"XZ": {"00": 10**400}}, None, "finite number"),
        ({"XZ": [1, 2, 3]}, None, "list of 4"),
        ({"XZ": 5}, None, "outcome: count"),
        ({"XQ": {"00": 1}}, None, "unknown letter"),
        ({3: {"00": 1}}, None, "unknown letter"),
        ({"XX": {"0": 98, "1": 2}, "ZZ": {"0": 97, "1": 3}}, None, "parities"),
        ({"XZ": {}}, None, "add up to 0"),
        ({}, None, "dictionary"),
        ({"X" * 30: {"0" * 30: 1}}, None, "limit of 12"),
    ],
)
def test_bad_dictionary(counts, bits, cause):
    with pytest.raises(InputError, match=cause):
        Counts.from_dict(counts, bits=bits)


def test_keys_from_python(nonzero):
    counts = Counts.from_dict({"xz": {2: np.int64(5), (0, 1): 3}, "ZZ": np.array([0, 1, 0, 0]), "YY": {}})
    assert nonzero(counts) == {"XZ": {"01": 3, "10": 5}, "ZZ": {"01": 1}}


def test_repeated_keys_are_added(counts_of, nonzero):
    assert nonzero(counts_of('{"X": {"0": 1, "0": 2}, "X": {"1": 4}}')) == {"X": {"0": 3, "1": 4}}


def test_a_repeated_basis_keeps_its_rows_in_order(rows_of):
    rows = rows_of('{"X": {"0": 1}, "Z": {"0": 2}, "X": {"0": 3}}')
    assert (rows.basis.tolist(), rows.count.tolist()) == ([0, 2, 0], [1, 2, 3])


def test_documents_in_a_row(counts_of, nonzero):
    document = json.dumps({"X": {"0": 1}}, indent=2)
    assert nonzero(counts_of(f"// two runs\n{document}\n{document}")) == {"X": {"0": 2}}


@pytest.mark.parametrize(
    "line",
    [
        '{"time": 60, "X": {"0": 1, "1": 2}}',
        '{"time_ms": 60000, "counts": {"X": [1, 2]}}',
        '{"timestamp": "1970-01-01T00:01:00Z", "basis": "X", "counts": {"0": 1, "1": 2}}',
        '{"t": 60, "basis": "X", "0": 1, "1": 2}',
        '{"time (min)": 1, "D": 1, "A": 2}',
    ],
)
def test_times_in_json_lines(line, rows_of):
    rows = rows_of(f"{line}\n\n{line}")
    assert (rows.time.tolist(), rows.count.tolist()) == ([60] * 4, [1, 2] * 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps({"X": {"0": 1}, "Z": {"0": 1, "1": -2}}, indent=1), "line 7: under 'Z'.*-2"),
        (json.dumps([{"basis": b, "outcome": "0"} for b in "XQ"], indent=1), "line 6: .*unknown letter"),
        ('{"X": {"0": 1}, "Q": {"0": 1}}', "unknown letter"),
        ('{"HH": 1, "HQ": 2}', "unknown letter"),
        ('{"X": {"0": 1}}\n{"X": {"0": NaN}}', "line 2: .*nan"),
        ('{"X": {"0": 1}}\n\n{"X": {"0"', "line 3: .*not valid JSON"),
        ('{"X": {"0": 1}}\n{"time": 1, "X": {"0": 1}}', "line 2: .*times"),
        ('{"basis": "X", "outcome": "0", "count": null}', "empty"),
        ('{"00": 480, "11": 520}', "--bases"),
        ("[" * 100_000, "too deeply"),
    ],
    ids=range(10),
)
def test_bad_json_names_its_line(content, cause, rows_of):
    with pytest.raises(InputError, match=cause):
        rows_of(content)
