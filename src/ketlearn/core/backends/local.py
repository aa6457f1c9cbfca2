"""Local processes, through joblib."""

import gc
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError
from joblib.parallel import LokyBackend

from ketlearn.core.backends.packing import KEEP_DYING, call, pack
from ketlearn.core.errors import InputError
from ketlearn.core.fingerprints import is_users

_DEATHS = 4  # over one task, before we give up; Dask's own default

cores = joblib.cpu_count


def dispatch(
    function: Callable[[Any], Any], tasks: Sequence[Any], prepare: Callable[[Any], Any], workers: int
) -> Iterator[tuple[int, Any]]:
    """Do the work of `parallel.spread`. A worker's death starts a new round, with the unfinished tasks."""
    delayed = joblib.delayed(partial(call, pack(function)))
    pending, deaths = dict.fromkeys(range(len(tasks))), Counter[int]()
    with closing(_Processes()) as backend:
        while pending:
            parallel = joblib.Parallel(workers, backend, "generator_unordered", max_nbytes=None)
            results = None
            try:
                results = parallel(delayed(place, prepare(tasks[place])) for place in list(pending))
                for place, result in results:
                    del pending[place]
                    yield place, result
            except TerminatedWorkerError:
                deaths[next(iter(pending), -1)] += 1
                if max(deaths.values()) >= _DEATHS:
                    raise InputError(KEEP_DYING) from None
            finally:
                with warnings.catch_warnings(action="ignore"):  # that unfinished tasks are cancelled
                    if results is not None:
                        results.close()


class _Processes(LokyBackend):  # type: ignore[misc]
    """Local processes, whose results come back through a private folder.

    Loky would wait for ever for the rest of a long message from a worker that is killed while it sends.
    """

    def __init__(self) -> None:
        # Loky keeps workers between calls unless these arguments change, and theirs would be stale imports.
        files = (getattr(sys.modules[name], "__file__", None) for name in list(sys.modules) if is_users(name))
        edits = max(
            (Path(file).stat().st_mtime for file in files if file and Path(file).is_file()), default=0
        )
        super().__init__(
            nesting_level=0, inner_max_num_threads=1, initializer=_begin, initargs=(os.getpid(), edits)
        )
        try:  # Windows cannot delete a file that a cancelled task is still writing
            self._folder = tempfile.TemporaryDirectory(prefix="ketlearn-", ignore_cleanup_errors=True)
        except OSError as error:
            raise InputError(f"Workers need a temporary folder: {error.strerror}. Set TMPDIR.") from None

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        return super().submit(partial(_run_locally, func, self._folder.name, Path.cwd()), callback)

    def retrieve_result_callback(self, future: Any) -> Any:
        results = super().retrieve_result_callback(future)
        if isinstance(results, Path):
            path, results = results, pickle.loads(results.read_bytes())
            with suppress(OSError):  # a virus scanner may have it open, and the folder goes later
                path.unlink()
        return results

    def close(self) -> None:
        self._folder.cleanup()


_folders: set[str] = set()  # those that this worker has written to


def _begin(parent: int, _edits: float) -> None:
    """Leave Ctrl-C to the parent, and end with it, even if it is killed."""

    def watch() -> None:
        _outlast(parent)
        for folder in list(_folders):
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _outlast(parent: int) -> None:
    """Return once the process that started this one has ended."""
    if sys.platform == "win32":  # there, an orphan goes on naming its dead parent
        import _winapi

        with suppress(OSError):  # it has gone already
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    else:
        while os.getppid() == parent:
            time.sleep(0.2)


def _run_locally(batch: Callable[[], Any], folder: str, directory: Path) -> Any:
    os.chdir(directory)  # a worker outlives a call, and its parent may have moved
    first = not _folders
    _folders.add(folder)
    results = batch()
    if first:
        gc.freeze()  # loky collects every second, and would go through all that was imported
    try:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as stream:
            cloudpickle.dump(results, stream)
    except OSError:  # a full disk
        return results
    return Path(stream.name)
