"""`ketlearn state fit`, on several files or labels."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import typer

from ketlearn import report
from ketlearn.cli.outputs import check_outputs
from ketlearn.cli.patterns import check_patterns, heading, label_facts, named, stems_of
from ketlearn.cli.pictures import Pictures, write_table
from ketlearn.cli.progress import Progress
from ketlearn.core.errors import InputError
from ketlearn.core.progress import listening
from ketlearn.core.wording import printable
from ketlearn.state.many import each


class Job(NamedTuple):
    """One fit. `data` is a file to read, its counts, or the error that it gave."""

    source: str
    data: Any
    label: str | None = None
    stem: str = ""  # the label as part of a file's name


def labelled_jobs(sources: Sequence[str], read: Callable[[str], dict[str, Any]]) -> list[Job]:
    """Return a job for each label of each file."""
    jobs = []
    for source in sources:
        try:
            with Progress("Reading the counts"):
                groups = read(source)
        except InputError as error:
            if len(sources) == 1:
                raise
            jobs.append(Job(source, error))
        else:
            jobs += [
                Job(source, groups[label], label, stem) for label, stem in stems_of(list(groups)).items()
            ]
    return jobs


def fit_files(
    jobs: Sequence[Job],
    read: Callable[[str], Any],
    work: Callable[[Any], Any],
    outputs: Sequence[Path | None],
    inputs: Sequence[str | Path | None],
    target: str | None,
    as_json: bool,
    workers: int | None,
    scheduler: str | None,
    table: Path | None,
) -> None:
    """Print the fit of each job, in order. The bad ones are named, and end the command with status 2.

    `outputs` are the patterns of `-o`, `--plot`, `--report`, `--bars` and `--paulis`. One `table` holds
    the figures of all.
    """
    sources, by = {job.source for job in jobs}, any(job.label for job in jobs)
    several = len(sources) > 1 or (not by and len(jobs) > 1)
    check_patterns(outputs, files=several, labels=by and len(jobs) > 1)
    paths = [
        [
            None if isinstance(job.data, InputError) else named(pattern, job.source, job.stem, several)
            for pattern in outputs
        ]
        for job in jobs
    ]
    drawn = [path for _, *others in paths for path in others]
    check_outputs([*drawn, table], [*sources, *inputs], archives=[saved for saved, *_ in paths])
    # A page's title is the last part of a path, so it takes a label in the form that has no slash.
    pictures = [
        Pictures(plot, page, f"{job.source}, {job.stem}" if job.label else job.source, *bars)
        for job, (_, plot, page, *bars) in zip(jobs, paths, strict=True)
    ]
    found: dict[int, Any] = {}
    figures: dict[int, Any] = {}
    arrivals = each(work, read, [job.data for job in jobs], workers, scheduler)
    with Progress("Fitting") as progress, listening(None), closing(arrivals):
        for place, result in arrivals:
            found[place] = _write(result, paths[place][0], pictures[place], target)
            if table and not isinstance(result, InputError) and not isinstance(found[place], InputError):
                figures[place] = report.table(result[1])  # and not the counts behind it
            progress.advance(len(found), len(jobs))
            progress.detail = f": {len(found):,} of {len(jobs):,} {'labels' if by else 'files'}"
    if figures:
        write_table(table, {_title(jobs[place], several): figures[place] for place in sorted(figures)})
    _print([(job, found[place]) for place, job in enumerate(jobs)], as_json, several, any(outputs))


def _write(result: Any, saved: Path | None, pictures: Pictures, target: str | None) -> Any:
    if isinstance(result, InputError):
        return result
    shown, summary, goal = result
    try:
        if saved:
            summary.result.save(saved)
        pictures.write(summary, goal, target)
    except InputError as error:
        return error
    return shown


def _title(job: Job, several: bool) -> str:
    return job.source if job.label is None else f"{job.source}: " * several + job.label


def _print(results: Sequence[tuple[Job, Any]], as_json: bool, several: bool, saved: bool) -> None:
    listed, blocks, errors = [], [], []
    for job, one in results:
        title = _title(job, several)
        stem = job.stem if saved else None
        facts = {"file": job.source} | label_facts(job.label, stem)
        if isinstance(one, InputError):
            listed.append(facts | {"error": str(one)})
            errors.append(f"{'' if not job.label and title in str(one) else f'{printable(title)}: '}{one}")
        elif as_json:
            listed.append(facts | one)
        else:
            blocks.append(f"{heading(title, job.label, stem)}\n{one}")
    if as_json or blocks:
        print(json.dumps(listed) if as_json else "\n\n".join(blocks))
    for message in errors:
        print(f"Error: {message}", file=sys.stderr)
    if errors:
        what = "fits" if any(job.label for job, _ in results) else "files"
        print(f"{len(errors):,} of {len(results):,} {what} failed.", file=sys.stderr)
        raise typer.Exit(2)
