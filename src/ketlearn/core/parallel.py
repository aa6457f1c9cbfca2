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
    """Apply a function to tasks, side by side. The tasks of a killed worker are done again.

    Linear algebra gets one thread wherever it runs, so the results do not depend on the workers.

    Args:
        function: What each task is given to. It is sent to the workers with the user's own modules.
        tasks: Its arguments.
        workers: The number of local processes: by default one a core. With 1, the work is done here.
        scheduler: The address of a Dask scheduler, all of whose workers are then used instead.
        prepare: Applied to a task here, just before it is sent.

    Yields:
        The place of each task and its result, as each is finished.

    Raises:
        InputError: If the work cannot be sent, workers keep dying, or the cluster is gone or has no workers.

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
    """A file's content, which travels to workers that do not share our disk.

    Attributes:
        name: The file's name, without its folder.
        digest: The SHA-256 of the content, in hexadecimal.
        content: Its bytes.
    """

    name: str
    digest: str
    content: bytes = field(repr=False, compare=False)

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file, once: a later change to it does not reach the work.

        Args:
            path: The file, of at most 1 GiB.

        Returns:
            Its name and content.

        Raises:
            InputError: If it cannot be read, or is too large.
        """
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
        """Parse the file. A worker does that once for all its trials, so do not change the result.

        Args:
            reader: A function of a path, such as `recommend.read_ratings`.

        Returns:
            What `reader` makes of a temporary copy.

        Raises:
            InputError: If `reader` refuses the file, or no copy can be written.
        """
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
