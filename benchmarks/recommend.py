"""Recommendation beside implicit and EASE.

python benchmarks/recommend.py [ranking] [likes] [scale] [tree] [tang]
"""

import harness  # noqa: F401  # isort: skip

import os
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from harness import (
    SEED,
    SHARED,
    THREAD_LIMITS,
    command,
    duration,
    header,
    peer,
    python,
    row,
    say,
    seconds,
)
from implicit.cpu.als import AlternatingLeastSquares

from ketlearn import recommend
from ketlearn.recommend import Ratings, SampleTree
from ketlearn.recommend.sparse import entries, with_values
from ketlearn.recommend.splits import hits, ndcg
from tests.oracles.ratings import PythonTree, niches, tastes

ALS = partial(AlternatingLeastSquares, 64, 30.0, 5.0, iterations=15, num_threads=1, random_state=0)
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
    yield "60 tastes", tastes(4000, 1200, 80, rank=60, strength=3, seed=SEED)
    yield "20 tastes, a million ratings", tastes(6000, 3500, 165, rank=20, skew=1, seed=SEED)
    yield "300 niches", niches(8000, 3000, 20, seed=SEED)


def ranking():
    say("""
        The default method beside popularity, implicit's ALS with 64 factors, and EASE, on two real sets and
        three simulated ones, all without values. Two exponents of the filter were chosen on such
        sets. The fits' times are shares of one ALS fit's. Top ten is the times as fast as implicit's
        `recommend`, for all users at once and for one at a time.
    """)
    peers = peer("recommenders")
    columns = ["Popularity", "ALS-64", "EASE", "auto", "auto / best", "ALS fit"]
    header("nDCG@10", "Shape", *columns, "Fit / ALS", "With settings / ALS", "Top ten, all", "Top ten, one")
    for name, matrix in sets():
        train, test = peers.split(matrix, SEED)
        ratings, users = Ratings.from_sparse(train), np.flatnonzero(test.getnnz(1))
        single, als = train.astype(np.float32), ALS()
        als_time = once(partial(als.fit, single, show_progress=False))[1]
        everyone = partial(als.recommend, np.arange(train.shape[0]), single)
        model, (their_top, their_time) = recommend.fit(ratings), once(everyone)
        tops = their_top[0], model.top_all().columns
        theirs, ours = (ndcg(hits(top[users], test[users]), test[users]).mean() for top in tops)
        popular = peers.evaluate(peers.popularity(train), train, test)[0]
        # Inverting 10,000 items takes most of a minute, so that is done for one ridge only.
        ridges = (100, 300) if min(train.shape) < 5000 else (100,)
        ease = max(peers.evaluate(peers.ease(train, ridge), train, test)[0] for ridge in ridges)
        fits = [
            seconds(partial(recommend.fit, ratings, **given)) / als_time for given in ({}, model.settings)
        ]
        scores = [
            f"{score:.4f}" for score in (popular, theirs, ease, ours, ours / max(popular, theirs, ease))
        ]
        some = users[:: len(users) // 100].tolist()
        together = (their_time if their_time > 0.3 else seconds(everyone)) / seconds(model.top_all)
        alone = seconds(each(lambda u, a=als, x=single: a.recommend(u, x[u]), some), 0.1)
        alone /= seconds(each(model.top, some), 0.1)
        row(name, "{:,} x {:,}".format(*train.shape), *scores, duration(als_time), *fits, together, alone)


def likes():
    say("""
        nDCG@10 of the held-out items that were liked. The peers are popularity, ALS-64, and EASE with ridges
        of 100 and 300, each trained on the likes and on all ratings. `auto` is not told the bar for a like,
        and its weights for stars were chosen on other splits of these two sets. As thumbs, it is given only
        whether each rating reaches the bar.
    """)
    header("Set", "Liked from", "Best peer", "Its nDCG", "auto", "auto / best", "As thumbs / best")
    peers = peer("recommenders")
    for (name, path), bars in zip(FILES.items(), [(3.5, 4, 4.5), (7, 8, 9)], strict=True):
        train, test = (part.matrix for part in recommend.split(path, seed=SEED))
        seen, model = marked(train, 0), recommend.fit(train)
        on_all = rivals(peers, seen, "all")
        for bar in bars:
            wanted = marked(test, bar)
            scorers = on_all | rivals(peers, marked(train, bar), "likes")
            best, label = max((peers.evaluate(scorer, seen, wanted)[0], k) for k, scorer in scorers.items())
            thumbs = recommend.fit(with_values(train, 1.0 * (train.data >= bar)))
            ours = quality(model, wanted)
            row(name, bar, label, f"{best:.4f}", f"{ours:.4f}", *ratios(best, ours, quality(thumbs, wanted)))


def marked(matrix, bar):
    """Return a 1 for each rating that reaches a bar."""
    kept = entries(matrix, matrix.data >= bar)
    return sp.csr_matrix(with_values(kept, np.ones(kept.nnz, np.float32)))


def rivals(peers, matrix, trained):
    # Items with one rating hardly touch EASE's lists, and would make it ten times as slow.
    head = np.flatnonzero(matrix.getnnz(0) > 1)
    narrow, spread = matrix[:, head], sp.eye(matrix.shape[1], format="csr")[:, head]
    scorers = {"popularity": peers.popularity(matrix), "ALS": peers.als(matrix, 64, 30.0, 5.0)}
    for ridge in 100, 300:
        ease = peers.ease(narrow, ridge)
        scorers[f"EASE {ridge}"] = lambda user, _, ease=ease: spread @ ease(user, narrow[user].indices)
    return {f"{name}, on {trained}": scorer for name, scorer in scorers.items()}


def quality(model, wanted):
    users = np.flatnonzero(wanted.getnnz(1))
    return ndcg(hits(model.top_all(10, users).columns, wanted[users]), wanted[users]).mean()


def ratios(base, *figures):
    return [f"{figure / base:.3f}" for figure in figures]


def each(call, *columns):
    """Return a function that makes the call for each row of the columns. It has run once, to compile."""
    call(*(column[0] for column in columns))
    return lambda: list(map(call, *columns))


SCALE = """import time, scipy.sparse as sp; from ketlearn import recommend
ratings, times = recommend.Ratings.from_sparse(sp.load_npz("large.npz")), [time.perf_counter()]
model = recommend.fit(ratings); times.append(time.perf_counter())
top = model.top_all(); times.append(time.perf_counter())
open("out.txt", "w").write(f"{times[1] - times[0]} {times[2] - times[1]} {top.scores.sum(dtype=float)}")
"""


def scale():
    say("The default fit and every user's top ten, by the clock, in a process of their own:")
    header("Ratings", "Shape", "Threads", "Fit", "Top ten", "Peak MB", "Sum of the scores")
    for users, threads in (50_000, 1), (50_000, 2):
        matrix = clustered(users, 10_000, 108)
        sp.save_npz("large.npz", matrix, compressed=False)
        peak = command(python(SCALE), 1, env=os.environ | dict.fromkeys(THREAD_LIMITS, str(threads)))[1]
        *times, total = Path("out.txt").read_text().split()
        shape = "{:,} x {:,}".format(*matrix.shape)
        row(f"{matrix.nnz:,}", shape, threads, *(duration(float(took)) for took in times), round(peak), total)


FILL = """import numpy as np, scipy.sparse as sp; from ketlearn.recommend import SampleTree
rng, steps = np.random.default_rng(0), np.arange(10**6 + 1, dtype=np.int32)
columns = (rng.integers(1000, size=(10**6, 100), dtype=np.int32) + 1000 * steps[:100]).ravel()
assert SampleTree.from_sparse(sp.csr_array((rng.random(10**8), columns, 100 * steps))).entries == 10**8
"""


def tree():
    say("A million updates of the sampling tree, beside the papers' structure in plain Python:")
    header("Updates", "shape", "ours (ns each)", "plain Python (ns each)", "ratio")
    rng, size = np.random.default_rng(SEED), 10**6
    for shape in (1000, 1000), (100_000, 100_000):
        entries = *(rng.integers(side, size=size) for side in shape), rng.normal(size=size)
        full, plain = SampleTree(shape), PythonTree(*shape)
        full.update(*entries)
        lists = [column[: size // 20].tolist() for column in entries]
        for name, call in (
            ("new", lambda s=shape, e=entries: SampleTree(s).update(*e)),
            ("changed", partial(full.update, *entries)),
        ):
            ours, theirs = seconds(call), 20 * once(partial(list, map(plain.set, *lists)))[1]
            row(name, f"{shape[0]:,} x {shape[1]:,}", ours * 1e9 / size, theirs * 1e9 / size, theirs / ours)
    header("A tree of 1e8 entries", "Peak MB, input included")
    row("`from_sparse`", round(command(python(FILL), 1)[1]))


def clustered(rows, columns, each, groups=10):
    """Ratings whose rows each fill `each` places, four in five of them among their group's columns."""
    rng, size = np.random.default_rng(SEED), (rows, each)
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
    say("""
        Tang's algorithm through `recommend.fit` on a tree of 2,000 items, with its default rank and samples.
        A tree with fewer users than samples costs less, as the rows that are drawn twice are merged.
    """)
    header(
        "Users", "fit (ms)", "fit, top and a sample (ms)", "100x the users: fit", "100x the users: all three"
    )

    def costs(users):
        fit = partial(recommend.fit, SampleTree.from_sparse(clustered(users, 2000, 30)), "tang")

        def serve():
            model = fit()
            return model.top(0), model.sample(0, 1, seed=0)

        serve()
        return np.array([seconds(fit), seconds(serve)])

    for users in 1000, 5000:
        few, many = costs(users), costs(100 * users)
        row(f"{users:,}", *(1e3 * few).tolist(), *(many / few).tolist())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (ranking, likes, scale, tree, tang)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        say("## Recommendation")
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
