"""The published reference values of six measured data sets."""

import ast
import csv

import h5py
import numpy as np
import pytest

from ketlearn import state
from ketlearn.state import Counts
from tests.oracles import dense

CLOSE = 5e-4


@pytest.mark.parametrize(
    ("file", "circular", "target", "expected"),
    [
        ("james2001/counts.csv", "-i", "bell", [0.9597, 0.9321, 0.9209]),
        ("kwiat_two_detector/bell_psi_data.txt", "+i", "psi+", [0.7971, 0.7383, 0.7079]),
        ("spdc_36_csv/counts.csv", "+i", "bell", [0.9959, 0.9937]),
    ],
)
def test_photon_pairs(real_data, file, circular, target, expected):
    fit = state.fit(state.read_counts(real_data / file, circular=circular), "mle")
    found = [fit.fidelity(target).value, fit.purity.value, fit.concurrence.value]
    assert found[: len(expected)] == pytest.approx(expected, abs=CLOSE)


def test_the_sweep(real_data):
    angles = "55.0 56.7 58.3 60.3 62.5 64.5 66.9 68.6 70.7 72.8 74.4 75.8 77.8 80.0 82.3 83.9 85.9 88.1"
    with (real_data / "photon_sweep_json/sweep.csv").open() as stream:
        tomograms = np.array(list(csv.reader(stream))[1:]).reshape(18, 36, 2)
    for rows, angle in zip(tomograms, angles.split(), strict=True):
        rho = state.fit(Counts.from_projectors(rows[:, 0], rows[:, 1].astype(float)), "mle").rho
        assert np.degrees(np.arccos(np.sqrt(rho[:2, :2].trace().real))) == pytest.approx(
            float(angle), abs=0.1
        )


def test_three_ions(real_data):
    assert state.fit(real_data / "ions_3q_h5/a1.csv", "mle").purity.value == pytest.approx(0.8805, abs=CLOSE)
    with h5py.File(real_data / "ions_3q_h5/three_qubit_tomograms.h5") as file:
        for name, purity in [("ions_024", 0.2523), ("ions_531", 0.2545)]:
            fits = [state.fit(Counts.from_table(dense.words("XYZ", 3), table), "mle") for table in file[name]]
            mixture = np.tensordot([0.94 / 8] * 8 + [0.03] * 2, [fit.rho for fit in fits], 1)
            assert state.purity(mixture) == pytest.approx(purity, abs=CLOSE)


@pytest.mark.parametrize(
    ("column", "target", "expected"), [(2, "ghz", 0.9279), (3, "0000", 0.9664), (4, "++++", 0.9620)]
)
def test_entangled_effects_on_four_qubits(real_data, column, target, expected):
    unit, kets, observed = np.eye(16), [], []
    with (real_data / "ibm_aachen_dqst/DQST_full_reconstruction_data.csv").open() as stream:
        for row in list(csv.reader(stream))[1:]:
            mask = int(row[1].replace("I", "0").replace("X", "1"), 2)
            for key, count in ast.literal_eval(row[column]).items():
                bits, phase = int(key[:4], 2), {"X": 1, "Y": 1j, "Z": 0}[row[0]] * (2 * int(key[4]) - 1)
                kets.append((unit[bits] + phase * unit[bits ^ mask]) / (2 if phase else np.sqrt(2)))
                observed.append(count)
    fit = state.fit(Counts.from_effects(kets, observed), "mle")
    assert fit.fidelity(target).value == pytest.approx(expected, abs=CLOSE)
