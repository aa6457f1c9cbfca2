"""The tracker: counts go in as they arrive, and the state now comes out."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, as_complexes, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.counts import as_effects
from ketlearn.state.estimate import Estimate
from ketlearn.state.formats.mapping import rows_from_dict
from ketlearn.state.labels import (
    basis_labels,
    from_digits,
    parse_words,
    pauli_label,
    pauli_mask,
    polarisations,
)
from ketlearn.state.online import FTPL, LEARNERS, Learner
from ketlearn.state.readout import Readout, ReadoutLike, as_readout
from ketlearn.state.rows import Rows
from ketlearn.state.states import as_target
from ketlearn.state.tracking.auto import Auto
from ketlearn.state.tracking.design import FULL_QUBITS, coefficients
from ketlearn.state.tracking.driven import Driven
from ketlearn.state.tracking.posterior import Posterior
from ketlearn.state.tracking.updates import Updates, refuse_disorder, refuse_probabilities, split

AUTO_QUBITS = 6
MAX_COUNT = 1e12


@dataclass
class Progress:
    """What a tracker has taken so far."""

    rows: int = 0
    updates: int = 0
    shots: float = 0.0
    time: float | None = None
    last_alarm: int = 0  # the update that raised it
    photonic: bool = False
    singles: bool = True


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
        self._engine: Auto | Driven
        if isinstance(method, Learner):
            if method.qubits != qubits:
                raise InputError(f"The learner is on {method.qubits} qubits, where {qubits} are needed.")
            self._engine = Driven(method)
        elif self.method == "auto":
            self._engine = Auto(self.qubits, self.readout, self.false_alarm, photonic=False)
        else:
            self._engine = Driven(
                FTPL(qubits, seed=seed) if self.method == "ftpl" else LEARNERS[self.method](qubits)
            )
        self._progress = Progress()
        self._open: Rows | None = None  # the last rows of a block, whose update may go on in the next
        self._posterior: Posterior | None = None

    def __repr__(self) -> str:
        return f"Tracker(qubits={self.qubits}, method={self.method!r}, shots={self.shots:g})"

    def update(
        self, basis: str, counts: Mapping[Any, float] | ArrayLike, *, time: float | None = None
    ) -> bool:
        """Take the counts of one basis, or the outcome of one shot, and return whether they raised an alarm.

        `counts` is `{outcome: count}`, a list with a count for each outcome, or one outcome such as "01".
        """
        if not isinstance(basis, str):
            raise InputError(f"The basis is {basis!r}. Give one letter X, Y or Z a qubit, such as 'XZ'.")
        rows = rows_from_dict({basis: {counts: 1} if isinstance(counts, str) else counts})
        return self._take_whole(rows, time)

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
        amounts = as_reals([count, exposure, accidentals], "The count, exposure and accidentals")
        if amounts.ndim > 1 or amounts.min() < 0 or (count and not exposure):
            raise InputError("Give one count and its accidentals, zero or more, and an exposure above zero.")
        columns: dict[str, Any] = dict(
            zip(("count", "exposure", "accidentals"), amounts[:, None], strict=True)
        )
        if isinstance(projector, str):
            letters = parse_words(projector, polarisations(circular), "setting")
            columns |= {"basis": from_digits(letters >> 1, 3), "outcome": from_digits(letters & 1, 2)}
            return self._take_whole(Rows(qubits=letters.shape[1], **columns), time)
        effects = as_effects(as_complexes(projector, "The projector")[None])
        return self._take_whole(
            Rows(qubits=effects.shape[1].bit_length() - 1, effects=effects, **columns), time
        )

    def feed(self, rows: Rows) -> bool:
        """Take a block of rows, as `read_rows` yields them, and return whether they raised an alarm.

        How the rows were cut into blocks makes no difference.
        """
        alarms = self._engine.alarms
        for _ in self.follow(rows, lambda updates: updates + len(rows) + 1):
            pass
        return self._engine.alarms > alarms

    def follow(self, rows: Rows, next_pause: Callable[[int], int]) -> Iterator[None]:
        """Take a block of rows, and pause at each alarm and after update `next_pause(self.updates)`."""
        if not len(rows):
            return
        self._check(rows)
        if rows.has_shots is False:
            raise InputError(
                "These are probabilities, but a tracker weighs them by shots. Add a shots column."
            )
        if self._open:
            rows = Rows.join([self._open, rows])
        updates, singles = split(rows, self._progress.singles)
        if not singles and rows.exposure is None:
            refuse_probabilities(rows.count, updates.bounds, self._progress.rows)
        self._open, self._progress.singles = None, singles
        yield from self._take(updates, next_pause)
        if updates.bounds[-1] < len(rows):
            self._open = copy.deepcopy(rows[updates.bounds[-1] :])

    def settled(self, *, whole: bool = True) -> Self:
        """Return a tracker with no open update: the last rows of a block count as `whole`, or are left out.

        It is for reading only, and may share memory with this one.
        """
        if not self._open:
            return self
        settled = copy.deepcopy(self) if whole else copy.copy(self)
        if whole:
            settled._close()
        settled._open = None
        return settled

    @property
    def rho(self) -> Complexes:
        """The state at the time of the latest counts."""
        settled = self.settled()
        engine = settled._engine
        return engine.learner.rho if isinstance(engine, Driven) else settled._belief().rho.copy()

    @property
    def rows(self) -> int:
        """The number of counts taken: one for each outcome that was listed."""
        return self._progress.rows + len(self._open or ())

    @property
    def updates(self) -> int:
        """The number of updates: of bases with their counts, single shots, or projectors."""
        return self._progress.updates + bool(self._open)

    @property
    def shots(self) -> float:
        """The sum of all counts."""
        return self._progress.shots + (float(self._open.count.sum()) if self._open else 0)

    @property
    def time(self) -> float | None:
        """The time of the latest counts, if they have one."""
        if self._open and self._open.time is not None:
            return float(self._open.time[-1])
        return self._progress.time

    @property
    def alarms(self) -> int:
        """The number of alarms so far. Each says that the state has moved since the one before."""
        return self.settled()._engine.alarms

    @property
    def last_alarm(self) -> int:
        """The number of the update that raised the latest alarm, or 0."""
        return self.settled()._progress.last_alarm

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

    def fidelity(self, target: str | ArrayLike) -> Estimate:
        """Return the fidelity now to a named state, a ket or a density matrix, with its 95% band."""
        return self.gauge(target)(self)

    def gauge(self, target: str | ArrayLike) -> Callable[["Tracker"], Estimate]:
        """Return `fidelity` to one target as a function of a tracker, which is faster to call many times."""
        state = as_target(target, self.qubits)
        if self.method != "auto":
            return lambda tracker: Estimate(density.fidelity(state, tracker.rho))
        if state.ndim == 2 and density.overlap(state, state) < 1 - 1e-9:
            return lambda tracker: tracker._belief().mixed_fidelity(state)
        projector = coefficients(state)
        return lambda tracker: tracker._belief().expect(projector, 0.0, 1.0)

    def expect(self, pauli: str) -> Estimate:
        """Return the mean now of a Pauli string, such as "XIZ", with its 95% band."""
        observable = np.eye(1, 4**self.qubits, pauli_mask(pauli, self.qubits))[0]
        if self.method != "auto":
            return Estimate(float(observable @ coefficients(self.rho)) * 2**self.qubits)
        return self._belief().expect(observable, -1.0, 1.0)

    def suggest(self, target: str | ArrayLike | None = None) -> str:
        """Return the basis that would tell most about the state now, or about its fidelity to a target."""
        posterior = self._belief("suggest")
        observable = None if target is None else coefficients(as_target(target, self.qubits))
        shots = max(self.shots / max(self.updates, 1), 1) * (2**self.qubits if self._progress.photonic else 1)
        basis = posterior.best_basis(shots, observable)
        return basis_labels(np.array([basis]), self.qubits)[0]

    def save(self, path: PathLike) -> None:
        """Write the tracker to a file, atomically. Once loaded, it goes on exactly as this one would."""
        self.to_archive().save(path)

    def to_archive(self) -> Archive:
        """Return all that the tracker needs to go on."""
        engine = self._engine.to_archive()
        settings = {"qubits": self.qubits, "method": self.method, "false_alarm": self.false_alarm}
        settings |= {"progress": asdict(self._progress), "engine": engine.settings}
        arrays: dict[str, Any] = {f"engine.{name}": array for name, array in engine.arrays.items()}
        if self.readout is not None:
            arrays["readout"] = self.readout.factors
            if self.readout.shots is not None:
                arrays["readout_shots"] = self.readout.shots
        if self._open:
            columns = {name: getattr(self._open, name) for name in ("basis", "outcome", "count", "time")}
            arrays |= {f"open.{name}": column for name, column in columns.items() if column is not None}
        return Archive("tracker", settings, arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Return the tracker that `to_archive` described."""

        def arrays(prefix: str) -> dict[str, Any]:
            return {k.removeprefix(prefix): v for k, v in archive.arrays.items() if k.startswith(prefix)}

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
        tracker._progress = Progress(**settings["progress"])
        tracker._start(photonic=tracker._progress.photonic)
        tracker._engine.restore(Archive(tracker.method, settings["engine"], arrays("engine.")))
        if columns := arrays("open."):
            # Kernels trust their indices, and this raises on any that is out of range.
            np.ravel_multi_index(
                (columns["basis"], columns["outcome"]), (3**tracker.qubits, 2**tracker.qubits)
            )
            size = len(columns["count"])
            tracker._open = Rows(qubits=tracker.qubits, **{k: v.reshape(size) for k, v in columns.items()})
        return tracker

    def _belief(self, asked: str = "") -> Posterior:
        settled = self.settled()
        if not isinstance(settled._engine, Auto):
            raise InputError(
                f"{asked} needs error bars, which {self.method} does not keep. Use method='auto'."
            )
        settled._posterior = settled._posterior or settled._engine.posterior()
        return settled._posterior

    def _start(self, *, photonic: bool) -> None:
        self._progress.photonic = photonic
        if self.method == "auto":
            self._engine = Auto(self.qubits, self.readout, self.false_alarm, photonic=photonic)

    def _check(self, rows: Rows) -> None:
        """Refuse rows that do not fit those before them."""
        if rows.qubits != self.qubits:
            raise InputError(
                f"These counts are on {rows.qubits} qubits, but the tracker is on {self.qubits}."
            )
        photonic = rows.exposure is not None
        if self.rows and photonic != self._progress.photonic:
            raise InputError(
                "A tracker takes shots in bases or counts of projectors, not both. Keep one for each."
            )
        if self.rows and (rows.time is None) != (self.time is None):
            raise InputError(
                "Some counts have a time and others have none. Give a time for all, or for none."
            )
        if photonic and self.method == "auto" and self.qubits > FULL_QUBITS:
            raise InputError(
                f"The method auto takes projectors on up to {FULL_QUBITS} qubits. Use ogd or rftl."
            )
        if rows.effects is not None and self.readout is not None:
            raise InputError("A readout applies to Pauli bases. For other effects, build it into them.")
        if len(rows) and rows.count.max() > MAX_COUNT:
            raise InputError(f"A count of {rows.count.max():g} is past the limit of {MAX_COUNT:g}.")
        if rows.time is not None and len(rows):
            refuse_disorder(rows.time, rows.time[0] if self.time is None else self.time, self.rows)

    def _take_whole(self, rows: Rows, time: float | None) -> bool:
        if time is not None:
            if (moment := as_reals(time, "The time")).ndim:
                raise InputError("The time must be one number, in any fixed unit.")
            rows = replace(rows, time=np.full(len(rows), moment))
        self._check(rows)
        bounds, alarms = np.array([0, len(rows)]), self._engine.alarms
        if rows.exposure is None:
            refuse_probabilities(rows.count, bounds, self.rows)
        if len(rows):
            self._close()
            self._progress.singles &= bool((rows.count == 1).all())
            list(self._take(Updates(rows, bounds), lambda updates: updates + 1))
        return self._engine.alarms > alarms

    def _close(self) -> None:
        if rows := self._open:
            self._open = None
            list(self._take(Updates(rows, np.array([0, len(rows)])), lambda updates: updates + 1))

    def _take(self, updates: Updates, next_pause: Callable[[int], int]) -> Iterator[None]:
        rows, progress, start = updates.rows, self._progress, 0
        if rows.exposure is not None and not progress.photonic:
            self._start(photonic=True)
        while start < len(updates):
            pause, alarms = next_pause(progress.updates), self._engine.alarms
            stop = self._engine.take(updates, start, min(start + pause - progress.updates, len(updates)))
            first, end = int(updates.bounds[start]), int(updates.bounds[stop])
            if progress.singles and not progress.photonic:
                progress.shots += end - first
            else:  # one by one, so that the rounding does not depend on the blocks
                progress.shots = float(np.append(progress.shots, rows.count[first:end]).cumsum()[-1])
            progress.rows += end - first
            progress.updates += stop - start
            progress.time = None if rows.time is None else float(rows.time[end - 1])
            if self._engine.alarms > alarms:
                progress.last_alarm = progress.updates
            start, self._posterior = stop, None
            if progress.updates in (pause, progress.last_alarm):
                yield
