"""Promising ways to add gates to a candidate."""

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.kernels import environments
from ketlearn.loader.grow.starts import ONE, J, X, Z
from ketlearn.loader.grow.wiring import Wiring

_PAULIS = np.array([[np.kron(a, b) for b in (ONE, Z, X)] for a in (ONE, Z, X)]).reshape(9, 16)
_GENERATORS = np.array([np.kron(Z, J), np.kron(X, J), np.kron(J, Z), np.kron(J, X)]).reshape(4, 16)
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_STARTS = np.array(
    [np.ones_like(_ANGLES), -np.cos(_ANGLES), np.sin(_ANGLES)]
)  # their Bloch vectors, after a 1


class Insertions:
    """Every place in a candidate that can take a gate, with what a gate there would do to first order."""

    def __init__(self, candidate: Candidate, roots: Reals, wiring: Wiring) -> None:
        edges = np.argwhere(np.triu(wiring))
        # Between two gates that touch neither of its qubits, a gate's place makes no difference.
        touches = (candidate.pairs[:, None, :, None] == edges[None, :, None, :]).any(axis=(2, 3))
        steps, which = np.vstack([np.ones(len(edges), bool), touches]).nonzero()
        self.candidate, self.sites = candidate, np.column_stack([steps, edges[which]])
        found = np.zeros((len(steps), 4, 4))
        environments(candidate.qubits, candidate.pairs, candidate.angles, roots, self.sites, found)
        self._found = found.reshape(-1, 16)

    def singles(self, count: int, rng: np.random.Generator, spread: float) -> list[Candidate]:
        """Return candidates with one more CZ, in the basis in which it does the most good or the least harm.

        In any basis, CZ is 1 - 2 P (x) Q for projectors P and Q, so the overlap is bilinear in their Bloch
        vectors, and each has a closed form given the other.
        """
        form = (self._found @ _PAULIS.T).reshape(-1, 3, 3)
        cost, blochs = np.empty(0), np.tile(_STARTS, (2, len(form), 1, 1))
        for side in (1, 0, 1, 0):
            one, z, x = ((form.mT if side else form) @ blochs[1 - side]).transpose(1, 0, 2)
            length = np.sqrt(z * z + x * x) + 1e-300
            blochs[side, :, 1], blochs[side, :, 2], cost = -z / length, -x / length, one - length
        _, z, x = blochs[:, np.arange(len(form)), :, cost.argmin(axis=1)].transpose(2, 0, 1)
        return self._candidates(_some(cost.min(axis=1), count, rng, spread), 1, np.arctan2(x, -z))

    def doubles(self, count: int, rng: np.random.Generator, spread: float) -> list[Candidate]:
        """Return candidates with two CZ that cancel, in the basis where an RY between gains most."""
        slopes = self._found @ _GENERATORS.T
        rotations = np.arctan2(-slopes[:, 1::2], slopes[:, ::2])
        return self._candidates(_some(-(slopes**2).sum(axis=1), count, rng, spread), 2, rotations)

    def _candidates(self, chosen: Integers, copies: int, rotations: Reals) -> list[Candidate]:
        sites = zip(self.sites[chosen].tolist(), rotations[chosen].tolist(), strict=True)
        return [self.candidate.inserted(step, a, b, copies, angles) for (step, a, b), angles in sites]


def _some(costs: Reals, count: int, rng: np.random.Generator, spread: float) -> Integers:
    """Return so many places, favouring the cheapest. First order misleads, so `spread` lets others in."""
    ranks = np.log(np.arange(1, len(costs) + 1)) + spread * rng.normal(size=len(costs))
    return np.argsort(costs, kind="stable")[np.argsort(ranks)[:count]]
