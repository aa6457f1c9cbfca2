import os
import subprocess
import sys

import pytest

KERNEL = "from ketlearn.core.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_cached_kernel_expires_when_its_callee_changes(tmp_path):
    (tmp_path / "caller.py").write_text(KERNEL.format("from callee import inner", "outer", "inner()"))
    for value in (1, 222):
        (tmp_path / "callee.py").write_text(KERNEL.format("", "inner", value))
        command = [sys.executable, "-c", "import caller; print(caller.outer())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value


@pytest.mark.skipif(sys.platform == "win32", reason="its cache folder does not follow HOME")
def test_a_kernel_runs_where_nothing_can_be_written(tmp_path):
    (tmp_path / "alone.py").write_text(KERNEL.format("", "seven", 7))
    (blocked := tmp_path / "__pycache__").touch()  # a file in a folder's place stops even root
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    source = "import alone, ketlearn.core.jit as jit; print(alone.seven(), jit.Compiles.kept)"
    printed = subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path, env=os.environ | folders)
    assert printed.split() == [b"7", b"False"]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_kernel_runs_when_the_disk_is_full(tmp_path):
    (tmp_path / "alone.py").write_text(KERNEL.format("", "seven", 7))
    source = "import alone, resource as r; r.setrlimit(r.RLIMIT_FSIZE, (10, 10)); print(alone.seven())"
    assert int(subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path)) == 7


ROUNDING = """
import numpy as np
from ketlearn.state.online.rules import new_workspace, nearest_state
matrix, rho = np.random.default_rng(0).normal(size=(16, 32)).view(complex), np.zeros((16, 16), complex)
nearest_state((matrix + matrix.conj().T) / 50, rho, new_workspace(16))
print(rho.tobytes().hex(), len(nearest_state.stats.cache_hits))
"""


def test_a_kernel_that_calls_others_rounds_alike_when_compiled_and_when_loaded(tmp_path):
    command, environment = [sys.executable, "-c", ROUNDING], os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, later = (subprocess.check_output(command, env=environment).split() for _ in range(2))
    assert (first, later) == ([later[0], b"0"], [first[0], b"1"])
