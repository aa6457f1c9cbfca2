"""One game: a policy deals the measurements, every player learns from them, and the scores are kept."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.online import Game
from ketlearn.state.states import random_state
from ketlearn.study.papers.players import Player
from ketlearn.study.trials import Trial

Policy: TypeAlias = Callable[[int], Game]  # deals the next so many rounds

TARGETS = ("pure", "mixed")
MAX_QUBITS, MAX_ROUNDS = 10, 10**8
_ENTRIES = 2**16  # of the effects dealt at a time, which then stay in the cache for all the players


def draw_target(trial: Trial, kind: str) -> Complexes:
    """Return a Haar-random pure state or a Ginibre mixed one, the same under every policy."""
    qubits = trial["qubits"]
    return random_state(qubits, rank=1 if kind == "pure" else None, seed=trial.shared("target", kind, qubits))


def contest(policy: Policy, players: Sequence[Player], d: int, marks: Sequence[int]) -> Iterator[Reals]:
    """Yield each player's regret under absolute loss, after each of the rising `marks` rounds.

    On outcomes b of 0 and 1 that loss is b + (1 - 2b) tr(E rho). So the best fixed state is the lowest
    eigenvector of the sum of (1 - 2b) E, and b itself cancels from the regret.
    """
    losses, gradients = np.zeros(len(players)), np.zeros((d, d), complex)
    played, block = 0, max(_ENTRIES // d**2, 8)
    for mark in marks:
        for start in range(played, mark, block):
            game = policy(min(block, mark - start))
            effects, outcomes, signs = game.stacked(), game.outcomes.reshape(-1, 1), 1 - 2 * game.outcomes
            gradients += effects.weighted_sum(signs)
            losses += [signs @ player.play(effects, outcomes).ravel() for player in players]
        played = mark
        yield losses - np.linalg.eigvalsh(gradients)[0]
