"""Run the benchmarks, one after another, and write the figures page from what they print.

python benchmarks/page.py [SCRIPT ...]

Named scripts replace only their own sections. Keep the machine quiet meanwhile.
"""

import harness  # isort: skip

import datetime
import os
import platform
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from ketlearn.io.atomic import replacing

SCRIPTS = [
    "startup",
    "fitting",
    "waiting",
    "devices",
    "accuracy",
    "calibration",
    "questions",
    "qudits",
    "gates",
    "tracking",
    "watching",
    "learners",
    "reading",
    "shadows",
    "randomized",
    "mps",
    "reports",
    "loader",
    "qgan",
    "images",
    "recommend",
    "studies",
]
PAGE = harness.ROOT / "docs" / "figures.md"
INTRODUCTION = """\
# Figures

`make bench` writes this page, and `make bench ONLY=fitting` one section of it. It needs Linux, and the peers'
scripts and real data in `../shared`. Every run draws new inputs; `BENCH_SEED` repeats those of a section.

A peer runs in the same run, on the same input and threads: one, unless a table says otherwise. Only such
ratios carry to another machine. Python calls are timed by CPU time, and their memory is what they add to
the process at their peak. Commands are timed by the clock with their start-up, and their memory is the
whole process's. Times leave out compiling, which is under [Start-up](#start-up).
"""


def section(name):
    start = time.monotonic()
    script = [sys.executable, Path(__file__).with_name(f"{name}.py")]
    printed = subprocess.check_output(script, text=True, env=os.environ | {"BENCH_SEED": str(harness.SEED)})
    print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{printed.strip()}\n\n<sub>`benchmarks/{name}.py`, seed {harness.SEED}, {datetime.date.today()}. "
        f"{processor[1] if processor else platform.machine()}, {len(os.sched_getaffinity(0))} cores. "
        f"Python {platform.python_version()}, NumPy {version('numpy')}, Numba {version('numba')}.</sub>\n"
    )


def replace_section(name, text):
    parts = re.split(r"\n<!-- (\w+) -->\n", PAGE.read_text("utf-8"))
    sections = dict(zip(parts[1::2], parts[2::2], strict=True)) | {name: text}
    body = "".join(f"\n<!-- {script} -->\n{sections[script]}" for script in SCRIPTS if script in sections)
    with replacing(PAGE) as stream:
        stream.write((INTRODUCTION + body).encode())


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SCRIPTS):
        sys.exit(f"There is no benchmark {unknown.pop()}. Choose from {', '.join(SCRIPTS)}.")
    for name in sys.argv[1:] or SCRIPTS:
        replace_section(name, section(name))
