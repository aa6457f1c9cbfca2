"""`ketlearn loader`."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from ketlearn.cli import images, options
from ketlearn.cli.outputs import check_outputs
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.io.archive import Archive
    from ketlearn.loader import Step

app = typer.Typer(help="From samples to a short circuit that loads them.", no_args_is_help=True)
app.add_typer(images.app, name="images")

_NOT_CSV = (".parquet", ".pq", ".npy", ".npz", ".xlsx", ".json", ".gz")
_LISTS, _NUMBERS = re.compile("--(bounds|qubits)="), re.compile(r"[+-]?\.?\d[\d.,eE+-]*")
Number = TypeVar("Number")
Saved = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `loader fit -o` saved.")]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", help="Write to this file, and not the screen.")
]


class _Fit(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Take `--bounds -1 1` as `--bounds -1,1`, and `--qubits 4 3` likewise."""
        joined: list[str] = []
        for word in args:
            listing = joined[-2:-1] in (["--bounds"], ["--qubits"]) or _LISTS.match("".join(joined[-1:]))
            if listing and _NUMBERS.fullmatch(word) and not Path(word).exists():
                joined[-1] = f"{joined[-1].rstrip(',')},{word}"
            else:
                joined.append(word)
        return super().parse_args(ctx, joined)


@app.command(cls=_Fit)
def fit(
    source: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A CSV, xlsx or Parquet file, - for standard input, or a saved model to go on with.",
        ),
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            "--columns",
            help="A column to load. Repeat it, or list a,b, for a joint distribution.",
        ),
    ] = None,
    weights: Annotated[str | None, typer.Option(help="A column with the weight of each row.")] = None,
    qubits: Annotated[
        str | None,
        typer.Option(help="The qubits of every column, or of each, such as 4,3. Default: 6 for one."),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        typer.Option(metavar="LOW HIGH", help="The grid's first and last points, once or for each column."),
    ] = None,
    spacing: Annotated[
        str | None, typer.Option(help="auto (the default), which is uneven for heavy tails, or even.")
    ] = None,
    tails: Annotated[
        str | None, typer.Option(help="What lies beyond --bounds: drop (the default), or clip to the ends.")
    ] = None,
    gates: Annotated[
        int | None,
        typer.Option(help="The most two-qubit gates. Default: 3(n - 1), or more if the data needs."),
    ] = None,
    loss: Annotated[
        str | None,
        typer.Option(help="moments (the default) keeps means, spreads, correlations and tails. Or kl alone."),
    ] = None,
    tolerance: Annotated[float | None, typer.Option(help="Find the shortest circuit within this KL.")] = None,
    coupling: Annotated[
        str | None,
        typer.Option(help="The qubits that may share a gate: line, ring, or pairs such as 0-1,1-2."),
    ] = None,
    error_rate: Annotated[
        float | None,
        typer.Option(help="The error of a two-qubit gate, such as 0.005. The circuit is chosen for it."),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(
            help="An IBM device to choose qubits and circuit for, or a snapshot such as fake_torino."
        ),
    ] = None,
    effort: Annotated[float | None, typer.Option(help="Scales the time of the search. Default: 1.")] = None,
    method: Annotated[str | None, typer.Option(help="grow (the default) or qgan.")] = None,
    depth: Annotated[int | None, typer.Option(help="qgan: the circuit's layers.")] = None,
    steps: Annotated[int | None, typer.Option(help="qgan: the steps of training. Default: 1000.")] = None,
    preset: Annotated[str | None, typer.Option(help="qgan: tuned (the default) or paper.")] = None,
    entangler: Annotated[str | None, typer.Option(help="qgan: ring, alternating or chain.")] = None,
    init: Annotated[str | None, typer.Option(help="qgan: start from uniform, normal or random.")] = None,
    shots: Annotated[int | None, typer.Option(help="qgan: shots a circuit. Default: exact values.")] = None,
    holdout: Annotated[
        float | None,
        typer.Option(help="The share that a second fit is tested on, or 0 for none. Default: 0.2."),
    ] = None,
    encoding: options.Encoding = None,
    restarts: Annotated[int, typer.Option(help="Train from this many seeds, and keep the best.")] = 1,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Save the model.")] = None,
    plot: options.Plot = None,
) -> None:
    """Find a short circuit that loads the distribution of some columns."""
    from ketlearn import loader
    from ketlearn.cli.progress import Progress
    from ketlearn.io.archive import is_archive
    from ketlearn.report import loader as summary
    from ketlearn.report.files import PLOTS, kind_of, save_figure

    check_outputs([plot], [source], archives=[output])
    if plot:
        kind_of(plot, PLOTS)
    training = _given(gates=gates, tolerance=tolerance, coupling=_parse_coupling(coupling), effort=effort)
    training |= _given(loss=loss, error_rate=error_rate, backend=backend)
    training |= _given(depth=depth, steps=steps, preset=preset, entangler=entangler, init=init, shots=shots)
    training |= _given(restarts=restarts, workers=workers, scheduler=scheduler)
    counts = _parse_list(qubits, int, "--qubits", "4,3")
    limits = _parse_list(",".join(bounds) if bounds else None, float, "--bounds", "-1 1")
    if limits and len(limits) % 2:
        raise InputError(f"--bounds has {len(limits)} numbers. Give them in pairs, such as -1 1.")
    data = _given(
        qubits=counts and (counts[0] if len(counts) == 1 else counts),
        bounds=limits and [limits[k : k + 2] for k in range(0, len(limits), 2)],
        spacing=spacing,
        tails=tails,
        method=method,
        holdout=holdout,
    )
    with Progress("Reading the samples") as progress:

        def show(step: "Step") -> None:
            progress.stage = "Fitting"
            progress.detail = f": KL {step.kl:.3g} with {step.circuit.two_qubit_gates} two-qubit gates"

        if is_archive(source):
            if fixed := [*data, *_given(column=column, weights=weights, encoding=encoding)]:
                raise InputError(f"A saved model keeps its data and method. Leave --{fixed[0]} out.")
            model = loader.resume(loader.load(source), seed=seed, callback=show, **training)
        else:
            names = [name.strip() for names in column or () for name in names.split(",")]
            samples = loader.read_samples(source, names, weights=weights, encoding=encoding)
            if not names and 1 < len(samples.names) != len(counts or ()):
                raise InputError(
                    f"{source} has several columns of numbers: {', '.join(samples.names)}. "
                    "Choose with --column, by name or by place from 1."
                )
            progress.begin("Fitting")
            model = loader.fit(samples, seed=seed, callback=show, **data, **training)
        if output:
            model.save(output)
        if plot:
            from ketlearn.report.draw_loader import plot_loader

            progress.begin("Drawing")
            save_figure(plot, plot_loader(model))
    print(json.dumps(summary.to_json(model)) if as_json else summary.describe(model))


@app.command()
def export(
    path: Saved,
    version: Annotated[
        str,
        typer.Option("--version", "--format", help="The version of OpenQASM: 2, 3, or braket for Amazon's."),
    ] = "2",
    measure: Annotated[bool, typer.Option("--measure", help="End by measuring every qubit.")] = False,
    physical: Annotated[
        bool, typer.Option("--physical", help="Write it on the device's qubits that it was fitted for.")
    ] = False,
    as_json: options.Json = False,
    output: Output = None,
) -> None:
    """Write a model's circuit as OpenQASM."""
    from ketlearn import loader
    from ketlearn.io.atomic import replacing

    check_outputs([output], [path])
    model = loader.load(path)
    program = model.to_qasm(
        int(version) if version.isdecimal() else version, measure=measure, physical=physical
    )
    if output:
        with replacing(output) as stream:
            stream.write(program.encode())
    if as_json:
        from ketlearn.cli.progress import Progress
        from ketlearn.report.loader import to_json

        with Progress("Simulating the circuit"):
            facts = to_json(model)
        print(json.dumps(facts | {"qasm": program}))
    elif not output:
        print(program, end="")


@app.command()
def sample(
    path: Saved,
    shots: Annotated[int, typer.Option("-n", "--shots", help="The number of samples.")] = 1000,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    output: Output = None,
) -> None:
    """Draw simulated samples from a model, as CSV."""
    from ketlearn import loader
    from ketlearn.cli.progress import Progress
    from ketlearn.io.atomic import replacing
    from ketlearn.report.loader import csv_lines

    check_outputs([output], [path])
    if output and output.suffix.lower() in _NOT_CSV:
        raise InputError(f"The samples are written as CSV, not {output.suffix}. End the file's name in .csv.")
    model = loader.load(path)
    names = [axis.name for axis in model.bins.axes]
    with Progress("Drawing samples"):
        values = model.sample(shots, seed).reshape(shots, len(names))
    pieces = csv_lines(names, values)
    if output:
        with replacing(output) as stream:
            stream.writelines(piece.encode() for piece in pieces)
    if as_json:
        print(json.dumps({"columns": names, "simulated": True, "samples": values.tolist()}))
    elif not output:
        sys.stdout.writelines(pieces)


def describe_saved(archive: "Archive") -> tuple[str, dict[str, Any]]:
    """Return the text and the JSON that describe a saved loader."""
    from ketlearn.loader.model import from_archive
    from ketlearn.report.loader import describe, to_json

    model = from_archive(archive)
    return describe(model), to_json(model)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _parse_list(
    text: str | None, kind: Callable[[str], Number], option: str, example: str
) -> list[Number] | None:
    try:
        return None if text is None else [kind(part) for part in re.split(r"[\s,:]+", text.strip())]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a list such as {example}.", param_hint=option) from None


def _parse_coupling(text: str | None) -> str | list[list[int]] | None:
    if text is None or not (ends := [int(end) for end in re.findall(r"\d+", text)]):
        return text
    return [ends[k : k + 2] for k in range(0, len(ends), 2)]
