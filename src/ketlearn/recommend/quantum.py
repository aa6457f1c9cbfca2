"""Singular value estimation and projection (Kerenidis and Prakash 2017), simulated in closed form.

The walk rotates the right singular vector v_i of A by θ_i, where cos(θ_i / 2) = σ_i / |A| in the Frobenius
norm. Reading y from t phase bits, with N = 2^t, estimates σ_i as |A| |cos(π y / N)|. That happens with the
probability (the Fejér kernel)

    K(y) = ½ Σ_± sin²(N δ) / (N² sin² δ),    δ = ± θ_i / 2 − π y / N.

Let a(σ_i) be the sum of K over the readings whose estimate is at or above the threshold. What is left of x
after uncomputing, and selecting the flag and clean ancillas, is

    Σ_i a(σ_i) ⟨v_i|x⟩ v_i.

a is a polynomial in σ², so this is a polynomial in AᵀA applied to x, and needs no SVD.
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

KAPPA = 1 / 3  # κ: singular values from (1 - κ) σ to σ may be kept or dropped
MAX_PHASE_BITS = 16
_MOST_EXTRA_BITS = 3  # to part the singular values at a rank: tied ones cannot be parted at all
# Up to the first side, its eigenvectors cost less than the recurrence. Up to the second, they do once the
# walk's steps for all vectors reach this share of the side's square.
_DENSE_SIDE, _DENSE_SIDE_FOR_MANY, _MANY_STEPS = 256, 2048, 1 / 1024


@dataclass(frozen=True)
class Resources:
    """What a quantum computer would need for one recommendation. The memory that holds the tree is extra.

    Attributes:
        qubits: Those that index the rows and the columns, the phase register, and one flag.
        phase_bits: The size t of the phase register.
        walk_steps: The steps of one attempt, 2 (2^t − 1): phase estimation, and its inverse.
        success_probability: The chance of reading the flag with clean ancillas, and an item that is wanted.
        repetitions: The mean number of attempts, which is its inverse.
    """

    qubits: int
    phase_bits: int
    walk_steps: int
    success_probability: float
    repetitions: float


@dataclass(frozen=True, eq=False)
class SingularValues:
    """The state Σ_i ⟨v_i|x⟩ |v_i⟩ |estimate of σ_i⟩ that singular value estimation leaves.

    Attributes:
        values: The estimates that the register can hold, from |A| down to 0, of shape (2^t / 2 + 1,).
        probabilities: The chance of reading each.
        walk_steps: The steps of the phase estimation. Uncomputing it takes as many again.
    """

    values: Reals
    probabilities: Reals
    walk_steps: int
    _matrix: Sparse = field(repr=False)
    _state: Reals = field(repr=False)

    def sample(self, size: int = 1, *, seed: Seed = None) -> Reals:
        """Measure the register of estimates.

        Args:
            size: The number of runs.
            seed: The seed of the draws.

        Returns:
            The estimate that each run reads, of shape (size,).
        """
        return generator(seed).choice(
            self.values, whole(size, "The size", 0, MAX_SAMPLES), p=self.probabilities
        )

    def amplitudes(self, place: int) -> Reals:
        """Return the items' amplitudes beside one estimate, with the ancillas clean again.

        Args:
            place: The place of the estimate in `values`.

        Returns:
            Σ_i P(estimate | σ_i) ⟨v_i|x⟩ v_i, of shape (columns,).
        """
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

    Returns:
        The estimates that the register can hold, and the probability of each.

    Raises:
        InputError: If A or x is zero, x does not fit A, or t is past `MAX_PHASE_BITS`.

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
    """Project a vector onto the singular vectors above a threshold, as Kerenidis and Prakash (2017) do.

    Args:
        matrix: A, dense or sparse, of shape (rows, columns).
        vector: x, of shape (columns,).
        threshold: The least estimate of a singular value that is kept.
        phase_bits: t, the qubits of the phase register.

    Returns:
        The amplitudes Σ_i a(σ_i) ⟨v_i|x⟩ v_i, of shape (columns,), with a as in `Projector.gain`. For a unit
            x, their squared norm is the probability of success.

    Raises:
        InputError: If A is zero, x does not fit it, or t is past `MAX_PHASE_BITS`.

    >>> project([[2, 0], [0, 1]], [0.6, 0.8], threshold=1.5, phase_bits=10).round(2)
    array([0.6, 0. ])
    """
    projector = Projector(as_sparse(matrix), threshold, phase_bits)
    return projector.apply(projector.checked(vector)[:, None])[:, 0]


def resources(matrix: object, vector: ArrayLike, *, threshold: float, phase_bits: int) -> Resources:
    """Count what `project` would need on a quantum computer.

    Args:
        matrix: A, dense or sparse, of shape (rows, columns).
        vector: x, of shape (columns,).
        threshold: The least estimate of a singular value that is kept.
        phase_bits: t, the qubits of the phase register.

    Returns:
        The qubits, the steps of the walk, and the mean number of attempts.

    Raises:
        InputError: If A is zero, x does not fit it, or t is past `MAX_PHASE_BITS`.
    """
    projector = Projector(as_sparse(matrix), threshold, phase_bits)
    return projector.resources(projector.checked(vector))


def register_size(dimension: int) -> int:
    """Return the size of a register.

    Args:
        dimension: The number of rows or columns that it must index.

    Returns:
        The qubits, ⌈log₂ dimension⌉, and at least 1.
    """
    return max(1, (dimension - 1).bit_length())


class Projector(Scorer):
    """The projection of `project`, prepared for many vectors.

    Args:
        matrix: A, as a CSR array of shape (rows, columns).
        threshold: The least estimate of a singular value that is kept.
        phase_bits: t, the qubits of the phase register.

    Raises:
        InputError: If A is zero, or t is past `MAX_PHASE_BITS`.
    """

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
        """Keep singular values from σ on, drop those below (1 − κ) σ, and do either between.

        Args:
            matrix: A.
            sigma: σ.
            kappa: κ, from 0 to 1.
            phase_bits: t, or None for the fewest with π |A| / 2^t ≤ κ σ.

        Returns:
            The projector whose threshold is (1 − κ / 2) σ (Kerenidis and Prakash 2017).
        """
        return cls(matrix, sigma * (1 - kappa / 2), phase_bits or _bits_for(matrix, kappa * sigma))

    @classmethod
    def for_rank(cls, matrix: Sparse, rank: int, kappa: float, phase_bits: int | None) -> "Projector":
        """Keep the k largest singular values, to within a tenth of their number.

        Args:
            matrix: A.
            rank: k.
            kappa: κ, which sets the fewest phase bits, by π |A| / 2^t ≤ κ σ_k.
            phase_bits: t, or None for up to three more than those, where σ_k has close neighbours.

        Returns:
            The projector whose threshold is (σ_k + σ_(k+1)) / 2, from an exact SVD.
        """
        slack = rank // 10
        found = exact_svd(matrix, rank + slack + 1)[0]
        rank, sigma = min(rank, len(found)), np.pad(found, (0, slack + 1))
        cut = (sigma[rank - 1] + sigma[rank]) / 2
        if phase_bits is None:
            # The readings' steps move the cut by up to half a step, which must not take it past the slack.
            margin = min(sigma[max(rank - 1 - slack, 0)] - cut, cut - sigma[rank + slack])
            least = _bits_for(matrix, kappa * sigma[rank - 1])
            phase_bits = int(np.clip(_bits_for(matrix, 2 * margin), least, least + _MOST_EXTRA_BITS))
        return cls(matrix, cut, phase_bits)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Projector":
        """Rebuild it from an archive.

        Args:
            arrays: What `arrays` returned.

        Returns:
            The same scorer.
        """
        return cls(unpacked("matrix", arrays), float(arrays["threshold"]), int(arrays["phase_bits"]))

    def arrays(self) -> Arrays:
        settings = {"threshold": np.array(self.threshold), "phase_bits": np.array(self.phase_bits)}
        return settings | packed("matrix", self.matrix)

    def profiles(self, rows: Sparse) -> Array:
        """Return no factors, as all of the score is `direct`.

        Args:
            rows: Ratings, as a CSR array of shape (users, items).

        Returns:
            An array of shape (users, 0).
        """
        return np.zeros((rows.shape[0], 0))

    def direct(self, rows: Sparse) -> Array:
        """Project each user's row.

        Args:
            rows: Ratings, as a CSR array of shape (users, items).

        Returns:
            The amplitudes, of shape (items, users).
        """
        return self.apply(rows.T.toarray(order="C"))

    def side_by_side(self, rows: int) -> bool:
        """Choose how a batch of users is ranked.

        Args:
            rows: The number of users.

        Returns:
            Always True: they are projected together.
        """
        return True

    def checked(self, vector: ArrayLike) -> Reals:
        """Check a vector against the matrix.

        Args:
            vector: One real number for each column.

        Returns:
            It, as an array of shape (columns,).

        Raises:
            InputError: If it has another shape, or a number that is not finite.
        """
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
        """Return the probability that a singular value's estimate sets the flag.

        With N = 2^t, the Chebyshev polynomials T_d, and Y the readings that are `accepted`,

            a(σ) = Σ_(y in Y) Σ_(|d| < N) (N − |d|) / N² cos(2π d y / N) T_|d|(2 σ² / |A|² − 1).

        Args:
            sigma: Singular values from 0 to |A|, of any shape.

        Returns:
            a(σ), of the same shape.
        """
        size = 1 << self.phase_bits
        series = 2 * np.fft.fft(self.accepted).real * (size - np.arange(size)) / size**2
        series[0] /= 2
        return np.asarray(chebval(2 * (sigma / self.norm) ** 2 - 1, series))

    def apply(self, block: Reals) -> Reals:
        """Project vectors: by the eigenvectors of AᵀA if it is small, and else by a Chebyshev series in it.

        Args:
            block: The vectors x as columns, of shape (columns, vectors).

        Returns:
            Σ_i a(σ_i) ⟨v_i|x⟩ v_i for each, of the same shape.
        """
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
        """Count what it would need to project a vector, and to read one of some items.

        Args:
            vector: x, of shape (columns,).
            allowed: A mask of the items that count as a success. By default, all.

        Returns:
            The needs, with the squared norm of the projected unit vector on those items as the chance of
                success.
        """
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
