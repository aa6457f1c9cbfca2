"""`ketlearn state track`."""

import json
import math
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ketlearn.cli import options
from ketlearn.cli.outputs import check_outputs
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.state.rows import Rows
    from ketlearn.state.tracking import Report


def track(
    source: options.Source,
    target: options.Target = None,
    method: Annotated[str, typer.Option(help="auto, or an online learner: ogd, rftl or ftpl.")] = "auto",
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
    circular: options.Circular = "+i",
    bits: options.Bits = None,
    conf: options.Conf = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Save the tracker at the end.")
    ] = None,
    plot: options.Plot = None,
    page: options.Page = None,
) -> None:
    """Follow a state over time, from a file or a pipe, and report as the counts arrive."""
    from ketlearn.cli.inputs import resolve_target
    from ketlearn.cli.pictures import Pictures
    from ketlearn.cli.progress import Progress
    from ketlearn.report.summary import summarise
    from ketlearn.report.text import describe
    from ketlearn.state import tracking
    from ketlearn.state.read import read_readout, read_rows

    check_outputs([plot, page], [source, readout, conf, target], archives=[output, checkpoint])
    pictures = Pictures(plot, page, source)
    with _alone(checkpoint):
        blocks = read_rows(source, circular=circular, bits=options.parse_bits(bits), conf=conf)
        first = next(blocks)
        matrix = None if readout is None else read_readout(readout)
        tracker = tracking.Tracker(first.qubits, method, readout=matrix, false_alarm=false_alarm, seed=seed)
        state = None if target is None else resolve_target(target, first.qubits, circular)
        saved = None if checkpoint is None else tracking.Checkpoint(checkpoint, tracker, new_rows=new_rows)
        if saved and (tracker := saved.tracker).rows:
            print(f"Resuming from {checkpoint}, after {tracker.updates:,} updates.", file=sys.stderr)

        feed, ending = _Feed(chain([first], blocks)), tracking.Ending(tracker, saved)
        live = source == "-" or not Path(source).is_file()
        # Live input is saved to a checkpoint after every block, so cutting it up would slow the run.
        fed = feed if every else pictures.watch(tracker, feed, state, cut=not (live and saved))
        reports = tracking.track(
            tracker,
            fed,
            target=state,
            every=every,
            live=live,
            checkpoint=saved,
            stop=lambda: bool(feed.signal),
            ending=ending,
        )
        table, cut_off = _Table(), False
        try:
            with closing(feed), Progress(""), closing(reports), suppress(KeyboardInterrupt):
                for report in reports:
                    pictures.keep(report)
                    print(json.dumps(report.to_json()) if as_json else table.line(report), flush=True)
        except BrokenPipeError:
            cut_off = True
    last, notes = ending.finish(), [*feed.notes, *ending.notes]
    if output and not cut_off:
        ending.tracker.save(output)
    pictures.write(last, state, target, notes=notes)
    if not cut_off:
        summary = summarise(last, state, name=target, notes=notes)
        words = json.dumps({"summary": True} | summary.to_json()) if as_json else "\n" + describe(summary)
        try:
            print(words, flush=True)
        except BrokenPipeError:
            cut_off = True
    if cut_off:
        raise typer.Exit(141)
    if saved and saved.skipped:
        print("The input began with the counts in the checkpoint, which were skipped.", file=sys.stderr)
    if feed.signal:
        raise typer.Exit(128 + feed.signal)


@contextmanager
def _alone(checkpoint: Path | None) -> Iterator[None]:
    """Refuse at once a checkpoint that another run has in hand. Waiting for one on a pipe might never end.

    The lock lies among the temporary files, so that a run that is killed leaves nothing beside the user's.
    A run that cannot see it, such as one on another machine, is refused when it comes to save.
    """
    with ExitStack() as stack:
        if checkpoint:
            import hashlib
            import tempfile

            from filelock import FileLock, Timeout

            name = hashlib.sha256(os.fsencode(os.path.normcase(checkpoint.resolve()))).hexdigest()[:32]
            try:
                stack.enter_context(FileLock(Path(tempfile.gettempdir(), f"ketlearn-{name}.lock"), timeout=0))
            except Timeout:
                raise InputError(
                    f"Another run is using the checkpoint {checkpoint}, so nothing was counted. Wait until "
                    "it ends, or give this run its own checkpoint."
                ) from None
            except OSError:  # another user's lock, or a folder that cannot be written
                pass
        yield


class _Feed:
    """The blocks of the input. Ctrl-C breaks in only while we wait for one, when the tracker is at rest."""

    def __init__(self, blocks: Iterable["Rows"]) -> None:
        self.signal, self.notes = 0, dict[str, None]()
        self._blocks, self._waiting = iter(blocks), False
        self._handlers = {kind: signal.signal(kind, self._catch) for kind in (signal.SIGINT, signal.SIGTERM)}

    def __iter__(self) -> Iterator["Rows"]:
        while True:
            self._waiting = True
            if self.signal:
                raise KeyboardInterrupt
            rows = next(self._blocks, None)
            self._waiting = False
            if rows is None:
                return
            self.notes.update(dict.fromkeys(rows.notes))
            yield rows

    def close(self) -> None:
        for kind, handler in self._handlers.items():
            signal.signal(kind, handler)

    def _catch(self, kind: int, _: object) -> None:
        self.signal = kind
        if self._waiting:
            self._waiting = False
            raise KeyboardInterrupt


class _Table:
    """Reports as aligned lines, under a heading that comes with the first."""

    def __init__(self) -> None:
        self._started = False

    def line(self, report: "Report") -> str:
        cells = {"updates": f"{report.updates:>11,}", "counts": f"{report.shots:>14,.0f}"}
        if report.time is not None:
            cells["time"] = f"{report.time:>16.13g}"
        if fidelity := report.fidelity:
            cells["fidelity"] = f"{fidelity.value:>10.4f}"
            if not math.isnan(fidelity.low):
                cells["95% band"] = f"  [{fidelity.low:.4f}, {fidelity.high:.4f}]"
        cells["purity"] = f"{report.purity:>8.4f}"
        heading = "" if self._started else "".join(k.rjust(len(cell)) for k, cell in cells.items()) + "\n"
        self._started = True
        return heading + "".join(cells.values()) + ("  ALARM: the state has moved" if report.alarm else "")
