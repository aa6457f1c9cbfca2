import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError
from ketlearn.state.read import read_readout, read_state

KET = np.array([0.5, 0.5j, -0.5, -0.5j])
RHO = np.outer(KET, KET.conj())


def written(rows, spell, separator):
    return "\n".join(separator.join(map(spell, row)) for row in np.reshape(rows, (4, -1)).tolist())


def plain(z):
    return f"{z.real}{z.imag:+}i"


def spaced(z):
    return f"{z.real} {'-' if z.imag < 0 else '+'} {abs(z.imag)}i"


WAYS = {
    "parts": lambda a: json.dumps({"real": a.real.tolist(), "imag": a.imag.tolist()}),
    "fit": lambda a: json.dumps(
        {"purity": 1, "rho": {"real": a.real.tolist(), "imag": a.imag.tolist()}}, indent=1
    ),
    "pairs": lambda a: json.dumps(np.stack([a.real, a.imag], axis=-1).tolist()),
    "strings": lambda a: json.dumps(a.astype(str).tolist()),
    "python": lambda a: str(a.tolist()),
    "numpy": str,
    "numpy repr": repr,
    "spaces": lambda a: written(a, plain, " "),
    "matlab": lambda a: written(a, spaced, "   "),
    "matlab brackets": lambda a: "[" + written(a, plain, " ").replace("\n", "; ") + "]",
    "savetxt": lambda a: "# target\n" + written(a, lambda z: f" ({z.real:.6e}{z.imag:+.6e}j)", " "),
    "csv": lambda a: "Target 1\n\n" + written(a, str, ",").replace("\n", ",\r\n") + ",",
    "decimal commas": lambda a: written(a, plain, ";").replace(".", ",").replace("\n", ";\n") + ";",
}


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "file"
        with path.open("wb") as stream:
            stream.write(content.encode()) if isinstance(content, str) else np.save(stream, content)
        return path

    return write


@pytest.mark.parametrize("way", [*WAYS, "npy"])
@pytest.mark.parametrize("value", [KET, RHO], ids=["ket", "matrix"])
def test_state_in_every_spelling(way, value, file):
    assert_allclose(read_state(file(WAYS.get(way, np.asarray)(value))), value, atol=1e-12)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1 1i -1 -1i", KET),
        ("real,imag\n1,0\n0,1", [0.5**0.5, 0.5**0.5 * 1j]),
        (",0,1\n0,0.5,-0.5j\n1,0.5j,0.5", [[0.5, -0.5j], [0.5j, 0.5]]),
        ("\tH\tV\nH\t1\t0\nV\t0\t0", [[1, 0], [0, 0]]),
    ],
)
def test_labels_and_scale(content, expected, file):
    assert_allclose(read_state(file(content)), expected, atol=1e-12)


def test_published_matrix(real_data):
    assert read_state(real_data / "james2001/rho_published.txt")[0, 3] == pytest.approx(
        0.4833 + 0.0329j, abs=1e-3
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a b", "no numbers"),
        ("1 0\n0 x", "line 2: .*'x'"),
        ("1 0\n0 1\n0", "line 3: .*1 of the 2"),
        ("1 0\n0\n1", "line 1"),
        ("0,7071\n0,0\n0,0\n-0,7071", "square"),
        ('as JSON\n{"real": [0.6, 0], "imag": [0, 0.8]}', "brackets"),
        ("1 1\n0 1", "not Hermitian"),
        ("HH,1\nHV,0\nVV,1\nVH,0", "order"),
        ('{"real": [1, 0]}', "imag"),
        ("[[1, 0], [0]]", "regular array"),
        ("[1, null]", "finite"),
        (np.array([{}], object), "Cannot read"),
    ],
)
def test_bad_state(content, cause, file):
    with pytest.raises(InputError, match=cause):
        read_state(file(content))


MATRIX = np.array([[0.98, 0.05], [0.02, 0.95]])
CALIBRATION = {"00": {"00": 90, "01": 10}, "11": {"11": 80}}


@pytest.mark.parametrize(
    "content", [MATRIX, json.dumps(MATRIX.tolist()), "0.98,0.05\n0.02,0.95", "0,98;0,05\n0,02;0,95"]
)
def test_readout_matrix(content, file):
    assert_allclose(read_readout(file(content)), MATRIX)


def test_readout_of_each_qubit(file):
    assert_allclose(read_readout(file(json.dumps([MATRIX.tolist()] * 3))), [MATRIX] * 3)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(CALIBRATION),
        '{"0x0": {"0x0": 90, "0x1": 10}, "0x3": {"1 1": 80}}',
        "prepared,outcome,count\n00,00,90\n00,01,10\n11,11,80",
        "Monday\nCounts;Measured;Prepared\n50;0;0\n40;0;0\n10;1;0\n80;11;11",
    ],
)
def test_calibration_counts(content, file):
    assert read_readout(file(content)) == CALIBRATION


def test_wide_calibration_is_not_taken_for_a_matrix(file):
    assert read_readout(file("prepared,0,1\n0,9,1\n1,2,8")) == {"0": {"0": 9, "1": 1}, "1": {"0": 2, "1": 8}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("prepared,outcome,count\n0,0,5\n0,2,5", "line 3"),
        ("prepared,outcome,count\n0,0,-5", "line 2"),
        ('{"00": {"000": 1}}', "has 2 bits"),
        ("1 1j\n0 1", "complex"),
        ("[1, 2]", "shape"),
    ],
)
def test_bad_readout(content, cause, file):
    with pytest.raises(InputError, match=cause):
        read_readout(file(content))
