"""What was measured, as linear functions of Pauli coefficients."""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.density import to_matrix
from ketlearn.core.jit import kernel
from ketlearn.state.labels import basis_masks
from ketlearn.state.readout import Readout

FULL_QUBITS = 4  # the most qubits for which full covariances, of 16^n entries, are kept
DRAWS = 64  # of typical errors, for a band that has no formula


class Observations(NamedTuple):
    """Counts for `kalman.observe`. With `places`, each basis has the same effects on its coefficients."""

    effects: Reals
    cells: Reals
    places: Integers | None = None


class OutcomeMap:
    """The outcomes of every Pauli basis, as a readout gives them."""

    def __init__(self, qubits: int, readout: Readout | None) -> None:
        d = 2**qubits
        self.places = basis_masks(np.arange(3**qubits), qubits)[:, None] & np.arange(d) * (d + 1)
        self.readout, self.walsh = readout, reduce(np.kron, pauli.hadamards(qubits) / 2)
        self.outcomes = self.walsh if readout is None else readout.matrix @ self.walsh
        self.inverse = np.linalg.inv(self.outcomes)  # [substring, outcome]: what one shot says of it
        self.noise = np.square(self.inverse).mean(axis=1)  # the variance of that, in the mixed state
        self._full = None
        if qubits <= FULL_QUBITS:
            self._full = np.zeros((3**qubits, d, d * d))
            np.put_along_axis(self._full, self.places[:, None], self.outcomes, 2)

    @property
    def calibrated(self) -> bool:
        """Whether the readout comes from counts, and so has errors of its own."""
        return self.readout is not None and self.readout.shots is not None

    @cached_property
    def miscalibrations(self) -> Reals:
        """For each of some other calibrations, the change in what a true outcome says of each substring."""
        assert self.readout is not None
        rng = np.random.default_rng(0)
        others = np.array([self.readout.recalibrated(rng).matrix for _ in range(DRAWS)])
        return np.asarray(self.inverse @ (others - self.readout.matrix))

    def probabilities(self, coefficients: Reals) -> Reals:
        """Return table[basis, outcome]."""
        return np.asarray(coefficients[self.places] @ self.outcomes.T)

    def effects(self, basis: Integers, outcome: Integers) -> Reals:
        """Return the effect of each outcome."""
        assert self._full is not None
        return self._full[basis, outcome]

    def shots(self, table: Reals) -> Observations:
        """Return the data of table[basis, outcome]."""
        cells, used = np.empty((table.size, 3)), np.empty(len(table), np.int64)
        used = used[: _list_cells(table, cells, used)]
        cells = cells[: len(used) * table.shape[1]]
        if self._full is None:
            return Observations(self.outcomes, cells, self.places[used])
        return Observations(self._full.take(used, 0).reshape(len(cells), self._full.shape[2]), cells)


@kernel
def _list_cells(table: Reals, cells: Reals, used: Integers) -> int:
    """List the bases that have shots, and their cells, and return how many bases those are."""
    d, found = table.shape[1], 0
    for basis in range(len(table)):
        total = 0.0
        for outcome in range(d):
            total += table[basis, outcome]
        if total != 0:
            for outcome in range(d):
                k = found * d + outcome
                cells[k, 0], cells[k, 1], cells[k, 2] = table[basis, outcome], total, 0.0
            used[found] = basis
            found += 1
    return found


def coefficients(operator: Complexes) -> Reals:
    """Return e, for which e @ c is the mean of a Hermitian matrix, or of a ket's projector."""
    matrix = np.ascontiguousarray(to_matrix(operator))
    return pauli.to_coefficients(matrix).ravel() / len(matrix)
