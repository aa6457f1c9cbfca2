"""`ketlearn recommend`, and its commands that start from a file of ratings."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli import recommender
from ketlearn.cli.locks import taking_turns
from ketlearn.cli.options import Json, Seed
from ketlearn.cli.outputs import check_outputs
from ketlearn.cli.ratings import Columns, Count, Encoding, Kind, Repeats, read, show

if TYPE_CHECKING:
    from ketlearn.io.archive import Archive

app = typer.Typer(
    help="From ratings to recommendations: quantum, quantum-inspired and classical.", no_args_is_help=True
)

Source = Annotated[
    str, typer.Argument(metavar="RATINGS", help="A text, xlsx or Parquet file, or - for standard input.")
]
Rank = Annotated[int | None, typer.Option(help="The singular values to keep.")]
Threshold = Annotated[float | None, typer.Option(help="tang, quantum: keep the singular values above this.")]
Samples = Annotated[int | None, typer.Option(help="tang: the rows and columns to draw, q. Default: 2000.")]
Kappa = Annotated[float | None, typer.Option(help="quantum: the threshold's relative slack. Default: 1/3.")]
PhaseBits = Annotated[int | None, typer.Option(help="quantum: the phase qubits. Default: enough for kappa.")]


def fit(
    source: Source,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Save the model here.")] = None,
    method: Annotated[
        str, typer.Option(help="auto (ranks best), svd, tang, quantum or popularity.")
    ] = "auto",
    titles: Annotated[str | None, typer.Option(metavar="FILE", help="A table of items and titles.")] = None,
    rank: Rank = None,
    threshold: Threshold = None,
    samples: Samples = None,
    kappa: Kappa = None,
    phase_bits: PhaseBits = None,
    columns: Columns = None,
    kind: Kind = None,
    repeats: Repeats = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Fit a recommender to a file of ratings."""
    from ketlearn import recommend
    from ketlearn.cli.progress import Progress
    from ketlearn.recommend.methods import MethodSettings
    from ketlearn.report.recommendations import describe_model

    check_outputs([], [source, titles], archives=[output])
    settings = MethodSettings(method, seed, rank, None, threshold, samples, kappa, phase_bits).checked()
    with Progress("Reading the ratings") as progress:
        ratings = read(source, columns, encoding, titles=titles, kind=kind, repeats=repeats)
        progress.begin(f"Fitting {len(ratings):,} ratings")
        model = recommend.fit(ratings, **settings.given())
        if output:
            progress.begin("Saving the model")
            with taking_turns(output):  # or an `add` that is under way would put the old model back
                model.save(output)
    show(*describe_model(model), as_json)


def evaluate(
    source: Source,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "--methods", help="The methods, such as auto,tang. Default: all."),
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score on these ratings, and fit all of RATINGS.")
    ] = None,
    split: Annotated[
        str,
        typer.Option(
            help="What to hold out: random or latest ratings of each user, "
            "or of all ratings: global (at random) or time (the latest)."
        ),
    ] = "random",
    train: Annotated[float, typer.Option(help="The share of the ratings to fit.")] = 0.8,
    liked: Annotated[
        float | None,
        typer.Option(
            help="The least value that counts as liked. Default: the top 30% of the scale, as 4 of 5."
        ),
    ] = None,
    n: Count = 10,
    users: Annotated[int, typer.Option(min=0, help="The most users to score, or 0 for all.")] = 1000,
    rank: Rank = None,
    threshold: Threshold = None,
    samples: Samples = None,
    kappa: Kappa = None,
    phase_bits: PhaseBits = None,
    columns: Columns = None,
    kind: Kind = None,
    repeats: Repeats = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Compare the methods on held-out likes, beside popularity and the biases alone."""
    from ketlearn.cli.progress import Progress
    from ketlearn.recommend import evaluation
    from ketlearn.report.recommendations import describe_evaluation

    with Progress("Reading the ratings") as progress:
        result = evaluation.evaluate(
            read(source, columns, encoding, kind=kind, repeats=repeats),
            " ".join(method or evaluation.METHODS).replace(",", " ").split(),
            test=read(test, columns, encoding, kind=kind, repeats=repeats) if test else None,
            by=split,
            train=train,
            liked=liked,
            n=n,
            users=users or None,
            seed=seed,
            progress=lambda name: progress.begin(f"Scoring {name}"),
            rank=rank,
            threshold=threshold,
            samples=samples,
            kappa=kappa,
            phase_bits=phase_bits,
        )
    show(describe_evaluation(result), asdict(result), as_json)


def describe_saved(archive: "Archive") -> tuple[str, dict[str, Any]]:
    """Describe an archive of the kind "recommender", as text and for JSON."""
    from ketlearn.recommend import Model
    from ketlearn.report.recommendations import describe_model

    return describe_model(Model.from_archive(archive))


for command in (
    fit,
    recommender.top,
    recommender.similar,
    recommender.sample,
    recommender.predict,
    recommender.add,
    evaluate,
    recommender.export,
):
    app.command()(command)
