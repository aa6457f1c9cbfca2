"""Where long work says how far it has got. Nothing happens unless a listener, such as the command, is set.

A listener hears only its own thread, so work that is spread over threads or processes reports from the loop
that gathers it.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Listener(Protocol):
    """What hears of progress. Its methods are those of this module, with `begin` for `stage`."""

    def begin(self, stage: str) -> None: ...
    def advance(self, done: float, total: float) -> None: ...
    def converge(self, gap: float, goal: float) -> None: ...


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of a block to `listener`. None silences it, as for refits inside a fit."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def stage(name: str) -> None:
    """Begin a stage, named for the user, such as "Choosing the bond"."""
    if listener := _listener.get():
        listener.begin(name)


def advance(done: float, total: float) -> None:
    """Say that `done` of the stage's `total` work is over, in any unit that takes about constant time."""
    if listener := _listener.get():
        listener.advance(done, total)


def converge(gap: float, goal: float) -> None:
    """Say that an optimiser is `gap` from its optimum, and will stop at `goal`. Both are positive."""
    if listener := _listener.get():
        listener.converge(gap, goal)


def steps(items: Collection[Item]) -> Iterator[Item]:
    """Yield the items of a loop whose passes take about equal time, and `advance` by each."""
    for done, item in enumerate(items):
        advance(done, len(items))
        yield item
