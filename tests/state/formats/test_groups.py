"""Different states are never pooled, and repeats of one always are."""

import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError, state
from ketlearn.io import text
from ketlearn.state.formats import groups
from ketlearn.state.read import read_rows
from tests.oracles import dense

BASES, OUTCOMES, SETTINGS = dense.words("XYZ", 2), dense.words("01", 2), dense.words("HVDARL", 2)


def records(form, n):
    """Return one sweep, in which every count is n."""
    table = dict.fromkeys(OUTCOMES, n)
    return {
        "wide": [{"basis": b, **table} for b in BASES],
        "long": [{"basis": b, "outcome": o, "count": n} for b in BASES for o in OUTCOMES],
        "projectors": [{"setting": s, "coincidences": n} for s in SETTINGS],
        "flat json": [{"basis": b, "outcome": o, "count": n} for b in BASES for o in OUTCOMES],
        "json bases": [{"basis": b, "counts": table} for b in BASES],
        "json sweeps": [{"counts": dict.fromkeys(BASES, table)}],
    }[form]


def written(form, rows):
    if "json" in form:
        return "\n".join(map(json.dumps, rows))
    return "\n".join(",".join(map(str, cells)) for cells in [rows[0], *(row.values() for row in rows)])


def sweeps(form, name, values, order="blocks"):
    """Return a sweep for each value, with counts of 1, 2, ..."""
    rows = [[{name: value} | row for row in records(form, n)] for n, value in enumerate(values, 1)]
    flat = [row for part in (zip(*rows, strict=True) if order == "interleaved" else rows) for row in part]
    return written(form, np.random.default_rng(0).permutation(flat).tolist() if order == "shuffled" else flat)


def beside(form, name, value, repeats):
    """Return sweeps of one state, with a column of `value(place, record)`."""
    return written(form, [{name: value(k, row)} | row for k, row in enumerate(records(form, 1) * repeats)])


FORMS = ["wide", "long", "projectors", "flat json", "json bases", "json sweeps"]
LABELS = {
    "state": ["phi+", "psi-"],
    "label": ["a", "b", "c"],
    "Probe": ["A", "B"],
    "angle (deg)": [0, 22.5, 45],
    "T (K)": [4, 77],
    "wavelength": [1550.1, 1550.2, 1550.3],
    "qubit_pair": ["0-1", "1-2"],
    "p": [0.1, 0.2],
    "run": ["before", "after"],
    "step": [0, 1, 2],
    "frequency": [5.1, 5.2],
    "layout": ["0-1-2", "3-4-5"],
    "splitter": ["50:50", "70:30"],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", LABELS)
def test_labels_are_refused_parted_or_pooled(form, name, counts_of, both_paths):
    for order in "blocks", "interleaved", "shuffled":
        content, size = sweeps(form, name, LABELS[name], order), len(LABELS[name])
        for read in counts_of, lambda content: list(read_rows(io.StringIO(content))):
            with pytest.raises(InputError, match="different states") as refusal:
                read(content)
            assert f"--by {name}" in str(refusal.value).replace("'", "")
        found = state.read_groups(io.StringIO(content), by=name)
        expected = {str(label): {n} for n, label in enumerate(LABELS[name], 1)}
        assert {label: set(counts.observed.flat) for label, counts in found.items()} == expected
        pooled = counts_of(content, pool=name)
        assert pooled.total == 18 * size * (size + 1)
        assert f"Pooled on request: {name}" in pooled.notes


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["sweep", "Run no.", "repeat", "job_id", "timestamp", "began"])
def test_repeats_are_pooled_in_order_and_can_be_parted(form, name, rows_of):
    values = ["2026-03-01 10:00", "2026-03-01 11:00"] if name == "began" else [1, 2]
    content = sweeps(form, name, values)
    assert rows_of(content).count.tolist() == [1] * 36 + [2] * 36
    assert [counts.total for counts in state.read_groups(io.StringIO(content), name).values()] == [36, 72]


@pytest.mark.parametrize("form", ["wide", "long", "projectors", "json bases"])
@pytest.mark.parametrize("repeats", [1, 3, 40])
def test_columns_that_label_nothing_are_named_and_let_be(form, repeats, rng, counts_of, rows_of):
    columns = {
        "device": lambda k, row: "left",
        "uid": lambda k, row: f"r{k}",
        "sample": lambda k, row: k,
        "plate": lambda k, row: 22.5 * (ord(next(iter(row.values()))[0]) % 7),
        "parity": lambda k, row: row.get("outcome", "").count("1") % 2,
        "power": lambda k, row: round(rng.normal(10, 0.1), 4),
        "temperature": lambda k, row: round(rng.normal(21.3, 0.05), 2),
        "remark": lambda k, row: str(rng.choice(["", "ok", "door open"])),
        "Bemerkung": lambda k, row: {3: "Lampe", 20: "neu justiert"}.get(k, ""),
    }
    for name, value in columns.items():
        content = beside(form, name, value, repeats)
        for found in counts_of(content), rows_of(content):
            assert f"Columns not used: {name}" in found.notes


def test_a_remark_labels_states_only_if_nothing_numbers_them(counts_of):
    with pytest.raises(InputError, match="--by comment"):
        counts_of(sweeps("wide", "comment", ["phi+", "psi-"]))
    rows = [{"sweep": k, "comment": f"after {k} h"} | row for k in (1, 2) for row in records("wide", 1)]
    assert counts_of(written("wide", rows)).total == 72


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("delay,basis,0,1\n0,X,9,1\n5,X,5,5", "delay"),
        ("input,basis,0,1\na,X,9,1\na,Y,5,5\na,Z,5,5\nb,X,5,5\nb,Z,1,9", "input"),
        ("what,basis,0,1\na,X,9,1\na,Y,5,5\na,Z,5,5\nb,X,5,5\nb,Z,1,9", "what"),
        ("what,basis,0,1\na,X,9,1\n,Z,5,5\nb,X,5,5\n,Z,1,9", "what"),
        (",basis,0,1\na,X,9,1\na,Z,5,5\nb,X,5,5\nb,Z,1,9", "'column 1'"),
        ("angle,basis,outcome\n0,X,1\n45,X,0", "angle"),
        ('[{"state": "H", "counts": {"H": 9, "V": 1}}, {"state": "V", "counts": {"H": 1, "V": 9}}]', "state"),
        ('{"label": "X", "X": [9, 1], "Z": [5, 5]}\n{"label": "Z", "X": [5, 5], "Z": [9, 1]}', "label"),
        ('{"a": {"X": [9, 1], "Z": [5, 5]}, "b": {"X": [5, 5], "Z": [1, 9]}}', "key"),
        (
            '[{"meta": {"q": 0, "job": "a1"}, "X": [9, 1]}, {"meta": {"q": 1, "job": "b2"}, "X": [5, 5]}]',
            "meta.q",
        ),
    ],
)
def test_other_shapes_of_labels(content, name, counts_of):
    with pytest.raises(InputError, match=f"--by {name} "):
        counts_of(content)
    assert counts_of(content, pool=name.strip("'")).qubits == 1


def test_a_second_label_is_judged_within_the_first():
    rows = [
        {"state": s, "crystal": s.upper(), "delay": d} | row
        for s in "ab"
        for d in (0, 5)
        for row in records("wide", 1)
    ]
    with pytest.raises(InputError, match="--by delay"):
        state.read_groups(io.StringIO(written("wide", rows)), "state")
    found = state.read_groups(io.StringIO(written("wide", rows)), ["State", "delay"])
    assert list(found) == ["a, 0", "a, 5", "b, 0", "b, 5"]


@given(labels=st.lists(st.sampled_from("abc"), min_size=1, max_size=30), size=st.integers(4, 200))
def test_a_stream_keeps_the_order_of_each_label(labels, size):
    content = "time,arm,basis,0,1\n" + "".join(f"{k},{label},Z,{k},0\n" for k, label in enumerate(labels))
    found = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "CHUNK_BYTES", size)
        for rows in read_rows(io.StringIO(content), by="arm"):
            assert rows.time[::2].tolist() == rows.count[::2].tolist()
            found.setdefault(rows.label, []).extend(rows.time[::2])
    assert found == {label: [k for k, other in enumerate(labels) if other == label] for label in labels}


def test_a_stream_stops_within_the_second_state(monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 8)
    taken = []
    with pytest.raises(InputError, match="--by angle"):
        taken.extend(read_rows(io.StringIO(sweeps("wide", "angle", range(50)))))
    assert 9 <= len(taken) < 18


@pytest.mark.parametrize(
    ("content", "by", "cause"),
    [
        ("arm,basis,0,1\na,Z,1,1", "leg", r"no column 'leg'. Choose from \['arm'\]"),
        ("arm,basis,0,1\na,Z,1,1\n,X,1,1", "arm", "some rows have no 'arm'"),
        ("arm,basis,0,1\na,Z,1,1\nb,X,0,0", "arm", "Under 'b'"),
        ("arm,basis,0,1\na,Z,1,1\nb,Z,1,1\nc,Z,1,1", "arm", "limit of 2 labels"),
        ("arm,basis,0,1\na,Z,1,1", [], "names no column"),
        ("tomo_input = [[1,0,5,1,0]]", "arm", "no column 'arm'"),
    ],
)
def test_bad_groups(content, by, cause, monkeypatch):
    monkeypatch.setattr(groups, "MAX_LABELS", 2)
    with pytest.raises(InputError, match=cause):
        state.read_groups(io.StringIO(content), by)


def test_text_in_a_code_page_is_not_shown_garbled_without_a_word():
    def labels(label, page, **options):
        return list(state.read_groups(io.BytesIO(f"a,basis,0,1\n{label},Z,1,1".encode(page)), "a", **options))

    assert labels("Dług", "cp1250", encoding="cp1250") == ["Dług"]
    with pytest.raises(InputError, match="--encoding"):
        labels("Dług", "cp1250")


@pytest.mark.parametrize("form", FORMS[:-1])
@pytest.mark.parametrize("name", ["note", "comment", "description"])
def test_remarks_that_take_turns_are_labels(form, name, counts_of, rows_of):
    for order in "interleaved", "shuffled":
        for read in counts_of, rows_of:
            with pytest.raises(InputError, match=f"--by {name}"):
                read(sweeps(form, name, ["H", "V"], order))


@pytest.mark.parametrize("form", ["wide", "long", "json bases"])
@pytest.mark.parametrize("bases", [["XX", "YY", "ZZ"], ["ZZ"]])
@pytest.mark.parametrize("labels", ["ab", (1, 2)])
def test_a_second_state_in_some_bases(form, bases, labels, counts_of):
    rows = [{"cfg": labels[0]} | row for row in records(form, 1)]
    second = [{"cfg": labels[1]} | row for row in records(form, 2) if row["basis"] in bases]
    for order in rows[::-1] + second, second + rows, sorted(rows * 2 + second, key=lambda row: row["basis"]):
        with pytest.raises(InputError, match="--by cfg"):
            counts_of(written(form, order))


@pytest.mark.parametrize("form", ["wide", "long", "projectors"])
@pytest.mark.parametrize("repeats", [1, 2, 3, 40])
def test_a_log_may_have_a_remark_on_some_rows(form, repeats, counts_of, rows_of):
    size = len(records(form, 1))
    for name, value in [
        ("status", lambda k, row: "door open" if k in (4, 5, 7) else "ok"),
        ("note", lambda k, row: "relocked" if k % 7 == 3 else "ok"),
        ("note", lambda k, row: "ok" if k < size * (repeats // 2) + 4 else "realigned"),
        ("temperature", lambda k, row: 21.3 if k < size * repeats - 3 else 21.4),
    ]:
        content = beside(form, name, value, repeats)
        assert counts_of(content).total == rows_of(content).count.sum() == 36 * repeats


def under(comments, headers=("basis,0,1",) * 2):
    parts = enumerate(zip(comments, headers, strict=True), 1)
    return "".join(f"{comment}\n{header}\nX,{n},{n}\nZ,{n},{n}\n" for n, (comment, header) in parts)


@pytest.mark.parametrize("size", [8, 2**16])
@pytest.mark.parametrize("headers", [("basis,0,1", other) for other in ("basis,0,1", "", "Basis,n0,n1")])
@pytest.mark.parametrize("comment", ["# state: {}", "# run 7, State = {}\n# shots: 4"])
def test_comments_label_the_rows_below(comment, headers, size, counts_of, both_paths, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", size)
    content = under(map(comment.format, ["phi+", "phi-"]), headers)
    with pytest.raises(InputError, match=r"(?i)line [56]: .*different states.*--by state"):
        counts_of(content)
    found = state.read_groups(io.StringIO(content), "state")
    assert {label: counts.total for label, counts in found.items()} == {"phi+": 4, "phi-": 8}
    assert counts_of(content, pool="state").total == 12


@pytest.mark.parametrize(
    ("comments", "noted"),
    [
        (["# state: phi+"] * 2, False),
        (["# qubit: 0\n# qubit: 1"] * 2, False),
        (["# 2026-03-01T10:00:00Z", "# 2026-03-01T11:00:00Z"], False),
        (["# sweep 1 of 2", "# sweep 2 of 2"], False),
        (["# temperature: 21.3", "# temperature: 21.4"], True),
        (["# run 1, phi+", "# run 2, phi-"], True),
    ],
)
def test_other_comments_are_pooled(comments, noted, counts_of, both_paths):
    counts = counts_of(under(comments))
    assert (counts.total, any("--by" in note for note in counts.notes)) == (12, noted)


@pytest.mark.parametrize("size", [8, 2**16])
def test_the_time_may_start_again_under_each_label(size, both_paths, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", size)
    content = "state,time,setting,counts\na,1,H,9\na,2,V,1\nb,1,H,2\na,3,D,5\nb,2,V,7\n"
    assert [counts.total for counts in state.read_groups(io.StringIO(content), "state").values()] == [15, 9]
    with pytest.raises(InputError, match=r"line 7: .*Name it exposure"):
        state.read_groups(io.StringIO(content + "b,1,D,5\n"), "state")
    with pytest.raises(InputError, match=r"line 4: .*--by"):
        state.read_counts(io.StringIO(content))
