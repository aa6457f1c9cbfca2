"""Temporary."""

from types import SimpleNamespace
from ketlearn.core.density import project
from ketlearn.state.batch.likelihood import Likelihood
from ketlearn.state.batch.linear import invert
from ketlearn.state.batch.mle import maximise


def fit(counts, method="auto"):
    likelihood = Likelihood(counts)
    if method == "linear":
        return SimpleNamespace(rho=project(invert(likelihood)))
    found = maximise(likelihood, 1e-3)
    return SimpleNamespace(rho=likelihood.state(found.whitened), gap=found.gap)
