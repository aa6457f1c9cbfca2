"""The one path for parallel work: joblib on local processes, or Dask on a cluster."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar

from ketlearn.core.checks import whole
from ketlearn.core.errors import InputError

MAX_WORKERS = 1024
MAX_INPUT_BYTES = 2**30

Task = TypeVar("Task")
Result = TypeVar("Result")


def spread(
    function: Callable[[Any], Result],
    tasks: Sequence[Task],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    prepare: Callable[[Task], Any] = lambda task: task,
) -> Generator[tuple[int, Result]]:
    """Yield the place of each task with `function(task)`, as each is finished.

    `workers` is the number of local processes: by default one a core, and with 1 the work is done here. With
    `scheduler`, the address of a Dask scheduler, all of that cluster's workers are used in their place.
    `prepare` is applied to a task here, just before it is sent. Linear algebra gets one thread wherever it
    runs, so the results do not depend on the workers. The tasks of a killed worker are done again.

    >>> sorted(spread(abs, [-3, 4], workers=1))
    [(0, 3), (1, 4)]
    """
    check_workers(workers, scheduler)
    if tasks and scheduler is not None:
        from ketlearn.core.backends import cluster

        yield from cluster.dispatch(function, tasks, prepare, scheduler)
        return
    if len(tasks) > 1 and workers != 1:
        from ketlearn.core.backends import local

        if (workers := min(workers or local.cores(), len(tasks))) > 1:
            yield from local.dispatch(function, tasks, prepare, workers)
            return
    from ketlearn.core.blas import one_thread

    for place, task in enumerate(tasks):
        with one_thread():
            result = function(prepare(task))
        yield place, result


def check_workers(workers: object, scheduler: object) -> None:
    """Refuse a number of workers or an address that cannot be one."""
    if workers is not None:
        whole(workers, "The number of workers", 1, MAX_WORKERS)
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
        raise InputError(f"The scheduler must be an address such as tcp://10.0.0.5:8786, not {scheduler!r}.")


@dataclass(frozen=True)
class InputFile:
    """A file's content, which travels to workers that do not share our disk."""

    name: str
    digest: str
    content: bytes = field(repr=False, compare=False)

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file, once: a later change to it does not reach the work."""
        try:
            with Path(path).expanduser().open("rb") as stream:
                too_long = os.fstat(stream.fileno()).st_size > MAX_INPUT_BYTES
                content = b"" if too_long else stream.read(MAX_INPUT_BYTES + 1)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
        if too_long or len(content) > MAX_INPUT_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_INPUT_BYTES >> 30} GiB. Pack it with gzip.")
        return cls(Path(path).name, hashlib.sha256(content).hexdigest(), content)

    def read(self, reader: Callable[[Path], Result]) -> Result:
        """Return what `reader` makes of the file. A worker reads it once, so do not change the result."""
        return _read(self, reader)  # type: ignore[no-any-return]


@lru_cache(maxsize=4)
def _read(file: InputFile, reader: Callable[[Path], Any]) -> Any:
    with tempfile.TemporaryDirectory(prefix="ketlearn-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, file.name)
        try:
            path.write_bytes(file.content)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Set TMPDIR to another disk.") from None
        try:
            return reader(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), file.name)) from None
