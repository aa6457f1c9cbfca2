"""A Dask cluster, through its futures."""

import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle

from ketlearn.core.backends.packing import KEEP_DYING, pack
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.core.fingerprints import release

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 20.0
_SILENT_SECONDS = 60.0  # after which a scheduler has gone
_POLL_SECONDS = 0.5  # between counts of the workers
_BATCH_SECONDS = 0.2  # of work in one of Dask's tasks, each of which costs it a few milliseconds


def dispatch(
    function: Callable[[Any], Any], tasks: Sequence[Any], prepare: Callable[[Any], Any], address: str
) -> Iterator[tuple[int, Any]]:
    """Do the work of `parallel.spread`. Dask schedules it, and repeats that of a worker that dies."""
    dask, packed = require("dask", "distributed"), pack(function)
    try:
        connect = partial(dask.Client, address, timeout=CONNECT_SECONDS, set_as_default=False)
        client = _within(CONNECT_SECONDS, connect)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {str(error) or 'no answer'}. Start one with "
            "`dask scheduler`, and give the address that it prints, not that of its dashboard."
        ) from None
    try:
        # Input files travel within the tasks on purpose: data that is scattered dies with its worker.
        with require("dask").config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            yield from _results(client, packed, enumerate(map(prepare, tasks)), len(tasks), address)
    except dask.KilledWorker:
        raise InputError(KEEP_DYING) from None
    finally:
        with suppress(OSError):
            _within(CONNECT_SECONDS, client.close)


def _results(client: Any, packed: bytes, tasks: Iterator[Any], left: int, address: str) -> Iterator[Any]:
    """Keep two batches out for each thread of the cluster, and yield the results as they come."""
    work, threads = client.submit(bytes, packed, pure=False), _threads(client, address)
    running, finished, size, patience = set[Any](), SimpleQueue[Any](), 1, 5.0
    while left:
        slots = 2 * next(threads)
        while len(running) < slots and (batch := list(islice(tasks, min(size, 1 + left // (2 * slots))))):
            running.add(
                future := client.submit(_runner(release()), work, cloudpickle.dumps(batch), pure=False)
            )
            future.add_done_callback(finished.put)
        try:
            future = finished.get(timeout=_POLL_SECONDS)
            results, seconds = future.result(patience)
        except Empty:
            continue
        except Exception as error:
            if future.status == "error":
                raise
            if not isinstance(error, TimeoutError):
                raise _gone(address) from None
            finished.put(future)  # the result is large, or its worker has just died
            patience *= 2
            continue
        if results is None:
            raise InputError(
                "A Dask worker has another version of ketlearn, or none. Install this one, and restart it."
            )
        running.remove(future)
        left, size = left - len(results), min(2 * size, 1 + int(len(results) * _BATCH_SECONDS / seconds))
        yield from results


def _threads(client: Any, address: str) -> Iterator[int]:
    """Yield the number of the workers' threads, until there have been none for too long."""
    staffed = time.monotonic()
    while True:
        try:
            threads, asked = sum(_within(_SILENT_SECONDS, client.nthreads).values()), time.monotonic()
        except (OSError, RuntimeError):
            raise _gone(address) from None
        staffed = asked if threads else staffed
        if asked - staffed > NO_WORKER_SECONDS:
            raise InputError(
                f"The Dask scheduler at {address} has had no workers for {NO_WORKER_SECONDS:g} s. "
                f"Start some with `dask worker {address}`, and run this again."
            )
        while time.monotonic() < asked + _POLL_SECONDS:
            yield threads


def _gone(address: str) -> InputError:
    return InputError(f"The Dask scheduler at {address} has gone. Start it, and run this again.")


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    """Return `call()`, or raise `TimeoutError`. Dask waits for ever on a port that is open but silent."""
    future = Future[Any]()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(seconds)


def _runner(expected: str) -> Callable[[bytes, bytes], Any]:
    """Return what a worker calls. It is sent whole, so a machine that has no ketlearn can still read it."""

    def run_batch(work: bytes, batch: bytes) -> Any:
        try:
            from ketlearn.core.backends.packing import call
            from ketlearn.core.fingerprints import release
        except ImportError:
            return None, 0
        if release() != expected:
            return None, 0
        start = time.perf_counter()
        return [call(work, *task) for task in pickle.loads(batch)], time.perf_counter() - start

    return run_batch
