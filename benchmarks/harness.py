"""What the benchmarks share: one thread, a fair timer, the peers, and Markdown tables.

Import this before NumPy, so that the thread limit holds.
"""

import os

for _variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS"):
    os.environ[_variable] = "1"

import importlib
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
sys.path.append(str(ROOT))  # for the kinds of state and the slow twins in tests/oracles


def peer(name):
    """Import a script of the peers folder, which lies beside the repository."""
    sys.path.append(str(SHARED / "peers"))
    sys.dont_write_bytecode = True
    return importlib.import_module(name)


def seconds(call, budget=0.5):
    """Return the least CPU time of a call, repeated until `budget` seconds are spent.

    Compile first: a slow call runs only once.
    """
    times = []
    while sum(times) < budget:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def peak_megabytes(command, **options):
    """Run a command, and return its peak resident memory.

    A child's peak starts at its parent's size, so a small process starts it.
    """
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", launcher, *command], **options)) / 1024


def header(*columns):
    print(flush=True)
    row(*columns)
    print("|" + "---|" * len(columns), flush=True)


def row(*cells):
    texts = [(f"{c:,.0f}" if c >= 1000 else f"{c:.3g}") if isinstance(c, float) else str(c) for c in cells]
    print("| " + " | ".join(texts) + " |", flush=True)
