"""What `state track` and `process track` share: their options, the input, the checkpoint and the end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from ketlearn.cli.outputs import check_outputs
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.state.records import Records
    from ketlearn.state.tracking import Checkpoint
    from ketlearn.state.tracking.base import BaseTracker

Follow = Annotated[bool, typer.Option("--follow", help="Keep reading the file as it grows, until Ctrl-C.")]
Below = Annotated[
    float | None,
    typer.Option(metavar="F", help="Raise an alarm when the band of the fidelity falls under this."),
]
Every = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="Report after this many updates: bases with their counts, single shots, or projectors. "
        "By default, reports thin out as the run grows.",
    ),
]
CheckpointFile = Annotated[
    Path | None, typer.Option(help="Save the run here as it goes, and resume it if the file exists.")
]
NewRows = Annotated[
    bool, typer.Option("--new-rows", help="On resuming, take every row as new, and skip none.")
]
FalseAlarm = Annotated[
    float, typer.Option(help="The most chance that an alarm is ever raised while nothing moves.")
]
Output = Annotated[Path | None, typer.Option("-o", "--output", help="Save the tracker at the end.")]


@dataclass(kw_only=True)
class TrackingRun:
    """The options of one run, which are checked at once.

    `drawn` holds the files of `--plot`, `--report`, `--bars` and `--paulis`, and `inputs` the other files
    that are read.
    """

    source: str
    target: str | None
    follow: bool
    below: float | None
    every: int | None
    checkpoint: Path | None
    new_rows: bool
    by: list[str] | None
    as_json: bool
    output: Path | None
    drawn: list[Path | None]
    table: Path | None
    inputs: list[str | Path | None]

    def __post_init__(self) -> None:
        from ketlearn.cli.feed import Position
        from ketlearn.cli.patterns import check_patterns
        from ketlearn.cli.pictures import Pictures, check_table
        from ketlearn.state.watch.threshold import Threshold

        if self.by and self.checkpoint:
            raise InputError("A checkpoint holds one tracker. Leave it out, and save each label's with -o.")
        if self.below is not None and self.target is None:
            raise InputError("--below is a level of the fidelity. Give the --target too.")
        if self.below is not None:
            Threshold(self.below)  # which checks it, before any wait for the log
        self.inputs = [self.source, self.target, *self.inputs]
        check_patterns([self.output, *self.drawn], files=False, labels=bool(self.by))
        check_outputs([*self.drawn, self.table], self.inputs, archives=[self.output, self.checkpoint])
        plot, self._page, *bars = self.drawn
        Pictures(plot, self._page, self.source, *bars)  # which checks their names
        check_table(self.table)
        path = Path(self.source)
        self._piped = self.source == "-" or (path.exists() and not path.is_file())
        self.live, self.position = self._piped or self.follow, Position()
        self._saved: Checkpoint[Any] | None = None

    @contextmanager
    def opened(self, reading: dict[str, Any]) -> Iterator[tuple["Records", Iterator["Records"]]]:
        """Hold the checkpoint and the input. Give the first block of rows, and all of them."""
        from ketlearn.cli.live import awaiting
        from ketlearn.cli.locks import alone
        from ketlearn.state.read import read_rows
        from ketlearn.state.watch.growing import GrowingLog

        grows = self.follow and not self._piped
        with ExitStack() as stack:
            stack.enter_context(alone(self.checkpoint))
            log: Any = self.source
            if grows:
                log = stack.enter_context(closing(GrowingLog(self.source, restarted=self._restarted)))
            rest = self.position.of(read_rows(log, by=self.by, **reading))
            with awaiting(self.source, None if self.by else self._page) if grows else nullcontext():
                first = next(rest)
            yield first, chain([first], rest)

    def track(
        self, fresh: Callable[[], "BaseTracker"], goal: Any, first: "Records", blocks: Iterator["Records"]
    ) -> None:
        """Give the blocks to a `fresh` tracker for each label, and print their reports."""
        from ketlearn.cli.track_states import TrackedStates
        from ketlearn.cli.tracked import TrackedState
        from ketlearn.state.tracking import Checkpoint, Watch

        def begin() -> TrackedState:
            watch = Watch(
                saved.tracker if saved else fresh(),
                target=goal,
                below=self.below,
                every=self.every,
                live=self.live,
                checkpoint=saved,
                prompt=self.follow,
            )
            return TrackedState(watch, goal, self.target, self.below, drawn=any(self.drawn))

        path = self.checkpoint
        saved = self._saved = None if path is None else Checkpoint(path, fresh(), new_rows=self.new_rows)
        if saved and saved.tracker.rows:
            print(f"Resuming from {path}, after {saved.tracker.updates:,} updates.", file=sys.stderr)
        patterns = [self.output, *self.drawn]
        self._states = TrackedStates(
            begin, first.label, self.source, patterns, self.inputs, as_json=self.as_json, live=self.live
        )
        # Live input is saved to a checkpoint after every block, so cutting it up is slow.
        cut = not (self.live and saved)
        self._status = self._states.run(blocks, self.position, sample=not self.every, cut=cut)

    def finish(self) -> NoReturn:
        """Write the files, print the summaries, and end the command."""
        status = self._states.finish(self._status, self.table)
        if self._saved and self._saved.skipped and status != 141:
            print("The input began with the counts in the checkpoint, which were skipped.", file=sys.stderr)
        raise typer.Exit(status)

    def _restarted(self) -> None:
        print(f"{self.source} is a new log. Its rows follow on from those before.", file=sys.stderr)
        if self._saved:
            self._saved.begin_input()
