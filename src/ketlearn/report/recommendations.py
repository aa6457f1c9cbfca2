"""Recommenders, their lists and their scores as text."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from ketlearn.core.wording import block
from ketlearn.io.formulas import inert
from ketlearn.recommend import Evaluation, Model, Rankings, Ratings
from ketlearn.recommend.quantum import Projector, Resources

_METHODS = {
    "auto": "the spectral filter (auto)",
    "svd": "truncated SVD",
    "tang": "Tang's algorithm",
    "quantum": "Kerenidis and Prakash's algorithm (simulated)",
}
_SPLITS = {
    "random": "at random from each user",
    "global": "at random from all",
    "latest": "as each user's latest",
    "time": "as the latest of all",
    "given": "as the test set",
}


def describe_model(model: Model) -> tuple[str, dict[str, Any]]:
    """Return what a model holds, as text and for JSON."""
    ratings, settings = model.ratings, model.settings
    sizes = {"ratings": len(ratings), "users": len(ratings.users), "items": len(ratings.items)}
    span = [float(ratings.matrix.data.min()), float(ratings.matrix.data.max())] if ratings.explicit else None
    titled = sum(item in ratings.titles for item in ratings.item_ids.places)
    lines = {
        "Ratings": "{ratings:,} by {users:,} users of {items:,} items".format(**sizes),
        "Values": f"from {span[0]:g} to {span[1]:g}" if span else "none: each row is one event",
    }
    if span and model.method == "auto":
        lines["Values"] += f", {_meaning(ratings)} (--kind)"
    if ratings.duplicates:
        how = "added to the strength" if ratings.repeats == "sum" else "replaced by a later rating"
        lines["Duplicates"] = f"{ratings.duplicates:,} {how} of the same pair"
    if ratings.titles:
        lines["Titles"] = f"for {titled:,} of the items"
    plain = {name: value for name, value in settings.items() if name not in ("method", "weights")}
    lines["Settings"] = ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in plain.items())
    if weights := settings.get("weights"):
        terms = {name: weight for name, weight in weights.items() if name != "flops"}  # which is never learnt
        largest = max(map(abs, terms.values()), default=0)
        lines["Terms"] = ", ".join(f"{name} {w:.2g}" for name, w in terms.items() if abs(w) > largest / 50)
    if isinstance(model.scorer, Projector):
        lines["Flag"] = f"set by an estimated singular value of {model.scorer.threshold:.4g} or more"
    facts = {"kind": "recommender", "method": model.method, **sizes, "duplicates": ratings.duplicates}
    text = block(f"A recommender by {_METHODS.get(model.method, model.method)}", lines)
    return text, facts | {"range": span, "values": ratings.kind, "titles": titled, "settings": settings}


def describe_list(listed: dict[str, Any]) -> str:
    """Return one user's recommendations, given as they are in JSON."""
    title = "For this session" if listed["user"] is None else f"For user {listed['user']}"
    if listed["fallback"]:
        title += ": popular items, as a fallback, since the model knows nothing of this user's taste"
    elif listed["simulated"]:
        title += ", from a simulated quantum computer"
    text = f"{_printable(title)}\n{_numbered(listed['items']) or '  No item is left to recommend.'}"
    return f"{text}\n{describe_resources(Resources(**needs))}" if (needs := listed.get("resources")) else text


def describe_similar(listed: dict[str, Any]) -> str:
    """Return the items closest to one, given as they are in JSON."""
    title = f"Liked by the same people as {listed['title'] or listed['item']}"
    return f"{_printable(title)}\n{_numbered(listed['items']) or '  No item is.'}"


def describe_resources(needs: Resources) -> str:
    """Return what one draw would need on a quantum computer."""
    lines = {
        "Qubits": f"{needs.qubits}, {needs.phase_bits} of them for the phase; the tree's memory is extra",
        "Walk steps": f"{needs.walk_steps:,} an attempt",
        "Success": f"probability {needs.success_probability:.3g} of an item that may be given",
    }
    if needs.success_probability:
        lines["Success"] += f", so {_rounded(needs.repetitions)} attempts on average"
        lines["Walk steps"] += f", and {_rounded(needs.repetitions * needs.walk_steps)} in all"
    return block("A quantum computer would need, for each draw", lines)


def describe_evaluation(result: Evaluation) -> str:
    """Return the table of scores, with known and new users apart."""

    def ranking(ndcg: float | None, error: float | None, recall: float | None) -> list[str]:
        return ["-", "-"] if ndcg is None else [f"{ndcg:.4f} ± {error:.4f}", f"{recall:.4f}"]

    head = ["method", f"nDCG@{result.n}", f"recall@{result.n}"]
    known, new = [[*head, "MAE", "fit (s)", "top (s)"]], [head]
    for s in result.scores:
        name, mae = (
            s.method + " (simulated)" * (s.method == "quantum"),
            "-" if s.mae is None else f"{s.mae:.4f}",
        )
        times = f"{s.fit_seconds:.3f}", f"{s.top_seconds:.3f}"
        known.append([name, *ranking(s.ndcg, s.ndcg_error, s.recall), mae, *times])
        new.append([name, *ranking(s.new_ndcg, s.new_ndcg_error, s.new_recall)])
    lines = [
        f"Fitted on {result.train:,} ratings. Tested on {result.test:,}, held out {_SPLITS[result.split]}."
    ]
    if result.overlap:
        lines.append(f"{result.overlap:,} more were left out of the test, as their pairs are in the fit.")
    if result.liked is not None:
        lines.append(
            f"The hits are the {result.likes:,} that were liked: {result.liked:g} or more (--liked)."
        )
    lines += [f"{result.users:,} known users", _aligned(known)]
    if result.new_users:
        lines += [
            f"{result.new_users:,} new users, who have no rating in the fit and get a fallback",
            _aligned(new),
        ]
    return "\n".join(lines)


def csv_lines(model: Model, rankings: Rankings) -> Iterator[str]:
    """Yield many users' recommendations as CSV, a user at a time."""

    @cache
    def spelt(column: int) -> tuple[str, str]:
        item = rankings.item_ids[column]
        return _cell(item), _cell(model.title(item) or "")

    yield "user,rank,item,score,title,fallback\n"
    for row, user in enumerate(map(_cell, rankings.users)):
        columns, fallback = rankings.columns[row], int(rankings.fallback[row])
        pairs = zip(map(spelt, columns[columns >= 0].tolist()), rankings.scores[row].tolist(), strict=False)
        yield "".join(
            f"{user},{rank},{item},{score:.6g},{title},{fallback}\n"
            for rank, ((item, title), score) in enumerate(pairs, 1)
        )


def _meaning(ratings: Ratings) -> str:
    if ratings.kind == "strengths":
        return "taken as strengths: each is a like"
    scale = ratings.scale
    return f"taken as ratings: under {np.interp(0, scale.weights, scale.values):.2g} is a dislike"


def _numbered(entries: Sequence[dict[str, Any]]) -> str:
    return _aligned(
        [
            [f"{place}.", e["item"], *([f"{e['score']:.4g}"] if "score" in e else []), e["title"] or ""]
            for place, e in enumerate(entries, 1)
        ]
    )


def _rounded(count: float) -> str:
    return f"{float(f'{count:.3g}'):,.0f}" if 100 <= count < 1e12 else f"{count:.3g}"


def _cell(value: object) -> str:
    text = inert(value)
    return '"' + text.replace('"', '""') + '"' if re.search('[,"\r\n]', text) else text


def _printable(value: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))


def _aligned(rows: Sequence[Sequence[object]]) -> str:
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)
