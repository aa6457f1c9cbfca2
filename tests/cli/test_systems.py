"""What differs between Linux and Windows. These tests run on both, and imitate Windows where they must."""

import errno
import io
import os
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pytest

from ketlearn import InputError, recommend, state
from ketlearn.cli import main
from ketlearn.cli.locks import taking_turns
from ketlearn.core.backends import local
from ketlearn.io import atomic

SWEEP = "X,60,40\nY,90,10\nZ,30,70\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(source, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", source, *map(str, arguments)], **options)


def run(command, monkeypatch):
    """Return the status, and the bytes that Windows would put into a file."""
    streams = {
        name: io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n") for name in ("stdout", "stderr")
    }
    with monkeypatch.context() as patch:
        for name, value in (streams | {"argv": ["ketlearn", *command.split()]}).items():
            patch.setattr(sys, name, value)
        with pytest.raises(SystemExit) as ended:
            main.main()
    return ended.value.code, *(stream.detach().getvalue() for stream in streams.values())


def test_redirected_output_is_utf8_whatever_the_code_page(monkeypatch):
    recommend.fit(recommend.Ratings.from_columns(["Аня", "Bob"], ["Dług", "千と"]), "popularity").save(
        "m.npz"
    )
    status, printed, _ = run("recommend top m.npz --all", monkeypatch)
    assert (status, b"\r" in printed) == (0, False)
    assert [line.split(",")[:3] for line in printed.decode().splitlines()[1:]] == [
        ["Аня", "1", "千と"],
        ["Bob", "1", "Dług"],
    ]
    assert "Юля.npz" in run("show Юля.npz", monkeypatch)[2].decode()
    with Path("out.csv").open("wb") as out:
        command = [sys.executable, "-m", "ketlearn", "recommend", "top", "m.npz", "--all"]
        subprocess.run(command, stdout=out, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert Path("out.csv").read_bytes() == printed


def test_a_reader_that_has_gone_ends_the_command_quietly():
    source = "from ketlearn.cli.main import main; main()"
    with python(source, "study", "--help", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


COUNTER = """
import sys, time
from pathlib import Path
from ketlearn.cli.locks import taking_turns
path = Path(sys.argv[1])
print(flush=True)
sys.stdin.read()
for _ in range(15):
    with taking_turns(path):
        seen = int(path.read_text())
        time.sleep(0.005)
        path.write_text(str(seen + 1))
    time.sleep(0.01)
"""


def test_processes_take_turns_and_leave_no_lock_file(tmp_path):
    Path("count").write_text("0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [python(COUNTER, name, **pipes) for name in ("count", "./count", tmp_path / "count")]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(subprocess.Popen.communicate, processes))
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"count": "45"}


def test_a_killed_command_or_another_file_holds_up_nobody():
    source = "from pathlib import Path; from ketlearn.cli.locks import taking_turns\n"
    source += "with taking_turns(Path('m')): print(flush=True); input()"
    with python(source, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with taking_turns(Path("other")):
            holder.kill()
    assert len(list(Path().iterdir())) == 1
    with taking_turns(Path("m")):
        pass
    assert list(Path().iterdir()) == []


def test_a_folder_that_is_missing_or_read_only_is_left_to_the_save(monkeypatch):
    def deny(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    with taking_turns(Path("absent/m")), taking_turns(Path("m")):
        (marker,) = Path().iterdir()
    monkeypatch.setattr(filelock.FileLock, "acquire", deny)
    with taking_turns(Path("m")):
        pass
    marker.touch()  # another user's, who may be holding it
    with pytest.raises(InputError, match="Cannot lock m"), taking_turns(Path("m")):
        pass


def test_a_checkpoint_that_another_program_has_open_is_still_saved(monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    command = "state track log.csv --checkpoint kept.npz"
    Path("log.csv").write_text("basis,0,1\n" + 2 * SWEEP)
    assert run(command, monkeypatch)[0] == 0
    Path("log.csv").write_text("basis,0,1\n" + 5 * SWEEP)
    monkeypatch.setattr(atomic, "_READER_SECONDS", 0.05, raising=False)
    if sys.platform != "win32":
        monkeypatch.setattr(Path, "replace", refuse)
    with Path("kept.npz").open("rb"):
        assert run(command, monkeypatch)[0] == 0
    assert state.load("kept.npz").shots == 1500
    assert list(Path().glob(".ketlearn-*")) == []


KILLED = """
import multiprocessing, os, time
from ketlearn.core.parallel import spread
for _ in spread(time.sleep, [0, 300, 300], workers=2):
    print(len(multiprocessing.active_children()), flush=True)
    os._exit(9)
"""


def test_workers_end_with_their_parent():
    process = python(KILLED, stdout=subprocess.PIPE)
    assert process.stdout.readline().strip() == b"2"
    assert process.communicate(timeout=60)[0] == b""  # the workers hold the pipe too, until they end


def test_on_windows_a_worker_waits_on_its_parents_handle(monkeypatch):
    waited = []
    winapi = types.SimpleNamespace(
        SYNCHRONIZE=1,
        INFINITE=-1,
        OpenProcess=lambda rights, inherit, process: f"handle of {process}",
        WaitForSingleObject=lambda *given: waited.append(given),
    )
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "_winapi", winapi)
        patch.setattr(local, "sys", types.SimpleNamespace(platform="win32"))
        patch.setattr(time, "sleep", pytest.fail)
        local._outlast(os.getppid())
    assert waited == [(f"handle of {os.getppid()}", -1)]
