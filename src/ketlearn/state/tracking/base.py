"""What the trackers of a state and of a gate share: the intake of rows, its totals, and saving."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeVar

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, as_reals
from ketlearn.core.errors import InputError
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.estimate import Estimate
from ketlearn.state.readout import Readout, ReadoutLike, as_readout
from ketlearn.state.records import Records
from ketlearn.state.tracking.intake import Intake
from ketlearn.state.tracking.posterior import Posterior

AnyTracker = TypeVar("AnyTracker", bound="BaseTracker")


class BaseTracker(ABC):
    """All that `track`, `Checkpoint` and `Ending` ask of a tracker. The arguments are those of `Tracker`."""

    subject: ClassVar[str]  # what is tracked, in messages
    kind: ClassVar[str]  # of its saved file
    _intake: Intake

    def __init__(self, qubits: int, method: str, readout: ReadoutLike | None, false_alarm: float) -> None:
        if not isinstance(false_alarm, int | float) or not 1e-30 <= false_alarm < 1:
            raise InputError(f"false_alarm is {false_alarm!r}. Give a probability above 0 and below 1.")
        self.qubits, self.method, self.false_alarm = qubits, method, float(false_alarm)
        self.readout = None if readout is None else as_readout(readout, qubits)

    def __str__(self) -> str:
        return str(self.summary()) if self.updates else repr(self)

    def _repr_html_(self) -> str | None:
        return self.summary()._repr_html_() if self.updates else None

    @abstractmethod
    def summary(self, target: Any = None) -> Any:
        """Return the figures now with the fidelity to a `target`, and the alarms."""

    @abstractmethod
    def gauge(self, target: Any) -> Callable[[Self], Estimate]:
        """Return `fidelity` to one `target` as a function of a tracker."""

    @abstractmethod
    def fidelity(self, target: Any) -> Estimate:
        """Return the fidelity now to a `target`, with its 95% band."""

    @abstractmethod
    def _new_intake(self) -> Intake:
        """Return an intake that has had no rows, with the engine that the settings call for."""

    def feed(self, rows: Records) -> bool:
        """Take a block of rows. How the rows were cut into blocks makes no difference.

        Args:
            rows: As `read_rows` yields them.

        Returns:
            Whether they raised an alarm.

        Raises:
            InputError: If they do not fit the tracker or the rows before them. None of them is then taken.
        """
        alarms = self._intake.engine.alarms
        for _ in self.follow(rows, lambda updates: updates + len(rows) + 1):
            pass
        return self._intake.engine.alarms > alarms

    def follow(self, rows: Records, next_pause: Callable[[int], int]) -> Iterator[None]:
        """Take a block of `rows`, and pause at each alarm and after update `next_pause(self.updates)`."""
        return self._intake.follow(rows, next_pause)

    def settled(self, *, whole: bool = True) -> Self:
        """Return a tracker with no open update: the last rows of a block count as `whole`, or are left out.

        It is for reading only, and may share memory with this one.
        """
        if not self._intake.open:
            return self
        settled, whole = copy.copy(self), whole and not self._intake.held_back
        settled._intake = copy.deepcopy(self._intake) if whole else copy.copy(self._intake)
        if whole:
            settled._intake.close()
        settled._intake.open = None
        return settled

    def hold_back(self, held: bool = True) -> None:
        """If `held`, keep an open update out of every figure, saved or not, until more rows come."""
        self._intake.held_back = held

    def ends_whole(self, rows: Records | None = None) -> bool | None:
        """Take any last `rows` of an input, and return whether its last update looks whole: None if unsure.

        It does if it has as many shots as usual, or else if its counts are about as expected.
        """
        return self._intake.ends_whole(rows)

    @property
    def rho(self) -> Complexes:
        """The state at the time of the latest counts. For a gate it is the Choi state, J / d."""
        return self.settled()._intake.engine.rho()

    @property
    def purity(self) -> float:
        """tr rho². For a gate it is 1 if that is unitary, and falls with incoherent error alone."""
        rho = self.rho
        return min(density.overlap(rho, rho), 1.0)

    @property
    def rows(self) -> int:
        """The number of counts taken: one for each outcome that was listed."""
        return self._intake.rows

    @property
    def updates(self) -> int:
        """The number of updates: of bases with their counts, single shots, or projectors."""
        return self._intake.progress.updates + bool(self._intake.counted)

    @property
    def shots(self) -> float:
        """The sum of all counts."""
        rows = self._intake.counted
        return self._intake.progress.shots + (float(rows.count.sum()) if rows else 0)

    @property
    def time(self) -> float | None:
        """The time of the latest counts, if they have one."""
        return self._intake.time

    @property
    def alarms(self) -> int:
        """The number of alarms so far. Each says that something has moved since the one before."""
        return self.settled()._intake.engine.alarms

    @property
    def last_alarm(self) -> int:
        """The number of the update that raised the latest alarm, or 0."""
        return self.settled()._intake.progress.last_alarm

    @property
    def corrections(self) -> list[str]:
        """What the counts were corrected for, such as readout error."""
        return self._intake.corrections.names(readout=self.readout is not None)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that it was made with, but for the readout and a seed."""
        return {"qubits": self.qubits, "method": self.method, "false_alarm": self.false_alarm}

    def save(self, path: PathLike) -> None:
        """Write the tracker to a file. Once loaded, it goes on exactly as this one would.

        Args:
            path: An `.npz` file. It is replaced only once the new one is whole.
        """
        self.to_archive().save(path)

    def to_archive(self) -> Archive:
        """Return all that the tracker needs to go on."""
        archive = self._intake.to_archive(self.kind)
        archive.settings.update(self.settings)
        if self.readout is not None:
            archive.arrays["readout"] = self.readout.factors
            if self.readout.shots is not None:
                archive.arrays["readout_shots"] = self.readout.shots
        return archive

    @classmethod
    @abstractmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Return the tracker of an `archive` that `to_archive` gave."""

    def _restored(self, archive: Archive) -> Self:
        if self.readout is not None:  # to the last bit, which normalising it again may change
            factors = as_reals(archive.arrays["readout"], "The readout").reshape(self.readout.factors.shape)
            shots = None
            if "readout_shots" in archive.arrays:
                shots = as_reals(archive.arrays["readout_shots"], "The shots").reshape(factors.shape[:2])
                if shots.min() < 1:
                    raise InputError("The readout's calibration has no shots.")
            self.readout = Readout(factors, shots)
            self._intake = self._new_intake()
        self._intake.restore(archive)
        return self

    def _belief(self, asked: str = "") -> Posterior:
        if (posterior := self.settled()._intake.engine.posterior()) is None:
            raise InputError(
                f"{asked} needs error bars, which {self.method} does not keep. Use method='auto'."
            )
        return posterior
