"""One asymmetric complex state through every form: Bell states would hide a reversal or a conjugation."""

import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import state
from tests.oracles import dense

KET = np.kron([1, 0], [1, 1j]) / np.sqrt(2)
RHO = np.outer(KET, KET.conj())
BASES, OUTCOMES = dense.words("XYZ", 2), dense.words("01", 2)
TABLE = (1000 * dense.probabilities(RHO, BASES)).round().astype(int).tolist()
NESTED = {basis: dict(zip(OUTCOMES, row, strict=True)) for basis, row in zip(BASES, TABLE, strict=True)}
LONG = [(basis, outcome, count) for basis in BASES for outcome, count in NESTED[basis].items()]
LETTERS = {"X": "DA", "Y": "RL", "Z": "HV"}
PROJECTORS = {LETTERS[b[0]][int(o[0])] + LETTERS[b[1]][int(o[1])]: count for b, o, count in LONG}
STATES = {"H": [1, 0], "V": [0, 1], "D": [1, 1], "A": [1, -1], "R": [1, 1j], "L": [1, -1j]}
ONE_DETECTOR = [[1, 0, 0, n, *STATES[a], *STATES[b]] for (a, b), n in PROJECTORS.items()]
TWO_DETECTORS = [
    [1, 0, 0, 0, 0, *row, *STATES[LETTERS[a][0]], *STATES[LETTERS[b][0]]]
    for (a, b), row in zip(BASES, TABLE, strict=True)
]


def csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def lines(values):
    return "\n".join(map(json.dumps, values))


FORMS = {
    "long": csv("basis,outcome,count", LONG),
    "long, no header": csv("", LONG),
    "shots": csv("basis,outcome", [(b, o) for b, o, n in LONG for _ in range(n // 250)]),
    "timed": csv("time,basis,outcome,count", [(t, *row) for t, row in enumerate(LONG)]),
    "zeros dropped": csv("basis,outcome,count", [(b, int(o), n) for b, o, n in LONG]),
    "hex": csv("basis,outcome,count", [(b, hex(int(o, 2)), n) for b, o, n in LONG]),
    "probabilities": csv("basis,outcome,probability", [(b, o, n / 1000) for b, o, n in LONG]),
    "wide": csv("basis,00,01,10,11", [(b, *NESTED[b].values()) for b in BASES]),
    "wide, from pandas": csv(",00,01,10,11", [(b, *NESTED[b].values()) for b in BASES]),
    "projectors, from pandas": csv(",counts", PROJECTORS.items()),
    "wide, reversed": csv("11,10,01,00,basis", [(*reversed(NESTED[b].values()), b) for b in BASES]),
    "wide, numbered": csv("basis,0,1,2,3", [(b, *NESTED[b].values()) for b in BASES]),
    "wide, named": csv("basis,n_00,n_01,n_10,n_11,total", [(b, *NESTED[b].values(), 1000) for b in BASES]),
    "wide, signs": csv("basis,++,+-,-+,--", [(b, *NESTED[b].values()) for b in BASES]),
    "projectors": csv("setting,coincidences", PROJECTORS.items()),
    "projectors, as states": csv("State,Counts", [(f"|{s}>", n) for s, n in PROJECTORS.items()]),
    "projectors, no header": csv("", PROJECTORS.items()),
    "json": json.dumps(NESTED),
    "json, indented": json.dumps(NESTED, indent=2),
    "json, lists": json.dumps(dict(zip(BASES, TABLE, strict=True))),
    "json, wrapped": json.dumps({"a": 1, "shots": 1000, "counts": NESTED}),
    "json, metadata": json.dumps({"qubits": [0, 1], "id": 7, "device": {"name": "a"}, **NESTED}),
    "json, projectors": json.dumps({"id": 7, "comment": "a"} | PROJECTORS),
    "json, records": json.dumps([{"basis": b, "outcome": o, "count": n} for b, o, n in LONG], indent=1),
    "json lines": lines({b: NESTED[b]} for b in BASES),
    "json lines, timed": lines({"time": t, b: NESTED[b]} for t, b in enumerate(BASES)),
    "json lines, tables": lines({"basis": list(b), "counts": NESTED[b]} for b in BASES),
    "json lines, bits": lines({"basis": b, "outcome": list(map(int, o)), "count": n} for b, o, n in LONG),
    "json lines, projectors": lines({"setting": s, "coincidences": n} for s, n in PROJECTORS.items()),
    "kwiat": f"tomo_input = np.array({ONE_DETECTOR})",
    "kwiat, two detectors": f"conf.NQubits=2;\nconf.NDetectors=2;\ntomo_input={TWO_DETECTORS};",
    "kwiat, table": csv("", ONE_DETECTOR).replace("j", "i"),
    "kwiat, json": json.dumps(
        {
            "n_qubits": 2,
            "measurement_states": {name: list(map(str, ket)) for name, ket in STATES.items()},
            "data": [{"basis": list(s), "counts": [0, 0, n]} for s, n in PROJECTORS.items()],
        }
    ),
}


def inverted(counts):
    """Solve for the state by least squares, apart from the fitters."""
    paulis = [dense.pauli_matrix(label).astype(complex) for label in dense.words("IXYZ", counts.qubits)]
    weight = 1 if counts.exposure is None else counts.exposure
    design = np.array([(weight * counts.measurement.probabilities(pauli)).ravel() for pauli in paulis])
    rho = np.tensordot(np.linalg.lstsq(design.T, counts.observed.ravel())[0], paulis, 1)
    return rho / np.trace(rho)


@pytest.mark.parametrize("form", FORMS)
def test_state_is_neither_reversed_nor_conjugated(form, counts_of, both_paths):
    assert_allclose(inverted(counts_of(FORMS[form])), RHO, atol=1e-12)


@pytest.mark.parametrize("form", ["projectors", "json, projectors"])
def test_other_sign_of_r_conjugates_and_is_stated(form, counts_of):
    counts = counts_of(FORMS[form], circular="-i")
    assert_allclose(inverted(counts), RHO.conj(), atol=1e-12)
    assert counts.notes[0] == "R = (H-iV)/√2"


def test_constructors_agree():
    effects = dense.effects(BASES).reshape(-1, 4, 4)
    kets = [np.exp(0.7j) * np.kron(STATES[a], STATES[b]) for a, b in itertools.product("HVDARL", repeat=2)]
    kets /= np.linalg.norm(kets, axis=1, keepdims=True)
    for counts in [
        state.Counts.from_dict(NESTED),
        state.Counts.from_table(BASES[::-1], TABLE[::-1]),
        state.Counts.from_projectors(PROJECTORS, list(PROJECTORS.values())),
        state.Counts.from_effects(effects, np.ravel(TABLE)),
        state.Counts.from_effects(kets, abs(kets @ KET.conj()) ** 2),
    ]:
        assert_allclose(inverted(counts), RHO, atol=1e-12)


@pytest.mark.parametrize(
    ("path", "circular", "target", "fidelity", "purity"),
    [
        ("james2001/counts.csv", "-i", "bell", 0.9597, 0.9321),
        ("kwiat_two_detector/bell_psi_data.txt", "+i", "psi+", 0.7971, 0.7383),
        ("spdc_36_csv/counts.csv", "+i", "bell", 0.9959, 0.9937),
    ],
)
def test_measured_files_give_their_references(real_data, path, circular, target, fidelity, purity):
    rho = state.fit(state.read_counts(real_data / path, circular=circular), method="mle").rho
    assert state.fidelity(rho, state.named_state(target)) == pytest.approx(fidelity, abs=0.003)
    assert state.purity(rho) == pytest.approx(purity, abs=0.003)


def test_measured_ions_and_sweep_are_read_whole(real_data, rows_of):
    assert (state.read_counts(real_data / "ions_3q_h5/a1.csv").observed.sum(axis=1) == [200] * 27).all()
    log = json.loads((real_data / "photon_sweep_json/CaseEv4test.json").read_text())["Data"]
    rows = rows_of((real_data / "photon_sweep_json/sweep.csv").read_bytes())
    assert rows.count.tolist() == [row[14] for row in log]
