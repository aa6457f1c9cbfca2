"""`ketlearn state track`."""

import sys
from contextlib import ExitStack, closing, nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from ketlearn.cli import options
from ketlearn.cli.outputs import check_outputs
from ketlearn.core.errors import InputError


@options.reads_counts
def track(
    source: options.Source,
    target: options.Target = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep reading the file as it grows, until Ctrl-C.")
    ] = False,
    below: Annotated[
        float | None,
        typer.Option(metavar="F", help="Raise an alarm when the band of the fidelity falls under this."),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            help="auto; pairs, for each neighbouring pair, which auto picks past 6 qubits; or an online "
            "learner: ogd, rftl or ftpl."
        ),
    ] = "auto",
    every: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Report after this many updates: bases with their counts, single shots, or projectors. "
            "By default, reports thin out as the run grows.",
        ),
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Save the run here as it goes, and resume it if the file exists.")
    ] = None,
    new_rows: Annotated[
        bool, typer.Option("--new-rows", help="On resuming, take every row as new, and skip none.")
    ] = False,
    false_alarm: Annotated[
        float, typer.Option(help="The most chance that a still state ever raises an alarm.")
    ] = 0.01,
    readout: options.Readout = None,
    by: options.By = None,
    *,
    reading: dict[str, Any],
    seed: options.Seed = 0,
    as_json: options.Json = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Save the tracker at the end.")
    ] = None,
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
    from ketlearn.cli.feed import Position
    from ketlearn.cli.inputs import resolve_target
    from ketlearn.cli.live import awaiting
    from ketlearn.cli.locks import alone
    from ketlearn.cli.patterns import check_patterns
    from ketlearn.cli.pictures import Pictures, check_table, title_of
    from ketlearn.cli.track_states import TrackedStates
    from ketlearn.cli.tracked import TrackedState
    from ketlearn.state import PairWatch, tracking
    from ketlearn.state.read import read_readout, read_rows
    from ketlearn.state.tracking.tracker import AUTO_QUBITS
    from ketlearn.state.watch.growing import GrowingLog
    from ketlearn.state.watch.threshold import Threshold

    if by and checkpoint:
        raise InputError("A checkpoint holds one state. Leave it out, and save each label's with -o.")
    if below is not None and target is None:
        raise InputError("--below is a level of the fidelity. Give the --target too.")
    if below is not None:
        Threshold(below)  # which checks it, before any wait for the log
    inputs, drawn = [source, readout, reading["conf"], target], [plot, page, bars, paulis]
    check_patterns([output, *drawn], files=False, labels=bool(by))
    check_outputs([*drawn, table], inputs, archives=[output, checkpoint])
    Pictures(plot, page, source, bars, paulis)  # which checks their names
    check_table(table)
    matrix = None if readout is None else read_readout(readout)
    piped = source == "-" or (Path(source).exists() and not Path(source).is_file())
    live, grows, saved, position = piped or follow, follow and not piped, None, Position()

    def restarted() -> None:
        print(f"{source} is a new log. Its rows follow on from those before.", file=sys.stderr)
        if saved:
            saved.begin_input()

    with ExitStack() as stack:
        stack.enter_context(alone(checkpoint))
        log: Any = stack.enter_context(closing(GrowingLog(source, restarted=restarted))) if grows else source
        rest = position.of(read_rows(log, by=by, **reading))
        with awaiting(source, None if by else page) if grows else nullcontext():
            first = next(rest)
        blocks, qubits = chain([first], rest), first.qubits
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
                pairs, blocks, position, live=live, as_json=as_json, plot=plot, page=page, title=title
            )
            raise typer.Exit(ended and 128 + ended)
        goal = None if target is None else resolve_target(target, qubits, reading["circular"])

        def fresh() -> tracking.Tracker:
            return tracking.Tracker(qubits, method, readout=matrix, false_alarm=false_alarm, seed=seed)

        def begin() -> TrackedState:
            tracker = saved.tracker if saved else fresh()
            watch = tracking.Watch(
                tracker, target=goal, below=below, every=every, live=live, checkpoint=saved, prompt=follow
            )
            return TrackedState(watch, goal, target, below, drawn=any(drawn))

        saved = None if checkpoint is None else tracking.Checkpoint(checkpoint, fresh(), new_rows=new_rows)
        if saved and saved.tracker.rows:
            print(f"Resuming from {checkpoint}, after {saved.tracker.updates:,} updates.", file=sys.stderr)
        states = TrackedStates(
            begin, first.label, source, [output, *drawn], inputs, as_json=as_json, live=live
        )
        # Live input is saved to a checkpoint after every block, so cutting it up is slow.
        status = states.run(blocks, position, sample=not every, cut=not (live and saved))
    status = states.finish(status, table)
    if saved and saved.skipped and status != 141:
        print("The input began with the counts in the checkpoint, which were skipped.", file=sys.stderr)
    raise typer.Exit(status)


def _refuse_for_pairs(qubits: int, given: dict[str, object]) -> None:
    if names := [name for name, value in given.items() if value is not None and value != []]:
        raise InputError(
            f"These {qubits} qubits are followed pair by pair, which takes no {' or '.join(names)}. "
            "Leave that out. For figures of the whole state, use `ketlearn state fit`."
        )
