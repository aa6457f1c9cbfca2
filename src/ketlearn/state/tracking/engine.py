"""What a tracker asks of the method behind it."""

from typing import Protocol

from ketlearn.core.arrays import Complexes
from ketlearn.io.archive import Archive
from ketlearn.state.records import Records
from ketlearn.state.tracking.noise import SourceNoise
from ketlearn.state.tracking.posterior import Posterior
from ketlearn.state.tracking.updates import Updates


class Engine(Protocol):
    """A method of tracking: `Auto`, the bank of Kalman filters, or `Driven`, an online learner."""

    alarms: int

    def check(self, rows: Records) -> None:
        """Raise `InputError` for rows of a kind that this method cannot take."""

    def for_projectors(self) -> "Engine":
        """Return the engine to use in place of this unused one, if the counts are of projectors."""

    def take(self, updates: Updates, start: int, stop: int) -> int:
        """Take the updates from `start` until `stop` or an alarm, and return the number of the next."""

    def rho(self) -> Complexes:
        """Return a copy of the state now, of shape (d, d)."""

    def posterior(self) -> Posterior | None:
        """Return what is known now with its errors, if the method keeps any."""

    def source_noise(self) -> SourceNoise | None:
        """Return how much the source's rate varies, if the method measures that."""

    def begin_check(self) -> None:
        """Note that the counts to come may be cut short."""

    def looks_whole(self) -> bool | None:
        """Return whether the counts since `begin_check` are about as expected, or None if unsure."""

    def to_archive(self) -> Archive:
        """Return a copy of all that changes."""

    def restore(self, archive: Archive) -> None:
        """Take the state that `to_archive` gave."""
