"""Some sites of a larger system: the partial trace, its adjoint, and the partial transpose."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError


@dataclass(frozen=True)
class Subsystem:
    """Some `sites`, in the order given, of a system whose sites have the dimensions `whole`."""

    whole: tuple[int, ...]
    sites: tuple[int, ...]

    @classmethod
    def checked(cls, whole: tuple[int, ...], sites: Iterable[int] | int) -> Self:
        """Take the sites as a user gave them.

        Args:
            whole: The dimension of every site.
            sites: One or more distinct places, from 0 at the left.

        Returns:
            The subsystem.

        Raises:
            InputError: If a site is not there, or is named twice.
        """
        listed = list(sites) if isinstance(sites, Iterable) else [sites]
        known = all(
            isinstance(s, Integral) and not isinstance(s, bool) and s in range(len(whole)) for s in listed
        )
        if not (listed and known and len(set(listed)) == len(listed)):
            raise InputError(
                f"{sites!r} does not name qubits of this state. Give a list of numbers from 0, the leftmost, "
                f"to {len(whole) - 1}, each at most once."
            )
        return cls(whole, tuple(map(int, listed)))

    @property
    def dims(self) -> tuple[int, ...]:
        """The dimension of each of its sites."""
        return tuple(self.whole[site] for site in self.sites)

    @property
    def others(self) -> tuple[int, ...]:
        """The other sites, from left to right."""
        return tuple(site for site in range(len(self.whole)) if site not in self.sites)

    @property
    def is_whole(self) -> bool:
        """Whether it is every site, in order."""
        return self.sites == tuple(range(len(self.whole)))

    def within(self, outer: "Subsystem") -> "Subsystem":
        """Return these sites as a part of the system that `outer`, their own whole, was taken from."""
        return Subsystem(outer.whole, tuple(outer.sites[site] for site in self.sites))

    def trace(self, matrices: Complexes) -> Complexes:
        """Return the partial trace over the other sites, of a matrix or of each in a stack."""
        if self.is_whole:
            return matrices
        stack, size, rest = matrices.shape[:-2], math.prod(self.dims), self._rest
        ordered = _reordered(matrices, self.whole, [*self.sites, *self.others])
        return np.ascontiguousarray(ordered.reshape(*stack, size, rest, size, rest).trace(0, -3, -1))

    def embed(self, observable: Complexes) -> Complexes:
        """Return O ⊗ I on the whole system, for which tr((O ⊗ I) ρ) = tr(O `trace`(ρ))."""
        order = [*self.sites, *self.others]
        dims = tuple(self.whole[site] for site in order)
        return _reordered(
            np.asarray(np.kron(observable, np.eye(self._rest))), dims, np.argsort(order).tolist()
        )

    def transpose(self, matrices: Complexes) -> Complexes:
        """Return the partial transpose on these sites, of a matrix or of each in a stack."""
        count = len(self.whole)
        axes = np.arange(1, 2 * count + 1).reshape(2, count)
        axes[:, self.sites] = axes[::-1, self.sites]
        return matrices.reshape(-1, *2 * self.whole).transpose(0, *axes.ravel()).reshape(matrices.shape)

    @property
    def _rest(self) -> int:
        return math.prod(self.whole) // math.prod(self.dims)


def _reordered(matrices: Complexes, dims: tuple[int, ...], order: list[int]) -> Complexes:
    axes = [1 + site + side for side in (0, len(dims)) for site in order]
    return np.ascontiguousarray(matrices.reshape(-1, *2 * dims).transpose(0, *axes).reshape(matrices.shape))
