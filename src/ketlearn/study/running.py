"""Run the trials of a plan that are not yet finished."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from ketlearn.core.errors import InputError
from ketlearn.core.parallel import check_workers, spread
from ketlearn.io.atomic import PathLike
from ketlearn.study import records
from ketlearn.study.definition import Results, Study
from ketlearn.study.folder import TABLE, Folder
from ketlearn.study.plans import StudyPlan, make_plan
from ketlearn.study.trials import Trial, TrialGrid


def run(
    study: Study | PathLike,
    settings: Mapping[str, Any] | None = None,
    *,
    trials: int | None = None,
    seed: int | None = None,
    output: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Results:
    """Run the trials of a study that are not yet finished.

    Args:
        study: The name of a built-in study, a plan file, or a `Study` of your own.
        settings: Values that replace those of the study or the plan.
        trials: The trials of each cell, in place of the study's or the plan's.
        seed: The seed of everything random, in place of the plan's, or of 0.
        output: A folder that keeps each trial as it is finished, and gets results.csv, the figures and
            report.html. Trials that it holds are not run again, and other results in it move to `earlier/`.
        workers: The number of local processes, by default one a core.
        scheduler: The address of a Dask scheduler, whose cluster then does the work.
        progress: Given the number of finished trials and their total.

    Returns:
        The table of all trials, with the study's figures.

    Raises:
        InputError: If a setting is unknown or bad, a file in `output` would be lost, or the workers are gone.
            A trial's own error is raised with a note that names the trial.
    """
    if not isinstance(settings, Mapping | None):
        raise InputError(f'The settings must be a dict, such as {{"qubits": 2}}, not {settings!r:.60}.')
    counts = [(name, count) for name, count in (("trials", trials), ("seed", seed)) if count is not None]
    plan = make_plan(study, [*(settings or {}).items(), *counts], None)
    return run_plan(plan, output, workers, scheduler, progress or (lambda *_: None))


def run_plan(
    plan: StudyPlan,
    output: PathLike | None,
    workers: int | None,
    scheduler: str | None,
    progress: Callable[[int, int], object],
) -> Results:
    """Run a plan that has been checked. The arguments are those of `run`."""
    check_workers(workers, scheduler)
    folder = None if output is None else Folder(output, plan.study.name)
    identities = plan.identities()
    finished = folder.finished(set(identities)) if folder else {}
    reused, total = len(finished), len(identities)
    # One trial of every cell comes first: a bad cell shows at once, and batches get an even mix of work.
    places = [place for place in range(total) if identities[place] not in finished]
    places.sort(key=lambda place: place % plan.grid.trials)
    attempt = partial(_attempt, plan.study.trial, plan.grid)
    progress(reused, total)
    with closing(spread(attempt, places, workers=workers, scheduler=scheduler)) as arrivals:
        for which, record in arrivals:
            finished[identities[places[which]]] = record
            if folder:
                folder.keep(identities[places[which]], record)
            progress(len(finished), total)
    results = Results(
        plan.study, plan.grid, [records.decode(finished[identity]) for identity in identities], reused
    )
    if folder:
        from ketlearn.study.page import report_files

        results.earlier = folder.renew(results.to_csv())  # first: a fault in a figure must not withhold it
        folder.write(files := report_files(results))
        folder.prune([TABLE, *files])
        results.files = [folder.path / name for name in (TABLE, *files)]
    return results


def _attempt(function: Callable[[Trial], object], grid: TrialGrid, place: int) -> bytes:
    trial = grid.trial(place)
    try:
        return records.encode(function(trial), [*grid.axes, "trial"])
    except Exception as error:
        where = f"In trial {trial.index}" + "".join(f", {name} {trial.labels[name]}" for name in grid.axes)
        if isinstance(error, InputError):
            raise InputError(f"{where}: {error}") from None
        error.add_note(where)
        raise
