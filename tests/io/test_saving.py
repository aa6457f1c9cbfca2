import errno
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from ketlearn import InputError
from ketlearn.io import archive, atomic
from ketlearn.io.atomic import replacing

BUILDERS = {"thing": lambda saved: (saved.settings, saved.arrays["x"].tolist())}


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "Disk full"), InputError)]
)
def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, fault, raised):
    path = tmp_path / "result"
    path.write_text("old")

    def write():
        with replacing(path) as stream:
            stream.write(b"half")
            raise fault

    with pytest.raises(raised):
        write()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result", "old")]


@pytest.mark.skipif(sys.platform == "win32", reason="it has other permissions")
def test_a_write_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.fixture
def held(tmp_path, monkeypatch):
    """A file that is open elsewhere on Windows: it is not replaced until `refusals` have run out."""
    path, refusals, replace = (
        tmp_path / "held",
        [PermissionError(errno.EACCES, "Denied")] * 10**4,
        Path.replace,
    )
    path.write_text("old and long")

    def reluctant(*paths):
        if refusals:
            raise refusals.pop()
        return replace(*paths)

    monkeypatch.setattr(Path, "replace", reluctant)
    monkeypatch.setattr(atomic, "_READER_SECONDS", 0.05)
    monkeypatch.setattr(atomic, "_HOLDER_SECONDS", 0.1)
    return path, refusals


def write_new(path):
    with replacing(path) as stream:
        stream.write(b"new")


def contents(folder):
    return [file.read_text() for file in sorted(folder.iterdir())]


def test_a_file_that_is_open_for_a_moment_is_replaced_whole(held, monkeypatch):
    path, refusals = held
    del refusals[3:]
    monkeypatch.setattr(atomic, "_READER_SECONDS", 600)
    monkeypatch.setattr(atomic, "_HOLDER_SECONDS", 600)
    write_new(path)
    assert (contents(path.parent), refusals) == (["new"], [])


def test_a_file_that_stays_open_is_written_into(held):
    write_new(held[0])
    assert contents(held[0].parent) == ["new"]


def test_a_whole_copy_stays_if_that_fails(held, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, "Disk full")

    monkeypatch.setattr(atomic.shutil, "copyfileobj", fill)
    with pytest.raises(InputError, match=r"Disk full.*put .*tmp in its place"):
        write_new(held[0])
    assert contents(held[0].parent) == ["new", "old and long"]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_file_that_may_not_be_written_stays_as_it_was(held, monkeypatch, read_only):
    def guarded(path, mode="r", *rest, opened=Path.open, **options):
        if mode == "r+b":
            raise PermissionError(errno.EACCES, "Denied")
        return opened(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", guarded)
    monkeypatch.setattr(os, "access", lambda *_: not read_only)
    with pytest.raises(InputError, match="Denied" if read_only else "another program has it open") as caught:
        write_new(held[0])
    assert isinstance(caught.value, atomic.FileInUse) != read_only
    assert contents(held[0].parent) == ["old and long"]


def test_an_archive_opens_whole_or_is_refused(tmp_path):
    path = tmp_path / "saved"
    archive.Archive("thing", {"a": 1}, {"x": np.arange(3)}).save(path)
    assert archive.load(path, BUILDERS) == ({"a": 1}, [0, 1, 2])
    with pytest.raises(InputError, match="holds a saved thing"):
        archive.load(path, {"other": id})
    whole = path.read_bytes()
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged"):
            archive.load(path, BUILDERS)


@pytest.mark.parametrize(
    ("version", "array", "message"), [(archive.VERSION + 1, [1], "Upgrade"), (1, [{}], "damaged")]
)
def test_a_later_format_and_a_pickle_are_refused(tmp_path, version, array, message):
    header = json.dumps({"version": version, "kind": "thing", "settings": {}})
    np.savez(tmp_path / "saved.npz", ketlearn=header, x=np.array(array))
    with pytest.raises(InputError, match=message):
        archive.load(tmp_path / "saved.npz", BUILDERS)
