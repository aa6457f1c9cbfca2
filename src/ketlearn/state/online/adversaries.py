"""Data for the learners: random measurements of a state, or measurements chosen to hurt."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import as_density
from ketlearn.core.errors import InputError
from ketlearn.state.online.effects import StackedEffects
from ketlearn.state.online.learners import Learner
from ketlearn.state.online.moves import adversary_workspace, random_effects, worst_effect
from ketlearn.state.online.settings import Seed, check_rounds, private_stream
from ketlearn.state.states import as_target

EFFECTS = ("general", "projectors", "kets")
MAX_ENTRIES = 2**27  # of all the effects together: 2 GiB


class Game(NamedTuple):
    """What `Learner.run` takes.

    Attributes:
        effects: That of each round: matrices of shape (T, d, d), or kets of shape (T, d).
        outcomes: 0 or 1, of shape (T,).
    """

    effects: Complexes
    outcomes: Reals

    def stacked(self) -> StackedEffects:
        """Return the effects as `Learner.play` takes them. An adversary's are valid, and need no check."""
        rows = self.effects.reshape(-1, self.effects.shape[1])
        return StackedEffects(rows, self.effects.ndim == 2, (len(self.effects), 1))


class Victim(Protocol):
    """All that the punishing adversary needs of a learner. `rho` is a C-ordered complex (d, d) array."""

    @property
    def rho(self) -> Complexes: ...

    def play(self, effects: StackedEffects, outcomes: Reals) -> object: ...


def stochastic(truth: str | ArrayLike, rounds: int, *, effects: str = "general", seed: Seed = None) -> Game:
    """Return random effects, and an outcome of each in the state `truth`.

    Args:
        truth: A name, a ket or a density matrix.
        rounds: Their number, T.
        effects: Their eigenvalues: uniform from 0 to 1 if "general", and half zeros, half ones if
            "projectors". "kets" have rank one, and come as a (T, d) array. Eigenvectors are Haar-random.
        seed: Of the random numbers.

    Returns:
        The effects, with an outcome of 0 or 1 for each.

    Raises:
        InputError: If a setting is out of range, or the effects would take over 2 GiB.
    """
    if effects not in EFFECTS:
        raise InputError(f"The effects must be 'general', 'projectors' or 'kets', not {effects!r}.")
    return scatter(as_density(as_target(truth)), rounds, effects, private_stream(seed, "stochastic"))


def scatter(truth: Complexes, rounds: int, kind: str, random: np.random.Generator) -> Game:
    """Do as `stochastic` does, for a density matrix and a kind of effects that are known to be valid."""
    d = len(truth)
    if kind == "kets":
        effects = random.standard_normal((*_shape(rounds, d), 2)).view(complex)[..., 0]
        effects /= np.linalg.norm(effects, axis=1, keepdims=True)
    else:
        effects = np.zeros(_shape(rounds, d, d), complex)
        shape = len(effects), d
        values = random.random(shape) if kind == "general" else np.resize([0.0, 1.0], shape)
        random_effects(values, random.standard_normal((len(effects), d * (d + 1))).view(complex), effects)
    game = Game(effects, random.random(len(effects)))
    game.outcomes[:] = game.outcomes < game.stacked().probabilities(truth)
    return game


def punishing(truth: str | ArrayLike, rounds: int, against: Learner, *, seed: Seed = None) -> Game:
    """Return the effects on which a learner errs most, round by round, and their outcomes in `truth`.

    Each effect projects on the positive eigenspace of (prediction - truth). The adversary finds the
    prediction by running its own copy of `against`, which is left unchanged. So it foresees OGD and RFTL
    exactly, and FTPL only in distribution: the copy has random numbers of its own.

    Args:
        truth: A name, a ket or a density matrix.
        rounds: Their number, T.
        against: The learner.
        seed: Of the random numbers.

    Returns:
        The effects, with an outcome of 0 or 1 for each.

    Raises:
        InputError: If a setting is out of range, or the effects would take over 2 GiB.
    """
    if not isinstance(against, Learner):
        raise InputError(f"against must be a learner, such as OGD(qubits), not {against!r}.")
    rho, random = as_density(as_target(truth, against.qubits)), private_stream(seed, "punishing")
    return punish(rho, rounds, against.imitation(random), random)


def punish(truth: Complexes, rounds: int, victim: Victim, random: np.random.Generator) -> Game:
    """Play the game of `punishing` with `victim` itself, which learns from it."""
    effects, truth = np.zeros(_shape(rounds, *truth.shape), complex), np.ascontiguousarray(truth)
    outcomes, workspace = random.random((len(effects), 1, 1)), adversary_workspace(len(truth))
    for effect, outcome in zip(effects, outcomes, strict=True):
        outcome[0, 0] = outcome.item() < worst_effect(victim.rho, truth, effect, *workspace)
        victim.play(StackedEffects(effect, False, (1, 1)), outcome)
    return Game(effects, outcomes.ravel())


def _shape(rounds: int, *sides: int) -> tuple[int, ...]:
    limit = MAX_ENTRIES // sides[0] ** len(sides)
    if check_rounds(rounds, "The number of rounds") > limit:
        raise InputError(
            f"{rounds} rounds is past the limit of {limit} at this size. Play several games in turn."
        )
    return int(rounds), *sides
