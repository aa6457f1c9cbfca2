import json

import numpy as np
import pytest

from ketlearn import InputError
from ketlearn.io import archive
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


def test_a_write_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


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
