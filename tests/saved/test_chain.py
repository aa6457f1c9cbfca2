"""A chain that format version 2 wrote goes on opening, whole."""

from pathlib import Path

import pytest

from ketlearn import state


def test_it_opens_with_what_it_held():
    chain = state.load(Path(__file__).parent / "2" / "chain.npz")
    assert (chain.qubits, chain.bond, chain.shadow.shots, chain.problems) == (4, 3, 3000, {})
    assert chain.fidelity("cluster").value == pytest.approx(0.857, abs=0.002)
    assert chain.shadow.expect("Z0X1Z2").value == pytest.approx(0.853, abs=0.002)
