"""The three online learners, behind one contract."""

from abc import ABC, abstractmethod
from math import log, sqrt
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import from_spectrum, nearest_spectrum
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.online import rounds
from ketlearn.state.online.effects import Effects, as_outcomes, many_effects, measurements, one_effect
from ketlearn.state.online.losses import CODES, Loss, as_loss, check_positive, name_of


class Learner(ABC):
    """What OGD, RFTL and FTPL share."""

    name: ClassVar[str]
    _rule: ClassVar[int]

    def __init__(
        self, qubits: int, loss: str | Loss = "square", step: float | None = None, horizon: int | None = None
    ) -> None:
        self.qubits = check_qubits(qubits)
        self.loss = as_loss(loss)
        if horizon is not None and (not isinstance(horizon, Integral) or horizon < 1):
            raise InputError(f"The horizon must be a whole number of rounds, at least 1, not {horizon!r}.")
        self.step = None if step is None else check_positive(step, "The step")
        self.horizon = horizon
        d = 2**self.qubits
        theorem, adaptive = self._coefficients(d)
        if self.step:
            plan = rounds.FIXED, self.step, 1.0
        elif horizon and self.loss.lipschitz:
            plan = rounds.HORIZON, theorem / self.loss.lipschitz, horizon
        else:
            plan = rounds.ADAPTIVE, adaptive, 1.0
        self._schedule = np.array([*plan, 0, 0, 1, plan[1] / sqrt(plan[2])], dtype=float)
        self._rho = np.eye(d, dtype=complex) / d
        self._total = np.zeros((d, d), complex)

    @abstractmethod
    def _coefficients(self, d: int) -> tuple[float, float]: ...

    @abstractmethod
    def _solve(self) -> Complexes: ...

    @property
    def rho(self) -> Complexes:
        """The state that the next prediction will use, as a copy."""
        return self._rho.copy()

    @property
    def rounds(self) -> int:
        """The number of rounds played."""
        return int(self._schedule[rounds.ROUNDS])

    def predict(self, effect: ArrayLike) -> float:
        """Return the probability of an effect in the present state."""
        return rounds.born(self._rho, *one_effect(effect, len(self._rho)), 0, 0)

    def update(self, effect: ArrayLike, outcome: float) -> None:
        """Play one round."""
        self._play(one_effect(effect, len(self._rho)), as_outcomes(outcome, ()).reshape(1, 1))

    def run(self, effects: ArrayLike, outcomes: ArrayLike) -> Reals:
        """Play many rounds, and return the prediction made before each."""
        checked = many_effects(effects, len(self._rho))
        return self._play(checked, as_outcomes(outcomes, checked.shape[:1]).reshape(-1, 1)).ravel()

    def run_measurements(self, kets: ArrayLike, frequencies: ArrayLike) -> Reals:
        """Play rounds of m kets each, (T, m, d), and return the (T, m) predictions made before each."""
        checked = measurements(kets, len(self._rho))
        return self._play(checked, as_outcomes(frequencies, checked.shape))

    def _play(self, effects: Effects, outcomes: Reals) -> Reals:
        predictions = np.empty(outcomes.shape)
        for t in range(len(outcomes)):
            now = slice(t, t + 1)
            rounds.play(
                self._rule,
                CODES[name_of(self.loss)],
                effects.array[now],
                effects.are_kets,
                outcomes[now],
                self._rho,
                self._total,
                self._schedule,
                predictions[now],
            )
            self._rho = np.ascontiguousarray(self._solve())
        return predictions

    def to_archive(self) -> Archive:
        """Return all that the learner needs to go on."""
        settings = {
            "method": self.name,
            "qubits": self.qubits,
            "loss": name_of(self.loss),
            "step": self.step,
            "horizon": self.horizon,
        }
        arrays = {"rho": self.rho, "total": self._total.copy(), "schedule": self._schedule.copy()}
        return Archive("learner", settings, arrays)

    @staticmethod
    def from_archive(archive: Archive) -> "Learner":
        """Return the learner that `to_archive` described."""
        settings = archive.settings
        learner = LEARNERS[settings["method"]](*(settings[k] for k in ("qubits", "loss", "step", "horizon")))
        learner._rho, learner._total, learner._schedule = (
            archive.arrays[k].copy() for k in ("rho", "total", "schedule")
        )
        if isinstance(learner, FTPL):
            learner._random.bit_generator.state = settings["random"]
        return learner

    def save(self, path: PathLike) -> None:
        """Write the learner to a file, atomically."""
        self.to_archive().save(path)


class OGD(Learner):
    """Projected online gradient descent."""

    name, _rule = "ogd", rounds.PROJECT

    def _coefficients(self, d: int) -> tuple[float, float]:
        return sqrt(d - 1) / d, 1 / 3

    def _solve(self) -> Complexes:
        return from_spectrum(*nearest_spectrum(self._rho))


class RFTL(Learner):
    """Regularised follow-the-leader, in closed form."""

    name, _rule = "rftl", rounds.EXPONENTIATE

    def _coefficients(self, d: int) -> tuple[float, float]:
        return sqrt(log(d) / 2), sqrt(log(d))

    def _solve(self) -> Complexes:
        values, vectors = np.linalg.eigh(-self._schedule[rounds.STEP] * self._total)
        weights = np.exp(values - values[-1])
        return from_spectrum(weights / weights.sum(), vectors)


class FTPL(Learner):
    """Follow the perturbed leader."""

    name, _rule = "ftpl", rounds.PERTURB

    def __init__(self, *args: Any, seed: int | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self._random = np.random.default_rng(seed)
        self._rho = np.ascontiguousarray(self._solve())

    def _coefficients(self, d: int) -> tuple[float, float]:
        return 1.0, 1.0

    def _solve(self) -> Complexes:
        a = self._random.standard_normal(self._rho.shape)
        z = (a + a.T + 1j * (a - a.T)) / 2
        ket = np.linalg.eigh(z - self._schedule[rounds.STEP] * self._total)[1][:, -1:]
        return from_spectrum(np.ones(1), ket)

    def to_archive(self) -> Archive:
        archive = super().to_archive()
        archive.settings["random"] = self._random.bit_generator.state
        return archive


LEARNERS: dict[str, type[Learner]] = {"ogd": OGD, "rftl": RFTL, "ftpl": FTPL}
