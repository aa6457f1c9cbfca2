"""Rows that name the state that was put into a gate."""

import json

import numpy as np
import pytest

from ketlearn import InputError
from ketlearn.state.read import read_rows
from ketlearn.state.records import Records

COUNTS = {"00": {"ZZ": {"00": 9, "01": 1}}, "--": {"XX": {"00": 2, "01": 8}}}
FLAT = [(p, b, o, n) for p, bases in COUNTS.items() for b, row in bases.items() for o, n in row.items()]
FORMS = {
    "long": "preparation,basis,outcome,count\n" + "".join(f"{p},{b},{o},{n}\n" for p, b, o, n in FLAT),
    "wide": 'Input state;basis;00;01\n="00";ZZ;9;1\n--;XX;2;8\n',
    "named state": "state,basis,00,01\n00,ZZ,9,1\n--,XX,2,8\n",
    "projectors": "prep,setting,coincidences\n00,HH,9\n00,HV,1\n--,DD,2\n--,DA,8\n",
    "nested": json.dumps(COUNTS),
    "wrapped": json.dumps({"gate": "cz", "counts": COUNTS}),
    "records": json.dumps([{"input": p, "basis": b, "outcome": o, "count": n} for p, b, o, n in FLAT]),
    "lines": "\n".join(json.dumps({"prep": p, "counts": bases}) for p, bases in COUNTS.items()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_row_has_its_preparation(form, rows_of):
    rows = rows_of(FORMS[form], prepared=True)
    assert rows.preparation.tolist() == ["00", "00", "--", "--"]
    assert (rows.basis.tolist(), rows.outcome.tolist()) == ([8, 8, 0, 0], [0, 1, 0, 1])
    assert rows.count.tolist() == [9, 1, 2, 8]


def test_polarisations_name_inputs_and_projectors(rows_of):
    rows = rows_of('{"R": {"H": 5, "V": 4}, "H": {"H": 9, "V": 0}}', prepared=True)
    assert (rows.preparation.tolist(), rows.count.tolist()) == (list("RRHH"), [5, 4, 9, 0])


def test_a_column_that_follows_the_input_labels_no_other_gate(rows_of):
    lines = [f"{k},{k // 3},{'01+'[k // 3]},{'XYZ'[k % 3]},5,5\n" for k in range(9)]
    rows = rows_of("time,pulse,input,basis,0,1\n" + "".join(lines), prepared=True)
    assert rows.time.tolist() == np.arange(9).repeat(2).tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("basis,0,1\nZ,1,1\n", "preparation=NAME"),
        ("input,prep,basis,0,1\n0,1,Z,1,1\n", "ambiguous"),
        ("input,basis,0,1\n0,Z,1,1\n,X,1,1\n", "no 'input'"),
        ("gate,input,basis,0,1\n" + "".join(f"{g},0,{b},1,1\n" for g in "ab" for b in "XYZ"), "--by gate"),
    ],
)
def test_refusals(content, cause, rows_of):
    with pytest.raises(InputError, match=cause):
        rows_of(content, prepared=True)


def test_a_real_ion(real_data):
    rows = Records.join(read_rows(real_data.parent / "process/ion_rx/counts.csv", prepared=True))
    assert rows.preparation[::6].tolist() == ["0", "1", "L", "+"]
    assert rows.count.sum() == 120_000
