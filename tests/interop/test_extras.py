import sys

import pytest

from ketlearn.interop import pennylane, qiskit


@pytest.mark.parametrize(("name", "bridge"), [("qiskit", qiskit), ("pennylane", pennylane)])
def test_a_missing_extra_gives_the_command_by_path(name, bridge, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install ".*[/\\].*\[{name}\]"'):
        bridge.density_matrix([1, 0])
