"""Locally purified states: a list of tensors A[left, spin, kraus, right], one for each qubit.

    ρ = Σ_k |ψ_k⟩⟨ψ_k|,    ⟨s|ψ_k⟩ = A₁[s₁, k₁] A₂[s₂, k₂] ⋯ Aₙ[sₙ, kₙ]

It is positive whatever the tensors hold, and pure when every Kraus index has one value (Verstraete et al.
2004). The canonical form has trace one, and Σ A A† = I on every left bond. Its bonds are in their Schmidt
bases, and all indices run from the largest weight down.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ketlearn.core.arrays import Complexes, Reals

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_ROUNDING = 1e-13  # a weight below this is not there


@dataclass(frozen=True, eq=False)
class Purification:
    """A state in canonical form, with a share of white noise: (1 - white) ρ + white I / 2ⁿ.

    Attributes:
        tensors: A[left, spin, kraus, right] for each qubit.
        schmidt: The squared Schmidt values on the left bond of each qubit.
        white: The share of white noise, which is what garbage shots look like.
    """

    tensors: list[Complexes]
    schmidt: list[Reals]
    white: float = 0.0

    @classmethod
    def of(
        cls,
        tensors: list[Complexes],
        white: float = 0.0,
        *,
        bond: int | None = None,
        kraus: int | None = None,
        least: float = _ROUNDING,
        least_kraus: float = _ROUNDING,
    ) -> Self:
        """Bring tensors to canonical form, and keep at most `bond` and `kraus` values of each index.

        Schmidt weights under `least`, and Kraus weights under `least_kraus`, are dropped too.
        """
        tensors, schmidt = list(tensors), [np.ones(1)] * len(tensors)
        for j in range(len(tensors) - 1):
            tensor, after = tensors[j : j + 2]
            q, r = np.linalg.qr(tensor.reshape(-1, tensor.shape[3]))
            tensors[j] = q.reshape(*tensor.shape[:3], -1)
            tensors[j + 1] = (r / np.linalg.norm(r) @ after.reshape(len(after), -1)).reshape(
                -1, *after.shape[1:]
            )
        for j in reversed(range(len(tensors))):
            centre = _heaviest_kraus(tensors[j], kraus, least_kraus)
            u, values, v = np.linalg.svd(centre.reshape(len(centre), -1), full_matrices=False)
            weights = values**2 / (values @ values)
            kept = max(int(np.count_nonzero(weights[:bond] > least)), 1)
            tensors[j], schmidt[j] = v[:kept].reshape(kept, *centre.shape[1:]), weights[:kept]
            if j:
                tensors[j - 1] = tensors[j - 1] @ (u[:, :kept] * np.sqrt(weights[:kept]))
        return cls(tensors, schmidt, white)

    @property
    def qubits(self) -> int:
        """The length of the chain."""
        return len(self.tensors)

    @property
    def bond(self) -> int:
        """The largest bond dimension."""
        return max(len(tensor) for tensor in self.tensors)

    @property
    def kraus(self) -> int:
        """The largest Kraus dimension."""
        return max(int(tensor.shape[2]) for tensor in self.tensors)

    @cached_property
    def padded(self) -> Complexes:
        """The tensors in one array (qubits, bond, 2, kraus, bond), filled out with zeros."""
        array = np.zeros((self.qubits, self.bond, 2, self.kraus, self.bond), complex)
        for whole, tensor in zip(array, self.tensors, strict=True):
            whole[: len(tensor), :, : tensor.shape[2], : tensor.shape[3]] = tensor
        return array

    @property
    def bonds(self) -> list[int]:
        """The dimension of every bond, with the two ends."""
        return [*(len(tensor) for tensor in self.tensors), 1]

    @cached_property
    def kraus_weights(self) -> list[Reals]:
        """The probability of each value of each qubit's Kraus index."""
        pairs = zip(self.schmidt, self.tensors, strict=True)
        return [schmidt @ (abs(tensor) ** 2).sum(axis=(1, 3)) for schmidt, tensor in pairs]

    def truncated(self, **limits: Any) -> Self:
        """Return the state with smaller indices, under the limits that `of` takes."""
        return self.of(self.of(self.tensors, **limits).tensors, self.white)  # the first leaves stale weights

    def widened(self, bond: int, kraus: int, weight: float, rng: np.random.Generator) -> Self:
        """Return the state with larger indices, whose new values are random and share about `weight`.

        The likelihood has no slope in a value of no weight, so a fit could never use one.
        """
        tensors, last, bonds, kraus = [], self.qubits - 1, self.bonds, max(kraus, self.kraus)
        for j, old in enumerate(self.tensors):
            left, right = (max(bond if 0 < cut <= last else 1, bonds[cut]) for cut in (j, j + 1))
            new = gaussian(rng, (left, 2, kraus, right)) * (weight / (2 * kraus * right)) ** 0.5
            new[len(old) :, :, 0] /= weight**0.5 / kraus**0.5
            new[: len(old), :, : old.shape[2], : old.shape[3]] = old
            tensors.append(new)
        return self.of(tensors, self.white)

    def whole(self) -> Self:
        """Return the same state with its white noise inside the tensors, on one more value of each bond."""
        if not self.white:
            return self
        tensors = []
        for j, tensor in enumerate(self.tensors):
            left, _, kraus, right = tensor.shape
            both = np.zeros((left + 1, 2, kraus + 2, right + 1), complex)
            both[:left, :, :kraus, :right], both[left, :, kraus:, right] = tensor, np.eye(2) / 2**0.5
            tensors.append(both if j else np.tensordot(np.sqrt([[1 - self.white, self.white]]), both, 1))
        return self.of([*tensors[:-1], tensors[-1].sum(axis=3, keepdims=True)])


def gaussian(rng: np.random.Generator, shape: tuple[int, ...]) -> Complexes:
    """Return complex normal numbers of unit variance."""
    return rng.normal(scale=0.5**0.5, size=(*shape, 2)).view(complex)[..., 0]


def depolarising(chance: float) -> Complexes:
    """Return the Kraus operators of ρ → (1 - chance) ρ + chance I / 2, of shape (4, 2, 2)."""
    return np.asarray(PAULIS * np.sqrt([1 - 3 * chance / 4, *[chance / 4] * 3])[:, None, None])


def apply(tensor: Complexes, operators: Complexes) -> Complexes:
    """Return a qubit's tensor after the channel with these Kraus operators, of shape (k, 2, 2)."""
    after = np.einsum("mst,atkb->asmkb", operators, tensor)
    return np.asarray(after.reshape(len(tensor), 2, -1, tensor.shape[3]))


def unpadded(array: Complexes, bonds: list[int]) -> list[Complexes]:
    """Return the tensors of an array like `Purification.padded`."""
    return [tensor[:left, :, :, :right] for tensor, left, right in zip(array, bonds, bonds[1:], strict=False)]


def _heaviest_kraus(centre: Complexes, most: int | None, least: float) -> Complexes:
    """Turn the Kraus index of the centre of a canonical form to its eigenbasis, and drop the light values."""
    if centre.shape[2] == 1:
        return centre
    _, values, v = np.linalg.svd(np.moveaxis(centre, 2, 0).reshape(centre.shape[2], -1), full_matrices=False)
    kept = max(int(np.count_nonzero(values[:most] ** 2 > least * (values @ values))), 1)
    return np.asarray(np.moveaxis((values[:kept, None] * v[:kept]).reshape(kept, len(centre), 2, -1), 0, 2))
