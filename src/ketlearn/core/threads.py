"""How many threads work may use, and running it on them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from ketlearn.core import progress
from ketlearn.core.devices import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHARE = 2**21  # the fewest multiplications that repay a thread
_taken: ContextVar[int] = ContextVar("taken", default=0)  # the threads that BLAS has given up
# Threads that were started afresh for each short task hardly ran side by side, so a fit keeps its own.
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def available() -> int:
    """Return the least of this process's CPUs, OMP_NUM_THREADS, NUMBA_NUM_THREADS and the limit on BLAS.

    That last is what threadpoolctl sets, and what joblib and Dask set in their workers.
    """
    from ketlearn.core import blas

    if taken := _taken.get():
        return taken
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = (os.environ.get(name, "").partition(",")[0] for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    allowed = max(blas.limits(), default=cpus)  # Qiskit Aer loads a BLAS that was built without threads
    return max(min(cpus, allowed, *(int(limit) for limit in asked if limit.isdecimal())), 1)


@contextmanager
def mapping(threads: int) -> Iterator[Callable[..., Iterable[Any]]]:
    """Yield `map`, on this many threads. They end with this block or the fit, so a later fork is safe."""
    if threads <= 1:
        yield map
    elif pool := _pool.get():
        yield pool.map
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield pool.map


def shares(length: int, count: int) -> list[slice]:
    """Return `count` slices of about equal size, which make up a range."""
    return [slice(length * share // count, length * (share + 1) // count) for share in range(count)]


def each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return a function of each item, each on its own thread. This thread takes the first."""
    if len(items) < 2:
        return [function(item) for item in items]
    with mapping(len(items)) as spread:
        others = spread(function, items[1:])
        with settled(1):
            return [function(items[0]), *others]


def side_by_side(function: Callable[[Item], Result], items: Sequence[Item], worth: bool) -> list[Result]:
    """Return a function of each item, and report the progress.

    If each is `worth` a thread, and they are enough to use all that were taken from BLAS, they share those.
    Otherwise they run in turn, and each may use them all.
    """
    count = _taken.get()

    def run(item: Item) -> Result:
        with progress.listening(None):
            return function(item)

    with mapping(count if worth and len(items) >= count else 1) as spread:
        results = iter(spread(run, items))
        return [next(results) for _ in progress.steps(items)]


@contextmanager
def taken_from_blas() -> Iterator[None]:
    """Hold BLAS to one thread, and leave `available` as it was.

    The threads of BLAS spin while they wait. That crowds ours, and on a busy machine slows a call manyfold.
    """
    from ketlearn.core.blas import one_thread

    count = available()
    with one_thread(), settled(count), ThreadPoolExecutor(count) as pool:
        kept = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(kept)


@contextmanager
def settled(count: int) -> Iterator[None]:
    """Make `available` return `count`, in this thread."""
    before = _taken.set(count)
    try:
        yield
    finally:
        _taken.reset(before)


def product(left: Array, right: Array) -> Array:
    """Return the product of two matrices. The host's uses the threads taken from BLAS."""
    if not isinstance(left, np.ndarray):
        return left @ right
    if (worth := len(left) * right.size // _SHARE) < 2 or (count := min(worth, _taken.get())) < 2:
        return left.dot(right)
    out = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    each(lambda rows: np.matmul(left[rows], right, out[rows]), shares(len(left), count))
    return out
