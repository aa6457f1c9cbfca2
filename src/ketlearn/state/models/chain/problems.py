"""Why a chain's figures cannot be trusted, in words."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import AXES
from ketlearn.state.models.chain.checks import Misfit
from ketlearn.state.models.chain.coverage import Gap

_NO_MODEL = "A Shadow's own purity and fidelity need no model."
FEW = "There are too few shots for a chain of this size. Take at least {shots:,}."
MIXED = f"The chain is too mixed to tell noise from entanglement that it cannot hold. {_NO_MODEL}"
SHORT = f"The state needs a larger bond than {{bond}}, and what is missing would read as noise. {_NO_MODEL}"
UNLIKE_TARGET = (
    f"The target explains shots that the chain does not, so the chain lacks some of it. {_NO_MODEL}"
)
HIDDEN = (
    "Shots in one basis agree more than the chain's do, on many neighbours at once. So the state has "
    f"entanglement that these shots do not resolve, and the chain reads it as noise. {_NO_MODEL}"
)
RESTLESS = (
    "Shots in one basis agree more than one state allows: the rotations miss their mark, or the state "
    "changes from basis to basis. The chain reads that as noise."
)
WIDENED = "So its purity is withheld, and its fidelity's interval reaches up to what true rotations may give."
GARBAGE = (
    "About {share:.2%} of the shots look like random bits. The figures count them as white noise, and their "
    "intervals reach to those of the other shots."
)
_MISFITS = {
    "window": "The shots of {qubits} differ from the chain's",
    "windows": "The shots of neighbouring qubits differ from the chain's all along it, most on {qubits}",
    "pair": "The chain has the wrong correlation between {qubits}",
    "tail": "Too many shots are ones that the chain finds very unlikely",
}


@dataclass(frozen=True)
class Withheld(Estimate):
    """A figure that the data do not support. Its value is NaN, and its interval is all that is possible.

    Attributes:
        value: NaN.
        low: The least that the figure can be.
        high: The most.
        fitted: The figure of the fitted tensors, which may be far from the truth.
        reason: What is wrong, and what to do.
    """

    fitted: float = math.nan
    reason: str = ""

    def __str__(self) -> str:
        return "withheld"

    def to_json(self) -> dict[str, Any]:
        """Return the fields by name."""
        return vars(self) | {"value": None}


@dataclass(frozen=True)
class ModelFree(Estimate):
    """A figure that the shots give directly, in the place of one that the chain withholds."""

    def __str__(self) -> str:
        return f"{super().__str__()} with no model"


def of_misfits(failures: Sequence[Misfit], names: Sequence[Hashable], bond: int) -> str:
    """Say what the worst failed test means."""
    worst = max(failures, key=lambda failure: failure.score)
    found = _MISFITS[worst.test].format(qubits=qubits_named(worst.places, names))
    return (
        f"{found} ({worst.score:.0f} σ). A bond of {bond} is too small for this state or its noise, or some "
        f"shots or bases are not what they are labelled. {_NO_MODEL}"
    )


def of_gaps(gaps: Sequence[Gap], names: Sequence[Hashable]) -> str:
    """Say what is unmeasured, and which bases to add."""
    gap = gaps[0]
    qubits, more = qubits_named(gap.places, names), f", nor that of {len(gaps) - 1} more" * (len(gaps) > 1)
    if not gap.axes:
        return f"The bases miss a correlator of {qubits}. Add bases with X, Y or Z at random on every qubit."
    letters = " or ".join(AXES.replace(AXES[gap.axes[0]], ""))
    which = f"with {letters} at random on each of them" if len(set(gap.axes)) == 1 else "as listed"
    return (
        f"A cat state on {qubits} has a phase that these bases hardly measure{more}. Add a tenth more shots "
        f"in bases {which}: `suggest()` and --json list some."
    )


def qubits_named(places: Sequence[int], names: Sequence[Hashable]) -> str:
    """Return "qubits 3 to 6", or "qubits 3 and 40"."""
    if len(places) < 2:
        return "".join(f"qubit {names[place]}" for place in places)
    return f"qubits {names[places[0]]} {'and' if len(places) == 2 else 'to'} {names[places[-1]]}"
