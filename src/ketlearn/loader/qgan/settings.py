"""The qGAN's settings, and its two presets."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ketlearn.core.checks import whole
from ketlearn.core.errors import InputError
from ketlearn.loader.ansatz import MAX_DEPTH

PRESETS = ("tuned", "paper")
STARTS = ("uniform", "normal", "random")
MAX_QUBITS = 20
MAX_STEPS = 10**7


@dataclass(frozen=True)
class QganSettings:
    """Everything that a run depends on, but its data and its seed."""

    preset: str
    depth: int
    entangler: str
    init: str
    steps: int
    shots: int | None
    generator_rate: float
    discriminator_rate: float

    @classmethod
    def choose(cls, qubits: int, given: dict[str, Any]) -> "QganSettings":
        """Check the settings that are given, and take the others from the preset."""
        if qubits > MAX_QUBITS:
            raise InputError(
                f"{qubits} qubits is past the qGAN's limit of {MAX_QUBITS}. Use the method grow."
            )
        preset = _one_of(given.get("preset", "tuned"), PRESETS, "preset")
        paper = preset == "paper"
        small = paper or qubits <= 3
        depth = whole(given.get("depth", 3 if small else 2 * qubits), "The depth", 0, MAX_DEPTH)
        # AMSGRAD moves every angle by about its rate, so the more there are, the smaller it must be.
        rate = 1e-4 if paper else min(0.015, 0.06 / math.sqrt((depth + 1) * qubits))
        return cls(
            preset,
            depth,
            given.get("entangler", "ring" if small else "chain"),
            _one_of(given.get("init", "uniform"), STARTS, "start"),
            whole(given.get("steps", 1000), "The steps", 0, MAX_STEPS),
            whole(given["shots"], "The shots", 1, 10**15) if given.get("shots") is not None else None,
            _rate(given.get("generator_rate", rate), "generator"),
            _rate(given.get("discriminator_rate", 1e-4 if paper else 0.02), "discriminator"),
        )

    @property
    def tuned(self) -> bool:
        """Whether the discriminator also sees an outcome's bits, the loss is minimax, and the rates fall."""
        return self.preset == "tuned"

    @property
    def betas(self) -> tuple[float, float]:
        """AMSGRAD's decay rates. Less momentum keeps the two players from circling each other."""
        return (0.5, 0.99) if self.tuned else (0.9, 0.999)

    def restarts_until(self, qubits: int) -> float:
        """Return the step before which a copy of a stalled game may restart. Large ones are only slow."""
        return 0.65 * self.steps if self.tuned and qubits <= 4 else 0


def _one_of(value: object, choices: tuple[str, ...], what: str) -> str:
    if value not in choices:
        raise InputError(f"There is no {what} {value!r}. Choose from {', '.join(choices)}.")
    return str(value)


def _rate(value: object, whose: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"The {whose}'s learning rate must be above 0 and at most 1, not {value!r}.")
    return float(value)
