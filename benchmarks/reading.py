"""Reading counts, samples and ratings, beside what a user would write with Polars for the same job."""

import harness  # isort: skip

import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import race, races, say

from ketlearn import loader, recommend, state
from ketlearn.state.read import read_rows

ROWS = 10**7
rng = np.random.default_rng(harness.SEED)


def words(alphabet, length):
    return ["".join(letters) for letters in itertools.product(alphabet, repeat=length)]


def polars_counts(path, qubits):
    kinds = {"basis": pl.Enum(words("XYZ", qubits)), "outcome": pl.Enum(words("01", qubits))}
    frame = pl.read_csv(path, schema_overrides=kinds)
    basis, outcome = (frame[name].to_physical().to_numpy().astype(np.int64) for name in kinds)
    return np.bincount((basis << qubits) + outcome, frame["count"].to_numpy(), 6**qubits)


def polars_samples(path):
    return pl.read_csv(path, columns=["x"])["x"].drop_nulls().to_numpy()


def polars_ratings(path):
    from scipy.sparse import csr_array

    frame = pl.read_csv(path).unique(["user", "item"], keep="last")
    codes = [(frame[name].rank("dense") - 1).to_numpy() for name in ("user", "item")]
    return csr_array((frame["rating"].to_numpy(), codes))


def counts(qubits, rows):
    every = pl.DataFrame({"basis": words("XYZ", qubits)})
    long = every.join(pl.DataFrame({"outcome": words("01", qubits)}), how="cross").head(rows)
    return long.with_columns(count=rng.poisson(40, len(long)))


def polars_log(path):
    return pl.read_csv(path, schema_overrides={"time": pl.Datetime, "outcome": pl.String})


def read_log(path):
    return sum(map(len, read_rows(path)))


def log(rows):
    times = pl.Series(1_800_000_000_000_000 + 1000 * np.arange(rows)).cast(pl.Datetime("us"))
    return counts(2, 36).drop("count")[rng.integers(36, size=rows)].insert_column(0, times.alias("time"))


def samples(rows):
    return pl.DataFrame({"x": rng.normal(size=rows)})


def ratings(rows):
    ids = {
        name: 7 * rng.integers(int(share * rows**0.5), size=rows)
        for name, share in (("user", 12), ("item", 4))
    }
    times = rng.integers(10**9, 17 * 10**8, rows)
    return pl.DataFrame(ids | {"rating": rng.integers(1, 11, rows) / 2, "timestamp": times})


if __name__ == "__main__":
    say("## Reading files")
    say("""Each side turns a CSV file into the same thing: a table of counts, the rows of a log, a column
        of numbers, or a sparse matrix with one rating for each user and item. The peer is told the file's
        form and its qubits, and checks little. Samples have all 17 digits. The log has a shot in each row,
        dated to the microsecond.""")
    races()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for make, ours, theirs in [
            (partial(counts, 9), state.read_counts, partial(polars_counts, qubits=9)),
            (log, read_log, polars_log),
            (samples, loader.read_samples, polars_samples),
            (ratings, recommend.read_ratings, polars_ratings),
        ]:
            make(ROWS).write_csv(path)
            ours(path)
            race(f"`{ours.__name__}`", f"{ROWS:,} rows", partial(ours, path), "Polars", partial(theirs, path))
