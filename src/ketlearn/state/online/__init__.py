"""Online learning of a quantum state: predict, see the outcome, take a step."""

from ketlearn.state.online.adversaries import Game, punishing, stochastic
from ketlearn.state.online.hindsight import BestState, Regret, best_state, regret
from ketlearn.state.online.learners import FTPL, LEARNERS, OGD, RFTL, Learner
from ketlearn.state.online.losses import LOSSES, Loss

__all__ = [
    "FTPL",
    "LEARNERS",
    "LOSSES",
    "OGD",
    "RFTL",
    "BestState",
    "Game",
    "Learner",
    "Loss",
    "Regret",
    "best_state",
    "punishing",
    "regret",
    "stochastic",
]
