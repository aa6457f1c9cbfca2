import gzip
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError, state
from ketlearn.state.records import Records
from ketlearn.state.watch.growing import GrowingLog

HEADER = b"basis,0,1\n"


def numbered(start, stop):
    return b"".join(b"Z,%d,1\n" % count for count in range(start, stop))


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def drain(log):
    return b"".join(iter(lambda: log.read(2**16), b""))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.csv"


@pytest.fixture
def log(path):
    restarts = []
    with closing(GrowingLog(path, patience=0, restarted=lambda: restarts.append(1))) as log:
        log.restarts = restarts
        yield log


@given(st.lists(st.integers(0, 200), max_size=8))
def test_whole_lines_come_once_however_the_writer_cuts_them(cuts):
    text, seen, cuts = HEADER + numbered(0, 30), b"", sorted(cuts)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        with closing(GrowingLog(path, patience=0)) as log:
            for start, stop in zip([0, *cuts], [*cuts, len(text)], strict=True):
                append(path, text[start:stop])
                seen += drain(log)
                assert seen == text[: text.rfind(b"\n", 0, stop) + 1]


@pytest.mark.parametrize("size", [3, 3000])
@pytest.mark.parametrize("atomic", [False, True])
def test_a_log_that_is_rewritten_with_more_rows_goes_on(path, log, size, atomic):
    path.write_bytes(HEADER + numbered(0, size))
    drain(log)
    draft = path.with_name("draft") if atomic else path
    draft.write_bytes(HEADER + numbered(0, size // 2))
    assert drain(log) == b""
    append(draft, numbered(size // 2, size + 2))
    draft.replace(path)
    assert (drain(log), log.restarts) == (numbered(size, size + 2), [])


@pytest.mark.parametrize("size", [3, 3000])
def test_a_log_that_is_emptied_starts_again(path, log, size):
    path.write_bytes(HEADER + numbered(0, size) + b"Z,7")
    drain(log)
    path.write_bytes(HEADER)
    assert drain(log) == b""
    append(path, numbered(5000, 5002))
    assert (drain(log), log.restarts) == (HEADER + numbered(5000, 5002), [1])


def test_a_rotated_log_is_read_to_its_end_first(path, log):
    path.write_bytes(HEADER + numbered(0, 2))
    drain(log)
    append(old := path.rename(path.with_name("log.1")), numbered(2, 3))
    assert drain(log) == numbered(2, 3)
    append(old, numbered(3, 4))
    path.write_bytes(HEADER + numbered(4, 6))
    assert drain(log) == numbered(3, 4) + HEADER + numbered(4, 6)


def test_rows_that_change_after_they_were_counted_are_refused(path, log):
    path.write_bytes(HEADER + numbered(0, 3000))
    drain(log)
    path.write_bytes(HEADER + numbered(0, 2990) + numbered(5000, 5020))
    with pytest.raises(InputError, match="already counted"):
        drain(log)


@pytest.mark.parametrize("header", [HEADER, b""])
@pytest.mark.parametrize("kept_place", [False, True])
def test_rows_follow_on_across_a_new_log(path, header, kept_place):
    path.write_bytes(HEADER + numbered(1, 4))
    blocks = state.follow(path, patience=0)
    first = next(blocks)
    # A writer that does not append keeps its place, and the file fills with zeros up to there.
    path.write_bytes(bytes(path.stat().st_size * kept_place) + header + numbered(4, 6))
    assert Records.join([first, *blocks]).count[::2].tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (gzip.compress(HEADER), "packed"),
        (b'{\n "X": {"0": 5, "1": 5},\n "Z": {"0": 9, "1": 1}\n}\n', "as it grows"),
        (b"tomo_input=np.array([[1,0,5,1,0]])\nintensity=np.array([1])\n", "as it grows"),
    ],
)
def test_what_cannot_grow_by_lines_is_refused_at_once(path, content, problem):
    path.write_bytes(content)
    with pytest.raises(InputError, match=problem):
        next(state.follow(path, patience=0))


def test_a_missing_folder_is_not_waited_for(path):
    with pytest.raises(InputError, match="folder"):
        next(state.follow(path / "log.csv"))
