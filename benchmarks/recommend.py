"""Recommendation beside implicit, EASE, Surprise, scikit-learn, pandas and plain NumPy.

python benchmarks/recommend.py [ranking] [likes] [calls] [commands] [scale] [errors] [tree] [tang] [quantum]
[sketch]
"""

import harness  # noqa: F401  # isort: skip

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from harness import (
    KETLEARN,
    SEED,
    SHARED,
    THREAD_LIMITS,
    command,
    duration,
    header,
    peer,
    python,
    race,
    races,
    row,
    say,
    seconds,
)
from implicit.cpu.als import AlternatingLeastSquares
from sklearn.utils.extmath import randomized_svd

from ketlearn import recommend
from ketlearn.recommend import Ratings, SampleTree, modfkv
from ketlearn.recommend.lowrank import exact_svd
from ketlearn.recommend.sparse import entries, with_values
from ketlearn.recommend.splits import hits, ndcg
from tests.oracles.ratings import PythonTree, niches, places, tastes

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
    yield "ml-latest-small, transposed", real["ml-latest-small"].T.tocsr()
    yield "12 tastes", tastes(3000, 1500, 60, seed=SEED)
    yield "6 tastes, wide", tastes(500, 8000, 100, rank=6, seed=SEED)
    yield "8 tastes, tall and dense", tastes(5000, 120, 25, rank=8, seed=SEED)
    yield "60 tastes", tastes(4000, 1200, 80, rank=60, strength=3, seed=SEED)
    yield "20 tastes, a million ratings", tastes(6000, 3500, 165, rank=20, skew=1, seed=SEED)
    yield "300 niches", niches(8000, 3000, 20, seed=SEED)
    yield "places on a map", places(4000, 3000, 30, seed=SEED)
    yield "no tastes", tastes(3000, 2000, 20, strength=0, seed=SEED)


def ranking():
    say("""
        The default method beside popularity, implicit's ALS with 64 factors, and EASE, on two real sets and
        nine made from them or simulated, all without values. Two exponents of the filter were chosen on such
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
        whether each rating reaches the bar. As plays, it is given random counts, and every item is a hit.
    """)
    header("Set", "Liked from", "Best peer", "Its nDCG", "auto", "auto / best", "As thumbs / best")
    peers, later = peer("recommenders"), []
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
            if bar == bars[1]:
                later.append((name, model, thumbs, seen, marked(test, 0)))
    say("""
        The items that two users with opposite ratings share in their top tens, as the mean and the most of
        100 pairs. The items are among the 200 most rated, and a mirrored user is a real one turned over.
    """)
    header("Shared of ten", "One item", "Ten items", "Twenty, half each way", "A mirrored user")
    for name, model, thumbs, *_ in later:
        row(name, *opposites(model))
        row(f"{name}, as thumbs", *opposites(thumbs))
    header("With values", "Fit / ALS", "Top ten, all", "Top ten, one", "nDCG as plays / without values")
    for name, model, _, seen, test in later:
        als, users = ALS(), np.flatnonzero(test.getnnz(1))
        als_time, some = (
            once(partial(als.fit, seen, show_progress=False))[1],
            users[:: len(users) // 100].tolist(),
        )
        together = seconds(partial(als.recommend, np.arange(seen.shape[0]), seen)) / seconds(model.top_all)
        alone = seconds(each(lambda u, a=als, x=seen: a.recommend(u, x[u]), some)) / seconds(
            each(model.top, some)
        )
        plays = with_values(seen, np.ceil(np.random.default_rng(SEED).lognormal(1, 1.5, seen.nnz)))
        plain, played = (quality(recommend.fit(matrix), test) for matrix in (seen, plays))
        fit_time = seconds(partial(recommend.fit, model.ratings))
        row(name, fit_time / als_time, together, alone, *ratios(plain, played))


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


def opposites(model):
    matrix, rng = model.ratings.matrix, np.random.default_rng(SEED)
    low, high, head = matrix.data.min(), matrix.data.max(), np.argsort(-np.bincount(matrix.indices))[:200]
    kinds = [
        [(rng.permutation(head)[: len(marks)], np.array(marks)) for _ in range(100)]
        for marks in ([high], [high] * 10, [high, low] * 10)
    ]
    rows = [matrix[[user]] for user in rng.permutation(np.flatnonzero(np.diff(matrix.indptr) >= 5))[:100]]

    def top(items, values):
        return dict(model.top(session=dict(zip(items, values, strict=True)))).keys()

    for pairs in *kinds, [(each.indices, each.data) for each in rows]:
        shared = [len(top(items, values) & top(items, low + high - values)) for items, values in pairs]
        yield f"{np.mean(shared):.1f}, {max(shared)}"


def each(call, *columns):
    """Return a function that makes the call for each row of the columns. It has run once, to compile."""
    call(*(column[0] for column in columns))
    return lambda: list(map(call, *columns))


def calls():
    import surprise

    say("""
        Single calls on ml-latest-small, a hundred at a time for different users. `predict` keeps a user's
        factors, and the first call for a user works them out. NumPy draws from ALS's scores. implicit
        saves ALS to an NPZ file, with SciPy's for the ratings, and JSON for the ids.
    """)
    rng, frame = np.random.default_rng(SEED), pd.read_csv(FILES["ml-latest-small"]).iloc[:, :3]
    ratings = Ratings.from_frame(frame)
    model, als, matrix = recommend.fit(ratings), ALS(), sp.csr_matrix(ratings.matrix, dtype=np.float32)
    als.fit(matrix, show_progress=False)
    data = surprise.Dataset.load_from_df(frame, surprise.Reader(rating_scale=(0.5, 5)))
    svd = surprise.SVD(random_state=0).fit(data.build_full_trainset())
    rows, columns = (rng.permutation(side)[:100].tolist() for side in matrix.shape)
    users, items = [ratings.users[k] for k in rows], [ratings.items[k] for k in columns]

    def draw(place):
        squares = np.maximum(als.item_factors @ als.user_factors[place], 0, dtype=float) ** 2
        squares[matrix.indices[matrix.indptr[place] : matrix.indptr[place + 1]]] = 0
        return np.random.default_rng(0).choice(len(squares), 10, p=squares / squares.sum())

    def add_top(user, item):
        model.add(user, item, 4)
        return model.top(user)

    def refold(place, column):
        own = matrix[place] + sp.csr_matrix(([4], [column], [0, 1]), (1, matrix.shape[1]), np.float32)
        return als.recommend(place, own, recalculate_user=True)

    races()
    size, brief = "100 calls", {"budget": 0.1}
    race("`top`", size, each(model.top, users), "implicit", each(lambda u: als.recommend(u, matrix[u]), rows))
    race("`sample`", size, each(partial(model.sample, seed=0), users), "NumPy", each(draw, rows), **brief)
    guesses = each(svd.predict, users, items)
    race("`predict`", size, each(model.predict, users, items), "Surprise", guesses, **brief)
    anew = each(lambda user, item: (model.add(user, item, 4), model.predict(user, item)), users, items)
    race("`add`, then `predict`", size, anew, **brief)
    session = each(lambda item: model.top(session={item: 4}), items)
    race("`top` for a session", size, session, **brief)
    alike = each(als.similar_items, columns)
    race("`similar`", size, each(model.similar, items), "implicit", alike, **brief)
    race("`add`", size, each(partial(model.add, value=4), users, items), **brief)
    race("`add`, then `top`", size, each(add_top, users, items), "implicit", each(refold, rows, columns))
    pairs = frame.userId.to_numpy(), frame.movieId.to_numpy()
    guesses = each(svd.predict, *(column.tolist() for column in pairs))
    race("`predict_many`", f"{len(frame):,}", partial(model.predict_many, *pairs), "Surprise", guesses)

    def save():
        als.save("als.npz")
        sp.save_npz("x.npz", matrix, compressed=False)
        Path("ids.json").write_text(json.dumps([ratings.users, ratings.items]))

    def load():
        places = [{name: k for k, name in enumerate(ids)} for ids in json.loads(Path("ids.json").read_text())]
        return AlternatingLeastSquares.load("als.npz"), sp.load_npz("x.npz"), places

    race("`save`", f"{len(frame):,} ratings", partial(model.save, "m.npz"), "implicit", save)
    race("`load`", f"{len(frame):,} ratings", partial(recommend.load, "m.npz"), "implicit", load)
    for count, kind in (10**4, int), (10**6, int), (10**6, str):
        ids = [pd.Series(rng.integers(count // 50, size=count)).astype(kind) for _ in range(2)]
        given, size = (*ids, rng.random(count)), f"{count:,}, {kind.__name__} ids"
        race(
            "`from_columns`",
            size,
            partial(Ratings.from_columns, *given),
            "pandas",
            partial(by_pandas, *given),
        )
    for name, dense in ("64 x 64", rng.random((64, 64))), ("610 x 9,724", ratings.matrix.toarray()):
        source = dense if len(dense) < 100 else ratings.matrix
        vector, threshold = dense[0] / np.linalg.norm(dense[0]), np.linalg.norm(dense) / 12
        ours = partial(recommend.quantum.project, source, vector, threshold=threshold, phase_bits=8)
        theirs = partial(by_dense_svd, dense, vector, threshold, 8)
        np.testing.assert_allclose(ours(), theirs(), atol=1e-9)
        race("`quantum.project`", name, ours, "NumPy's SVD", theirs)
    for method in "svd", "tang", "quantum":
        fitted = recommend.fit(ratings, method)
        fitted.top_all(users=users)
        both = lambda method=method: recommend.fit(ratings, method).top_all()  # noqa: E731
        rival = ("scikit-learn's SVD", partial(by_sklearn, ratings.matrix)) if method != "quantum" else ()
        race(f"`fit` and `top_all` by {method}", "ml-latest-small", both, *rival)
    race("`evaluate`, four methods", "ml-latest-small", partial(recommend.evaluate, ratings))


def by_pandas(users, items, values):
    frame = pd.DataFrame({"u": pd.factorize(users)[0], "i": pd.factorize(items)[0], "r": values})
    frame = frame.drop_duplicates(["u", "i"], keep="last")
    return sp.csr_array((frame.r, (frame.u, frame.i)))


def by_dense_svd(matrix, vector, threshold, bits):
    _, values, right = np.linalg.svd(matrix, full_matrices=False)
    norm, readings = np.linalg.norm(values), np.arange(2**bits)
    turns = np.exp(2j * np.outer(np.arccos(np.r_[0, values] / norm), readings))
    gains = abs(np.fft.fft(turns) / 2**bits) ** 2 @ (
        norm * abs(np.cos(np.pi * readings / 2**bits)) >= threshold
    )
    return gains[0] * vector + right.T @ ((gains[1:] - gains[0]) * (right @ vector))


def by_sklearn(matrix):
    right = randomized_svd(matrix, 20, random_state=0)[2]
    scores = matrix @ right.T @ right
    scores[matrix.nonzero()] = -np.inf
    return np.argpartition(-scores, 10)[:, :10]


IMPLICIT = "import sys, pickle, numpy as np, scipy.sparse as sp, implicit.cpu.als as als\n"
FIT = """import pandas as pd
f = pd.read_csv(sys.argv[1])
(u, users), (i, items) = (pd.factorize(f.iloc[:, k]) for k in range(2))
x = sp.csr_matrix((np.ones(len(f), "f"), (u, i)))
m = als.AlternatingLeastSquares(64, 30.0, 5.0, num_threads=1)
m.fit(x, show_progress=False)
pickle.dump((m, x, users.tolist(), np.array(items)), open("als.pickle", "wb"))
"""
LOAD = IMPLICIT + 'm, x, users, items = pickle.load(open("als.pickle", "rb")); u = users.index(1)\n'
ALL = """for user, best, scores in zip(users, *m.recommend(np.arange(len(users)), x)):
    for pair in zip(items[best].tolist(), scores.tolist()): print(user, *pair, sep=",")
"""


def commands():
    say("The commands on ml-latest-small, beside short scripts around implicit. Most of each is start-up.")
    races()
    path, quiet = FILES["ml-latest-small"], {"repeats": 2, "stderr": subprocess.DEVNULL}
    for words, theirs in {
        f"fit {path} -o m.npz": [*python(IMPLICIT + FIT), path],
        "top m.npz --user 1": python(LOAD + "print(items[m.recommend(u, x[u])[0]])"),
        "top m.npz --all": python(LOAD + ALL),
        "sample m.npz --user 1": None,
        "predict m.npz --user 1 --item 2": None,
        "add m.npz --user 1 --item 2 --value 4": None,
        f"evaluate {path} --method auto": None,
    }.items():
        name, ours = (
            words.split()[0] + " --all" * words.endswith("--all"),
            [KETLEARN, "recommend", *words.split()],
        )
        race(f"`recommend {name}`", "", ours, "implicit" if theirs else "", theirs, **quiet)


SCALE = """import time, scipy.sparse as sp; from ketlearn import recommend
ratings, times = recommend.Ratings.from_sparse(sp.load_npz("large.npz")), [time.perf_counter()]
model = recommend.fit(ratings); times.append(time.perf_counter())
top = model.top_all(); times.append(time.perf_counter())
open("out.txt", "w").write(f"{times[1] - times[0]} {times[2] - times[1]} {top.scores.sum(dtype=float)}")
"""


def scale():
    say("The default fit and every user's top ten, by the clock, in a process of their own:")
    header("Ratings", "Shape", "Threads", "Fit", "Top ten", "Peak MB", "Sum of the scores")
    for users, threads in (5000, 1), (50_000, 1), (50_000, 2):
        matrix = clustered(users, 10_000, 108)
        sp.save_npz("large.npz", matrix, compressed=False)
        peak = command(python(SCALE), 1, env=os.environ | dict.fromkeys(THREAD_LIMITS, str(threads)))[1]
        *times, total = Path("out.txt").read_text().split()
        shape = "{:,} x {:,}".format(*matrix.shape)
        row(f"{matrix.nnz:,}", shape, threads, *(duration(float(took)) for took in times), round(peak), total)


def errors():
    ratings, methods = recommend.read_ratings(FILES["ml-latest-small"]), ["bias", "auto", "svd", "tang"]
    say("The error of predicted ratings on ml-latest-small:")
    header("MAE at a training ratio of", *methods)
    for share in 0.2, 0.5, 0.8:
        result = recommend.evaluate(ratings, methods, by="global", train=share, seed=SEED)
        row(share, *(f"{result[method].mae:.4f}" for method in methods))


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


def quantum():
    say("""
        The quantum method on ml-latest-small: the singular values that more likely pass than not, the items
        that its top ten shares with that of `svd`, and the attempts for one film for user 414.
    """)
    header("Rank", "Phase bits", "Pass", "Shared with svd", "Attempts, unseen film", "Attempts, any film")
    ratings = recommend.read_ratings(FILES["ml-latest-small"])
    values = exact_svd(ratings.matrix, 610)[0]
    for rank in 5, 20, 50:
        model, exact = (recommend.fit(ratings, method, rank=rank) for method in ("quantum", "svd"))
        shared = (model.top_all().columns[:, :, None] == exact.top_all().columns[:, None]).sum((1, 2)).mean()
        attempts = (model.resources(414, seen=seen).repetitions for seen in (False, True))
        row(rank, model.settings["phase_bits"], (model.scorer.gain(values) > 0.5).sum(), shared, *attempts)


def sketch():
    from scipy.sparse.linalg import svds

    matrix = clustered(200_000, 10_000, 108)
    exact = svds(matrix, 10, return_singular_vectors="vh", random_state=0)[2].T

    def error(vectors):
        """Return |A V V^T - A_k| / |A_k|."""
        ours, best = matrix @ vectors, matrix @ exact
        cross = np.sum((ours.T @ best) * (vectors.T @ exact))
        return float(np.sqrt(abs(np.sum(ours**2) + np.sum(best**2) - 2 * cross) / np.sum(best**2)))

    say("Sketches beside scikit-learn. The error is the distance from the exact matrix of that rank.")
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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        part.__name__: part
        for part in (ranking, likes, calls, commands, scale, errors, tree, tang, quantum, sketch)
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        say("## Recommendation")
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
