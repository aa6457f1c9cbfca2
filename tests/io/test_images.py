import gzip
import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

from ketlearn import InputError
from ketlearn.io.images import Images, read_images
from ketlearn.io.images.write import write_table

LEVELS = np.pad(np.random.default_rng(0).integers(0, 256, (6, 4, 4), np.uint8), [(0, 0), (2, 2), (2, 2)])
LEVELS[:, 3, 3] = 255
LABELS = ["3", "0", "7", "7", "1", "9"]
NAMES = [f"pixel{k}" for k in range(64)]


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def table(row, header=None, separator=","):
    rows = [row(k, label, LEVELS[k].ravel().tolist()) for k, label in enumerate(LABELS)]
    return "".join(separator.join(map(str, cells)) + "\n" for cells in [header] * bool(header) + rows)


def check(images, labels=LABELS):
    assert_allclose(images.pixels, LEVELS / 255, atol=1e-5)
    assert (None if images.labels is None else images.labels.tolist()) == labels


@pytest.mark.parametrize(("pack", "ending"), [(bytes, ""), (gzip.compress, ".gz")])
def test_idx_finds_its_labels(pack, ending, tmp_path):
    path, labels = (tmp_path / f"t10k-{name}-ubyte{ending}" for name in ("images-idx3", "labels-idx1"))
    path.write_bytes(pack(idx(LEVELS)))
    check(read_images(path), None)
    labels.write_bytes(pack(idx(np.array(LABELS, np.uint8))))
    check(read_images(path))
    check(read_images(path, labels=labels.rename(tmp_path / "other")))
    with pytest.raises(InputError, match="not an IDX file of images"):
        read_images(tmp_path / "other")


@given(st.integers(0, len(idx(LEVELS)) - 1))
def test_a_cut_idx_file_is_refused(tmp_path_factory, size):
    (path := tmp_path_factory.getbasetemp() / "cut").write_bytes(idx(LEVELS)[:size])
    with pytest.raises(InputError):
        read_images(path)


def test_a_huge_promise_is_refused_unread(tmp_path):
    (tmp_path / "x").write_bytes(b"\0\0\x08\x03" + b"\xff" * 12)
    with pytest.raises(InputError, match="limit"):
        read_images(tmp_path / "x")


@pytest.mark.parametrize(
    "text",
    [
        table(lambda k, y, x: [y, *x]),
        table(lambda k, y, x: [*x, y], separator="\t"),
        table(lambda k, y, x: [y, *x], ["Label", *NAMES], ";"),
        table(lambda k, y, x: [k, *x, y], ["", *NAMES, "class"]),
        table(lambda k, y, x: [*x, y], [*range(64), "target"]),
        table(lambda k, y, x: [y, *x], range(65)),
        table(lambda k, y, x: [f"{v:.18e}" for v in (int(y), *x)], separator=" "),
        table(lambda k, y, x: [y, *(f"{v / 255:.6f}".replace(".", ",") for v in x)], ["digit", *NAMES], ";"),
        "Digits of 2020\n\n" + table(lambda k, y, x: [y, *x], ["label", *NAMES]).replace("\n", "\r\n\r\n"),
        table(lambda k, y, x: [y, *(x[NAMES.index(n)] for n in sorted(NAMES))], ["label", *sorted(NAMES)]),
        table(lambda k, y, x: [y, *x, "checked"], ["label", *NAMES, "remark"]),
    ],
    ids=range(11),
)
def test_every_table_gives_the_same_images(text):
    check(read_images(io.BytesIO(text.encode())))


def test_tables_without_labels_with_names_and_of_one_image():
    check(read_images(io.StringIO(table(lambda k, y, x: x, NAMES))), None)
    check(read_images(io.StringIO(table(lambda k, y, x: [*x, "cat"]))), ["cat"] * 6)
    grid = np.pad(LEVELS[0], 10)
    text = "\n".join(",".join(map(str, row)) for row in grid)
    assert_allclose(read_images(io.StringIO(text)).pixels, [grid / 255], atol=1e-6)


def test_an_unclear_label_column_is_asked_for():
    text = table(lambda k, y, x: [*x, 0])
    with pytest.raises(InputError, match="--label-column"):
        read_images(io.StringIO(text))
    check(read_images(io.StringIO(text), label_column="last"), ["0"] * 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(lambda k, y, x: [y, *x[:9], "x" if k == 4 else 0, *x[10:]]), "line 5: the pixel 'x'"),
        (table(lambda k, y, x: [y, *x[:9], "x" if k == 0 else 0, *x[10:]]), "line 1: the pixel 'x'"),
        (table(lambda k, y, x: [y, *x[: 60 if k == 2 else 64]]), "line 3"),
        (table(lambda k, y, x: [y, *x, 0, 0]), "square"),
        (table(lambda k, y, x: ["n/a" if k == 1 else 0, *x[1:], y]), "line 2: the pixel 'n/a'"),
        (table(lambda k, y, x: ["n/a" if k == 1 else y, *x]), "line 2: the label is empty"),
        ("", "empty"),
    ],
    ids=range(7),
)
def test_bad_tables_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_images(io.StringIO(text))


def test_written_tables_are_read_back_and_hold_no_formula():
    write_table(stream := io.BytesIO(), LEVELS, ["=1+1", "-1", *LABELS[2:]])
    check(read_images(io.BytesIO(stream.getvalue())), ["'=1+1", "-1", *LABELS[2:]])


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: 255 - x,
        lambda x: np.dstack([x, x, x]),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: np.dstack([0 * x, x]),
        lambda x: np.dstack([0 * x + 255, x]),
    ],
    ids=["plain", "on white", "colour", "16 bits", "black on clear", "white on clear"],
)
def test_every_png_gives_the_same_images(form, tmp_path):
    for name, levels in zip("abcdef", LEVELS, strict=True):
        (tmp_path / name).mkdir()
        Image.fromarray(form(levels)).save(tmp_path / name / "x.PNG")
    check(read_images(tmp_path), list("abcdef"))


def test_a_large_png_is_shrunk_and_a_broken_one_refused(tmp_path):
    Image.fromarray(LEVELS[0].repeat(40, 0).repeat(20, 1)).save(path := tmp_path / "x.png")
    assert_allclose(read_images(path).pixels[0], LEVELS[0].repeat(4, 0).repeat(2, 1) / 255, atol=1e-5)
    for data in (path.read_bytes()[:100], b"text"):
        path.write_bytes(data)
        with pytest.raises(InputError, match=r"x\.png"):
            read_images(path)


def test_picking():
    images = Images.from_arrays(LEVELS, LABELS)
    assert_allclose(images.pick(1, 7), LEVELS[3] / 255, atol=1e-6)
    for index, label in [(2, 7), (-1, None), (0, 5)]:
        with pytest.raises(InputError):
            images.pick(index, label)
