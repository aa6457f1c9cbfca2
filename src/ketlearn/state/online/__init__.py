"""Online learning of a quantum state: predict, see the outcome, take a step."""

from ketlearn.state.online.learners import FTPL, LEARNERS, OGD, RFTL, Learner
from ketlearn.state.online.losses import LOSSES, Loss

__all__ = ["FTPL", "LEARNERS", "LOSSES", "OGD", "RFTL", "Learner", "Loss"]
