import subprocess
import sys

KERNEL = "from ketlearn.core.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_cached_kernel_expires_when_its_callee_changes(tmp_path):
    (tmp_path / "caller.py").write_text(KERNEL.format("from callee import inner", "outer", "inner()"))
    for value in (1, 222):
        (tmp_path / "callee.py").write_text(KERNEL.format("", "inner", value))
        command = [sys.executable, "-c", "import caller; print(caller.outer())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value
