"""The run of a `track` command, for one state or gate, or for one of each label."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

from ketlearn.cli.feed import Feed, Position, whole_labels
from ketlearn.cli.lines import ReportLines
from ketlearn.cli.outputs import check_outputs
from ketlearn.cli.patterns import heading, label_facts, named, stems_of
from ketlearn.cli.pictures import Pictures, title_of, write_table
from ketlearn.cli.progress import Progress
from ketlearn.cli.tracked import TrackedState
from ketlearn.state.records import Records
from ketlearn.state.tracking import Report

_CLOSED_PIPE = 141


class TrackedStates:
    """Gives the rows of each label to its state, prints the reports, and writes the files.

    `begin` makes a state, and `label` is that of the first. `patterns` are those of `-o`, `--plot`,
    `--report`, `--bars` and `--paulis`, and `inputs` the files that none of them may replace.
    """

    def __init__(
        self,
        begin: Callable[[], TrackedState],
        label: str | None,
        source: str,
        patterns: Sequence[Path | None],
        inputs: Sequence[str | Path | None],
        *,
        as_json: bool,
        live: bool,
    ) -> None:
        self._begin, self._source, self._patterns, self._inputs = begin, source, patterns, inputs
        self._as_json, self._live, self._lines = as_json, live, ReportLines(as_json)
        self._progress = Progress("" if live else "Tracking")
        self._states: dict[str | None, TrackedState] = {}
        self._stems: dict[str, str] = {}
        self._state(label)

    def run(self, blocks: Iterable[Records], position: Position, *, sample: bool, cut: bool) -> int:
        """Take the whole input, and return the status with which the command is to end."""
        feed, fault = Feed(whole_labels(blocks), self._idle if self._live else None), None

        def between_pieces() -> bool:
            if position.share:
                taken = sum(each.watch.tracker.rows for each in self._states.values())
                self._progress.advance(taken * position.share, position.rows)
            state.refresh()
            return bool(feed.signal)

        try:
            with closing(feed), self._progress:
                with suppress(KeyboardInterrupt):
                    for label, own in groupby(feed, lambda rows: rows.label):
                        state = self._state(label)
                        fed = state.sampled(own, sample=sample, cut=cut)
                        with closing(state.watch.take(fed, between_pieces)) as reports:
                            self._show(label, reports)
                        if feed.signal:
                            break
                for label, state in self._states.items():
                    self._show(label, state.watch.finish())
        except BrokenPipeError:
            return _CLOSED_PIPE
        except BaseException as error:
            fault = error
            raise
        finally:
            for each in self._states.values():
                if each.page:
                    each.page.close(fault)
        return feed.signal and 128 + feed.signal

    def finish(self, status: int, table: Path | None) -> int:
        """Write each state's files and print its summary. Take the status so far, and return the last."""
        for label, state in self._states.items():
            output, plot, page, *bars = self._paths(label)
            state.write(
                None if status == _CLOSED_PIPE else output, Pictures(plot, page, self._called(label), *bars)
            )
        if table:
            summaries = {label: state.summary() for label, state in self._states.items()}
            write_table(table, summaries.get(None) or summaries)
        if status != _CLOSED_PIPE:
            with suppress(BrokenPipeError):
                for label, state in self._states.items():
                    print(self._summary(label, state), flush=True)
                return status
        return _CLOSED_PIPE

    def _state(self, label: str | None) -> TrackedState:
        if label not in self._states:
            state = self._states[label] = self._begin()
            before, self._stems = self._stems, stems_of([each for each in self._states if each])
            page = self._paths(label)[2]
            # A label that takes another's name for its file has no live page: both are sorted out at the end.
            if page and before.items() <= self._stems.items():
                state.go_live(page, title_of(self._called(label)), at_once=self._live)
        return self._states[label]

    def _paths(self, label: str | None) -> Sequence[Path | None]:
        if not label:
            return self._patterns
        output, *drawn = paths = [
            named(pattern, self._source, self._stems[label]) for pattern in self._patterns
        ]
        check_outputs(drawn, self._inputs, archives=[output])
        return paths

    def _called(self, label: str | None) -> str:
        stem = self._stems.get(label or "")
        return self._source if not stem else stem if self._source == "-" else f"{self._source}, {stem}"

    def _show(self, label: str | None, reports: Iterable[Report]) -> None:
        for report in reports:
            self._states[label].keep(report)
            self._progress.print(self._lines.text(report, label))

    def _idle(self) -> None:
        for label, state in self._states.items():
            with suppress(OSError):  # a closed pipe ends the run at its next report
                self._show(label, state.watch.latest())
            state.refresh()

    def _summary(self, label: str | None, state: TrackedState) -> str:
        stem = self._stems.get(label or "") if any(self._patterns) else None
        if self._as_json:
            return json.dumps({"summary": True} | label_facts(label, stem) | state.summary().to_json())
        return (f"\n{heading(label, label, stem)}\n" if label else "\n") + str(state.summary(causes=True))
