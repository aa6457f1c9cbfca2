"""Undoing each qubit's readout error, shot by shot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, shown
from ketlearn.state.formats.mapping import as_counts
from ketlearn.state.readout import Readout, ReadoutLike, as_readout
from ketlearn.state.shadows.table import LongLabels


class Flips:
    """`scores[place, bit]` takes the place of ±1, and has the mean that ±1 would have without the error."""

    def __init__(self, readout: ReadoutLike, qubits: int) -> None:
        readout = as_readout(_marginals(readout, qubits) if isinstance(readout, Mapping) else readout, qubits)
        if not readout.per_qubit:
            raise InputError("Shadows correct each qubit on its own. Give one 2x2 readout matrix a qubit.")
        chances = readout.factors[:, [1, 0], [0, 1]]  # [place, true]: of reading the other bit
        contrast = 1 - chances.sum(axis=1, keepdims=True)
        self.scores: Reals = ([1, -1] + chances[:, :1] - chances[:, 1:]) / contrast
        self._spread = np.zeros_like(chances)
        if readout.shots is not None:
            self._spread = chances * (1 - chances) / readout.shots / contrast**2

    def variance(self, whole: Reals, rest: Reals) -> float:
        """Return the variance that the calibration's own shots give to an estimate.

        By place, `whole` is the sum of the terms that act on it, and `rest` the same without its score.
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
