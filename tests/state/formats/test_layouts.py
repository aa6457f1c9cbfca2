"""Labs' layouts. Each holds |0>|+i> with 4% white noise, which a reversal or a conjugation would spoil."""

import base64
import csv
import io
import json
import zlib
from collections import Counter
from functools import reduce
from pprint import pformat

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, state
from ketlearn.state.read import read_readout, read_rows, read_state
from tests.oracles import dense

KET = {"H": [1, 0], "V": [0, 1], "D": [1, 1], "A": [1, -1], "R": [1, 1j], "L": [1, -1j]}
KET = {name: np.array(ket) / np.linalg.norm(ket) for name, ket in KET.items()}
PORTS = {"X": "DA", "Y": "RL", "Z": "HV"}
PSI = np.kron(KET["H"], KET["R"])
RHO = 0.96 * np.outer(PSI, PSI.conj()) + 0.01 * np.eye(4)
BASES, OUTCOMES, SETTINGS = dense.words("XYZ", 2), dense.words("01", 2), dense.words("HVDARL", 2)


def count(*kets):
    ket = reduce(np.kron, kets)
    return round(10_000 * (ket.conj() @ RHO @ ket).real)


SEEN = {setting: count(*map(KET.get, setting)) for setting in SETTINGS}
TABLE = {b: {o: SEEN[PORTS[b[0]][int(o[0])] + PORTS[b[1]][int(o[1])]] for o in OUTCOMES} for b in BASES}
LONG = [(basis, outcome, n) for basis in BASES for outcome, n in TABLE[basis].items()]
SIGNS = {"I": [1, 1], "X": [1, -1], "Y": [1, -1], "Z": [1, -1]}
VALUES = {
    a + b: round(np.kron(SIGNS[a], SIGNS[b]) @ list(TABLE[(a + b).replace("I", "Z")].values()) / 10_000, 3)
    for a, b in dense.words("IXYZ", 2)
}
# Angles of the half-wave and the quarter-wave plate, for light that meets the one or the other first.
QWP_FIRST = {"H": (0, 0), "V": (45, 0), "D": (22.5, 45), "A": (-22.5, 45), "R": (0, 45), "L": (0, -45)}
HWP_FIRST = {"H": (0, 0), "V": (45, 0), "D": (22.5, 0), "A": (-22.5, 0), "R": (0, -45), "L": (0, 45)}


def table(header, rows, separator=","):
    lines = io.StringIO()
    csv.writer(lines, delimiter=separator).writerows([header.split(",")] * bool(header) + list(rows))
    return lines.getvalue()


def wide(header, label=lambda basis: [basis]):
    return table(header, ([*label(basis), *row.values()] for basis, row in TABLE.items()))


def projectors(header, label=lambda setting: [setting]):
    return table(header, ([*label(setting), n] for setting, n in SEEN.items()))


def angles(plates, unit=1):
    return lambda setting: [angle * unit for letter in setting for angle in plates[letter]]


def result(header):
    """Return `Result.to_dict()`, where two bits of the user's own come before those of the state."""
    hexed = {b: {hex(int(o + "10", 2)): n for o, n in row.items()} for b, row in TABLE.items()}
    return json.dumps({"results": [{"data": {"counts": hexed[b]}, "header": header(b)} for b in BASES]})


def typed(kind, value):
    return {"__type__": kind, "__value__": value}


def sampled(basis, register):
    shots = np.repeat(np.arange(4, dtype=np.uint8), list(TABLE[basis].values()))[:, None]
    np.save(saved := io.BytesIO(), shots)
    array = typed("ndarray", base64.b64encode(zlib.compress(saved.getvalue())).decode())
    data = {"fields": {register: typed("BitArray", {"array": array, "num_bits": 2})}, "shape": []}
    return typed("SamplerPubResult", {"data": typed("DataBin", data), "metadata": {"circuit_metadata": {}}})


def runtime(register):
    return json.dumps(typed("PrimitiveResult", {"pub_results": [sampled(b, register(b)) for b in BASES]}))


def spelled(ket):
    return " ".join(f"{amplitude:.6f}" for amplitude in ket)


PAULI, PHOTONS = {"bases": "XYZ:2"}, {"bases": "HVDARL:2"}
LAYOUTS = {
    "spare channels": table("setting,coincidences,C2,C3", ([s, n, 0, n % 7] for s, n in SEEN.items())),
    "a basis a qubit": wide("basis_q0,basis_q1,count_00,count_01,count_10,count_11", list),
    "an outcome a qubit": table("basis_a,basis_b,bit_b,bit_a,n", ([*b, *o[::-1], n] for b, o, n in LONG)),
    "signs": wide("basis,++,+-,-+,--"),
    "R, wide": wide(",basis,X00,X01,X10,X11", lambda basis: [BASES.index(basis) + 1, basis]),
    "R, long": table("basis,outcome,count", ([k + 1, *row] for k, row in enumerate(LONG)), " "),
    "two names": projectors("Alice,Bob,coincidences", list),
    "two names, reversed": projectors("idler,signal,coincidences", reversed),
    "plates, reversed": projectors("qwp2,hwp2,qwp1,hwp1,cc", lambda s: angles(QWP_FIRST)(s)[::-1]),
    "fenced": f"```json\n{json.dumps(TABLE)}\n```\n",
    "two polarisers": projectors("pol 1,pol 2,counts", list),
    "ports": wide("basis,HH,HV,VH,VV"),
    "ports of projectors": table(
        "setting,HH,HV,VH,VV",
        (
            [a + b, *(SEEN[x + y] for x in a + flip[a] for y in b + flip[b])]
            for a in "VDL"
            for b in "HAR"
            for flip in [dict(zip("HVDARL", "VHADLR", strict=True))]
        ),
    ),
    "ports of pairs": wide("basis,HH,HV,VH,VV", lambda basis: ["/".join(map(PORTS.get, basis))]),
    "grid": table(",H,V,D,A,R,L", ([a, *(SEEN[a + b] for b in "HVDARL")] for a in "HVDARL")),
    "a sweep a row": table("sweep," + ",".join(SEEN), [[1, *SEEN.values()]]),
    "a basis a column": pd.DataFrame(TABLE).to_csv(),
    "a dictionary a cell": table("basis,counts", TABLE.items()),
    "decimal keys": json.dumps({b: dict(enumerate(row.values())) for b, row in TABLE.items()}),
    "decimal outcomes": table("basis,outcome,count", ([b, int(o, 2), n] for b, o, n in LONG)),
    "printed": pformat(TABLE),
    "printed by NumPy": repr(
        {b: {k: np.int64(n) for k, n in enumerate(r.values())} for b, r in TABLE.items()}
    ),
    "printed in a loop": "".join(f"{basis}: {Counter(row)}\n" for basis, row in TABLE.items()),
    "printed with words": "".join(f"Counts for basis {basis}: {row}\n" for basis, row in TABLE.items()),
    "printed with arrows": "".join(f"{basis.lower()} -> {row}\n" for basis, row in TABLE.items()),
    "pairs": json.dumps(list(TABLE.items())),
    "a list of bases": json.dumps({"device": "a", "bases": BASES, "counts": list(TABLE.values())}),
    "a list of lists": json.dumps({"bases": BASES, "counts": [list(r.values()) for r in TABLE.values()]}),
    "a list of settings": json.dumps({"settings": SETTINGS, "counts": list(SEEN.values())}),
    "pandas' JSON": pd.DataFrame(LONG, columns=["basis", "outcome", "count"]).to_json(),
    "memory": json.dumps({b: list(Counter(row).elements()) for b, row in TABLE.items()}),
    "samples": json.dumps({b: [list(map(int, o)) for o in Counter(r).elements()] for b, r in TABLE.items()}),
    "Markdown": "| basis | outcome | n |\n|---|---|--:|\n"
    + "".join("| {} | {} | {} |\n".format(*r) for r in LONG),
    "eigenvalues": table(
        "basis_a,basis_b,outcome_a,outcome_b,n", ([*b, *(1 - 2 * int(x) for x in o), n] for b, o, n in LONG)
    ),
    "ground and excited": wide("basis,gg,ge,eg,ee"),
    "assigned": f"counts = {TABLE}\n",
    "basis among metadata": json.dumps([{"meta": {"basis": b}, "counts": row} for b, row in TABLE.items()]),
    "records, a basis a qubit": json.dumps(
        [{"basis_1": b[0], "basis_2": b[1], "counts": row} for b, row in TABLE.items()]
    ),
    "an array with a header": json.dumps({"data": [["basis", "outcome", "count"], *LONG]}),
    "counters": ("".join(f"{Counter(row)}\n" for row in TABLE.values()), PAULI),
    "unlabelled list": (json.dumps(list(TABLE.values())), {"bases": BASES}),
    "unlabelled lists": (json.dumps([list(row.values()) for row in TABLE.values()]), PAULI),
    "unlabelled rows": (wide("00,01,10,11", lambda _: []), PAULI),
    "bare rows": (wide("", lambda _: []), PAULI),
    "bare column": (projectors("", lambda _: []), PHOTONS),
    "bare row": (table("", [SEEN.values()]), PHOTONS),
    "bare array": (json.dumps(list(SEEN.values())), PHOTONS),
    "by name": (
        projectors("began,result,remark,C1", lambda s: [0, "ok", s]),
        {"columns": "setting=remark,count=C1"},
    ),
    "by place": (projectors("", lambda s: [7, *s]), {"columns": {"setting": [2, 3], "count": 4}}),
    "by place, below a title": ("Run 5\n" + projectors("a,b"), {"columns": ["setting=1", "count=2"]}),
    "over a known name": (projectors("setting,counts,C1", lambda s: [s, 5]), {"columns": "count=C1"}),
    "a bit a column": (
        table("basis,c0,c1,n", ([b, *o[::-1], n] for b, o, n in LONG)),
        {"columns": "outcome=c1+c0"},
    ),
    "own keys": (
        json.dumps([{"axes ": b, "hist": row, "other": {"a": 1}} for b, row in TABLE.items()]),
        {"columns": "basis=axes,count=hist"},
    ),
    "plates": projectors("hwp1,qwp1,hwp2,qwp2,coincidences", angles(QWP_FIRST)),
    "plates the other way": projectors("HWP A (°),QWP A (°),HWP B (°),QWP B (°),cc", angles(HWP_FIRST)),
    "plates in radians": projectors("hwp1_rad,qwp1_rad,hwp2_rad,qwp2_rad,cc", angles(QWP_FIRST, np.pi / 180)),
    "plates, clockwise": (
        projectors("hwp1,qwp1,hwp2,qwp2,coincidences", angles(QWP_FIRST, -1)),
        {"plates": "qwp,hwp,H,clockwise"},
    ),
    "expectation values": table("pauli,expectation,shots", ([*pair, 10_000] for pair in VALUES.items())),
    "expectation values, wide": table(",".join(VALUES), [VALUES.values()]),
    "expectation values, json": json.dumps(VALUES),
    "kets in a cell": table(
        "ket,count", ([spelled(np.kron(KET[a], KET[b])), n] for (a, b), n in SEEN.items())
    ),
    "kets in columns": table(
        "ket_0,ket_1,ket_2,ket_3,count", ([*np.kron(KET[a], KET[b]) * 2, n] for (a, b), n in SEEN.items())
    ),
    "Result": result(lambda b: {"creg_sizes": [["c", 2], [f"ketlearn_{b}", 2]], "memory_slots": 4}),
    "Result, by name": (result(lambda b: {"name": f"tomo_{b}", "creg_sizes": [["c", 4]]}), {"bits": [3, 2]}),
    "Result of an experiment": result(
        lambda b: {"metadata": {"clbits": [2, 3], "m_idx": ["ZXY".index(axis) for axis in b[::-1]]}}
    ),
    "runtime": runtime(lambda basis: f"ketlearn_{basis}"),
    "runtime, in order": (runtime(lambda _: "meas"), PAULI),
    "runtime's samples": json.dumps(
        {
            "results": [
                {
                    "data": {
                        "c": {"samples": [hex(int(o, 2)) for o in Counter(row).elements()], "num_bits": 2}
                    },
                    "metadata": {"circuit_metadata": {"basis": basis}},
                }
                for basis, row in TABLE.items()
            ]
        }
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_state(layout, counts_of, both_paths):
    content, options = LAYOUTS[layout] if isinstance(LAYOUTS[layout], tuple) else (LAYOUTS[layout], {})
    counts = counts_of(content, **options)
    assert_allclose(state.fit(counts, "linear").rho, RHO, atol=1e-3)
    assert counts.has_shots == (layout not in ("expectation values, wide", "expectation values, json"))


@pytest.mark.parametrize("library", [pl, pd])
@pytest.mark.parametrize(
    "layout", ["two names", "plates", "expectation values", "by name", "ports", "a basis a column"]
)
def test_frames_are_tables(library, layout):
    content, options = LAYOUTS[layout] if isinstance(LAYOUTS[layout], tuple) else (LAYOUTS[layout], {})
    frame = library.read_csv(io.StringIO(content))
    assert_allclose(state.fit(state.read_counts(frame, **options), "linear").rho, RHO, atol=1e-3)


def test_frames_are_fitted_and_grouped():
    frame = pl.DataFrame(LONG, ["basis", "outcome", "count"], orient="row")
    assert_allclose(state.fit_many([frame], "linear")[0].rho, RHO, atol=1e-3)
    both = pl.concat(frame.with_columns(sample=pl.lit(name)) for name in "ab")
    assert [counts.total for counts in state.read_groups(both, "sample").values()] == [90_000] * 2


def test_plates_at_any_angle(counts_of):
    def jones(angle, retardance):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return turn @ np.diag([1, np.exp(1j * retardance)]) @ turn.T

    rows = np.random.default_rng(0).uniform(-90, 90, (40, 2, 2)).round(1)
    kets = [[(jones(q, np.pi / 2) @ jones(h, np.pi))[1].conj() for h, q in np.radians(row)] for row in rows]
    lines = ([*row.ravel(), count(*pair)] for row, pair in zip(rows, kets, strict=True))
    counts = counts_of(table("hwp1,qwp1,hwp2,qwp2,coincidences", lines), plates="hwp,qwp,V")
    assert_allclose(state.fit(counts, "linear").rho, RHO, atol=2e-3)
    assert "meet the HWP, the QWP, and a polariser that passes V" in " ".join(counts.notes)


@pytest.mark.parametrize(
    ("content", "options", "bloch"),
    [
        ("basis,+,-\nX,75,25\nY,90,10\nZ,40,60\n", {}, [0.5, 0.8, -0.2]),
        ("basis,H,V\nDA,75,25\nRL,90,10\nHV,40,60\n", {}, [0.5, 0.8, -0.2]),
        (
            "Serial: ;1\nTime ; Normalized s 1 ; Normalized s 2 ; Normalized s 3\n10:00:01;-0.2;0.5;0.8;\n",
            {},
            [0.5, 0.8, -0.2],
        ),
        ("S0,S1,S2,S3\n20,-4,10,16\n", {"circular": "-i"}, [0.5, -0.8, -0.2]),
        ("S1,S2,S3\n0.5,0.8,-0.2\n", {"columns": "X=S1,Y=S2,Z=S3"}, [0.5, 0.8, -0.2]),
        ('{"X": 0.5, "Y": 0.8, "Z": -0.2}', {}, [0.5, 0.8, -0.2]),
    ],
)
def test_one_qubit(content, options, bloch, counts_of):
    observed = counts_of(content, **options).observed
    assert_allclose(observed @ [1, -1] / observed.sum(axis=1), bloch)


def test_expectation_values_have_the_error_bars_of_their_shots(counts_of):
    for counts in counts_of(LAYOUTS["expectation values"]), counts_of(json.dumps(VALUES), shots=10_000):
        found = state.fit(counts, "mle").expect("XX")
        assert found.high - found.low == pytest.approx(2 * 1.96 / 100, rel=0.15)


@pytest.mark.parametrize(
    ("name", "role"), [("T (ms)", "exposure"), ("dt_ms", "exposure"), ("T", "exposure (ms)")]
)
def test_a_named_column_keeps_its_unit(name, role, rows_of):
    assert rows_of(f"setting,counts,{name}\nH,5,500\n", columns={role: name}).exposure.tolist() == [0.5]


def test_a_table_that_is_not_understood_shows_its_columns(counts_of):
    content = projectors("began,C1,remark,C2", lambda setting: ["today", 5, setting])
    with pytest.raises(InputError, match=r"(?s)3 +'remark' +'HH'.*--columns 'setting=remark,count=\?'"):
        counts_of(content)
    with pytest.raises(InputError, match="no column 'remrk'"):
        counts_of(content, columns="setting=remrk,count=C1")


def test_sweeps_of_unlabelled_counts_repeat_their_order(rows_of):
    rows = rows_of('{"0": 1}\n{"0": 2}\n{"1": 3}\n{"1": 4}\n', bases="X,Z")
    assert (rows.basis.tolist(), rows.count.tolist()) == ([0, 2, 0, 2], [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (LAYOUTS["counters"][0], {}, "--bases"),
        (LAYOUTS["counters"][0], {"bases": "XX,YY"}, "9 sets of counts, and bases lists 2"),
        (LAYOUTS["bare column"][0], {}, "--bases"),
        (LAYOUTS["ports"], PAULI, "names its own settings"),
        (LAYOUTS["ports"], {"columns": "cout=HH"}, "no role 'cout'"),
        (LAYOUTS["ports"], {"columns": "count"}, "Give each role once"),
        (LAYOUTS["plates"], {"plates": "hwp"}, "List what the light meets"),
        (projectors("hwp1,qwp1,hwp2,qwp2,cc", angles(QWP_FIRST, np.pi / 180)), {}, "radians"),
        ("basis,HH,HV,VH,VV\nHV,1,2,3,4\nDA,1,2,3,4\n", {}, "ambiguous whether 'HV'"),
        (",H,V,D\nH,1,2,3\nV,1,x,3\n", {}, "line 3: .*'x'"),
        ("basis,counts\nX,{'0': 1}\nZ,{'0': -1}\n", {}, "line 3: .*negative"),
        ("pauli,expectation\nXX,0.5\nZZ,950\n", {}, r"line 3: .*outside \[-1, 1\]"),
        ("pauli,expectation\nXXXXXX,0.5\n", {}, "limit of 5"),
        ("basis_q1,basis_q0,00,01,10,11\nX,Z,1,2,3,4\n", {}, r"ambiguous.*basis=basis_q0\+basis_q1"),
        ("basis,a,b\nXX,0,1\nXX,1,\n", {"columns": "outcome=a+b"}, "line 3: .*empty"),
        ("HH,HV,VH,VV\n1,2,3,4\n", {}, "--bases"),
        ("basis,outcome,n\nX,1,5\nX,-1,5\nZ,0,5\n", {}, r"line 4: .*not \+1 or -1"),
        ("Bell XX: {'00': 5}\nProduct XX: {'00': 5}\n", {}, "no header"),
        ("a,a,b\nH,V,5\n", {"columns": "setting=a,count=b"}, "Give its place"),
        ("## Columns = 0 count, 1 count\n{} 1 99\nGx 48 52\n", {}, "pyGSTi"),
        ("{'Z': {'0': __import__('os').getpid()}}", {}, "not valid JSON"),
        (json.dumps({"results": [{"data": {"statevector": [1, 0]}, "header": {"name": "Z"}}]}), {}, "Qiskit"),
    ],
    ids=range(22),
)
def test_refusals(content, options, cause, counts_of):
    with pytest.raises(InputError, match=cause):
        counts_of(content, **options)


@pytest.mark.parametrize("form", ["wide", "long"])
def test_a_cut_last_line_is_left_out(form, counts_of):
    whole = (wide("basis,00,01,10,11") if form == "wide" else table("basis,outcome,count", LONG)).strip()
    assert (counts_of(whole).total, counts_of(whole).notes) == (90_000, ())
    cut = counts_of(whole[:-1])
    assert cut.total == 80_000
    assert "9,910 of the 10,000 shots" in cut.notes[0]
    with pytest.raises(InputError, match="may be cut short"):
        counts_of(whole[:-4])


def test_a_last_line_that_nothing_shows_to_be_whole_is_noted(counts_of):
    assert "no line end" in counts_of(projectors("setting,counts").strip()).notes[-1]


@pytest.mark.parametrize("content", ["time,basis,outcome\n2,{},{}\n", '{{"time": 2, "{}": {{"{}": 1}}}}\n'])
def test_a_stream_of_many_qubits_has_rows_of_digits(content):
    (rows,) = read_rows(io.StringIO(content.format("XYZI" * 25, "0110" * 25)))
    assert (rows.basis.tolist(), rows.outcome.tolist()) == ([[0, 1, 2, 3] * 25], [[0, 1, 1, 0] * 25])
    assert rows.time.tolist() == [2]


CALIBRATION = {"11": {"11": 90, "01": 6, "10": 4}, "00": {"00": 97, "01": 3}}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(list(CALIBRATION.values())),
        "\n".join(map(json.dumps, CALIBRATION.values())),
        "\n".join(str(Counter(row)) for row in CALIBRATION.values()),
        pformat(CALIBRATION),
        json.dumps([{"prepared": bits, "counts": row} for bits, row in CALIBRATION.items()]),
        json.dumps(
            {"results": [{"data": {"counts": row}, "header": {"name": "c"}} for row in CALIBRATION.values()]}
        ),
    ],
    ids=range(6),
)
def test_calibration_lists(content, tmp_path):
    (path := tmp_path / "calibration").write_text(content)
    assert read_readout(path) == CALIBRATION


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_readout, "prepared,00,01,1O,11\n00,97,1,2,0\n", "whether '1O' holds one"),
        (read_state, "real,imag\n#DIV/0!,0\n0,1\n1,0\n", "#DIV/0!"),
    ],
)
def test_a_damaged_cell_is_not_passed_over(read, content, cause, tmp_path):
    (path := tmp_path / "table.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read(path)


def test_as_many_shots_as_outcomes_are_not_taken_for_counts():
    counts = state.Counts.from_dict({"ZZZ": ["111"] * 7 + ["100"]})
    assert counts.observed.tolist() == [[0, 0, 0, 0, 1, 0, 0, 7]]


def test_a_calibration_may_be_of_many_qubits(tmp_path):
    counts = {"0" * 90: {"0" * 90: 9, "0" * 89 + "1": 1}, "1" * 90: {"1" * 90: 10}}
    (path := tmp_path / "calibration").write_text(json.dumps(counts))
    assert read_readout(path) == counts


def test_a_list_of_other_counts_is_no_calibration(tmp_path):
    (path := tmp_path / "calibration").write_text(json.dumps(list(TABLE.values())))
    with pytest.raises(InputError, match="which bits were prepared"):
        read_readout(path)
