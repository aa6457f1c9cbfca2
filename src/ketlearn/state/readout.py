"""The detectors: the chance of reading each outcome given the true one, and of seeing it at all."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from ketlearn.core.arrays import Reals, as_reals
from ketlearn.core.errors import InputError, located
from ketlearn.state.formats.mapping import rows_from_dict
from ketlearn.state.labels import to_digits

_ROUNDING = 5e-3
_SINGULAR = 1e6  # a condition number


@dataclass(frozen=True, eq=False)
class Readout:
    """M[measured, true], as the tensor product of `factors`: one 2x2 matrix a qubit, or one full matrix."""

    factors: Reals
    shots: Reals | None = None  # [factor, true]: the calibration shots behind each column, where known

    @property
    def per_qubit(self) -> bool:
        """Whether the qubits err independently."""
        return bool(self.factors.shape[1] == 2)

    @property
    def matrix(self) -> Reals:
        """M over all qubits."""
        return _product(self.factors)

    def recalibrated(self, rng: np.random.Generator) -> "Readout":
        """Return what another calibration of as many shots might have found."""
        if self.shots is None:
            return self
        counts = rng.multinomial(self.shots.astype(np.int64), self.factors.mT).mT
        factors = counts / self.shots[:, None]
        return Readout(factors, self.shots) if np.linalg.cond(factors).max() < _SINGULAR else self

    def calibration_variance(self, gradient: Reals) -> float:
        """Return the variance that the calibration's shot noise gives to sum(gradient * M)."""
        if self.shots is None:
            return 0.0
        variance, size = 0.0, self.factors.shape[1]
        for index, factor in enumerate(self.factors):
            left, right = _product(self.factors[:index]), _product(self.factors[index + 1 :])
            blocks = gradient.reshape(2 * (len(left), size, len(right)))
            slope = np.einsum("amcbtd,ab,cd->mt", blocks, left, right)
            spread = (factor * (slope - (factor * slope).sum(axis=0)) ** 2).sum(axis=0)
            variance += float((spread / self.shots[index]).sum())
        return variance


def _product(factors: Reals) -> Reals:
    return np.asarray(reduce(np.kron, [np.ones((1, 1)), *factors]))


ReadoutLike: TypeAlias = Readout | ArrayLike | Mapping[str, Mapping[str, Any]]


def as_readout(readout: ReadoutLike, qubits: int) -> Readout:
    """Take a full matrix, a 2x2 matrix for each qubit or for all, or `{prepared: {outcome: count}}`.

    >>> as_readout({"0": {"0": 98, "1": 2}, "1": {"0": 5, "1": 95}}, 1).matrix
    array([[0.98, 0.05],
           [0.02, 0.95]])
    """
    if isinstance(readout, Mapping):
        readout = _calibrate(readout, qubits)
    factors = as_reals(readout.factors if isinstance(readout, Readout) else readout, "The readout")
    dimension = 2**qubits
    if factors.shape == (2, 2):
        factors = np.tile(factors, (qubits, 1, 1))
    elif factors.shape == (dimension, dimension):
        factors = factors[None]
    if factors.shape not in ((qubits, 2, 2), (1, dimension, dimension)):
        raise InputError(
            f"The readout has shape {factors.shape}. For {qubits} qubits give a matrix M[measured, true] of "
            f"shape {(dimension, dimension)}, or one 2x2 matrix a qubit, of shape {(qubits, 2, 2)}."
        )
    sums = factors.sum(axis=1, keepdims=True)
    if factors.min() < 0 or np.abs(sums - 1).max() > _ROUNDING:
        transposed = np.abs(factors.sum(axis=2) - 1).max() <= _ROUNDING and factors.min() >= 0
        raise InputError(
            "Each column of the readout M[measured, true] must be probabilities that sum to 1."
            + (" Its rows do: give its transpose." if transposed else "")
        )
    if np.linalg.cond(factors).max() > _SINGULAR:
        raise InputError("The readout cannot tell some outcomes apart: its matrix is singular. Check it.")
    return Readout(factors / sums, readout.shots if isinstance(readout, Readout) else None)


def as_efficiency(efficiency: ArrayLike, qubits: int) -> Reals:
    """Take the relative efficiency of each outcome, or of the detectors of 0 and 1 on each qubit."""
    array = as_reals(efficiency, "The efficiency")
    if array.shape not in ((qubits, 2), (2**qubits,)) or array.min() <= 0:
        raise InputError(
            f"The efficiency must be numbers above zero: a pair for each qubit, of shape {(qubits, 2)}, or "
            f"one for each of the {2**qubits} outcomes. It has shape {array.shape}."
        )
    return np.array(reduce(np.kron, np.atleast_2d(array)))


def _calibrate(counts: Mapping[str, Mapping[str, Any]], qubits: int) -> Readout:
    """Return independent errors, unless every state was prepared and the counts show correlated ones."""
    dimension = 2**qubits
    prepared, table = [], np.zeros((len(counts), dimension))
    for index, (label, outcomes) in enumerate(counts.items()):
        with located(f"The readout calibration of {label!r}"):
            prepared.append(_parse({label: 1}, qubits).argmax())
            table[index] = _parse(outcomes, qubits)
    read, true = (np.eye(2)[to_digits(np.array(x, int), 2, qubits)] for x in (range(dimension), prepared))
    pairs = np.einsum("po,oqm,pqt->qmt", table, read, true, optimize=True)
    shots = pairs.sum(axis=1)
    if not shots.all():
        raise InputError(
            "The readout calibration must prepare every qubit in both 0 and 1. "
            f"Give counts for {'0' * qubits} and {'1' * qubits} at least."
        )
    whole = bool((table == table.round()).all())
    independent = Readout(pairs / shots[:, None], shots if whole else None)
    if qubits == 1 or len(prepared) < dimension:
        return independent
    full = np.zeros((dimension, dimension))
    np.add.at(full, prepared, table)
    totals = full.sum(axis=1)
    if not totals.all():
        return independent
    expected, seen = independent.matrix.T * totals[:, None], full > 0
    deviance = 2 * float(full[seen] @ np.log(full[seen] / expected[seen]))
    # An outcome that is seldom expected adds less than a whole degree of freedom.
    freedom = max(np.minimum(3 * expected**0.7, 1).sum() - dimension - 2 * qubits, 1)
    if whole and chdtrc(freedom, max(deviance, 0)) > 0.01:
        return independent
    return Readout((full.T / totals)[None], totals[None] if whole else None)


def _parse(outcomes: Mapping[str, Any], qubits: int) -> Reals:
    rows = rows_from_dict({"Z" * qubits: outcomes})
    assert rows.outcome is not None
    return np.asarray(np.bincount(rows.outcome, rows.count, 2**qubits), float)
