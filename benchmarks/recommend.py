"""Recommendation beside implicit, EASE, scikit-learn and a plain Python tree.

    pip install implicit scikit-learn pandas
    python benchmarks/recommend.py [ranking] [errors] [tree] [tang] [sketch] [reading] [memory]

With no argument, every part runs.
"""

from harness import SHARED, header, peak_megabytes, peer, row, seconds  # isort: skip

import os
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from ketlearn import recommend
from ketlearn.recommend import Ratings, SampleTree, modfkv
from ketlearn.recommend.splits import hits, ndcg
from tests.oracles.ratings import PythonTree, niches, places, tastes

FILES = {
    "ml-latest-small": SHARED / "data/ratings/ml-latest-small/ratings.csv",
    "movietweetings-100k": SHARED / "data/ratings/movietweetings-100k/ratings.dat",
}


def once(call):
    start = time.process_time()
    return call(), time.process_time() - start


def sets():
    real = {name: recommend.read_ratings(path).matrix for name, path in FILES.items()}
    yield from real.items()
    yield "ml-latest-small, transposed", real["ml-latest-small"].T.tocsr()
    yield "12 tastes", tastes(3000, 1500, 60, seed=1)
    yield "6 tastes, wide", tastes(500, 8000, 100, rank=6, seed=1)
    yield "8 tastes, tall and dense", tastes(5000, 120, 25, rank=8, seed=1)
    yield "60 tastes", tastes(4000, 1200, 80, rank=60, strength=3, seed=1)
    yield "20 tastes, a million ratings", tastes(6000, 3500, 165, rank=20, skew=1, seed=1)
    yield "300 niches", niches(8000, 3000, 20, seed=1)
    yield "places on a map", places(4000, 3000, 30, seed=1)
    yield "no tastes", tastes(3000, 2000, 20, strength=0, seed=1)


def ranking():
    from implicit.cpu.als import AlternatingLeastSquares

    peers = peer("recommenders")
    columns = ["popularity", "ALS-64", "EASE", "auto", "auto / best", "ALS fit (s)"]
    header("nDCG@10", "shape", *columns, "fit / ALS", "with settings / ALS", "top ten, implicit / ours")
    for name, matrix in sets():
        train, test = peers.split(matrix)
        ratings, users = Ratings.from_sparse(train), np.flatnonzero(test.getnnz(1))
        single = train.astype(np.float32)
        als = AlternatingLeastSquares(64, 30.0, 5.0, iterations=15, num_threads=1, random_state=0)
        als_time = once(partial(als.fit, single, show_progress=False))[1]
        everyone = partial(als.recommend, np.arange(train.shape[0]), single)
        model = recommend.fit(ratings)
        tops = everyone()[0], model.top_all().columns
        theirs, ours = (ndcg(hits(top[users], test[users]), test[users]).mean() for top in tops)
        popular = peers.evaluate(peers.popularity(train), train, test)[0]
        # Inverting 10,000 items takes a minute, so that is done for one ridge only.
        ridges = (100, 300) if min(train.shape) < 5000 else (100,)
        ease = max(peers.evaluate(peers.ease(train, ridge), train, test)[0] for ridge in ridges)
        fits = (
            seconds(partial(recommend.fit, ratings, **given)) / als_time for given in ({}, model.settings)
        )
        scores = (
            f"{score:.4f}" for score in (popular, theirs, ease, ours, ours / max(popular, theirs, ease))
        )
        shape = f"{train.shape[0]:,} x {train.shape[1]:,}"
        row(name, shape, *scores, als_time, *fits, seconds(everyone) / seconds(model.top_all))


def errors():
    ratings, methods = recommend.read_ratings(FILES["ml-latest-small"]), ["bias", "auto", "svd", "tang"]
    header("MAE at a training ratio of", *methods)
    for share in 0.2, 0.4, 0.6, 0.8, 0.9:
        result = recommend.evaluate(ratings, methods, by="global", train=share)
        row(share, *(f"{result[method].mae:.4f}" for method in methods))


def tree():
    header("Updates", "shape", "ours (ns each)", "plain Python (ns each)", "ratio")
    rng, size = np.random.default_rng(0), 10**6
    for shape in (1000, 1000), (10_000, 10_000), (100_000, 100_000):
        entries = *(rng.integers(side, size=size) for side in shape), rng.normal(size=size)
        full, plain = SampleTree(shape), PythonTree(*shape)
        full.update(*entries)
        lists = [column[: size // 4].tolist() for column in entries]
        for name, call in (
            ("new", lambda s=shape, e=entries: SampleTree(s).update(*e)),
            ("changed", partial(full.update, *entries)),
        ):
            ours, theirs = seconds(call), 4 * once(partial(list, map(plain.set, *lists)))[1]
            row(name, f"{shape[0]:,} x {shape[1]:,}", ours * 1e9 / size, theirs * 1e9 / size, theirs / ours)


def clustered(rows, columns, each, groups=10):
    """Ratings whose rows each fill `each` places, four in five of them among their group's columns."""
    rng, size = np.random.default_rng(0), (rows, each)
    group = rng.choice(groups, rows, p=np.linspace(1, 2, groups) / (1.5 * groups))
    own = (columns // groups * rng.random(size, np.float32) ** 2).astype(np.int32) * groups + group[:, None]
    indices = np.where(
        rng.random(size, np.float32) < 0.8, own, rng.integers(columns, size=size, dtype=np.int32)
    )
    starts = each * np.arange(rows + 1, dtype=np.int32)
    matrix = sp.csr_array(
        (rng.uniform(1, 5, rows * each), indices.ravel().astype(np.int32), starts), (rows, columns)
    )
    matrix.sum_duplicates()
    return matrix


def tang():
    header("Tang, given the tree: rows", "fit (ms)", "fit and one sample (ms)", "a further sample (ms)")
    for rows in 5_000, 500_000:
        stored = SampleTree.from_sparse(clustered(rows, 2000, 30))
        fit = partial(modfkv, stored, samples=1000, rank=10)
        again = partial(fit().sample, stored, 0, seed=0)
        again()
        calls = fit, lambda fit=fit, stored=stored: fit().sample(stored, 0, seed=0), again
        row(f"{rows:,}", *(1e3 * seconds(call) for call in calls))


def sketch():
    from scipy.sparse.linalg import svds
    from sklearn.utils.extmath import randomized_svd

    matrix = clustered(200_000, 10_000, 108)
    exact = svds(matrix, 10, return_singular_vectors="vh", random_state=0)[2].T

    def error(vectors):
        """Return |A V V^T - A_k| / |A_k|."""
        ours, best = matrix @ vectors, matrix @ exact
        cross = np.sum((ours.T @ best) * (vectors.T @ exact))
        return float(np.sqrt(abs(np.sum(ours**2) + np.sum(best**2) - 2 * cross) / np.sum(best**2)))

    header(f"Rank 10 of {matrix.nnz:,} entries", "seconds", "randomized_svd / this", "error (%)")
    result, theirs = once(lambda: randomized_svd(matrix, 10, random_state=0))
    row("randomized_svd", theirs, 1.0, 100 * error(result[2].T))
    stored = SampleTree.from_sparse(matrix)
    calls = {
        "sketch_svd": lambda: recommend.sketch_svd(matrix, 10)[1],
        "modfkv, q = 20,000, given the tree": lambda: np.linalg.qr(
            modfkv(stored, samples=20_000, rank=10).right
        )[0],
    }
    for name, call in calls.items():
        found, ours = error(call()), seconds(call)
        row(name, ours, theirs / ours, 100 * found)


def reading():
    import polars as pl

    header("Reading", "ours (s)", "the peers' loader (s)")
    cells = clustered(20_000, 10_000, 100).tocoo()
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder) / "ratings.csv"
        pl.DataFrame({"user": cells.row, "item": cells.col, "rating": cells.data.round()}).write_csv(large)
        for name, path in (FILES | {f"{cells.nnz:,} rows": large}).items():
            recommend.read_ratings(path)
            row(
                name,
                *(
                    seconds(partial(read, path))
                    for read in (recommend.read_ratings, peer("recommenders").load)
                ),
            )


def fill(how):
    rows, each, rng = 10**6, 100, np.random.default_rng(0)
    if how == "from_sparse":
        columns = (
            rng.integers(1000, size=(rows, each), dtype=np.int32) + 1000 * np.arange(each, dtype=np.int32)
        ).ravel()
        starts = each * np.arange(rows + 1, dtype=np.int32)
        stored = SampleTree.from_sparse(sp.csr_array((rng.random(rows * each), columns, starts)))
    else:
        stored, size = SampleTree((rows, 10**6)), 5 * 10**6
        for _ in range(rows * each // size):
            stored.update(*rng.integers(rows, size=(2, size)), rng.random(size))
    assert stored.entries > 0.999e8


def memory():
    header("A tree of 1e8 entries", "peak (GB), input included")
    for how in "from_sparse", "update":
        row(how, peak_megabytes([sys.executable, __file__], env=os.environ | {"FILL": how}) * 2**20 / 1e9)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    # The memory part is first: a child's peak counts what its parent held when it began.
    parts = {part.__name__: part for part in (memory, ranking, errors, tree, tang, sketch, reading)}
    if "FILL" in os.environ:
        fill(os.environ["FILL"])
    else:
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
