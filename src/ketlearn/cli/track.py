"""`ketlearn state track`."""

from functools import partial
from typing import Annotated, Any

import typer

from ketlearn.cli import options, track_run
from ketlearn.core.errors import InputError


@options.reads_counts
def track(
    source: options.Source,
    target: options.Target = None,
    follow: track_run.Follow = False,
    below: track_run.Below = None,
    method: Annotated[
        str,
        typer.Option(
            help="auto; pairs, for each neighbouring pair, which auto picks past 6 qubits; or an online "
            "learner: ogd, rftl or ftpl."
        ),
    ] = "auto",
    every: track_run.Every = None,
    checkpoint: track_run.CheckpointFile = None,
    new_rows: track_run.NewRows = False,
    false_alarm: track_run.FalseAlarm = 0.01,
    readout: options.Readout = None,
    by: options.By = None,
    *,
    reading: dict[str, Any],
    seed: options.Seed = 0,
    as_json: options.Json = False,
    output: track_run.Output = None,
    plot: options.Plot = None,
    page: options.Page = None,
    bars: options.Bars = None,
    paulis: options.Paulis = None,
    table: options.TableFile = None,
) -> None:
    """Follow a state over time, from a file or a pipe, and report as the counts arrive.

    An alarm says when it came, and then what moved. The page of --report is kept current during the run.
    With --by, each label has a tracker of its own, and {label} stands for it in the name of an output.
    """
    from ketlearn.cli.inputs import resolve_target
    from ketlearn.cli.pictures import title_of
    from ketlearn.state import PairWatch, Tracker
    from ketlearn.state.read import read_readout
    from ketlearn.state.tracking.tracker import AUTO_QUBITS

    run = track_run.TrackingRun(
        source=source,
        target=target,
        follow=follow,
        below=below,
        every=every,
        checkpoint=checkpoint,
        new_rows=new_rows,
        by=by,
        as_json=as_json,
        output=output,
        drawn=[plot, page, bars, paulis],
        table=table,
        inputs=[readout, reading["conf"]],
    )
    matrix = None if readout is None else read_readout(readout)
    with run.opened(reading) as (first, blocks):
        qubits = first.qubits
        if method.lower() == "pairs" or (method.lower() == "auto" and qubits > AUTO_QUBITS):
            from ketlearn.cli.track_pairs import track_pairs

            unused = {
                "--below": below,
                "--by": by,
                "--checkpoint": checkpoint,
                "-o": output,
                "--every": every,
            }
            _refuse_for_pairs(qubits, unused | {"--bars": bars, "--paulis": paulis, "--table": table})
            pairs = PairWatch(qubits, false_alarm=false_alarm, readout=matrix)
            pairs.notes += ["The target is not used: each pair is compared with its own past"] * bool(target)
            title = title_of(source)
            ended = track_pairs(
                pairs, blocks, run.position, live=run.live, as_json=as_json, plot=plot, page=page, title=title
            )
            raise typer.Exit(ended and 128 + ended)
        goal = None if target is None else resolve_target(target, qubits, reading["circular"])
        fresh = partial(Tracker, qubits, method, readout=matrix, false_alarm=false_alarm, seed=seed)
        run.track(fresh, goal, first, blocks)
    run.finish()


def _refuse_for_pairs(qubits: int, given: dict[str, object]) -> None:
    if names := [name for name, value in given.items() if value is not None and value != []]:
        raise InputError(
            f"These {qubits} qubits are followed pair by pair, which takes no {' or '.join(names)}. "
            "Leave that out. For figures of the whole state, use `ketlearn state fit`."
        )
