"""What the benchmarks share: one thread, fresh seeds, a fair timer, peak memory, the peers, and Markdown.

Import this before NumPy, so that the thread limit holds. What a script prints is its section of the figures
page, so its prose gives the method, and only its tables give figures.
"""

import os

THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS")
os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))

import atexit
import ctypes
import functools
import importlib
import inspect
import json
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
KETLEARN = str(Path(sys.executable).with_name("ketlearn"))
SEED = int(os.environ.get("BENCH_SEED") or secrets.randbelow(10**6))  # new inputs on every run
sys.path.append(str(ROOT))  # for the kinds of state and the slow twins in tests/oracles

# A child's peak starts at its parent's size, so a small process starts it.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(json.dumps([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""


def peer(name):
    """Import a script of the peers folder, which lies beside the repository."""
    sys.path.append(str(SHARED / "peers"))
    sys.dont_write_bytecode = True
    return importlib.import_module(name)


@functools.cache
def release(commit="d1a7fd1"):
    """Unpack an earlier version, by default 0.1.0, and return the environment in which Python imports it.

    Pass that as `env` to `command`, with `[sys.executable, "-m", "ketlearn", ...]` or `python(source)`.
    Nothing of it is compiled yet, so run a command once before timing it.
    """
    folder = tempfile.mkdtemp(prefix="ketlearn-")
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return os.environ | {"PYTHONPATH": str(Path(folder, "src"))}


def seconds(call, budget=0.3, clock=time.process_time):
    """Return the least CPU time of a call, repeated until `budget` seconds are spent.

    Compile first: a slow call runs only once. A very quick one is timed in batches.
    """
    times, spent, batch = [], 0.0, 1
    while spent < budget:
        start = clock()
        for _ in range(batch):
            call()
        elapsed = clock() - start
        times.append(elapsed / batch)
        spent += elapsed
        batch *= 4 if elapsed < 2e-4 else 1
    return min(times)


def by_the_clock(call, threads, budget=0.3):
    """Return the least wall-clock seconds of a call that may use this many threads."""
    from threadpoolctl import threadpool_limits

    os.environ["OMP_NUM_THREADS"] = str(threads)
    try:
        with threadpool_limits(threads):
            return seconds(call, budget, time.perf_counter)
    finally:
        os.environ["OMP_NUM_THREADS"] = "1"


def measure(call, budget=0.3):
    """Return the seconds of a Python call, and the most megabytes that it adds to this process."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _peak()
    return seconds(call, budget), _peak() - before


def command(arguments, repeats=3, **options):
    """Return the least wall-clock seconds of a command, start-up included, and its peak megabytes."""
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    wall, peak = min(json.loads(subprocess.check_output(launch, **options)) for _ in range(repeats))
    return wall, peak / 1024


def python(source):
    """Return the command that runs a peer's few lines in a new interpreter."""
    return [sys.executable, "-c", source]


def races():
    """Start a table of `race` rows."""
    header("Feature", "Door", "Size", "Time", "Peak MB", "Peer", "Its time", "Its MB", "Times as fast")


def race(feature, size, ours, rival="", theirs=None, door=None, **options):
    """Time ours beside a peer that does the same job. Each is a function, or a command as a list."""
    timer = measure if callable(ours) else command
    took, peak = timer(ours, **options)
    versus = ["", "", ""]
    if theirs is not None:
        their_time, their_peak = timer(theirs, **options)
        versus = [duration(their_time), round(their_peak), their_time / took]
    door = door or ("Python" if callable(ours) else "command")
    row(feature, door, size, duration(took), round(peak), rival, *versus)


def duration(time_taken):
    scale, unit = next(
        pair for pair in ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")) if time_taken * pair[0] >= 1
    )
    return f"{_cell(time_taken * scale)} {unit}"


def say(text):
    """Print a heading or a paragraph of the page."""
    print("\n" + inspect.cleandoc(text), flush=True)


def header(*columns):
    print(flush=True)
    row(*columns)
    print("|" + "---|" * len(columns), flush=True)


def row(*cells):
    print("| " + " | ".join(map(_cell, cells)) + " |", flush=True)


def _cell(value):
    if not isinstance(value, float):
        return re.sub(r"\b1 qubits", "1 qubit", str(value))
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def _peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
