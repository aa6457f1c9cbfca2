"""`ketlearn process track`."""

from functools import partial
from typing import Annotated, Any

import typer

from ketlearn.cli import options, process_fit, track_run


@options.reads_counts
def track(
    source: options.Source,
    target: process_fit.Target = None,
    follow: track_run.Follow = False,
    below: track_run.Below = None,
    every: track_run.Every = None,
    checkpoint: track_run.CheckpointFile = None,
    new_rows: track_run.NewRows = False,
    false_alarm: track_run.FalseAlarm = 0.01,
    readout: options.Readout = None,
    preparation: Annotated[
        str | None,
        typer.Option(help="The chance of preparing the opposite state: 0.01, or 0.01,0.02 for each qubit."),
    ] = None,
    by: options.By = None,
    *,
    reading: dict[str, Any],
    as_json: options.Json = False,
    output: track_run.Output = None,
    plot: options.Plot = None,
    page: options.Page = None,
    table: options.TableFile = None,
) -> None:
    """Follow a gate of one or two qubits over time, from a file or a pipe, with bands and alarms.

    The file is as for `process fit`, in the order that it was measured, and may have a column `time`. The
    page of --report is kept current during the run. With --by, each label has a tracker of its own.
    """
    from ketlearn.process import GateTracker
    from ketlearn.state.read import read_readout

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
        drawn=[plot, page],
        table=table,
        inputs=[readout, reading["conf"]],
    )
    settings = {
        "readout": None if readout is None else read_readout(readout),
        "preparation": process_fit.read_preparation(preparation),
    }
    with run.opened(reading | {"prepared": True}) as (first, blocks):
        fresh = partial(
            GateTracker, first.qubits, false_alarm=false_alarm, circular=reading["circular"], **settings
        )
        goal = None if target is None else process_fit.resolve_gate(target, first.dims, first.dims)
        run.track(fresh, goal, first, blocks)
    run.finish()
