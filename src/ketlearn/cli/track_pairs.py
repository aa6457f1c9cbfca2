"""`ketlearn state track`, for a device whose neighbouring pairs are followed."""

import json
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from ketlearn.cli.feed import Feed, Position
from ketlearn.cli.live import Drawing, LivePage
from ketlearn.cli.progress import Progress
from ketlearn.core.wording import printable
from ketlearn.report.files import save_figure, write
from ketlearn.report.html import Status
from ketlearn.state.pairs import PairWatch
from ketlearn.state.records import Records
from ketlearn.state.watch.alarms import Alarm


def track_pairs(
    watch: PairWatch,
    blocks: Iterable[Records],
    position: Position,
    *,
    live: bool,
    as_json: bool,
    plot: Path | None,
    page: Path | None,
    title: str,
) -> int:
    """Print each alarm as it comes, and then the summary. Return the signal that ended the run, or 0."""

    def snapshot() -> Drawing:
        summary = watch.summary()

        def draw(status: Status | None = None) -> str:
            from ketlearn.report.pairs import pairs_page

            return pairs_page(summary, title, status)

        return draw

    def refresh() -> None:
        if current:
            current.offer(watch.periods[-1].shots if watch.periods else 0)

    def show(alarms: Iterable[Alarm]) -> None:
        for alarm in alarms:
            line = json.dumps({"alarm": alarm.raised} | alarm.to_json()) if as_json else printable(str(alarm))
            shown.print(line)

    def fed() -> Iterable[Records]:
        with suppress(KeyboardInterrupt):
            for rows in feed:
                yield rows
                shown.advance(position.share, 1)
                refresh()

    current = LivePage(page, snapshot, at_once=live) if page else None
    feed, fault = Feed(blocks, refresh if live else None), None
    try:
        with closing(feed), Progress("" if live else f"Following {watch.qubits - 1:,} pairs") as shown:
            show(watch.track(fed()))
    except BaseException as error:
        fault = error
        raise
    finally:
        if current:
            current.close(fault)
    summary = watch.summary()
    if plot or page:
        from ketlearn.report import pairs

        with Progress("Drawing"):
            if plot:
                save_figure(plot, pairs.plot_pairs(summary, title=title))
            if page:
                write(page, pairs.pairs_page(summary, title).encode())
    print(
        json.dumps({"summary": True} | summary.to_json())
        if as_json
        else "\n" * bool(watch.alarms) + str(summary)
    )
    return feed.signal
