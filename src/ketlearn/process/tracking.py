"""Follow a gate that drifts, as its Choi state, with the engine and the streams of `state.tracking`.

A gate on n qubits is tracked as the 2n-qubit state J / d. `state.tracking.design` gives the probability of
each count. Three things differ from a state:

- The coefficients of the strings P ⊗ I have a prior variance of zero, and no walk moves them. So every
  filter's mean preserves the trace.
- A rotation acts at the output, Λ ← V Λ(·) V†. For a unitary gate, every drift of the unitary has that form.
- The estimate, once it is positive, is put back on the constraint by `Channel.feasible`.
"""

from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, Integers, Reals, as_reals
from ketlearn.core.errors import InputError
from ketlearn.io.archive import Archive
from ketlearn.process import representations
from ketlearn.process.budget import ErrorBudget, error_budget
from ketlearn.process.channel import Channel
from ketlearn.process.gates import as_unitary
from ketlearn.process.inputs import input_numbers, input_qubits
from ketlearn.process.tracked import TrackedGateSummary, tracked_summary
from ketlearn.state import tracking
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.curved import Curved
from ketlearn.state.labels import from_digits, polarisations, to_digits
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.records import Records
from ketlearn.state.tracking.auto import Auto
from ketlearn.state.tracking.base import BaseTracker
from ketlearn.state.tracking.design import OutcomeMap, coefficients
from ketlearn.state.tracking.entries import shot_rows
from ketlearn.state.tracking.intake import Intake
from ketlearn.state.tracking.posterior import Posterior

MOST_QUBITS = 2  # whose Choi state is the largest for which the filters keep covariances
_WHITE = 1e-6  # the share of white noise that gives tr_out J an inverse, however few the counts


class GateTracker(BaseTracker):
    """Follow a gate that may be still, drifting or jumping, in constant memory.

    Args:
        qubits: 1 or 2.
        readout: The detectors' errors, as for `fit`.
        preparation: The chance that a qubit starts in the opposite state, for all or for each.
        false_alarm: The most chance that a gate which stays the same ever raises an alarm.
        circular: The sign in R = (H ± iV)/√2, for the labels of the inputs.

    Raises:
        InputError: If there are more qubits, or a setting is out of range.

    >>> tracker = GateTracker(1)
    >>> for given, axis, bit in 5 * [("0", "Z", "1"), ("1", "Z", "0"), ("+", "X", "0"), ("R", "Y", "1")]:
    ...     for basis in "XYZ":
    ...         alarm = tracker.update(given, basis, {bit: 100} if basis == axis else [50, 50])
    >>> tracker.fidelity("x").value > 0.99
    True
    """

    subject, kind = "gate", "gate tracker"
    input_dims: tuple[int, ...]
    output_dims: tuple[int, ...]
    preparation: list[float] | None
    circular: str

    def __init__(
        self,
        qubits: int,
        *,
        readout: ReadoutLike | None = None,
        preparation: ArrayLike | None = None,
        false_alarm: float = 0.01,
        circular: str = "+i",
    ) -> None:
        if not isinstance(qubits, Integral) or not 1 <= qubits <= MOST_QUBITS:
            raise InputError(
                f"A tracked gate has 1 or {MOST_QUBITS} qubits, not {qubits!r}. Fit a larger one a stretch "
                "at a time, with `ketlearn process fit --by COLUMN`."
            )
        super().__init__(int(qubits), "auto", readout, false_alarm)
        polarisations(circular)  # which checks it
        self.preparation, self.circular = _chances(preparation, self.qubits), circular
        self.input_dims = self.output_dims = (2,) * self.qubits
        self._intake = self._new_intake()

    def __repr__(self) -> str:
        return f"GateTracker(qubits={self.qubits}, shots={self.shots:g})"

    def update(
        self,
        preparation: str,
        basis: str,
        counts: Mapping[Any, float] | ArrayLike,
        *,
        time: float | None = None,
    ) -> bool:
        """Take the counts of one input in one basis, or the outcome of one shot.

        Args:
            preparation: One of 0, 1, +, -, R (which is |+i>) and L for each qubit, such as "0+".
            basis: A letter X, Y or Z for each qubit.
            counts: `{outcome: count}`, a list with a count for each outcome, or one outcome such as "01".
            time: In any one unit. Give it for every update or for none. Without it, the clock is the shots.

        Returns:
            Whether they raised an alarm.

        Raises:
            InputError: If they do not fit the tracker, or the time goes back. It is then unchanged.
        """
        if not isinstance(preparation, str):
            raise InputError(f"The preparation is {preparation!r}. Give a label such as '0+'.")
        rows = shot_rows(basis, counts, time)
        return self._intake.take_whole(replace(rows, preparation=np.full(len(rows), preparation)))

    @property
    def choi(self) -> Complexes:
        """J now, as `Gate.choi`: completely positive and trace preserving, of shape (d², d²)."""
        return self.rho * (1 << self.qubits)

    @property
    def ptm(self) -> Reals:
        """The Pauli transfer matrix now, as `Gate.ptm`."""
        return representations.transfer_matrix(self.choi, self.input_dims, self.output_dims)

    @property
    def kraus(self) -> Complexes:
        """The Kraus operators now, as `Gate.kraus`."""
        return representations.kraus_of(self.choi, 2**self.qubits)

    @property
    def unmeasured(self) -> list[str]:
        """The strings, input then output, of which the counts since the last jump say next to nothing."""
        return self._belief().unmeasured_strings()

    @property
    def corrections(self) -> list[str]:
        """What the counts were corrected for: errors of preparation and of readout."""
        return ["preparation error"] * (self.preparation is not None) + super().corrections

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that it was made with, but for the readout."""
        return super().settings | {"preparation": self.preparation, "circular": self.circular}

    def fidelity(self, target: Any) -> Estimate:
        """Return the process fidelity now, F = Σ_k |tr(U† K_k)|² / d², with its 95% band.

        Args:
            target: U, as for `Gate.fidelity`.

        Returns:
            The fidelity. It has the prior and any clear lag taken out, and so may differ from that of `choi`.

        Raises:
            InputError: If the target is not unitary or does not fit the gate.
        """
        return self.gauge(target)(self)

    def average_fidelity(self, target: Any) -> Estimate:
        """Return the average gate fidelity now to a `target`: (d F + 1) / (d + 1), with F of `fidelity`."""
        d = 2**self.qubits
        return self.fidelity(target).scaled(d / (d + 1), 1 / (d + 1))

    def gauge(self, target: Any) -> Callable[["GateTracker"], Estimate]:
        """Return `fidelity` to one target as a function of a tracker, which is faster to call many times."""
        projector = coefficients(representations.choi_ket(self._unitary(target)))
        return lambda tracker: tracker._belief().expect(projector, 0.0, 1.0)

    def errors(self, target: Any) -> ErrorBudget:
        """Split the infidelity now, as `Gate.errors` does.

        Args:
            target: As for `fidelity`.

        Returns:
            The parts and all their terms. Each has the band of its tangent at `choi`.

        Raises:
            InputError: If the target does not fit the gate, or some strings are still `unmeasured`.
        """
        unitary, now = self._unitary(target), _ChoiNow(self._belief())
        if self.unmeasured:
            raise InputError("The errors need a whole tomography. Give the other inputs and bases first.")
        return error_budget(now, now.curved, unitary, self.output_dims, len(now.rho))

    def summary(self, target: Any = None, *, name: str | None = None) -> TrackedGateSummary:
        """Return the figures now, what to fix, and the alarms, ready to print.

        Args:
            target: As for `fidelity`.
            name: What to call a target that is not given by name.

        Returns:
            What `ketlearn process track` prints at the end of a run.

        Raises:
            InputError: If the target does not fit the gate.
        """
        return tracked_summary(self.settled(), target, name)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Return the tracker of an `archive` that `to_archive` gave."""
        settings = {name: archive.settings[name] for name in ("preparation", "false_alarm", "circular")}
        tracker = cls(archive.settings["qubits"], readout=archive.arrays.get("readout"), **settings)
        return tracker._restored(archive)

    def _unitary(self, target: Any) -> Complexes:
        return as_unitary(target, 2**self.qubits, 2**self.qubits)

    def _new_intake(self) -> Intake:
        chances = self.preparation or [0.0] * self.qubits
        flips = reduce(
            np.kron, [np.array([[1 - chance, chance], [chance, 1 - chance]]) for chance in chances]
        )
        design = OutcomeMap(self.qubits, self.readout, flips, partial(_as_channel, 2**self.qubits))
        return _GateIntake(self.qubits, Auto(design, self.false_alarm), self.circular)


def track(
    tracker: GateTracker, blocks: Iterable[Records], *, target: Any = None, **options: Any
) -> Generator[tracking.Report, None, None]:
    """Feed blocks to the tracker of a gate, and report on it as they arrive.

    Args:
        tracker: The tracker, which is changed.
        blocks: From `process.read_rows`, or from `state.follow` with `prepared=True`.
        target: A gate to report the process fidelity to.
        **options: Those of `state.track`, such as `every`, `below`, `on_alarm` and `checkpoint`.

    Yields:
        The reports, and one after the last update. Their purity is that of the Choi state.

    Raises:
        InputError: At rows that the tracker refuses.
    """
    yield from tracking.track(tracker, blocks, target=target, **options)


class _GateIntake(Intake):
    """Takes each input in each basis as one setting of `OutcomeMap`."""

    def __init__(self, qubits: int, engine: Auto, circular: str) -> None:
        super().__init__(qubits, engine)
        self.settings, self._circular = engine.design.shape[0], circular

    def numbered(self, rows: Records) -> Records:
        qubits = self.qubits
        if rows.preparation is None:
            raise InputError("These counts name no preparation. Read them with process.read_rows.")
        if rows.exposure is not None:
            raise InputError(
                "A gate is tracked from shots in Pauli bases, and not from the counts of single projectors. "
                "Fit those a stretch at a time, with `ketlearn process fit --by COLUMN`."
            )
        if not len(rows):
            return rows
        starts = np.flatnonzero(np.append(True, rows.preparation[1:] != rows.preparation[:-1]))
        labels, which = np.unique(rows.preparation[starts], return_inverse=True)
        if input_qubits(label := str(labels[0])) != qubits and len(labels) == 1:
            raise InputError(f"The preparation {label!r} needs a letter for each of the {qubits} qubits.")
        axes, signs = np.divmod(
            to_digits(input_numbers(labels.tolist(), qubits, self._circular), 6, qubits), 2
        )
        signs ^= axes == 1  # the transpose of |+i><+i| is |-i><-i|
        inputs = (from_digits(axes, 3) * 3**qubits << qubits) + from_digits(signs, 2)
        each = inputs[which].repeat(np.diff(starts, append=len(rows)))
        return replace(rows, basis=each + (cast(Integers, rows.basis) << qubits), preparation=None)


class _ChoiNow:
    """What `error_budget` asks of a Choi state, answered by the tracker's bands."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self.rho = posterior, posterior.rho

    def fidelity(self, ket: Complexes) -> Estimate:
        return self._posterior.expect(coefficients(ket), 0.0, 1.0)

    def expect(self, observable: Complexes) -> Estimate:
        return self._posterior.expect(coefficients(observable), -np.inf, np.inf)

    def curved(self, figure: Curved) -> Estimate:
        """Return a figure that is the mean of its own gradient, as a largest fidelity is."""
        return self._posterior.expect(coefficients(figure.gradient(self.rho)), *figure.limits)


def _as_channel(d: int, rho: Complexes) -> Complexes:
    return np.asarray(Channel(d, d).feasible((1 - _WHITE) * rho + _WHITE / len(rho) * np.eye(len(rho))))


def _chances(preparation: ArrayLike | None, qubits: int) -> list[float] | None:
    """Return the chance for each qubit that it starts in the opposite state."""
    if preparation is None:
        return None
    chances = np.array([np.nan]) if isinstance(preparation, Mapping) else as_reals(preparation, "preparation")
    if chances.shape not in ((), (qubits,)) or not ((chances >= 0) & (chances < 0.5)).all():
        raise InputError(
            "A tracker takes the preparation as the small chance of the opposite state, such as 0.01: one "
            f"for all qubits, or one for each of the {qubits}."
        )
    return cast(list[float], np.broadcast_to(chances, qubits).tolist())
