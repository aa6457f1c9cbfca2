import pickle

import numpy as np
import pytest

from ketlearn import InputError, state
from ketlearn.state import Counts

KETS = np.random.default_rng(0).normal(size=(20, 4, 2)) @ [1, 1j]
CALIBRATION = {"00": {"00": 95, "01": 3, "10": 2}, "11": {"11": 90, "01": 4, "10": 6}}
FITS = {
    "bases": lambda: state.fit(
        state.simulate("bell", seed=0), readout=CALIBRATION, efficiency=[1, 0.9, 0.9, 1], seed=4
    ),
    "kets": lambda: state.fit(Counts.from_effects(KETS, np.arange(20) + 50, accidentals=3), "mle"),
    "effects": lambda: state.fit(
        Counts.from_effects(KETS[:, :, None] * KETS[:, None].conj(), np.arange(20)), "linear"
    ),
    "projectors": lambda: state.fit(
        Counts.from_projectors(["HH", "HV", "VH", "VV"], [9, 2, 3, 8], exposure=2)
    ),
}


def figures(fit):
    return (
        fit.rho.tolist(),
        fit.method,
        fit.gap,
        fit.counts.notes,
        fit.p_value,
        fit.fidelity("bell"),
        fit.purity,
    )


@pytest.mark.parametrize("name", FITS)
def test_a_saved_fit_comes_back_whole(name, tmp_path):
    fit = FITS[name]()
    fit.save(tmp_path / "fit")
    assert figures(state.load(tmp_path / "fit")) == figures(fit)


@pytest.mark.parametrize(
    "change",
    [{"bases": np.arange(9) + 5}, {"observed": np.ones(3)}, {"rho": np.eye(2)}, {"readout": np.eye(5)}],
)
def test_a_file_with_misfitting_parts_is_refused(change, tmp_path):
    FITS["bases"]().save(tmp_path / "fit.npz")
    with np.load(tmp_path / "fit.npz") as parts:
        np.savez(tmp_path / "other.npz", **dict(parts) | change)
    with pytest.raises(InputError):
        state.load(tmp_path / "other.npz")


def test_a_fit_crosses_to_another_process_with_its_error_bars():
    fit = state.fit(state.simulate("ghz", qubits=4, noise=0.1, bases=["XXXX", "ZZZZ"], seed=0))
    assert pickle.loads(pickle.dumps(fit)).expect("YYXX") == fit.expect("YYXX")
