"""`ketlearn state track`."""

import json
import math
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from ketlearn.cli import options
from ketlearn.cli.outputs import check_outputs
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.cli.pictures import Pictures
    from ketlearn.core.arrays import Complexes
    from ketlearn.state.tracking import Notes, Report, Watch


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
    by: options.By = None,
    pool: options.Pool = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Save the tracker at the end.")
    ] = None,
    plot: options.Plot = None,
    page: options.Page = None,
) -> None:
    """Follow a state over time, from a file or a pipe, and report as the counts arrive.

    With --by, each label has a tracker of its own, and {label} stands for it in the name of an output.
    """
    from ketlearn.cli.feed import Feed, whole_labels
    from ketlearn.cli.inputs import resolve_target
    from ketlearn.cli.locks import alone
    from ketlearn.cli.patterns import check_patterns, stems_of
    from ketlearn.cli.pictures import Pictures
    from ketlearn.cli.progress import Progress
    from ketlearn.state import tracking
    from ketlearn.state.read import read_readout, read_rows

    if by and checkpoint:
        raise InputError("A checkpoint holds one state. Leave it out, and save each label's with -o.")
    inputs = [source, readout, conf, target]
    check_patterns([output, plot, page], files=False, labels=bool(by))
    check_outputs([plot, page], inputs, archives=[output, checkpoint])
    Pictures(plot, page, source)  # which checks their names
    live = source == "-" or not Path(source).is_file()
    with alone(checkpoint):
        numbers = options.parse_bits(bits)
        blocks = read_rows(
            source, circular=circular, bits=numbers, conf=conf, by=by, pool=pool, encoding=encoding
        )
        first = next(blocks)
        matrix = None if readout is None else read_readout(readout)
        goal = None if target is None else resolve_target(target, first.qubits, circular)

        def fresh() -> tracking.Tracker:
            return tracking.Tracker(first.qubits, method, readout=matrix, false_alarm=false_alarm, seed=seed)

        def begin(tracker: tracking.Tracker) -> _Followed:
            run = tracking.Watch(tracker, target=goal, every=every, live=live, checkpoint=saved)
            return _Followed(run, Pictures(plot, page, source), tracking.Notes())

        saved = None if checkpoint is None else tracking.Checkpoint(checkpoint, fresh(), new_rows=new_rows)
        if saved and saved.tracker.rows:
            print(f"Resuming from {checkpoint}, after {saved.tracker.updates:,} updates.", file=sys.stderr)
        states = {first.label: begin(saved.tracker if saved else fresh())}
        feed, table, cut_off = Feed(whole_labels(chain([first], blocks))), _Table(as_json), False

        def show(label: str | None, reports: Iterable["Report"]) -> None:
            for report in reports:
                states[label].pictures.keep(report)
                print(table.line(report, label), flush=True)

        try:
            with closing(feed), Progress(""), suppress(KeyboardInterrupt):
                for label, own in groupby(feed, lambda rows: rows.label):
                    states[label] = run, pictures, noted = states.get(label) or begin(fresh())
                    fed = noted.watch(own)
                    if not every:
                        # Live input is saved to a checkpoint after every block, so cutting it up is slow.
                        fed = pictures.watch(run.tracker, fed, goal, cut=not (live and saved))
                    with closing(run.take(fed, lambda: bool(feed.signal))) as reports:
                        show(label, reports)
                    if feed.signal:
                        break
                for label, each in states.items():
                    show(label, each.run.finish())
        except BrokenPipeError:
            cut_off = True
    stems = stems_of([label for label in states if label])
    _write(states, stems, source, [None if cut_off else output, plot, page], inputs, goal, target)
    if cut_off or not _summarise(states, stems if output or plot or page else {}, goal, target, as_json):
        raise typer.Exit(141)
    if saved and saved.skipped:
        print("The input began with the counts in the checkpoint, which were skipped.", file=sys.stderr)
    if feed.signal:
        raise typer.Exit(128 + feed.signal)


class _Followed(NamedTuple):
    """The run of one state, its plot and page, and what the reader noted of its rows."""

    run: "Watch"
    pictures: "Pictures"
    noted: "Notes"

    @property
    def notes(self) -> list[str]:
        return [*self.noted.listed(self.run.tracker), *self.run.ending.notes]


def _write(
    states: dict[str | None, _Followed],
    stems: dict[str, str],
    source: str,
    patterns: list[Path | None],
    inputs: list[str | Path | None],
    goal: "Complexes | None",
    target: str | None,
) -> None:
    """Write each state's files. `patterns` are those of `-o`, `--plot` and `--report`."""
    from ketlearn.cli.patterns import named

    for label, each in states.items():
        output, plot, page = patterns
        if label:
            output, plot, page = (named(pattern, source, stems[label]) for pattern in patterns)
            check_outputs([plot, page], inputs, archives=[output])
            each.pictures.rename(plot, page, stems[label] if source == "-" else f"{source}, {stems[label]}")
        last = each.run.ending.finish()
        if output:
            each.run.ending.tracker.save(output)
        each.pictures.write(last, goal, target, notes=each.notes)


def _summarise(
    states: dict[str | None, _Followed],
    stems: dict[str, str],
    goal: "Complexes | None",
    target: str | None,
    as_json: bool,
) -> bool:
    """Print each state's summary, and return whether anyone was still reading."""
    from ketlearn.cli.patterns import heading, label_facts
    from ketlearn.report.summary import summarise

    with suppress(BrokenPipeError):
        for label, each in states.items():
            summary = summarise(each.run.ending.finish(), goal, name=target, notes=each.notes)
            stem = stems.get(label or "")
            if as_json:
                words = json.dumps({"summary": True} | label_facts(label, stem) | summary.to_json())
            else:
                words = (f"\n{heading(label, label, stem)}\n" if label else "\n") + str(summary)
            print(words, flush=True)
        return True
    return False


class _Table:
    """Reports as JSON, or as aligned lines under a heading that comes with the first."""

    def __init__(self, as_json: bool) -> None:
        self._as_json, self._started = as_json, False

    def line(self, report: "Report", label: str | None) -> str:
        from ketlearn.cli.patterns import label_facts
        from ketlearn.core.wording import printable

        if self._as_json:
            return json.dumps(label_facts(label) | report.to_json())
        cells = {"updates": f"{report.updates:>11,}", "counts": f"{report.shots:>14,.0f}"}
        if report.time is not None:
            cells["time"] = f"{report.time:>16.13g}"
        if fidelity := report.fidelity:
            cells["fidelity"] = f"{fidelity.value:>10.4f}"
            if not math.isnan(fidelity.low):
                cells["95% band"] = f"  [{fidelity.low:.4f}, {fidelity.high:.4f}]"
        cells["purity"] = f"{report.purity:>8.4f}"
        if label:
            cells["  label"] = f"  {printable(label):>5}"
        heading = "" if self._started else "".join(k.rjust(len(cell)) for k, cell in cells.items()) + "\n"
        self._started = True
        return heading + "".join(cells.values()) + ("  ALARM: the state has moved" if report.alarm else "")
