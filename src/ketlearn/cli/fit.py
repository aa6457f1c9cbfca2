"""`ketlearn state fit`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli import options, questions
from ketlearn.cli.outputs import check_outputs

if TYPE_CHECKING:
    from ketlearn.report.summary import Summary


@options.reads_counts
def fit(
    sources: Annotated[
        list[str], typer.Argument(metavar="COUNTS...", help="Files of counts, or - for standard input.")
    ],
    target: options.Target = None,
    method: Annotated[
        str,
        typer.Option(
            help="auto (regularised, and the most accurate), mle, linear, or mps for a chain of many qubits. "
            "Past 12 qubits, auto is mps."
        ),
    ] = "auto",
    bond: Annotated[int | None, typer.Option(help="The largest bond dimension that mps may choose.")] = None,
    expect: options.Expect = None,
    reduce: questions.Reduce = None,
    negativity: questions.Negativity = None,
    tangle: questions.Tangle = False,
    chsh: questions.Chsh = False,
    free: questions.Free = None,
    readout: options.Readout = None,
    efficiency: options.Efficiency = None,
    shots: options.Shots = None,
    by: options.By = None,
    *,
    reading: dict[str, Any],
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Save the state with its counts, for `ketlearn show`."),
    ] = None,
    plot: options.Plot = None,
    page: options.Page = None,
    bars: options.Bars = None,
    paulis: options.Paulis = None,
    table: options.TableFile = None,
) -> None:
    """Reconstruct the state behind a file of counts, with error bars.

    Several files are fitted side by side. {name} in the name of an output then stands for each file's.
    With --by, {label} stands for each label, and so does {name} if there is no {label}.
    """
    from ketlearn import state
    from ketlearn.cli.chain import chain_questions, read_for_fit
    from ketlearn.cli.fit_many import Job, fit_files, labelled_jobs
    from ketlearn.cli.inputs import parse_paulis, resolve_target
    from ketlearn.cli.patterns import named
    from ketlearn.cli.pictures import Pictures, check_table, write_table
    from ketlearn.cli.progress import Progress
    from ketlearn.state.estimators.hardware import find_device
    from ketlearn.state.read import read_readout

    if scheduler is None:  # a cluster may have GPUs where this machine has none
        find_device(device)
    reading, circular = reading | {"shots": shots}, reading["circular"]
    asked = questions.Questions(reduce, negativity, tangle, chsh, free)
    fitter: Callable[..., Any] = partial(
        state.fit,
        method=method,
        bond=bond,
        readout=None if readout is None else read_readout(readout),
        efficiency=None if efficiency is None else efficiency.replace(",", " ").split(),
        seed=seed,
        device=device,
    )

    def read(source: str | state.Counts | state.Shadow) -> Any:
        counts = read_for_fit(source, method, reading) if isinstance(source, str) else source
        if isinstance(counts, state.Shadow):
            return counts, *chain_questions(counts, target, expect, circular, asked, any(outputs[3:]))
        dims = asked.dims(counts.dims, target)
        goal = None if target is None else resolve_target(target, dims, circular)
        return counts, goal, parse_paulis(expect, len(dims))

    def show(summary: "Summary") -> Any:
        return summary.to_json() if as_json else str(summary)

    def summarise(result: Any, goal: Any, observables: list[str]) -> Any:
        if isinstance(result, state.Chain):
            return result.summary(goal, observables, name=target)
        return asked.summary(result, goal, observables, target)

    def work(loaded: Any) -> Any:
        counts, goal, observables = loaded
        summary = summarise(asked.kept(fitter(counts)), goal, observables)
        return show(summary), summary if any(outputs) or table else None, goal

    outputs, inputs = [output, plot, page, bars, paulis], [readout, reading["conf"], reading["kets"], target]
    check_table(table)
    if by or len(sources) > 1 or scheduler is not None:
        jobs = [Job(source, source) for source in sources]
        if by:
            jobs = labelled_jobs(sources, partial(read_for_fit, method=method, reading=reading, by=by))
        fit_files(jobs, read, work, outputs, inputs, target, as_json, workers, scheduler, table)
        return
    output, plot, page, bars, paulis = (named(pattern, sources[0]) for pattern in outputs)
    check_outputs([plot, page, bars, paulis, table], [*sources, *inputs], archives=[output])
    pictures = Pictures(plot, page, sources[0], bars, paulis)
    with Progress("Reading the counts") as progress:
        counts, goal, observables = read(sources[0])
        if isinstance(counts, state.Counts):
            pictures.check(asked.dims(counts.dims, target))
        progress.begin(f"Fitting {counts.qubits} qubits")
        result = asked.kept(fitter(counts, progress=progress.residual))
        if output:
            result.save(output)
        summary = summarise(result, goal, observables)
        shown = show(summary)
    pictures.write(summary, goal, target)
    write_table(table, summary)
    print(json.dumps(shown) if as_json else shown)
