"""Start-up: a small fit beside an import, and what the first run of each command compiles."""

from harness import KETLEARN, ROOT, command, duration, header, python, race, races, row, say  # isort: skip

import os
import subprocess
import tempfile
from pathlib import Path

FIRST_RUNS = [
    "state simulate bell -o counts.csv",
    "state fit counts.csv --target bell",
    "state track counts.csv --target bell",
    "state expect counts.csv ZZ",
    "loader fit samples.csv --qubits 3",
    "recommend fit ratings.csv -o movies.npz",
    "recommend top movies.npz --user 1",
    "study run online-regret --trials 1 --workers 1 -o study",
]


def warm():
    races()
    for name, path in {"Pauli bases": "counts.csv", "projectors": ROOT / "examples/james2001.csv"}.items():
        ours, source = [KETLEARN, "state", "fit", path, "--target=bell"], "import qiskit_experiments"
        race("`state fit`", f"2 qubits, {name}", ours, source, python(source), repeats=5)


def cold():
    say("Each command on a small input, with nothing compiled yet, and then again:")
    header("Command", "First run", "Later runs")
    for number, words in enumerate(FIRST_RUNS):
        run = {"env": os.environ | {"NUMBA_CACHE_DIR": f"cache{number}"}, "stderr": subprocess.DEVNULL}
        first, later = (command([KETLEARN, *words.split()], 1, **run)[0] for _ in range(2))
        row("`{} {}`".format(*words.split()), duration(first), duration(later))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("samples.csv").write_text("x\n" + "".join(f"{k**0.5}\n" for k in range(500)))
        ratings = [f"{user},{user * k % 97},{k % 5 + 1}\n" for user in range(1, 90) for k in range(12)]
        Path("ratings.csv").write_text("user,item,rating\n" + "".join(ratings))
        subprocess.run([KETLEARN, *FIRST_RUNS[0].split()], check=True, capture_output=True)
        say("## Start-up")
        say("Here the peer does no work: it is only imported.")
        warm()
        cold()
