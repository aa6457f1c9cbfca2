"""Fit many sets of counts, side by side."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from numpy.linalg import LinAlgError

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike
from ketlearn.io.frames import DataFrame, is_frame
from ketlearn.state.counts import Counts
from ketlearn.state.estimators.fitting import fit
from ketlearn.state.estimators.result import Fit
from ketlearn.state.read import read_counts

Result = TypeVar("Result")

# So few small files are fitted here sooner than workers would start.
_FEW, _SMALL_BYTES = 32, 2**15


def fit_many(
    sources: Iterable[Counts | Mapping[str, Any] | PathLike | DataFrame],
    method: str = "auto",
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> list[Fit | InputError]:
    """Fit several sets of counts, side by side.

    Args:
        sources: Files, data frames, dictionaries of counts, or `Counts`.
        method: As for `fit`.
        workers: The number of local processes, by default one a core.
        scheduler: The address of a Dask scheduler. The files are then read here, and fitted on that cluster.
        **options: Those of `fit`.

    Returns:
        The fit of each source, in order. A bad one gives its `InputError`, and the others are still fitted.

    Raises:
        InputError: If `sources` is not a list of them, or holds standard input.

    >>> good, bad = fit_many([{"Z": {"0": 90, "1": 10}}, "absent.csv"], "linear", workers=1)
    >>> good.qubits, isinstance(bad, InputError)
    (1, True)
    """
    if isinstance(sources, str | os.PathLike | Mapping | Counts) or is_frame(sources):
        raise InputError("fit_many takes a list of files or of counts. For one, use fit.")
    listed = list(sources)
    work: Callable[[Any], Any] = partial(fit, method=method, **options)
    found = dict(each(work, _read, listed, workers, scheduler))
    return [found[place] for place in range(len(listed))]


def each(
    work: Callable[[Any], Result],
    read: Callable[[Any], Any],
    sources: Sequence[Any],
    workers: int | None,
    scheduler: str | None,
) -> Generator[tuple[int, Result | InputError]]:
    """Yield the place of each source with `work(read(source))`, or with its error, as each is finished."""
    from ketlearn.core.parallel import spread

    if any(isinstance(source, str) and source == "-" for source in sources):
        raise InputError("Standard input cannot be sent to workers. Fit it alone, or save it to a file.")
    if scheduler is not None:
        prepare = partial(_attempt, [read])
        return spread(
            partial(_attempt, [work]), sources, workers=workers, scheduler=scheduler, prepare=prepare
        )
    if workers is None and len(sources) <= _FEW and all(map(_is_small, sources)):
        workers = 1
    return spread(partial(_attempt, [read, work]), sources, workers=workers)


def _read(source: Any) -> Any:
    return read_counts(source) if isinstance(source, str | os.PathLike) or is_frame(source) else source


def _attempt(steps: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    try:
        for step in steps:
            value = value if isinstance(value, InputError) else step(value)
    except InputError as error:
        return InputError(str(error))  # without its traceback, which holds the counts
    except (MemoryError, LinAlgError) as error:
        return InputError(f"The fit failed: {error!r}.")
    return value


def _is_small(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return not Path(source).is_file() or Path(source).stat().st_size <= _SMALL_BYTES
    if isinstance(source, Counts):
        return source.qubits <= 4
    return not isinstance(source, Mapping) or len(source) <= 3**4
