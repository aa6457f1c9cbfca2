"""What is fuzzed. A target takes any bytes, and may raise `InputError` but nothing else."""

import gzip
import io
import json
import struct
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import xlsxwriter
from PIL import Image

from ketlearn import InputError, loader, recommend, state
from ketlearn.io import tables
from ketlearn.io.images import read_images
from ketlearn.state.read import read_readout, read_rows, read_state
from ketlearn.state.records import Records


class Target(NamedTuple):
    read: Callable[[bytes], object]
    seeds: list[bytes]

    def __call__(self, data):
        with suppress(InputError):
            self.read(data)


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def on_disk(data, name="input"):
    path = Path(_folder().name, name)
    path.write_bytes(data)
    return path


def both_ways(read):
    """Check that Polars gives what `csv` gives, or that both refuse."""

    def outcome(data, threshold):
        with mock.patch.multiple(tables, POLARS_AFTER=threshold, POLARS_FROM=threshold):
            try:
                return read(io.BytesIO(data))
            except InputError:
                return None

    def compare(data):
        plain, fast = outcome(data, np.inf), outcome(data, 0)
        np.testing.assert_equal(fast, plain)
        if plain is None:
            raise InputError("refused")

    return compare


def _counts(stream):
    rows = Records.join(read_rows(stream))
    state.Counts.from_rows([rows])
    time = None if rows.time is None else rows.time.round(4)
    return rows.basis, rows.outcome, rows.count, rows.exposure, rows.accidentals, time


def _groups(stream):
    return {label: counts.observed for label, counts in state.read_groups(stream, "state").items()}


def _ratings(stream):
    ratings = recommend.read_ratings(stream)
    return ratings.users, ratings.items, ratings.matrix.toarray()


def _matrices(data):
    try:
        read_state(on_disk(data))
    except InputError:
        read_readout(on_disk(data))


def _workbook(data):
    """Take the bytes as the XML of a sheet, since a changed zip file would only fail its checksum."""
    package = io.BytesIO()
    with zipfile.ZipFile(package, "w") as zipped:
        for name, part in (_parts() | {_SHEET: data}).items():
            zipped.writestr(name, part)
    state.read_counts(io.BytesIO(package.getvalue()))


@cache
def _parts():
    package = io.BytesIO()
    with xlsxwriter.Workbook(package, {"in_memory": True}) as book:
        sheet, dated = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd hh:mm"})
        sheet.write_row(0, 0, ["basis", "outcome", "count", "time"])
        sheet.write_row(1, 0, ["XZ", 1, 48.5])
        sheet.write(1, 3, 46000.5, dated)
    with zipfile.ZipFile(package) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def _written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


_SHEET = "xl/worksheets/sheet1.xml"
_IDX = b"\0\0\x08\x03" + struct.pack(">3I", 2, 2, 2) + bytes(range(8))
_PIXELS = ",".join(map(str, range(0, 160, 10)))
_KWIAT = {
    "n_qubits": 2,
    "n_detectors_per_qubit": 2,
    "measurement_states": {"H": [1, 0], "V": [0, 1], "R": [1, "1j"]},
    "coincidence_window": [[1, 2], [3, 4]],
    "relative_efficiency": [[1, 0.9], [0.8, 1]],
    "crosstalk": [[[0.9, 0.1], [0.1, 0.9]], [[1, 0], [0, 1]]],
    "data": [
        {"basis": ["H", "R"], "counts": [9, 8, 7], "integration_time": 2, "detectors_used": [0, 1]},
        {"basis": ["V", "R"], "counts": [9, 8, 3], "relative_intensity": 0.9, "detectors_used": [1, 1]},
    ],
}

TARGETS = {
    "counts": Target(
        both_ways(_counts),
        [
            b"time,basis,outcome,count\n2026-01-31 10:00:01.5,XZ,00,480\n2026-01-31 10:00:02.5,ZZ,11,5.2e2\n",
            b"Title\nbasis;00;01;10;11\nXZ;1,5;2;3;\nTotal;1;2;3;4\n",
            b'setting,counts,exposure (ms),singles1,singles2,window_ns\n"HV",3,2,10,20,5\n',
            b"setting,mean counts,repeats,seconds_each,acc (kHz),date\nHV,3.5,2,4,0.001,46082.5\n",
            b"basis outcome probability shots\nXIZ 0x5 26.3% 100\n",
            b"time;basis;outcome\n1/31/26 1:45:10 PM;XZ;00\nSun 1 Feb 2026 10:00:02,5 +01:00;ZZ;11\n",
            b'"basis" "outcome" "count"\n"1" "XX" "00" 25\n# again\n\n"2" "XX" "01" 3\n',
            gzip.compress(b"XZ,00\nXZ,01\n", mtime=0),
        ],
    ),
    "json": Target(
        both_ways(_counts),
        [
            b'{"XZ": {"00": 480, "1 1": 520},\n "ZZ": [251, 248, 260, 241]}',
            b'{"t": 1.5, "basis": "XZ", "outcome": "01", "count": 3}\n' * 3,
            b'[{"time": "10:00", "basis": ["X", "Z"], "counts": {"00": 24}}]',
            b'{"data": {"HH": 34749, "HV": 324}}',
        ],
    ),
    "groups": Target(
        both_ways(_groups),
        [
            b"state,T (K),basis,0,1\na,4,X,1,2\nb,4.1,X,3,4\na,4.2,Z,5,6\nb,,Z,7,8\n",
            b"state,setting,counts,note\na,H,5,\nb,V,6,x\n",
            b'[{"state": 1, "m": {"a": [1]}, "counts": {"X": [1, 2]}}, {"state": 2, "t": 3, "Z": {"0": 4}}]',
            b'{"state": "a", "p": {"X": [1, 2]}, "q": {"Z": [3, 4]}}',
        ],
    ),
    "kwiat": Target(
        lambda data: state.read_counts(io.BytesIO(data)),
        [
            b"conf['NQubits'] = 2\nconf['Window'] = 3\nconf['Crosstalk'] = [[1,0,0,0],[0,1,0,0],[0,0,1,0],"
            b"[0,0,.1,1]]\nconf['Efficiency'] = [1,1,.9,1]\nintensity = [1]\n"
            b"tomo_input = np.array([[1,9,9,9,9,1,2,3,4,1,0,0.7,0.7j]])\n",
            b"1,0,0,300,1,0,0.7071,0.7071j\n2,0,0,10,0,1,1,0\n",
            json.dumps(_KWIAT).encode(),
        ],
    ),
    "samples": Target(
        both_ways(lambda stream: loader.read_samples(stream).values),
        [
            b"x\n-1.5\n\nNA\n2e-3\n0.12345678901234567\n",
            b'Title\ndate;x;y\n1/2;"1,5";3\n1/3;2;.\n',
            b"1 2\n3 4\n",
        ],
    ),
    "ratings": Target(
        both_ways(_ratings),
        [b'user,item,rating,timestamp\n007,"a, b",4.5,978300760\n7,b,-1,978300761\n', b"1::2::5\n#a::3::4\n"],
    ),
    "titles": Target(both_ways(recommend.read_titles), [b'item,"film\ntitle"\n1,"Up, again"\n2.0,Down\n']),
    "matrices": Target(
        _matrices,
        [
            b"[[0.5+0j 0.1-0.2j]\n [0.1+0.2j 0.5+0j]]",
            b",0,1\n0,0.9,0.1\n1,0.1,0.9\n",
            b'{"real": [1, 0], "imag": [0, "1"]}',
            b"prepared,outcome,count\n0,0,9\n1,1,8\n",
            b'{"0": {"0": 9, "1": 1}, "1": {"1": 8}}',
            _written(lambda stream: np.save(stream, np.eye(2))),
        ],
    ),
    "images": Target(
        lambda data: read_images(on_disk(data, "input.png" if data.startswith(b"\x89") else "input")),
        [
            _IDX,
            gzip.compress(_IDX, mtime=0),
            f"label,{','.join(f'p{k}' for k in range(16))}\n7,{_PIXELS}\n".encode(),
            _written(lambda stream: Image.new("LA", (3, 2), (9, 200)).save(stream, "PNG")),
        ],
    ),
    "workbook": Target(_workbook, [_parts()[_SHEET]]),
}
