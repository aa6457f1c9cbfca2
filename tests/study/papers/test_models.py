"""The studies of the recommender and the qGAN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ketlearn import InputError, study
from ketlearn.study.papers.qgan_distributions import histogram


def write(path, header, rows):
    np.savetxt(path, rows, "%g", ",", header=header, comments="")
    return path


def test_raw_ratings_shrink_with_the_training_ratio_and_biases_mend_that(tmp_path, rng):
    values = 3 + rng.uniform(-1, 1, (150, 1)) + rng.uniform(-1, 1, 100)
    rows = np.column_stack([*np.indices(values.shape).reshape(2, -1), values.ravel()])
    settings = {
        "ratings": write(tmp_path / "r.csv", "user,item,rating", rows),
        "train": [0.5, 0.8],
        "rank": 1,
    }
    results = study.run("rating-error", settings, trials=2, workers=1)
    errors = results.tables["Mean absolute error"]
    # With zeros for the hidden ratings, the leading singular triplet is the matrix times the ratio.
    assert_allclose(errors["tang-raw"], values.mean() * (1 - errors["train"]), rtol=0.1)
    assert_allclose(errors["mean"], np.abs(values - values.mean()).mean(), rtol=0.03)
    assert errors.select("bias", "tang", "svd", "auto").to_numpy().max() < 0.12
    assert set(results.table["hidden_ratings"]) == {7500, 3000}
    assert len(results.figures) == 2


def test_ratings_without_values_are_refused(tmp_path):
    path = write(tmp_path / "r.csv", "user,item", [[1, 1], [1, 2], [2, 1]])
    with pytest.raises(InputError, match="no values"):
        study.run("rating-error", {"ratings": path})


@pytest.mark.parametrize(
    ("target", "cdf"),
    [
        ("log-normal", stats.lognorm(1, scale=np.e).cdf),
        ("triangular", stats.triang(2 / 7, 0, 7).cdf),
        ("bimodal", lambda x: stats.norm.cdf(x, 0.5, 1) + stats.norm.cdf(x, 3.5, 0.5)),
    ],
)
def test_the_targets(target, cdf, rng):
    exact = np.diff(cdf(np.arange(9) - 0.5))
    assert_allclose(histogram(target, 200_000, rng), exact / exact.sum(), atol=0.005)


def test_the_qgan_is_scored_at_its_last_step():
    settings = {"target": "triangular", "start": "uniform", "depth": 2, "steps": 400, "rate": 0.01}
    results = study.run("qgan-distributions", settings, trials=11, workers=1)
    data, learnt = results.arrays("data")[-1], results.arrays("learnt")[-1]
    last = results.table.row(-1, named=True)
    assert last["step"] == 400
    assert (last["ks"], last["kl"]) == pytest.approx(
        (np.abs((data - learnt).cumsum()).max(), stats.entropy(data, learnt))
    )
    before, after = (results.table.filter(step=step)["kl"] for step in (0, 400))
    assert (after / before).median() < 1 / 3  # a game swings, so one trial may end anywhere
    assert results.tables["After the last step"]["worst_kl"].item() == after.max()
    assert len(results.figures) == 3


def test_the_frames_approach_an_image_of_each_class(tmp_path):
    bars = np.zeros((2, 8, 8))
    bars[0, 2], bars[1, :, 5] = 255, 255
    header = "label," + ",".join(f"pixel{k}" for k in range(64))
    path = write(tmp_path / "bars.csv", header, np.column_stack([[0, 1], bars.reshape(2, -1)]))
    results = study.run(
        "qgan-mnist", {"images": path, "steps": 100, "paper_patience": 1}, trials=2, workers=1
    )
    for trial, frames in enumerate(results.arrays("frames", preset="tuned")):
        assert_allclose(frames[-1], bars[trial] / bars[trial].sum())
        distances = results.table.filter(preset="tuned", trial=trial)["tv"]
        assert_allclose(distances, np.abs(frames[:-1] - frames[-1]).sum((1, 2)) / 2, atol=1e-6)
        assert distances[-1] < 0.3 < 0.7 < distances[0]
    assert set(results.table.filter(preset="paper")["two_qubit_gates"]) == {60}
    assert len(results.figures) == 2
