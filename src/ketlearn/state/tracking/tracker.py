"""The tracker: counts go in as they arrive, and the state now comes out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import density
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.archive import Archive
from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import basis_labels
from ketlearn.state.online import FTPL, LEARNERS, Learner
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.states import as_target
from ketlearn.state.summary import Summary
from ketlearn.state.tracking.auto import Auto
from ketlearn.state.tracking.base import BaseTracker
from ketlearn.state.tracking.design import OutcomeMap, coefficients
from ketlearn.state.tracking.driven import Driven
from ketlearn.state.tracking.entries import plain_shots, projector_rows, shot_rows
from ketlearn.state.tracking.intake import Intake
from ketlearn.state.tracking.noise import SourceNoise
from ketlearn.state.tracking.wording import tracker_summary
from ketlearn.state.vocabulary import as_observable, listed

AUTO_QUBITS = 6


class Tracker(BaseTracker):
    """Follow a state that may be still, drifting or jumping, in constant memory.

    The equations of "auto" are in `ketlearn.state.tracking.auto` and the modules that it lists.

    Args:
        qubits: How many. "auto" takes up to 6, or 4 for projector counts.
        method: "auto" needs no window or step, and gives bands and alarms. "ogd", "rftl", "ftpl" or a learner
            of your own give the state alone.
        readout: The detectors' errors, as for `fit`. If they are calibration counts, the bands allow for
            their shot noise.
        false_alarm: The most chance that a state which stays still ever raises an alarm.
        seed: For "ftpl".

    Raises:
        InputError: If the method is unknown, or does not take so many qubits or a readout.

    >>> tracker = Tracker(1)
    >>> for basis in 10 * "XYZ":
    ...     alarm = tracker.update(basis, {"0": 100} if basis == "Z" else {"0": 50, "1": 50})
    >>> tracker.fidelity("0").value > 0.99
    True
    """

    subject, kind = "state", "tracker"

    def __init__(
        self,
        qubits: int,
        method: str | Learner = "auto",
        *,
        readout: ReadoutLike | None = None,
        false_alarm: float = 0.01,
        seed: int = 0,
    ) -> None:
        qubits = check_qubits(qubits)
        name = method.name if isinstance(method, Learner) else str(method).lower()
        if name not in ("auto", *LEARNERS):
            raise InputError(f"Unknown method {method!r}. Give auto, {', '.join(LEARNERS)}.")
        if name == "auto" and qubits > AUTO_QUBITS:
            raise InputError(
                f"The method auto takes up to {AUTO_QUBITS} qubits, not {qubits}. Use ogd or rftl."
            )
        if name != "auto" and readout is not None:
            raise InputError(f"The method {name} cannot correct for readout error. Use auto.")
        super().__init__(qubits, name, readout, false_alarm)
        if name == "auto":
            self._intake = self._new_intake()
            return
        if not isinstance(method, Learner):
            method = FTPL(qubits, seed=seed) if name == "ftpl" else LEARNERS[name](qubits)
        if method.qubits != qubits:
            raise InputError(f"The learner is on {method.qubits} qubits, where {qubits} are needed.")
        self._intake = Intake(qubits, Driven(method))

    def __repr__(self) -> str:
        return f"Tracker(qubits={self.qubits}, method={self.method!r}, shots={self.shots:g})"

    def summary(self, target: Any = None, expect: Sequence[str] = (), *, name: str | None = None) -> Summary:
        """Return the figures now, the alarms and the matrix, ready to print.

        Args:
            target: As for `fidelity`.
            expect: Observables, as for `expect`.
            name: What to call a target that is not given by name.

        Returns:
            What `ketlearn state track` prints at the end of a run.

        Raises:
            InputError: If the target or an observable does not fit the state.
        """
        return tracker_summary(self.settled(), target, expect, name)

    def update(
        self, basis: str, counts: Mapping[Any, float] | ArrayLike, *, time: float | None = None
    ) -> bool:
        """Take the counts of one basis, or the outcome of one shot.

        Args:
            basis: A letter X, Y or Z for each qubit.
            counts: `{outcome: count}`, a list with a count for each outcome, or one outcome such as "01".
            time: In any one unit. Give it for every update or for none. Without it, the clock is the shots.

        Returns:
            Whether they raised an alarm.

        Raises:
            InputError: If they do not fit the tracker, or the time goes back. It is then unchanged.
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
        """Take the count of one projector.

        Args:
            projector: A setting such as "HD", a ket or a matrix.
            count: It is Poisson with mean intensity * exposure * probability + accidentals, for an intensity
                that is unknown and may vary.
            exposure: The time for which it was watched, times its detectors' efficiency.
            accidentals: The part of the count that is expected from background.
            time: As for `update`.
            circular: The sign in R = (H ± iV)/√2.

        Returns:
            Whether it raised an alarm.

        Raises:
            InputError: As `update` does.
        """
        return self._intake.take_whole(
            projector_rows(projector, (count, exposure, accidentals), time, circular)
        )

    @property
    def rate_noise(self) -> SourceNoise | None:
        """How much the source's rate varies beyond shot noise, for projector counts."""
        return self._intake.engine.source_noise()

    @property
    def unmeasured(self) -> list[str]:
        """The Pauli strings of which the counts since the last jump say next to nothing."""
        return self._belief("unmeasured").unmeasured_strings()

    def fidelity(self, target: Any) -> Estimate:
        """Return the fidelity now, with its 95% band.

        Args:
            target: A named state, a ket of shape (d,) or a density matrix of shape (d, d).

        Returns:
            The squared fidelity. An online learner gives no band.

        Raises:
            InputError: If the target does not fit the state.
        """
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

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Return the tracker of an `archive` that `to_archive` gave."""
        settings, readout = archive.settings, archive.arrays.get("readout")
        tracker = cls(
            settings["qubits"], settings["method"], readout=readout, false_alarm=settings["false_alarm"]
        )
        return tracker._restored(archive)

    def _new_intake(self) -> Intake:
        return Intake(self.qubits, Auto(OutcomeMap(self.qubits, self.readout), self.false_alarm))
