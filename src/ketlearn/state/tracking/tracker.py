"""The tracker: counts go in as they arrive, and the state now comes out."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import basis_labels, pauli_label
from ketlearn.state.online import FTPL, LEARNERS, Learner
from ketlearn.state.readout import Readout, ReadoutLike, as_readout
from ketlearn.state.records import Records
from ketlearn.state.states import as_target
from ketlearn.state.summary import Summary
from ketlearn.state.tracking.auto import Auto
from ketlearn.state.tracking.design import OutcomeMap, coefficients
from ketlearn.state.tracking.driven import Driven
from ketlearn.state.tracking.engine import Engine
from ketlearn.state.tracking.entries import plain_shots, projector_rows, shot_rows
from ketlearn.state.tracking.intake import Intake
from ketlearn.state.tracking.noise import SourceNoise
from ketlearn.state.tracking.posterior import Posterior
from ketlearn.state.tracking.wording import tracker_summary
from ketlearn.state.vocabulary import as_observable, listed

AUTO_QUBITS = 6


class Tracker:
    """Follow a state that may be still, drifting or jumping, in constant memory.

    `method="auto"` needs no window or step, gives bands and alarms, and takes up to 6 qubits (4 for
    projector counts). "ogd", "rftl", "ftpl" or a learner of your own give the state alone. `false_alarm`
    bounds the chance that a state which stays still ever raises an alarm. `seed` is for "ftpl".

    >>> tracker = Tracker(1)
    >>> for basis in 10 * "XYZ":
    ...     alarm = tracker.update(basis, {"0": 100} if basis == "Z" else {"0": 50, "1": 50})
    >>> tracker.fidelity("0").value > 0.99
    True
    """

    def __init__(
        self,
        qubits: int,
        method: str | Learner = "auto",
        *,
        readout: ReadoutLike | None = None,
        false_alarm: float = 0.01,
        seed: int = 0,
    ) -> None:
        self.qubits = check_qubits(qubits)
        if not isinstance(false_alarm, int | float) or not 1e-30 <= false_alarm < 1:
            raise InputError(f"false_alarm is {false_alarm!r}. Give a probability above 0 and below 1.")
        self.false_alarm = float(false_alarm)
        self.method = method.name if isinstance(method, Learner) else str(method).lower()
        if self.method not in ("auto", *LEARNERS):
            raise InputError(f"Unknown method {method!r}. Give auto, {', '.join(LEARNERS)}.")
        if self.method == "auto" and self.qubits > AUTO_QUBITS:
            raise InputError(
                f"The method auto takes up to {AUTO_QUBITS} qubits, not {qubits}. Use ogd or rftl."
            )
        if self.method != "auto" and readout is not None:
            raise InputError(f"The method {self.method} cannot correct for readout error. Use auto.")
        self.readout = None if readout is None else as_readout(readout, self.qubits)
        engine: Engine
        if isinstance(method, Learner):
            if method.qubits != qubits:
                raise InputError(f"The learner is on {method.qubits} qubits, where {qubits} are needed.")
            engine = Driven(method)
        elif self.method == "auto":
            engine = Auto(OutcomeMap(self.qubits, self.readout), self.false_alarm)
        else:
            engine = Driven(
                FTPL(qubits, seed=seed) if self.method == "ftpl" else LEARNERS[self.method](qubits)
            )
        self._intake = Intake(self.qubits, engine)

    def __repr__(self) -> str:
        return f"Tracker(qubits={self.qubits}, method={self.method!r}, shots={self.shots:g})"

    def __str__(self) -> str:
        return str(self.summary()) if self.updates else repr(self)

    def _repr_html_(self) -> str | None:
        return self.summary()._repr_html_() if self.updates else None

    def summary(self, target: Any = None, expect: Sequence[str] = (), *, name: str | None = None) -> Summary:
        """Return the figures now, the alarms and the matrix, ready to print, as `Fit.summary` does."""
        return tracker_summary(self.settled(), target, expect, name)

    def update(
        self, basis: str, counts: Mapping[Any, float] | ArrayLike, *, time: float | None = None
    ) -> bool:
        """Take the counts of one basis, or the outcome of one shot, and return whether they raised an alarm.

        `counts` is `{outcome: count}`, a list with a count for each outcome, or one outcome such as "01".
        """
        if self._intake.follows_on(time) and (plain := plain_shots(self.qubits, basis, counts)):
            return self._intake.take_shots(*plain, time)
        return self._intake.take_whole(shot_rows(basis, counts, time))

    def update_projector(
        self,
        projector: str | ArrayLike,
        count: float,
        *,
        exposure: float = 1,
        accidentals: float = 0,
        time: float | None = None,
        circular: str = "+i",
    ) -> bool:
        """Take the count of one projector, and return whether it raised an alarm.

        The projector is a setting such as "HD", a ket or a matrix. The count is Poisson with mean intensity *
        exposure * probability + accidentals, for an intensity that is unknown and may vary.
        """
        return self._intake.take_whole(
            projector_rows(projector, (count, exposure, accidentals), time, circular)
        )

    def feed(self, rows: Records) -> bool:
        """Take a block of rows, as `read_rows` yields them, and return whether they raised an alarm.

        How the rows were cut into blocks makes no difference.
        """
        alarms = self._intake.engine.alarms
        for _ in self.follow(rows, lambda updates: updates + len(rows) + 1):
            pass
        return self._intake.engine.alarms > alarms

    def follow(self, rows: Records, next_pause: Callable[[int], int]) -> Iterator[None]:
        """Take a block of rows, and pause at each alarm and after update `next_pause(self.updates)`."""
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
        """Keep an open update out of every figure, saved or not, until more rows come."""
        self._intake.held_back = held

    def ends_whole(self, rows: Records | None = None) -> bool | None:
        """Take any last rows of an input, and return whether its last update looks whole, or None if unsure.

        It does if it has as many shots as usual, or else if its counts are about as expected.
        """
        return self._intake.ends_whole(rows)

    @property
    def rho(self) -> Complexes:
        """The state at the time of the latest counts."""
        return self.settled()._intake.engine.rho()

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
        """The number of alarms so far. Each says that the state has moved since the one before."""
        return self.settled()._intake.engine.alarms

    @property
    def last_alarm(self) -> int:
        """The number of the update that raised the latest alarm, or 0."""
        return self.settled()._intake.progress.last_alarm

    @property
    def corrections(self) -> list[str]:
        """What the counts were corrected for: readout error, unequal exposures, accidentals and crosstalk."""
        return self._intake.corrections.names(readout=self.readout is not None)

    @property
    def rate_noise(self) -> SourceNoise | None:
        """How much the source's rate varies beyond shot noise, for projector counts."""
        return self._intake.engine.source_noise()

    @property
    def purity(self) -> float:
        """tr rho²."""
        rho = self.rho
        return min(density.overlap(rho, rho), 1.0)

    @property
    def unmeasured(self) -> list[str]:
        """The Pauli strings of which the counts since the last jump say next to nothing."""
        (masks,) = self._belief("unmeasured").unmeasured.nonzero()
        return sorted(pauli_label(mask, self.qubits) for mask in masks.tolist() if mask)

    def fidelity(self, target: Any) -> Estimate:
        """Return the fidelity now to a named state, a ket or a density matrix, with its 95% band."""
        return self.gauge(target)(self)

    def gauge(self, target: Any) -> Callable[["Tracker"], Estimate]:
        """Return `fidelity` to one target as a function of a tracker, which is faster to call many times."""
        state = as_target(target, self.qubits)
        if self.method != "auto":
            return lambda tracker: Estimate(density.fidelity(state, tracker.rho))
        if state.ndim == 2 and density.overlap(state, state) < 1 - 1e-9:
            return lambda tracker: tracker._belief().mixed_fidelity(state)
        projector = coefficients(state)
        return lambda tracker: tracker._belief().expect(projector, 0.0, 1.0)

    @overload
    def expect(self, pauli: list[str] | tuple[str, ...]) -> list[Estimate]: ...  # type: ignore[overload-overlap]
    @overload
    def expect(self, pauli: object) -> Estimate: ...
    def expect(self, pauli: object) -> Estimate | list[Estimate]:
        """Return the mean tr(O ρ) now of an observable, or of each of a list.

        Args:
            pauli: "XIZ", "Z0Z1", a sum such as "0.5*Z0Z1 - X2" or `{"Z0Z1": 0.5}`, an operator of Qiskit,
                PennyLane or QuTiP, a Hermitian matrix, or an outcome such as "01" for its population.

        Returns:
            The mean with its 95% band, or a list of them.

        Raises:
            InputError: If the observable cannot be read, or does not fit the state.
        """
        if (several := listed(pauli)) is not None:
            return [self.expect(each) for each in several]
        matrix, limits = as_observable(pauli, (2,) * self.qubits)
        if self.method != "auto":
            return Estimate(density.overlap(matrix, self.rho))
        return self._belief().expect(coefficients(matrix), *limits)

    def suggest(self, target: str | ArrayLike | None = None) -> str:
        """Return the basis that would tell most about the state now, or about its fidelity to a target."""
        posterior = self._belief("suggest")
        observable = None if target is None else coefficients(as_target(target, self.qubits))
        shots = max(self.shots / max(self.updates, 1), 1) * (
            2**self.qubits if self._intake.progress.photonic else 1
        )
        basis = posterior.best_basis(shots, observable)
        return basis_labels(np.array([basis]), self.qubits)[0]

    def save(self, path: PathLike) -> None:
        """Write the tracker to a file, atomically. Once loaded, it goes on exactly as this one would."""
        self.to_archive().save(path)

    def to_archive(self) -> Archive:
        """Return all that the tracker needs to go on."""
        archive = self._intake.to_archive()
        archive.settings.update(qubits=self.qubits, method=self.method, false_alarm=self.false_alarm)
        if self.readout is not None:
            archive.arrays["readout"] = self.readout.factors
            if self.readout.shots is not None:
                archive.arrays["readout_shots"] = self.readout.shots
        return archive

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Return the tracker that `to_archive` described."""
        settings, readout = archive.settings, archive.arrays.get("readout")
        tracker = cls(
            settings["qubits"], settings["method"], readout=readout, false_alarm=settings["false_alarm"]
        )
        if tracker.readout is not None:  # to the last bit, which normalising it again may change
            factors, shots = as_reals(readout, "The readout").reshape(tracker.readout.factors.shape), None
            if "readout_shots" in archive.arrays:
                shots = as_reals(archive.arrays["readout_shots"], "The shots").reshape(factors.shape[:2])
                if shots.min() < 1:
                    raise InputError("The readout's calibration has no shots.")
            tracker.readout = Readout(factors, shots)
            tracker._intake.engine = Auto(OutcomeMap(tracker.qubits, tracker.readout), tracker.false_alarm)
        tracker._intake.restore(archive)
        return tracker

    def _belief(self, asked: str = "") -> Posterior:
        if (posterior := self.settled()._intake.engine.posterior()) is None:
            raise InputError(
                f"{asked} needs error bars, which {self.method} does not keep. Use method='auto'."
            )
        return posterior
