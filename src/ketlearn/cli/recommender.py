"""The commands of `ketlearn recommend` that use a saved model."""

import json
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli.locks import taking_turns
from ketlearn.cli.options import Json, Seed
from ketlearn.cli.outputs import check_outputs
from ketlearn.cli.ratings import Allow, Columns, Count, Encoding, Exclude, Session, choices, read, show
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.recommend import Model, Recommendations

Saved = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `recommend fit` saved.")]
User = Annotated[str, typer.Option(help="The user's id.")]
AnyUser = Annotated[str | None, typer.Option(help="The user's id.")]
Item = Annotated[str, typer.Option(help="The item's id.")]


def top(
    path: Saved,
    user: AnyUser = None,
    everyone: Annotated[bool, typer.Option("--all", help="List every user's items, as CSV.")] = False,
    n: Count = 10,
    allow: Allow = None,
    exclude: Exclude = None,
    session: Session = None,
    as_json: Json = False,
) -> None:
    """List the best items that a user has not rated."""
    from ketlearn import recommend
    from ketlearn.cli.progress import Progress
    from ketlearn.report.recommendations import csv_lines, describe_list

    if everyone == (user is not None or bool(session)):
        raise InputError("Say whom to recommend for: either --user ID or --session ITEMS, or else --all.")
    with Progress("Ranking the items"):
        model = recommend.load(path)
        asked = choices(model, allow=allow, exclude=exclude, session=session)
        if everyone:
            rankings = model.top_all(n, **asked)
        else:
            listed = _listed(model, user, model.top(user, n, **asked)) | _resources(model, user, **asked)
    if not everyone:
        show(describe_list(listed), listed, as_json)
    elif as_json:
        print(json.dumps({"users": [_listed(model, name, best) for name, best in rankings.items()]}))
    else:
        sys.stdout.writelines(csv_lines(model, rankings))


def similar(
    path: Saved,
    item: Item,
    n: Count = 10,
    allow: Allow = None,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """List the items that are liked by the same people as this one."""
    from ketlearn import recommend
    from ketlearn.cli.progress import Progress
    from ketlearn.report.recommendations import describe_similar

    with Progress("Comparing the items"):
        model = recommend.load(path)
        closest = model.similar(item, n, **choices(model, allow=allow, exclude=exclude))
    listed = {"item": item, "title": model.title(item), "items": _listed(model, None, closest)["items"]}
    show(describe_similar(listed), listed, as_json)


def sample(
    path: Saved,
    user: AnyUser = None,
    n: Count = 10,
    seen: Annotated[bool, typer.Option("--seen", help="Draw the user's own items too.")] = False,
    allow: Allow = None,
    exclude: Exclude = None,
    session: Session = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Draw items by squared score, as the papers do."""
    from ketlearn import recommend
    from ketlearn.cli.progress import Progress
    from ketlearn.report.recommendations import describe_list

    if user is None and not session:
        raise InputError("Say whom to draw for: --user ID, --session ITEMS, or both.")
    with Progress("Drawing items"):
        model = recommend.load(path)
        asked = choices(model, allow=allow, exclude=exclude, session=session)
        drawn = model.sample(user, n, seed=seed, seen=seen, **asked)
        listed = _listed(model, user, drawn, scored=False) | _resources(model, user, seen=seen, **asked)
    show(describe_list(listed), listed, as_json)


def predict(path: Saved, user: User, item: Item, as_json: Json = False) -> None:
    """Predict a user's rating of an item."""
    from ketlearn import recommend
    from ketlearn.cli.progress import Progress

    with Progress("Predicting"):
        model = recommend.load(path)
        value, ratings = model.predict(user, item), model.ratings
    asked = {"user": ratings.user_ids.find(user), "item": ratings.item_ids.find(item)}
    unknown = [role for role, place in asked.items() if place < 0]
    text = f"{value:.3f}"
    if unknown:
        text += f" (a fallback: the model has not seen this {' or '.join(unknown)})"
    show(text, {"user": user, "item": item, "prediction": value, "fallback": bool(unknown)}, as_json)


def add(
    path: Saved,
    source: Annotated[
        str | None,
        typer.Argument(metavar="[RATINGS]", help="A file of new ratings, or - for standard input."),
    ] = None,
    user: Annotated[str | None, typer.Option(help="The user of one new rating.")] = None,
    item: Annotated[str | None, typer.Option(help="Its item.")] = None,
    value: Annotated[float | None, typer.Option("--value", "--rating", help="Its value.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Add ratings to a saved model, without a refit. If one is refused, the file stays as it was."""
    from ketlearn import recommend
    from ketlearn.cli.progress import Progress

    if (user, item, value) != (None, None, None) if source else user is None or item is None:
        raise InputError("Give either a file of ratings, or --user and --item, with --value if there is one.")
    with Progress("Adding the ratings"):
        # The model says whether repeated rows add up. They are read before the turn, as a pipe may be slow.
        repeats = recommend.load(path).ratings.repeats if source else None
        given = read(source, columns, encoding, repeats=repeats) if source else None
        with taking_turns(path):
            model = recommend.load(path)
            before = len(model.ratings)
            if given is None:
                model.add(user, item, value)
            else:
                model.add_many(given)
            model.save(path)
    total = len(model.ratings)
    replaced = (1 if given is None else len(given) + given.duplicates) - (total - before)
    verb = "repeated" if model.ratings.repeats == "sum" else "replaced"
    text = f"Added {total - before:,} and {verb} {replaced:,}. The model now holds {total:,} ratings."
    show(text, {"added": total - before, "replaced": replaced, "ratings": total}, as_json)


def export(
    path: Saved,
    user: User,
    output: Annotated[Path, typer.Option("-o", "--output", help="The OpenQASM file to write.")],
    version: Annotated[int, typer.Option(min=2, max=3, help="The version of OpenQASM.")] = 3,
    as_json: Json = False,
) -> None:
    """Write the circuit that draws an item for a user, from a small model of the method quantum."""
    from ketlearn import recommend
    from ketlearn.cli.progress import Progress
    from ketlearn.interop.qiskit.projection import projection_circuit, projection_qasm
    from ketlearn.io.atomic import replacing
    from ketlearn.report.recommendations import describe_resources

    check_outputs([output], [path])
    with Progress("Building the circuit"):
        model = recommend.load(path)
        needs, scorer = model.resources(user), model.scorer
        assert isinstance(scorer, recommend.quantum.Projector)
        settings: dict[str, Any] = {"threshold": scorer.threshold, "phase_bits": scorer.phase_bits}
        qasm = projection_qasm(projection_circuit(scorer.matrix, model.vector(user), **settings), version)
        with replacing(output) as stream:
            stream.write(qasm.encode())
    show(describe_resources(needs), _resources(model, user) | {"items": model.ratings.items}, as_json)


def _listed(
    model: "Model", user: object, best: "Recommendations[Any]", scored: bool = True
) -> dict[str, Any]:
    entries = ({"item": entry[0], "score": entry[1]} if scored else {"item": entry} for entry in best)
    items = [entry | {"title": model.title(entry["item"])} for entry in entries]
    return {"user": user, "fallback": best.fallback, "simulated": model.method == "quantum", "items": items}


def _resources(model: "Model", user: object, **asked: Any) -> dict[str, Any]:
    with suppress(InputError):  # another method, or a user with no state to project
        needs = model.resources(user, **asked)
        return {"resources": asdict(needs) | ({} if needs.success_probability else {"repetitions": None})}
    return {}
