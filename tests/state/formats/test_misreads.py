"""Files in the manner of labs, each of which has a tempting wrong reading."""

from itertools import product

import numpy as np
import pytest

from ketlearn import InputError, recommend, state
from ketlearn.state.read import read_readout


@pytest.fixture
def cases(real_data):
    return real_data.parents[1] / "cases"


def fidelity(counts, target):
    return state.fit(counts, "mle").fidelity(target).value


@pytest.mark.parametrize(
    ("name", "options", "target", "expected"),
    [
        ("singles_as_rates.csv", {}, "bell", 0.985),
        ("accidentals_as_rates.csv", {}, "bell", 0.96),
        ("mean_rates.csv", {}, "bell", 0.97),
        ("reversed_bits.json", {"bits": [0, 1]}, "0R", 0.967),
        ("reversed_bits_probabilities.json", {"bits": [0, 1]}, "0R", 0.967),
    ],
)
def test_the_right_fidelity(name, options, target, expected, cases):
    assert fidelity(state.read_counts(cases / name, **options), target) == pytest.approx(expected, abs=0.005)


def test_what_is_missing_is_asked_for(cases):
    assert "give the coincidence window" in " ".join(state.read_counts(cases / "singles_no_window.csv").notes)
    assert not state.read_counts(cases / "mean_rates.csv").has_shots
    assert state.read_counts(cases / "mean_rates_as_totals.csv").has_shots


@pytest.mark.parametrize(
    ("name", "by", "targets"),
    [
        ("two_states.csv", "state", ["bell", "psi-"]),
        ("two_inputs.csv", "input", ["+", "R"]),
        ("two_devices.json", "device", ["bell", "psi-"]),
    ],
)
def test_two_states_give_two_results(name, by, targets, cases):
    with pytest.raises(InputError, match=f"--by {by} "):
        state.read_counts(cases / name)
    assert min(map(fidelity, state.read_groups(cases / name, by).values(), targets)) > 0.95


@pytest.mark.parametrize(
    ("read", "name", "cause"),
    [
        (state.read_counts, "parity_counts.csv", "parities"),
        (state.read_counts, "shot_bits.csv", "a bit each"),
        (recommend.read_ratings, "indexed_ratings.csv", "ambiguous"),
        (recommend.read_titles, "titles_cp1250.csv", "--encoding"),
    ],
)
def test_refusals(read, name, cause, cases):
    with pytest.raises(InputError, match=cause):
        read(cases / name)


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        *[(name, {}, "0R") for name in ["spare_channels.csv", "basis_per_qubit.csv"]],
        *[(name, {}, "0R") for name in ["decimal_keys.json", "printed_dict.txt"]],
        *[(name, {"bases": "XYZ:2"}, "0R") for name in ["counter_lines.txt", "unlabelled_list.json"]],
        *[(name, {}, "bell") for name in ["expectations.csv", "expectations.json", "counts_per_second.csv"]],
        ("plus_minus.csv", {}, "R"),
        ("lab_own_names.csv", {"columns": "setting=remark,count=C1"}, "0R"),
        ("shot_bits.csv", {"columns": "outcome=c0+c1"}, "0R"),
    ],
)
def test_ordinary_files(name, options, target, cases):
    assert fidelity(state.read_counts(cases / name, **options), target) == pytest.approx(0.97, abs=0.03)


def test_other_ordinary_files(cases):
    long, wide = (state.read_counts(cases / name).observed for name in ("r_table.txt", "r_wide.csv"))
    assert long.tolist() == wide.tolist()
    assert state.read_counts(cases / "qutrit.csv").dims == (3,)
    assert state.fit(cases / "stokes_log.csv", "linear").expect("Z").value == pytest.approx(0.6, abs=0.01)
    assert list(read_readout(cases / "calibration_list.json")) == ["00", "11"]
    assert state.read_counts(cases / "log_cut.csv").total == 89 * 5000


def test_an_array_of_photon_counts_as_it_was_saved(real_data):
    folder = real_data / "photon_sweep_json"
    raw = state.read_counts(folder / "CaseEv4test.json", columns="count=15", bases="HVDARL:2")
    assert raw.observed.tolist() == state.read_counts(folder / "sweep.csv").observed.tolist()


@pytest.mark.parametrize(
    ("column", "target", "expected"),
    [("GHZ", "ghz", 0.9279), ("0state", "0000", 0.9664), ("+state", "++++", 0.962)],
)
def test_entangled_effects_of_a_device_as_they_were_saved(column, target, expected, real_data):
    levels, kets = np.eye(16), {}
    for meter, mask in [("Z", 0), *product("XY", range(1, 16))]:
        phase = {"Z": 0, "X": 1, "Y": 1j}[meter]
        setting = meter + f"{mask:04b}".replace("0", "I").replace("1", "X")
        kets[setting] = {
            f"{a:04b}{m}": levels[a] + (2 * m - 1) * phase * levels[a ^ mask]
            for a in range(16)
            for m in (0, 1)
        }
    path = real_data / "ibm_aachen_dqst" / "DQST_full_reconstruction_data.csv"
    counts = state.read_counts(path, columns={"setting": [1, 2], "count": column}, kets=kets)
    rho, ket = state.fit(counts, "mle").rho, state.named_state(target, 4)
    assert state.fidelity(rho, ket) == pytest.approx(expected, abs=5e-4)
