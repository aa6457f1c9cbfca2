from pathlib import Path

import pytest

from ketlearn import state


@pytest.fixture(scope="session")
def james_file():
    return Path(__file__).parents[2] / "examples" / "james2001.csv"


@pytest.fixture(scope="session")
def james(james_file):
    """A fit whose model is rejected."""
    return state.fit(state.read_counts(james_file, circular="-i"), "mle")


@pytest.fixture(scope="session")
def sound():
    """A fit of |0> (x) |+i>, which shows a transpose or a swap of the qubits."""
    return state.fit(state.simulate("0+i", 2000, noise=0.05, seed=1), "mle")
