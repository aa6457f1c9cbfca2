"""The fidelity to a target after the best rotation of each qubit, about Z or about any axis.

    F = max over U = U_1 ⊗ ... ⊗ U_n of <ψ| U† ρ U |ψ>.

Write U_q = q₀ - i (q₁ X + q₂ Y + q₃ Z) with a unit quaternion q. With the other qubits held, F is a quadratic
form in q, whose top eigenvector is the best rotation. The qubits are taken one by one until F stops rising.
The angles fit some of the noise, which raises F. `Curved.estimate` takes that off, by choosing them anew for
each draw.
"""

from dataclasses import dataclass, field

import numpy as np

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.curved import Corrected, Curved, Unbiased

_UNITS = pauli.strings(2).reshape(4, 2, 2)[[0, 1, 3, 2]] * np.array([1, -1j, -1j, -1j])[:, None, None]
_FREE = {"z": [0, 3], "local": [0, 1, 2, 3]}  # the parts of a quaternion that may be other than zero
_STARTS = 24  # random rotations, since the search can end on a lesser maximum
_ROUNDS, _ROUNDS_OF_DRAWS = 200, 12  # over all the qubits, at most
_SETTLED, _SETTLED_DRAWS = (
    1e-11,
    1e-3,
)  # the gain of a round that ends the search, and its share for the draws
# Straight stretches, with the standard deviations along each, that lead to just past the lower end.
_DESCENTS, _STRIDES = 3, np.linspace(0.1, 1.1, 11)
_SKEW = 0.8
_TIE = 1e-7  # in fidelity. Among rotations that are this close, the one that was found from none is taken


@dataclass(frozen=True)
class RotatedFidelity(Estimate):
    """A fidelity after the best rotations, with those rotations.

    Attributes:
        value: The estimate.
        low: The lower end of its 95% interval.
        high: The upper end.
        angles: In radians. The state is nearest to the target with each qubit rotated by exp(-i θ·σ / 2), so
            rotating each by -θ corrects it. Their shape is (qubits,) for Z, or else (qubits, 3) for X, Y and
            Z. Where several choices give one state, as for a Bell or GHZ target, this is one of them.
        target: The target so rotated: a ket or a density matrix.
    """

    angles: Reals = field(default_factory=lambda: np.zeros(0), compare=False)
    target: Complexes = field(default_factory=lambda: np.zeros(0, complex), compare=False, repr=False)


class Rotated(Curved):
    """The greatest overlap tr(x U σ U†) with a target σ, near the rotations that are best for `rho`.

    Args:
        target: A ket or a density matrix of qubits.
        free: "z" or "local".
        rho: The state for which every rotation is searched.

    Attributes:
        angles: Those of `RotatedFidelity`. For a mixed target they maximise the fidelity, not the overlap.
        target: The target after those rotations.
        pure: Whether it is pure, so that the overlap is the fidelity.

    Raises:
        InputError: If `free` is neither.
    """

    convex = True

    def __init__(self, target: Complexes, free: str, rho: Complexes) -> None:
        if (parts := _FREE.get(str(free).strip().lower())) is None:
            raise InputError(
                f"free is {free!r}. Give 'z' for a Z rotation of each qubit, or 'local' for any."
            )
        root = target[:, None] if target.ndim == 1 else density.square_root(target)
        self._parts, self._qubits, self.pure = parts, len(rho).bit_length() - 1, root.shape[1] == 1
        self.limits = (1 / len(rho) if len(parts) == 4 else 0.0), 1.0  # the mean over all rotations is 1 / d
        quaternions = np.zeros((_STARTS, self._qubits, 4))
        quaternions[1:, :, parts] = np.random.default_rng(0).normal(
            size=(_STARTS - 1, self._qubits, len(parts))
        )
        quaternions[0, :, 0] = 1
        quaternions /= np.linalg.norm(quaternions, axis=-1, keepdims=True)
        unitaries = np.asarray(np.tensordot(quaternions, _UNITS, 1), complex)
        overlaps = self._climb(rho[None], _rotated(root, unitaries), _ROUNDS, _SETTLED, unitaries)[0]
        vectors = _rotation_vectors(unitaries[np.argmax(overlaps > overlaps.max() - _TIE)])
        if not self.pure:
            vectors = self._polished(vectors, root, rho)
        self._root = _rotated(root, _unitaries(vectors))[0]
        self.angles = vectors[:, 2] if len(parts) == 2 else vectors
        self.target = self._root[:, 0] if target.ndim == 1 else self._root @ self._root.conj().T

    def values(self, matrices: Complexes) -> Reals:
        return self._near(matrices)[0]

    def gradient(self, matrix: Complexes) -> Complexes:
        root = self._near(matrix[None])[1][0]
        return np.asarray(root @ root.conj().T)

    def estimate(self, found: Unbiased) -> Estimate:
        """Return the interval of `Curved`, with its lower end checked by simulation at that end.

        Noise alone gives a coherence, which the rotations would count in full. That is worst for the states
        at the lower end, so the bias and the skew are taken again there (Chuang and Lai 2000).
        """
        first, path = super().estimate(found), found.matrix[None]
        for _ in range(_DESCENTS):  # along the likeliest error that lowers the figure
            slopes = found.slopes(self.gradient(path[-1]))
            error = np.tensordot(slopes, found.draws, 1) / np.sqrt(len(slopes) * slopes @ slopes + 1e-300)
            path = np.concatenate([path, path[-1] - np.multiply.outer(_STRIDES, error)])
        along = self.values(path)
        plain, supposed = along[0], path[along.argmin()]
        gradient = self.gradient(supposed)
        errors = self.values(found.around(supposed)) - density.overlap(gradient, supposed)
        variance, third = errors.var() + 1e-300, np.mean((errors - errors.mean()) ** 3)
        there = Corrected.of(plain - errors.mean(), found.linear(gradient), found.slopes(gradient), variance)
        # The first term of Cornish and Fisher's series is (z² - 1) / 6 = 0.47 of this. Few draws understate
        # it.
        skew = _SKEW * max(third / variance, 0)
        low = float(np.clip(min(there.centre, 1) - there.down - skew, self.limits[0], first.low))
        return Estimate(first.value, low, first.high)

    def _near(self, matrices: Complexes) -> tuple[Reals, Complexes]:
        roots = np.repeat(self._root[None], len(matrices), axis=0)
        if len(matrices) == 1:
            return self._climb(matrices, roots, _ROUNDS, _SETTLED)
        start = (roots.conj() * (matrices @ roots)).real.sum(axis=(1, 2))
        overlaps, roots = self._climb(matrices, roots, 1, 0)
        return self._climb(matrices, roots, _ROUNDS_OF_DRAWS, _SETTLED_DRAWS * np.mean(overlaps - start))

    def _climb(
        self,
        matrices: Complexes,
        roots: Complexes,
        rounds: int,
        gain: float,
        unitaries: Complexes | None = None,
    ) -> tuple[Reals, Complexes]:
        """Return the overlaps and the target's roots after the search, which also updates `unitaries`."""
        units, (count, size, rank) = _UNITS[self._parts], roots.shape
        overlaps = np.full(count, -np.inf)
        for _ in range(rounds):
            before = overlaps
            for qubit in range(self._qubits):
                moved = np.einsum("mab,klbr->klarm", units, roots.reshape(count, 2**qubit, 2, -1))
                images = (matrices @ moved.reshape(count, size, -1)).reshape(count, -1, len(units))
                moved = moved.reshape(images.shape)
                form = (moved.conj().mT @ images).real
                form[:, 0, 0] += 1e-13  # so that a rotation which changes nothing is not made
                values, vectors = np.linalg.eigh(form)
                overlaps, best = values[:, -1], vectors[..., -1]
                roots = (moved @ best[..., None]).reshape(count, size, rank)
                if unitaries is not None:
                    unitaries[:, qubit] = np.tensordot(best, units, 1) @ unitaries[:, qubit]
            if np.mean(overlaps - before) <= gain:
                break
        return overlaps, roots

    def _polished(self, vectors: Reals, root: Complexes, rho: Complexes) -> Reals:
        """Return the rotations of greatest fidelity, from those of greatest overlap."""
        from scipy.optimize import minimize

        free, left = np.isin([1, 2, 3], self._parts), density.square_root(rho).conj().T

        def placed(angles: Reals) -> Reals:
            return np.asarray(angles.reshape(self._qubits, -1) @ np.eye(3)[free])

        def loss(angles: Reals) -> float:
            return -float(np.linalg.svdvals(left @ _rotated(root, _unitaries(placed(angles)))[0]).sum())

        return placed(minimize(loss, vectors[:, free].ravel(), method="BFGS").x)


def _rotated(root: Complexes, unitaries: Complexes) -> Complexes:
    """Return U R for each product U of `unitaries[start, qubit]`."""
    roots = root[None]
    for qubit in range(unitaries.shape[1]):
        roots = unitaries[:, qubit, None] @ roots.reshape(len(roots), 2**qubit, 2, -1)
    return roots.reshape(-1, *root.shape)


def _unitaries(vectors: Reals) -> Complexes:
    """Return exp(-i θ·σ / 2) for each qubit's θ, as a stack of one product."""
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    quaternions = np.hstack([np.cos(angles / 2), vectors * np.sinc(angles / 2 / np.pi) / 2])
    return np.tensordot(quaternions, _UNITS, 1)[None]


def _rotation_vectors(unitaries: Complexes) -> Reals:
    """Invert `_unitaries`, with angles of at most π."""
    quaternions = np.tensordot(unitaries, _UNITS.conj(), ((1, 2), (1, 2))).real / 2
    quaternions *= np.where(quaternions[:, :1] < 0, -1, 1)
    half = np.arctan2(np.linalg.norm(quaternions[:, 1:], axis=1, keepdims=True), quaternions[:, :1])
    return np.asarray(2 * quaternions[:, 1:] / np.sinc(half / np.pi))
