"""Undoing each qubit's readout error, shot by shot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, shown
from ketlearn.state.formats.digits import LongLabels
from ketlearn.state.formats.mapping import as_counts
from ketlearn.state.readout import Readout, ReadoutLike, as_readout


class Flips:
    """Independent readout errors, and the score that takes the place of each bit's sign.

    With e₀ and e₁ the chances of misreading a 0 and a 1, the score of bit s is

        x(s) = ((−1)^s + e₀ − e₁) / (1 − e₀ − e₁)

    whose mean is that of the sign without the error (Bravyi et al. 2021).

    Args:
        readout: One 2x2 matrix M[measured, true] for all qubits or for each, calibration counts
            `{prepared: {outcome: count}}` of any length, or None for no error.
        qubits: The number of qubits.

    Attributes:
        readout: The errors, checked.
        matrices: Each qubit's M[measured, true], of shape (qubits, 2, 2).
        scores: x(s), of shape (qubits, 2).
        calibrated: Whether the matrices have shot noise of their own.

    Raises:
        InputError: If the readout is not of that form.
    """

    def __init__(self, readout: ReadoutLike | None, qubits: int) -> None:
        readout = _marginals(readout, qubits) if isinstance(readout, Mapping) else readout
        self.readout = as_readout(np.eye(2) if readout is None else readout, qubits)
        if not self.readout.per_qubit:
            raise InputError("Shadows correct each qubit on its own. Give one 2x2 readout matrix a qubit.")
        self.matrices, shots = self.readout.factors, self.readout.shots
        chances = self.matrices[:, [1, 0], [0, 1]]  # [place, true]: of reading the other bit
        contrast = 1 - chances.sum(axis=1, keepdims=True)
        self.scores: Reals = ([1, -1] + chances[:, :1] - chances[:, 1:]) / contrast
        self.calibrated, self.perfect = shots is not None, not chances.any()
        self._spread = chances * (1 - chances) / (np.inf if shots is None else shots) / contrast**2

    def on(self, places: list[int]) -> "Flips":
        """Return the errors of some qubits, in that order."""
        shots = self.readout.shots
        return Flips(Readout(self.matrices[places], None if shots is None else shots[places]), len(places))

    def variance(self, whole: Reals, rest: Reals) -> float:
        """Return the variance that the calibration's own shots give to an estimate, by the delta method.

        By place, `whole` is the sum of the terms that act on it, and `rest` the same without its score. The
        estimate's slopes along e₀ and e₁ are (whole ± rest) / (1 − e₀ − e₁).
        """
        return float(self._spread[:, 0] @ (whole + rest) ** 2 + self._spread[:, 1] @ (whole - rest) ** 2)


def _marginals(calibration: Mapping[str, Mapping[str, Any]], qubits: int) -> Readout:
    labels, places = LongLabels(), np.arange(qubits)
    labels.qubits = qubits
    pairs = np.zeros((qubits, 2, 2))
    for prepared, outcomes in calibration.items():
        try:
            if not isinstance(outcomes, Mapping):
                raise InputError("give {outcome: count}.")
            bits, counts = labels.outcome_cells(Cells([prepared, *outcomes])), [*outcomes.values()]
            weights = as_counts(counts)
        except InputError as error:
            raise InputError(f"The readout calibration of {shown(prepared)}: {error}") from None
        ones = weights @ bits[1:]
        pairs[places, :, bits[0]] += np.stack([(weights.sum() - ones).clip(0), ones], axis=1)
    shots = pairs.sum(axis=1)
    if not shots.all():
        raise InputError("The readout calibration must prepare every qubit in both 0 and 1.")
    return Readout(pairs / shots[:, None], shots if np.array_equal(pairs, pairs.round()) else None)
