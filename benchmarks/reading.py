"""Reading counts, beside `polars.read_csv` of the same file, and `from_dict` beside a plain loop.

Polars only parses: it leaves labels and dates as text, and checks nothing.
"""

import harness  # isort: skip

import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import polars as pl

from ketlearn.state import Counts, read_counts
from ketlearn.state.read import read_rows

SHOTS = 10_000_000
rng = np.random.default_rng(0)


def words(alphabet, length):
    return ["".join(letters) for letters in itertools.product(alphabet, repeat=length)]


def shots(qubits, rows):
    choices = {"basis": words("XYZ", qubits), "outcome": words("01", qubits)}
    return pl.DataFrame({k: pl.Series(v).gather(rng.integers(len(v), size=rows)) for k, v in choices.items()})


def drain(source):
    return sum(map(len, read_rows(source)))


def drain_pipe(data):
    reader, writer = os.pipe()

    def feed():
        with os.fdopen(writer, "wb") as sink:
            sink.write(data)

    threading.Thread(target=feed).start()
    with os.fdopen(reader, "rb") as source:
        drain(source)


def tables():
    plain, steps = shots(2, SHOTS), np.arange(SHOTS)
    yield "10M shots", plain
    yield "10M shots, time in ms steps", plain.with_columns(time=steps / 1000)
    yield "10M shots, Unix time of 17 digits", plain.with_columns(time=1.8e9 + steps / 997)
    yield "10M shots, ISO dates", plain.with_columns(time=np.datetime64("2026-01-01", "ms") + steps)
    every = pl.DataFrame({"basis": words("XYZ", 8)})
    long = every.join(pl.DataFrame({"outcome": words("01", 8)}), how="cross")
    yield "8 qubits, long (1.7M rows)", long.with_columns(count=rng.poisson(4, len(long)))
    yield "8 qubits, wide", every.with_columns(**{k: rng.poisson(4, len(every)) for k in words("01", 8)})
    yield "1M shots of 10 qubits", shots(10, 10**6)


def compare(name, ours, theirs):
    ours(), theirs()
    mine, other = harness.seconds(ours, 1), harness.seconds(theirs, 1)
    harness.row(name, mine, other, mine / other)


def loop(counts):
    table = np.zeros((len(counts), 128))
    for row, outcomes in zip(table, counts.values(), strict=True):
        for key, count in outcomes.items():
            row[int(key, 2)] += count


def fresh(code, **environment):
    """Return the CPU time of some code in a new process, after its imports."""
    script = (
        f"import time, ketlearn.state as s\nt = time.process_time()\n{code}\nprint(time.process_time() - t)"
    )
    return float(subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment))


def main(folder):
    path = folder / "counts.csv"
    harness.header("To rows", "ketlearn (s)", "Polars (s)", "ratio")
    for name, frame in tables():
        frame.write_csv(path)
        compare(name, lambda: drain(path), lambda: pl.read_csv(path))
        if name == "10M shots":
            data = path.read_bytes()
            compare(f"{name}, pooled", lambda: read_counts(path), lambda: pl.read_csv(path))
            compare(f"{name}, from a pipe", lambda data=data: drain_pipe(data), lambda: pl.read_csv(path))
    lines = folder / "counts.jsonl"
    shots(2, 200_000).write_ndjson(lines)
    compare("200k shots, JSON Lines", lambda: drain(lines), lambda: pl.read_ndjson(lines))

    bases, table = words("XYZ", 7), rng.poisson(8, (3**7, 128))
    nested = {
        b: dict(zip(words("01", 7), row, strict=True)) for b, row in zip(bases, table.tolist(), strict=True)
    }
    lines.write_text(json.dumps(nested))
    harness.header("All bases of 7 qubits", "ketlearn (s)", "plain loop (s)", "ratio")
    compare("from_dict", lambda: Counts.from_dict(nested), lambda: loop(nested))
    compare("from_table", lambda: Counts.from_table(bases, table), lambda: loop(nested))
    compare("JSON file", lambda: read_counts(lines), lambda: loop(json.loads(lines.read_text())))

    small = Path(__file__).resolve().parents[1] / "examples" / "james2001.csv"
    shots(2, 10**6).with_columns(count=1).write_csv(path)
    harness.header("First call in a process", "seconds")
    harness.row("16 projectors", fresh(f"s.read_counts({str(small)!r})"))
    harness.row("the same with Polars", fresh(f"import polars; polars.read_csv({str(small)!r})"))
    for name in ("1M rows, compiling", "1M rows, compiled"):
        harness.row(name, fresh(f"s.read_counts({str(path)!r})", NUMBA_CACHE_DIR=str(folder / "cache")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
