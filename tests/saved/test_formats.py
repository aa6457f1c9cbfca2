"""Files that each format version wrote must go on opening, whole. Never regenerate them: add a folder."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import loader, recommend, state
from ketlearn.io.archive import VERSION
from ketlearn.loader import images

HERE = Path(__file__).parent


def of_fit(path):
    fit = state.load(path)
    return [*fit.rho.view(float).ravel(), fit.gap, *fit.counts.observed.ravel(), *fit.expected.ravel()]


def of_tracker(path):
    tracker = state.load(path)
    return [tracker.updates, tracker.shots, tracker.time, *tracker.rho.view(float).ravel().round(2)]


def of_learner(path):
    learner = state.load(path)
    learner.update(np.diag([1, 0]), 1)
    return [learner.rounds, *learner.rho.view(float).ravel()]


def of_loader(path):
    model = loader.load(path)
    return [model.gates, model.kl, *model.grid, *model.probabilities]


def of_images(path):
    return images.load(path).draw("tall", 1, seed=0).ravel().tolist()


def of_recommender(path):
    model = recommend.load(path)
    return [number for item, score in model.top("007", n=3) for number in (int(item), score)]


READERS = {
    reader.__name__[3:]: reader
    for reader in (of_fit, of_tracker, of_learner, of_loader, of_images, of_recommender)
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_it_opens_with_what_it_held(version, name):
    expected = json.loads((HERE / str(version) / "expected.json").read_text())[name]
    assert_allclose(READERS[name](HERE / str(version) / f"{name}.npz"), expected, rtol=1e-4, atol=1e-4)
