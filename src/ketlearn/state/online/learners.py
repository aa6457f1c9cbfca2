"""The three online learners, behind one contract."""

import copy
from abc import ABC, abstractmethod
from math import log, sqrt
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, Reals, as_complexes, as_reals
from ketlearn.core.density import as_density
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io import archive as archives
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.online.effects import (
    StackedEffects,
    as_outcomes,
    many_effects,
    measurements,
    one_effect,
    one_outcome,
)
from ketlearn.state.online.losses import CODES, GIVEN, Loss, as_loss, name_of
from ketlearn.state.online.rounds import ADAPTIVE, FIXED, HORIZON, ROUNDS, born, play
from ketlearn.state.online.settings import Seed, check_positive, check_rounds, private_stream

# A kernel call covers about this many matrix entries, which bounds FTPL's noise and lets Ctrl-C through.
_ENTRIES = 2**18


class Learner(ABC):
    """Predicts the probability of each effect from its state, then learns from the outcome.

    An effect is a (d, d) matrix with eigenvalues from 0 to 1, or a ket k, which stands for |k><k|.
    An outcome is 1 if the effect occurred and 0 if not, or its frequency. A call that fails changes nothing.

    A round with the effect E and the outcome y has the gradient G = loss'(tr(E ρ), y) E, and each learner
    has its own rule for a step η along it (Yang et al. 2020). With neither `step` nor `horizon`, or if the
    loss has no Lipschitz constant L, η shrinks as the gradients add up.

    Args:
        qubits: Their number, n. The state has dimension d = 2^n, and starts as I / d.
        loss: "square", "absolute", "log" or a `Loss`.
        step: A fixed η.
        horizon: The number of rounds to come, T, which selects the step of the learner's theorem.

    Raises:
        InputError: If a setting is out of range, or the loss is unknown.
    """

    name: ClassVar[str]

    def __init__(
        self, qubits: int, loss: str | Loss = "square", step: float | None = None, horizon: int | None = None
    ) -> None:
        self._qubits = check_qubits(qubits)
        self._loss = as_loss(loss)
        self._code = CODES.get(name_of(self._loss) or "", GIVEN)
        self._step = None if step is None else check_positive(step, "The step")
        self._horizon = None if horizon is None else check_rounds(horizon, "The horizon")
        d = 2**self._qubits
        theorem, adaptive = self._coefficients(d)
        lipschitz = self._loss.lipschitz
        plan: tuple[int, float, float]
        if self._step:
            plan = FIXED, self._step, 0
        elif self._horizon and lipschitz:
            plan = HORIZON, theorem / lipschitz, self._horizon
        else:
            # The floor keeps a first gradient of mere rounding error from causing a full step.
            plan = ADAPTIVE, adaptive, min(lipschitz or 2, 2) ** 2
        self._schedule = np.array([*plan, 0, 0, 1], dtype=float)
        self._rho: Complexes = np.eye(d, dtype=complex) / d
        self._total = None if self.name == "ogd" else np.zeros((d, d), complex)

    @staticmethod
    @abstractmethod
    def _coefficients(d: int) -> tuple[float, float]:
        """Return the theorem's step times L sqrt(T), and the adaptive step times the gradients' norm."""

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return self._qubits

    @property
    def loss(self) -> Loss:
        """The loss that it learns under."""
        return self._loss

    @property
    def rounds(self) -> int:
        """The number of rounds played."""
        return int(self._schedule[ROUNDS])

    @property
    def rho(self) -> Complexes:
        """A copy of the state that the next prediction will use."""
        return self._rho.copy()

    def __repr__(self) -> str:
        loss = name_of(self._loss) or "own"
        return f"<{type(self).__name__}: qubits={self._qubits}, loss={loss}, rounds={self.rounds}>"

    def predict(self, effect: ArrayLike) -> float:
        """Predict an effect. This changes nothing.

        Args:
            effect: E, as a matrix of shape (d, d) or a ket of shape (d,).

        Returns:
            Its probability, tr(E ρ).

        Raises:
            InputError: If it has another size, or an eigenvalue outside [0, 1].
        """
        rows, are_kets, _ = one_effect(effect, len(self._rho))
        return born(self._rho, rows, are_kets, 0)

    def update(self, effect: ArrayLike, outcome: float) -> None:
        """Play one round.

        Args:
            effect: A matrix of shape (d, d), or a ket of shape (d,).
            outcome: 1 if it occurred and 0 if not, or its frequency.

        Raises:
            InputError: If either is out of range.
        """
        self.play(one_effect(effect, len(self._rho)), one_outcome(outcome))

    def run(self, effects: ArrayLike, outcomes: ArrayLike) -> Reals:
        """Play T rounds, exactly as T calls of `update` would.

        Args:
            effects: Matrices of shape (T, d, d), or kets of shape (T, d).
            outcomes: From 0 to 1, of shape (T,).

        Returns:
            The prediction that was made before each round, of shape (T,).

        Raises:
            InputError: If an effect or an outcome is out of range. It names the round.
        """
        checked = many_effects(effects, len(self._rho))
        return self.play(checked, as_outcomes(outcomes, checked.shape[:1]).reshape(-1, 1)).ravel()

    def run_measurements(self, kets: ArrayLike, frequencies: ArrayLike) -> Reals:
        """Play rounds that each take one step on the summed loss of m outcomes.

        Args:
            kets: Of each round and outcome, of shape (T, m, d).
            frequencies: From 0 to 1, of shape (T, m).

        Returns:
            The predictions that were made before each round, of shape (T, m).

        Raises:
            InputError: If a ket or a frequency is out of range.
        """
        checked = measurements(kets, len(self._rho))
        return self.play(checked, as_outcomes(frequencies, checked.shape, "Frequencies"))

    def play(self, effects: StackedEffects, outcomes: Reals) -> Reals:
        """Play rounds that are known to be valid, with no checks.

        Args:
            effects: The m effects of each of T rounds, as `Game.stacked` gives them.
            outcomes: Of shape (T, m).

        Returns:
            The predictions, of shape (T, m).
        """
        predictions = np.empty(outcomes.shape)
        length = 1 if self._code == GIVEN else _ENTRIES // self._rho.size or 1
        if len(outcomes) <= length:
            self._advance(effects, outcomes, predictions)
            return predictions
        before = self.to_archive()
        try:
            for start in range(0, len(outcomes), length):
                stop = start + length
                self._advance(effects.during(start, stop), outcomes[start:stop], predictions[start:stop])
        except BaseException:
            self._restore(before)
            raise
        return predictions

    def _advance(self, effects: StackedEffects, outcomes: Reals, predictions: Reals) -> None:
        rows, are_kets, _ = effects
        if self._code == GIVEN and outcomes.size:
            now = [born(self._rho, rows, are_kets, k) for k in range(outcomes.size)]
            outcomes = self._loss.slopes(np.array([now]), outcomes)
        memory = self._schedule, self._rho, self._total, self._noise(len(outcomes))
        flags = self.name == "ogd" or None, self.name == "rftl" or None
        play(rows, are_kets, outcomes, predictions, self._code, *memory, *flags)

    def _noise(self, rounds: int) -> Reals | None:
        return None

    def imitation(self, seed: Seed = None) -> Self:
        """Make the copy that an opponent could make.

        Args:
            seed: Of the copy's random numbers, if it has any.

        Returns:
            A learner with the same past, but random numbers of its own.
        """
        return copy.deepcopy(self)

    def to_archive(self) -> Archive:
        """Return all that the learner needs to go on, except the code of a user's own loss."""
        rounds, squares, overlap = self._schedule[ROUNDS:].tolist()
        settings = {
            "method": self.name,
            "qubits": self._qubits,
            "loss": name_of(self._loss),
            "lipschitz": self._loss.lipschitz and float(self._loss.lipschitz),
            "step": self._step,
            "horizon": self._horizon,
            "rounds": int(rounds),
            "squared_gradients": squares,
            "overlap": overlap,
        }
        arrays = {"rho": self.rho}
        if self._total is not None:
            arrays["gradient_sum"] = self._total.copy()
        return Archive("learner", settings, arrays)

    def _restore(self, archive: Archive) -> None:
        tallies = [archive.settings[name] for name in ("rounds", "squared_gradients", "overlap")]
        self._schedule[ROUNDS:] = np.maximum(as_reals(tallies, "The saved tallies"), [0, 0, 1])
        self._rho = self._saved(archive, "rho", as_complexes)
        if self._total is not None:
            self._total = self._saved(archive, "gradient_sum", as_complexes)

    def _saved(self, archive: Archive, name: str, convert: Any) -> Any:
        array = convert(archive.arrays[name], f"The saved {name}")
        if array.shape != self._rho.shape:
            raise InputError(f"The saved {name} has shape {array.shape}, not {self._rho.shape}.")
        return array.copy()

    @staticmethod
    def from_archive(archive: Archive, loss: Loss | None = None) -> "Learner":
        """Rebuild a learner.

        Args:
            archive: What `to_archive` returned.
            loss: As for `load`.

        Returns:
            The learner, which goes on as if it had never stopped.

        Raises:
            InputError: If the archive holds no valid state.
        """
        settings = archive.settings
        if settings["loss"] is not None and loss is not None:
            raise InputError(f"This learner was saved with the {settings['loss']} loss. Leave out loss=.")
        chosen = settings["loss"] or loss or Loss(_unsaved, _unsaved, settings["lipschitz"])
        learner = LEARNERS[settings["method"]](
            settings["qubits"], chosen, settings["step"], settings["horizon"]
        )
        learner._restore(archive)
        if not np.allclose(as_density(learner._rho, "The saved rho"), learner._rho):
            raise InputError("The saved rho is not a density matrix.")
        return learner

    def save(self, path: PathLike) -> None:
        """Write the learner to a file, atomically.

        Args:
            path: An NPZ file.

        Raises:
            InputError: If it cannot be written.
        """
        self.to_archive().save(path)

    @staticmethod
    def load(path: PathLike, loss: Loss | None = None) -> "Learner":
        """Open a learner that `save` wrote.

        Args:
            path: The file.
            loss: The user's own loss, if it had one, since a file holds no code. Without it, such a learner
                predicts as it did, and refuses to learn further.

        Returns:
            The learner, which goes on as if it had never stopped.

        Raises:
            InputError: If the file is damaged or of another kind, or `loss` is given for a built-in one.
        """
        return archives.load(path, {"learner": lambda archive: Learner.from_archive(archive, loss)})


class OGD(Learner):
    """Projected online gradient descent (Yang et al. 2020).

        ρ ← the density matrix nearest to ρ − η G in Frobenius norm,    G = loss'(tr(E ρ), y) E.

    Args:
        qubits: Their number, n. The state has dimension d = 2^n, and starts as I / d.
        loss: "square", "absolute", "log" or a `Loss`.
        step: A fixed η.
        horizon: The number of rounds to come, T, which selects η = √((d − 1) / T) / (L d).

    >>> learner = OGD(1, step=0.25)
    >>> learner.run([[1, 0], [1, 0]], [1, 1])
    array([0.5  , 0.625])
    """

    name = "ogd"

    @staticmethod
    def _coefficients(d: int) -> tuple[float, float]:
        # An adaptive c bounds regret by (c + 1/c) times the total norm. 1 gives the least bound, but 1/4
        # leaves far less noise in the state.
        return sqrt(d - 1) / d, 1 / 4


class RFTL(Learner):
    """Follow the leader, regularised by the entropy (Yang et al. 2020).

        ρ = exp(−η Σ G) / tr exp(−η Σ G),    G = loss'(tr(E ρ), y) E of each round so far.

    Args:
        qubits: Their number, n. The state has dimension d = 2^n, and starts as I / d.
        loss: "square", "absolute", "log" or a `Loss`.
        step: A fixed η.
        horizon: The number of rounds to come, T, which selects η = √(ln d / (2 T)) / L.
    """

    name = "rftl"

    @staticmethod
    def _coefficients(d: int) -> tuple[float, float]:
        return sqrt(log(d) / 2), 2 * sqrt(log(d))


class FTPL(Learner):
    """Follow the perturbed leader, whose state is always pure (Yang et al. 2020).

        ρ = |v><v| for the top eigenvector v of Z − η Σ G,    G = loss'(tr(E ρ), y) E of each round so far.

    Z is Hermitian, with N(0, 1) on its diagonal and N(0, ½) + i N(0, ½) above it.

    Args:
        qubits: Their number, n. The state has dimension d = 2^n.
        loss: "square", "absolute", "log" or a `Loss`.
        step: A fixed η.
        horizon: The number of rounds to come, T, which selects η = 1 / (L √T).
        seed: Of Z.
        perturbation: "fresh" for a new Z each round, or "fixed" for one in the whole game.
    """

    name = "ftpl"

    def __init__(
        self,
        qubits: int,
        loss: str | Loss = "square",
        step: float | None = None,
        horizon: int | None = None,
        *,
        seed: Seed = None,
        perturbation: str = "fresh",
    ) -> None:
        super().__init__(qubits, loss, step, horizon)
        if perturbation not in ("fresh", "fixed"):
            raise InputError(f"The perturbation must be 'fresh' or 'fixed', not {perturbation!r}.")
        self._reseed(seed, perturbation == "fixed")

    def _reseed(self, seed: Seed, fixed: bool) -> None:
        self._random = private_stream(seed, "ftpl")
        self._fixed = self._random.standard_normal((1, *self._rho.shape)) if fixed else None
        # A round with no outcomes only draws Z and finds the state, and is not to be counted.
        self._schedule[ROUNDS] -= 1
        self.run_measurements(np.empty((1, 0, len(self._rho))), np.empty((1, 0)))

    def imitation(self, seed: Seed = None) -> Self:
        other = super().imitation()
        other._reseed(seed, self._fixed is not None)
        return other

    @staticmethod
    def _coefficients(d: int) -> tuple[float, float]:
        return 1.0, 2.0

    def _noise(self, rounds: int) -> Reals:
        return (
            self._random.standard_normal((rounds, *self._rho.shape)) if self._fixed is None else self._fixed
        )

    def to_archive(self) -> Archive:
        archive = super().to_archive()
        archive.settings["random"] = self._random.bit_generator.state
        if self._fixed is not None:
            archive.arrays["fixed_noise"] = self._fixed[0].copy()
        return archive

    def _restore(self, archive: Archive) -> None:
        super()._restore(archive)
        self._random.bit_generator.state = archive.settings["random"]
        if "fixed_noise" in archive.arrays:
            self._fixed = self._saved(archive, "fixed_noise", as_reals)[None]


LEARNERS: dict[str, type[Learner]] = {learner.name: learner for learner in (OGD, RFTL, FTPL)}


def _unsaved(predictions: Reals, outcomes: Reals) -> Reals:
    raise InputError(
        "This learner had its own loss, and a file holds no code. "
        "To go on learning, open it with Learner.load(path, loss=your_loss)."
    )
