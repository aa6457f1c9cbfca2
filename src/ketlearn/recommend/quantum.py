"""Kerenidis and Prakash's singular value estimation and projection with threshold, simulated in closed form.

The walk turns singular vector i by theta_i, where cos(theta_i / 2) = sigma_i / |A|. Reading y from t phase
bits estimates sigma_i as |A| |cos(pi y / 2^t)|. With a_i the probability of an estimate at or above the
threshold, what is left after uncomputing, and selecting the flag and clean ancillas, is sum a_i <v_i|x> v_i.
The Fejer kernel makes a_i a polynomial in sigma_i^2, so the result is a polynomial in A^T A applied to x.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebval
from numpy.typing import ArrayLike, NDArray

from ketlearn.core.arrays import Integers, Reals, as_reals
from ketlearn.core.checks import Seed, generator, number, whole
from ketlearn.core.errors import InputError
from ketlearn.recommend.lowrank import eigenpairs, exact_svd
from ketlearn.recommend.ranking import Scorer
from ketlearn.recommend.settings import MAX_SAMPLES
from ketlearn.recommend.sparse import (
    Array,
    Arrays,
    Sparse,
    as_sparse,
    gram_times,
    packed,
    times,
    unpacked,
)

KAPPA = 1 / 3
MAX_PHASE_BITS = 16
_MOST_EXTRA_BITS = 3  # to part the singular values at a rank: tied ones cannot be parted at all
# Up to the first side, its eigenvectors cost less than the recurrence. Up to the second, they do once the
# walk's steps for all vectors reach this share of the side's square.
_DENSE_SIDE, _DENSE_SIDE_FOR_MANY, _MANY_STEPS = 256, 2048, 1 / 1024


@dataclass(frozen=True)
class Resources:
    """What a quantum computer would need for one recommendation. The memory that holds the tree is extra."""

    qubits: int
    phase_bits: int
    walk_steps: int  # in one attempt: phase estimation, and its inverse
    success_probability: float  # of reading the flag with clean ancillas, and an item that is wanted
    repetitions: float  # the mean number of attempts


@dataclass(frozen=True, eq=False)
class SingularValues:
    """The state that singular value estimation leaves, which is sum_i alpha_i |v_i> |estimate of sigma_i>."""

    values: Reals  # the estimates that the register can hold, from |A| down to 0
    probabilities: Reals  # of reading each
    walk_steps: int  # in the phase estimation. Uncomputing it takes as many again.
    _matrix: Sparse = field(repr=False)
    _state: Reals = field(repr=False)

    def sample(self, size: int = 1, *, seed: Seed = None) -> Reals:
        """Return the estimates that so many runs would read."""
        return generator(seed).choice(
            self.values, whole(size, "The size", 0, MAX_SAMPLES), p=self.probabilities
        )

    def amplitudes(self, place: int) -> Reals:
        """Return the items' amplitudes beside the estimate `values[place]`, with the ancillas clean again."""
        projector = Projector(self._matrix, 0, self.walk_steps.bit_length())
        projector.accepted = projector.places == whole(place, "The place", 0, len(self.values) - 1)
        return projector.apply(self._state[:, None])[:, 0]


def estimate_singular_values(matrix: object, vector: ArrayLike, *, phase_bits: int) -> SingularValues:
    """Estimate the singular values along a vector (Jain and Dasgupta, Figure 2).

    With x = sum_i alpha_i v_i normalised, sigma_i is estimated with probability alpha_i^2, and then most
    likely to within pi |A| / 2^t. With N = 2^t, the phase register reads y with probability

        sum over |d| < N of (N - |d|) / N^2 cos(2 pi d y / N) m_d,

    where m_d = sum_i alpha_i^2 cos(d theta_i) = <x| T_d(2 A^T A / |A|^2 - 1) |x>. So no SVD is needed.

    Args:
        matrix: A, dense or sparse, of shape (rows, columns).
        vector: x, of shape (columns,).
        phase_bits: t. Each further bit halves the error, and doubles the cost.

    >>> estimates = estimate_singular_values([[4, 0], [0, 3]], [0, 1], phase_bits=8)
    >>> float(estimates.values[estimates.probabilities.argmax()].round(1))
    3.0
    """
    walk = Projector(as_sparse(matrix), 0, phase_bits)
    x, size = walk.checked(vector), 1 << walk.phase_bits
    if not x.any():
        raise InputError("The vector is zero, so it has no quantum state. Give a non-zero entry.")
    x, unit = x / np.linalg.norm(x), walk.matrix / walk.norm
    moments, back, earlier, last = np.empty(size), unit.T, x, x
    for degree in range(size):
        moments[degree] = x @ last
        image = 2 * (back @ (unit @ last)) - last
        earlier, last = last, 2 * image - earlier if degree else image
    chances = 2 * np.fft.fft(moments * (size - np.arange(size)) / size**2).real - 1 / size
    probabilities = np.bincount(walk.places, np.maximum(chances, 0))
    values = walk.norm * np.cos(np.pi * np.arange(size // 2 + 1) / size)
    return SingularValues(values, probabilities / probabilities.sum(), size - 1, walk.matrix, x)


def project(matrix: object, vector: ArrayLike, *, threshold: float, phase_bits: int) -> Reals:
    """Return the amplitudes sum a_i <v_i|x> v_i. For a unit x, their squared norm is the success probability.

    >>> project([[2, 0], [0, 1]], [0.6, 0.8], threshold=1.5, phase_bits=10).round(2)
    array([0.6, 0. ])
    """
    projector = Projector(as_sparse(matrix), threshold, phase_bits)
    return projector.apply(projector.checked(vector)[:, None])[:, 0]


def resources(matrix: object, vector: ArrayLike, *, threshold: float, phase_bits: int) -> Resources:
    """Return what that projection would need on a quantum computer."""
    projector = Projector(as_sparse(matrix), threshold, phase_bits)
    return projector.resources(projector.checked(vector))


def register_size(dimension: int) -> int:
    """Return the qubits that index this many rows or columns."""
    return max(1, (dimension - 1).bit_length())


class Projector(Scorer):
    """The projection for one matrix, threshold and number of phase bits."""

    def __init__(self, matrix: Sparse, threshold: float, phase_bits: int) -> None:
        self.matrix, self.threshold = matrix, number(threshold, "The threshold")
        self.phase_bits = whole(phase_bits, "phase_bits", most=MAX_PHASE_BITS)
        self.norm = float(np.linalg.norm(matrix.data))
        if not 0 < self.norm < math.inf:
            raise InputError(
                f"The matrix has norm {self.norm}, so it has no quantum state. Give other values."
            )
        self.right = np.zeros((matrix.shape[1], 0))

    @classmethod
    def for_singular_value(
        cls, matrix: Sparse, sigma: float, kappa: float, phase_bits: int | None
    ) -> "Projector":
        """Keep singular values from sigma on, drop those below (1 - kappa) sigma, and do either between."""
        return cls(matrix, sigma * (1 - kappa / 2), phase_bits or _bits_for(matrix, kappa * sigma))

    @classmethod
    def for_rank(cls, matrix: Sparse, rank: int, kappa: float, phase_bits: int | None) -> "Projector":
        """Keep the `rank` largest singular values, to within a tenth of their number."""
        slack = rank // 10
        found = exact_svd(matrix, rank + slack + 1)[0]
        rank, sigma = min(rank, len(found)), np.pad(found, (0, slack + 1))
        cut = (sigma[rank - 1] + sigma[rank]) / 2
        if phase_bits is None:
            # The readings' steps move the cut by up to half a step, which must not take it past the slack.
            room = min(sigma[max(rank - 1 - slack, 0)] - cut, cut - sigma[rank + slack])
            least = _bits_for(matrix, kappa * sigma[rank - 1])
            phase_bits = int(np.clip(_bits_for(matrix, 2 * room), least, least + _MOST_EXTRA_BITS))
        return cls(matrix, cut, phase_bits)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Projector":
        return cls(unpacked("matrix", arrays), float(arrays["threshold"]), int(arrays["phase_bits"]))

    def arrays(self) -> Arrays:
        settings = {"threshold": np.array(self.threshold), "phase_bits": np.array(self.phase_bits)}
        return settings | packed("matrix", self.matrix)

    def profiles(self, rows: Sparse) -> Array:
        return np.zeros((rows.shape[0], 0))

    def direct(self, rows: Sparse) -> Array:
        return self.apply(rows.T.toarray(order="C"))

    def side_by_side(self, rows: int) -> bool:
        return True

    def checked(self, vector: ArrayLike) -> Reals:
        """Return a vector with one real number for each column, or refuse it."""
        x = as_reals(vector, "The vector")
        if x.shape != self.matrix.shape[1:]:
            raise InputError(
                f"The vector has shape {x.shape}. Give {self.matrix.shape[1]} numbers, one a column."
            )
        return x

    @property
    def places(self) -> Integers:
        """The place of each reading's estimate among all estimates, largest first: y and -y give the same."""
        readings = np.arange(1 << self.phase_bits)
        return np.minimum(readings, len(readings) - readings)

    @cached_property
    def accepted(self) -> NDArray[np.bool_]:
        """Whether each reading of the phase register sets the flag."""
        return np.asarray(self.norm * np.cos(np.pi * self.places / 2**self.phase_bits) >= self.threshold)

    def gain(self, sigma: Reals) -> Reals:
        """Return a(sigma), the probability that a singular value's estimate sets the flag."""
        size = 1 << self.phase_bits
        series = 2 * np.fft.fft(self.accepted).real * (size - np.arange(size)) / size**2
        series[0] /= 2
        return np.asarray(chebval(2 * (sigma / self.norm) ** 2 - 1, series))

    def apply(self, block: Reals) -> Reals:
        """Project each column of a block."""
        side, steps = min(self.matrix.shape), block.shape[1] << self.phase_bits
        if side <= _DENSE_SIDE or (side <= _DENSE_SIDE_FOR_MANY and steps >= _MANY_STEPS * side**2):
            least, vectors, gains = self._spectrum
            wide = len(vectors) < self.matrix.shape[1]
            inner = vectors @ (gains[:, None] * (vectors.T @ (times(self.matrix, block) if wide else block)))
            return np.asarray(least * block + (self.matrix.T @ inner if wide else inner))
        bound, series = self._series
        later, last = np.zeros_like(block), series[-1] * block
        for degree in range(len(series) - 2, -1, -1):  # Clenshaw's recurrence
            image = gram_times(self.matrix, last) * (2 / bound**2) - last
            later, last = last, (2 if degree else 1) * image - later + series[degree] * block
        return np.asarray(last)

    def resources(self, vector: Reals, allowed: Array | slice = slice(None)) -> Resources:
        """Return what it would need to project a vector, and to read one of the allowed items."""
        size = float(np.linalg.norm(vector))
        chance = float(np.sum(self.apply(vector[:, None] / size)[allowed] ** 2)) if size else 0.0
        qubits = sum(map(register_size, self.matrix.shape)) + self.phase_bits + 1
        steps = 2 * (2**self.phase_bits - 1)
        return Resources(qubits, self.phase_bits, steps, chance, 1 / chance if chance else math.inf)

    @cached_property
    def _spectrum(self) -> tuple[float, Reals, Reals]:
        """a(0), the singular vectors of the shorter side, and what each adds to a(0)."""
        wide = self.matrix.shape[0] < self.matrix.shape[1]
        unit = self.matrix.T / self.norm if wide else self.matrix / self.norm
        dense = unit.nnz > math.prod(unit.shape) / 20
        gram = (full := unit.toarray()).T @ full if dense else (unit.T @ unit).toarray()
        squares, vectors = eigenpairs(gram, 1e-15)
        sigma = np.sqrt(squares) * self.norm
        gains = self.gain(np.r_[0, sigma])
        return gains[0], vectors, (gains[1:] - gains[0]) / (sigma**2 if wide else 1)

    @cached_property
    def _series(self) -> tuple[float, Reals]:
        """The polynomial over the spectrum alone, where far fewer terms reach rounding error."""
        from scipy.fft import dct

        bound = min(self.norm, 1.01 * exact_svd(self.matrix, 1)[0][0])
        size = 1 << self.phase_bits
        points = min(size, int(1.25 * size * math.asin(bound / self.norm)) + 40)
        series = dct(self.gain(bound * np.cos(np.pi * (np.arange(points) + 0.5) / (2 * points)))) / points
        series[0] /= 2
        return bound, series[: np.flatnonzero(np.abs(series) > 1e-14).max(initial=0) + 1]


def _bits_for(matrix: Sparse, step: float) -> int:
    """Return the fewest phase bits whose estimates lie at most a step apart."""
    steps = math.pi * float(np.linalg.norm(matrix.data)) / max(step, 1e-150)
    return min(math.ceil(math.log2(max(steps, 2))), MAX_PHASE_BITS)
