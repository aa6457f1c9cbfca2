import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError
from ketlearn.state import fit, read_counts, read_groups
from ketlearn.state.labels import KETS
from ketlearn.state.read import read_rows
from tests.oracles import dense

DATA = """tomo_input = np.array([
    [10, 100, 200, 300, 400, 1, 2, 3, 4, 1, 0, 0.7071, 0.7071j],  # ZY
    [20, 100, 200, 300, 400, 5, 6, 7, 8, 1, 1, (1+0j), 0]])
intensity = [1, 0.9]
"""
CROSSTALK = np.kron([[0.9, 0.1], [0.2, 0.8]], [[1, 0], [0.05, 0.95]])
CONF = f"""conf['NQubits'] = 2
conf["ndetectors"] = 2
conf['Crosstalk'] = {CROSSTALK.tolist()}
conf['Efficiency'] = [1, 0.5, 0.8, 0.4]
conf['Window'] = [1, 2, 3, 4]
conf['Method'] = 'MLE'
"""
EFFECTS = np.einsum("kl,blij->bkij", CROSSTALK, dense.effects(["ZY", "XZ"])).reshape(8, 4, 4)


@pytest.fixture
def read(tmp_path):
    def write_and_read(data=DATA, conf=CONF, name="run_conf.txt", **options):
        (tmp_path / "run_data.txt").write_text(data)
        (tmp_path / name).write_text(conf)
        return read_counts(tmp_path / "run_data.txt", **options)

    return write_and_read


@pytest.mark.parametrize("name", ["run_conf.txt", "conf.txt", "CONF.TXT"])
def test_whole_apparatus(read, name):
    counts = read(name=name)
    assert_allclose(counts.measurement.effects, EFFECTS, atol=1e-12)
    assert_allclose(counts.exposure, np.kron([10, 18], [1, 0.5, 0.8, 0.4]))
    # The tool pairs the detectors 1-2, 1-4, 3-2 and 3-4.
    pairs = np.array([100 * 200, 100 * 400, 300 * 200, 300 * 400]) * [1e-9, 2e-9, 3e-9, 4e-9]
    assert_allclose(counts.accidentals, np.kron([1 / 10, 1 / 20], pairs))
    assert f"Settings are from {name}" in counts.notes


def test_conf_elsewhere_or_in_the_data(read, tmp_path):
    assert read(name="other.txt").accidentals is None
    assert "No conf file was found, so the detectors are taken as ideal" in read(name="other.txt").notes
    (tmp_path / "named.txt").write_text(CONF)
    assert read_counts(tmp_path / "run_data.txt", conf=tmp_path / "named.txt").accidentals is not None
    assert read(DATA + CONF, conf="conf['NQubits'] = 1").accidentals is not None


def test_accidentals_can_be_turned_off(read):
    assert read(conf=CONF + "conf['DoAccidentalCorrection'] = 'no'").accidentals is None


def test_time_that_is_also_in_the_intensity_counts_once(read):
    assert_allclose(read(DATA.replace("0.9]", "2]"), conf="").exposure, [10] * 4 + [20] * 4)


@pytest.mark.parametrize("form", ["script", "json"])
@pytest.mark.parametrize("wander", [0.005, 0.05])
@pytest.mark.parametrize("with_time", [True, False])
def test_the_time_counts_once_whether_or_not_the_intensity_has_it(form, wander, with_time, read, rng):
    ket, settings = np.kron([1, 0], [1, 1j]) / 2**0.5, dense.words("HVDARL", 2)
    kets = dict(zip("DARLHV", KETS.reshape(6, 2), strict=True))
    seconds, power = rng.choice([5, 10, 20], 36), 40 * (1 + wander * rng.uniform(-1, 1, 36))
    chances = np.array([abs(np.vdot(np.kron(kets[a], kets[b]), ket)) ** 2 for a, b in settings])
    counts, intensity = rng.poisson(50 * seconds * power * chances), power * seconds**with_time
    rows = list(zip(settings, seconds.tolist(), counts.tolist(), intensity.tolist(), strict=True))
    table = [[t, 0, 0, n, *kets[a].tolist(), *kets[b].tolist()] for (a, b), t, n, _ in rows]
    entries = [
        {"basis": list(s), "counts": [0, 0, n], "integration_time": t, "relative_intensity": i}
        for s, t, n, i in rows
    ]
    script = f"tomo_input = {table}\nintensity = {intensity.tolist()}"
    found = read(script if form == "script" else json.dumps({"n_qubits": 2, "data": entries}), "")
    assert_allclose(found.exposure / found.exposure[0], seconds * power / (seconds * power)[0])
    assert fit(found, "mle").fidelity("0R").value > 0.998
    assert ("follows the times" if with_time else "time × the intensity") in " ".join(found.notes)


def test_the_notes_name_each_correction_and_idle_singles(read):
    notes = " ".join(read().notes)
    assert all(word in notes for word in ("crosstalk", "efficiency", "intensity", "and the window"))
    assert "singles are not used" not in notes
    assert "give the coincidence window" in " ".join(read(conf="").notes)


def test_a_key_of_the_json_form_may_label_states(tmp_path):
    entries = [
        {"basis": [letter], "counts": [n], "crystal": crystal}
        for crystal, n in [("old", 5), ("new", 7)]
        for letter in "HVDR"
    ]
    (path := tmp_path / "data.json").write_text(json.dumps({"n_qubits": 1, "data": entries}))
    with pytest.raises(InputError, match="--by crystal"):
        read_counts(path)
    assert {label: c.total for label, c in read_groups(path, "crystal").items()} == {"old": 20, "new": 28}


def test_means_in_the_tools_format_have_no_error_bars_but_can_be_tracked(real_data):
    path = real_data / "spdc_36_csv/counts.csv"
    counts, (rows,) = read_counts(path), read_rows(path)
    assert (counts.has_shots, rows.has_shots) == (False, None)
    assert "Error bars need the totals" in counts.notes[-1]
    assert "only a guide" in rows.notes[-1]


def test_unused_settings_may_have_any_size(read):
    conf = f"conf['Crosstalk'] = {np.eye(4).tolist()}\nconf['Window'] = 0\nconf['Efficiency'] = [1,1,1,1]"
    counts = read("tomo_input = [[1,0,5,1,0],[1,0,3,1,1j]]", conf)
    assert_allclose(counts.measurement.kets, [[1, 0], [0.5**0.5, 0.5**0.5 * 1j]])


def test_json_form_with_two_detectors(read):
    settings = {"HR": [0, 2], "HL": [0, 3], "VR": [1, 2], "VL": [1, 3]}
    document = {
        "n_qubits": 2,
        "n_detectors_per_qubit": 2,
        "crosstalk": [[[0.9, 0.1], [0.2, 0.8]], [[1, 0], [0.05, 0.95]]],
        "relative_efficiency": np.arange(16).reshape(4, 4).tolist(),
        "coincidence_window": [2],
        "data": [
            {"basis": list(s), "counts": [100, 300, 7], "integration_time": 10, "detectors_used": used}
            for s, used in settings.items()
        ],
    }
    counts = read(json.dumps(document), "do_accidental_correction = true\nmethod = 'MLE'", "conf.toml")
    assert_allclose(counts.measurement.effects, EFFECTS[:4], atol=1e-12)
    assert_allclose(counts.exposure, [20, 30, 60, 70])
    assert_allclose(counts.accidentals, [100 * 300 * 2e-9 / 10] * 4)


def test_nothing_is_executed(read, tmp_path):
    with pytest.raises(InputError, match="line 1"):
        read(f"tomo_input = open({str(tmp_path / 'made')!r}, 'w')")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("data", "conf", "cause"),
    [
        (DATA.replace("5, 6", "-5, 6"), CONF, "data.txt, line 3: in row 2.*negative"),
        (DATA.replace("5, 6", "nan, 6"), CONF, "line 3: in row 2.*nan"),
        (DATA.replace("5, 6", "6"), CONF, "line 3: in row 2, it has 12"),
        (DATA.replace("1, 1, (", "0, 0, ("), CONF, "line 3: .*ket is zero"),
        (DATA[:110], CONF, "brackets"),
        (DATA + DATA, CONF, "twice"),
        (DATA.replace("0.9]", "0.9, 1]"), CONF, "intensity needs 2"),
        ("tomo_input = [[1, 2, 3]]", "", "3 entries"),
        (CONF, "", "Give the data file"),
        (DATA, CONF.replace("= 2", "= 1"), "conf.txt, line 1: nqubits is 1"),
        (DATA, CONF.replace("Efficiency", "Efficency"), "line 4: 'Efficency'"),
        (DATA, "conf['Crosstalk'] = [[1, 0.1], [0, 1]]", "4x4"),
        ('{"n_qubits": 1, "data": [{"basis": ["Q"], "counts": [1]}]}', "", "'Q'"),
    ],
    ids=range(13),
)
def test_faults_are_named(read, data, conf, cause):
    with pytest.raises(InputError, match=cause):
        read(data, conf)
