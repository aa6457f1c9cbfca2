"""The learners of a study, ours or a user's own, behind the few calls that a game makes."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ketlearn.core.arrays import Complexes, Reals, as_complexes
from ketlearn.core.density import to_matrix
from ketlearn.core.errors import InputError
from ketlearn.state.online import LEARNERS, Learner
from ketlearn.state.online.effects import StackedEffects, as_outcomes
from ketlearn.study.settings import Setting

Maker: TypeAlias = str | Callable[..., Any]

PAPERS_ORDER = ("ogd", "ftpl", "rftl")  # which gives them the paper's colours: blue, red and green
LEARNERS_SETTING = Setting(
    PAPERS_ORDER,
    "The learners. In Python, add your own class or function.",
    choices=PAPERS_ORDER,
    callables=True,
)
_COMMON = ("loss", "horizon")  # what all our learners take, and so what is safe to give to **keywords


class Guest:
    """A user's learner. What it returns is checked, and it gets copies, so it cannot change the game."""

    def __init__(self, learner: Any, qubits: int, label: str) -> None:
        if not all(callable(getattr(learner, name, None)) for name in ("predict", "update")):
            raise InputError(
                f"The learner {label} needs the methods predict(effect) and update(effect, outcome), "
                f"and a {type(learner).__name__} lacks one. Give a class, or a function that makes a learner."
            )
        self._learner, self._side, self._label = learner, 2**qubits, label

    @property
    def rho(self) -> Complexes:
        """Its state. Without one it has no distance to the truth, and no adversary can aim at it."""
        rho = to_matrix(as_complexes(self._learner.rho, f"The rho of {self._label}"))
        if rho.shape != (self._side, self._side):
            raise InputError(
                f"The rho of {self._label} has shape {rho.shape}. Give a ({self._side}, {self._side}) matrix."
            )
        return np.array(rho, order="C")

    def play(self, effects: StackedEffects, outcomes: Reals) -> Reals:
        """Return the prediction made before each round. Kets reach the learner as matrices."""
        each = effects.rows if effects.are_kets else effects.rows.reshape(-1, self._side, self._side)
        predictions = []
        for effect, outcome in zip(map(to_matrix, each), outcomes.ravel().tolist(), strict=True):
            predictions.append(self._learner.predict(effect.copy()))
            self._learner.update(effect.copy(), outcome)
        return as_outcomes(predictions, (outcomes.size,), f"The predictions of {self._label}")


Player: TypeAlias = Learner | Guest


def enter(maker: Maker, label: str, qubits: int, **offered: Any) -> Player:
    """Return `maker(qubits)`, given those of the `offered` keywords that it names and has not fixed."""
    make = LEARNERS[maker] if isinstance(maker, str) else maker
    signature = inspect.signature(make)
    parameters = signature.parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    named = {*parameters, *_COMMON * takes_any} - getattr(make, "keywords", {}).keys()
    given = {name: value for name, value in offered.items() if name in named}
    try:
        signature.bind(qubits, **given)
    except TypeError as error:
        raise InputError(
            f"The learner {label} must take the number of qubits, and may take loss, horizon and seed: "
            f"{error}. Fix its other arguments with functools.partial."
        ) from None
    learner = make(qubits, **given)
    # A subclass may have its own `update` or `predict`, which our `play` would pass over.
    ours = type(learner) in LEARNERS.values() and learner.qubits == qubits
    return learner if ours else Guest(learner, qubits, label)
