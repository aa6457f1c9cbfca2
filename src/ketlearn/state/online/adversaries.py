"""Data for the learners: random measurements of a state, or measurements chosen to hurt."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import as_density, from_spectrum
from ketlearn.core.errors import InputError
from ketlearn.state.online.effects import many_effects
from ketlearn.state.online.learners import Learner
from ketlearn.state.online.settings import Seed, check_rounds, private_stream
from ketlearn.state.states import as_target

MAX_ENTRIES = 2**27  # of all the effects together: 2 GiB


class Game(NamedTuple):
    """The effect of each round, and its outcome, 0 or 1: what `Learner.run` takes."""

    effects: Complexes
    outcomes: Reals


def stochastic(truth: str | ArrayLike, rounds: int, *, effects: str = "general", seed: Seed = None) -> Game:
    """Return random effects, and an outcome of each in the state `truth`.

    Eigenvectors are Haar-random. Eigenvalues are uniform from 0 to 1 for "general" effects, and half zeros,
    half ones for "projectors". "kets" are rank-one projectors, and come as a (T, d) array.
    """
    if effects not in ("general", "projectors", "kets"):
        raise InputError(f"The effects must be 'general', 'projectors' or 'kets', not {effects!r}.")
    rho, random = as_density(as_target(truth)), private_stream(seed, "stochastic")
    d = len(rho)
    shape = _shape(rounds, d) if effects == "kets" else _shape(rounds, d, d)
    drawn = random.standard_normal((*shape, 2)).view(complex)[..., 0]
    if effects == "kets":
        drawn /= np.linalg.norm(drawn, axis=1, keepdims=True)
    else:
        values = random.random((len(drawn), 1, d)) if effects == "general" else np.arange(d) % 2
        vectors = np.linalg.qr(drawn).Q
        drawn = vectors * values @ vectors.conj().mT
    probabilities = many_effects(drawn, d).probabilities(rho)
    return Game(drawn, (random.random(len(drawn)) < probabilities).astype(float))


def punishing(truth: str | ArrayLike, rounds: int, against: Learner, *, seed: Seed = None) -> Game:
    """Return the effects on which a learner errs most, round by round, and their outcomes in `truth`.

    Each effect projects on the positive eigenspace of (prediction - truth). The adversary finds the
    prediction by running its own copy of `against`, which is left unchanged. So it foresees OGD and RFTL
    exactly, and FTPL only in distribution: the copy has random numbers of its own.
    """
    if not isinstance(against, Learner):
        raise InputError(f"against must be a learner, such as OGD(qubits), not {against!r}.")
    rho, random = as_density(as_target(truth, against.qubits)), private_stream(seed, "punishing")
    model = against.imitation(random)
    effects = np.empty(_shape(rounds, *rho.shape), complex)
    outcomes = random.random(len(effects))
    for t in range(len(effects)):
        values, vectors = np.linalg.eigh(model.rho - rho)
        effects[t] = from_spectrum((values > 1e-12).astype(float), vectors)
        outcomes[t] = outcomes[t] < np.vdot(effects[t], rho).real
        model.update(effects[t], outcomes[t])
    return Game(effects, outcomes)


def _shape(rounds: int, *sides: int) -> tuple[int, ...]:
    limit = MAX_ENTRIES // sides[0] ** len(sides)
    if check_rounds(rounds, "The number of rounds") > limit:
        raise InputError(
            f"{rounds} rounds is past the limit of {limit} at this size. Play several games in turn."
        )
    return int(rounds), *sides
