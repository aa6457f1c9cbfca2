"""The lean model of a noisy chain, a pure state with a channel on each qubit, and the test of it.

    A[k] = K_k A,    K₀ = I

Free Kraus indices give a qubit about 12 D² more numbers at a bond of D, and this model 24. So where it is
right it is far more precise. It is wrong for noise between gates, which spreads an error over neighbours: it
then counts such an error about 1.15 times, though it has the better held-out likelihood.
`spread` tests for that.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.state.models.chain.likelihood import ChainLikelihood, with_white
from ketlearn.state.models.chain.shots import Blocks
from ketlearn.state.models.chain.tensors import PAULIS, Purification, depolarising, gaussian, unpadded

_PROBE = 1e-4  # the chance of an error with which a score is taken: linear, yet well above rounding
_FAINT = 5.0  # over the shots: the depolarising noise at which slopes are taken
_WEAK_SPOT = 10.0  # nats that the noise on one qubit must promise, if that on all promises none
_SHARES = np.geomspace(1e-4, 0.3, 45)  # of struck states, at which the likelihood is tried
_CLEAR, _END = 5.0, 2.0  # nats that noise must gain to be fitted, and that it may lose at its upper limit
_SMALLEST = 1e-9  # Schmidt weight that is divided by


@dataclass(frozen=True, eq=False)
class NoisyQubits:
    """A pure state, followed by noise on each qubit.

    Attributes:
        pure: The state before the noise, with the share of white noise.
        errors: K₁ to K₃ of each qubit, of shape (qubits, 3, 2, 2).
    """

    pure: Purification
    errors: Complexes

    @classmethod
    def depolarised(cls, pure: Purification, chance: float) -> Self:
        """Return a pure state with ρ → (1 - chance) ρ + chance I / 2 on every qubit."""
        operators = depolarising(chance)
        return cls(pure, np.tile(operators[1:] / operators[0, 0, 0], (pure.qubits, 1, 1, 1)))

    @cached_property
    def state(self) -> Purification:
        """The same, in canonical form."""
        return Purification.of(unpadded(dressed(self.pure.padded, self.errors), self.pure.bonds), self.white)

    @property
    def white(self) -> float:
        """The share of white noise."""
        return self.pure.white

    def seeded(self, chance: float, rng: np.random.Generator) -> Self:
        """Return the state with a little more noise, at random. An error of zero has no slope."""
        return replace(self, errors=self.errors + gaussian(rng, self.errors.shape) * (chance / 6) ** 0.5)


def dressed(pure: Complexes, errors: Complexes) -> Complexes:
    """Return the padded tensors of a pure state after the Kraus operators I and `errors`."""
    after = errors.reshape(len(pure), 1, -1, 2) @ pure[:, :, :, 0]
    return np.concatenate([pure, after.reshape(*pure.shape[:2], -1, 2, pure.shape[4]).swapaxes(2, 3)], axis=3)


def spread(model: NoisyQubits, blocks: Blocks) -> float:
    """Return the evidence that errors strike two neighbours at once, as a chi-squared of about 3 if none do.

    This is the score test of adding each of the nine products of two Pauli errors, at one rate all along the
    chain. No rate may be negative, and the noise on single qubits may shrink to make room.
    """
    from scipy.optimize import nnls

    tensors = dressed(model.pure.padded, model.errors)
    likelihood = ChainLikelihood(blocks, model.pure.bonds, pure=False)
    before, root = with_white(likelihood.logs(tensors), model.white), np.sqrt(blocks.weights).ravel()
    chance = max((abs(model.errors) ** 2).sum() / (2 * len(tensors)), _PROBE)
    scores = []
    for extra in (tensors[:, :, :, 1:] / chance**0.5, *_pair_errors(model.pure)):
        after = likelihood.logs(np.concatenate([tensors, _PROBE**0.5 * extra], axis=3))
        scores.append(root * np.expm1(with_white(after, model.white) - before).ravel())
    # In the factor of [scores, 1], the first row belongs to the single errors, and the last to what is left.
    factor = np.asarray(np.linalg.qr(np.array([*scores, root]).T, "r"))[1:-1]
    return float(factor[:, -1] @ factor[:, -1] - nnls(factor[:, :-1], factor[:, -1])[1] ** 2)


class Trace(NamedTuple):
    """What the shots say of noise on a pure fit.

    Attributes:
        noisy: Whether some kind of noise would clearly raise the likelihood.
        most: If not, the most -ln F that the likeliest kind can cost, at 97.5%.
    """

    noisy: bool
    most: float = math.inf


def trace_of_noise(pure: Purification, blocks: Blocks, bound: bool = False) -> Trace:
    """Try depolarising noise, any noise on one qubit, and then the likeliest one jump operator on all.

    The slope of the likelihood in the rate of a jump operator Σ c σ is a Hermitian form in c, which one
    gradient gives. Depolarising noise alone would miss the decay of a W state, whose shots show no flips.

    Args:
        pure: The fit.
        blocks: Its shots.
        bound: Whether `most` is needed even where no noise has a rising slope.
    """
    likelihood, tensors = ChainLikelihood(blocks, pure.bonds, pure=False), pure.padded
    errors = NoisyQubits.depolarised(pure, min(_FAINT / blocks.total, 0.01)).errors
    gradient = likelihood.slope(dressed(tensors, errors), pure.white).tensors[:, :, :, 1:]
    in_errors = np.einsum("jaskb,jatb->jkst", gradient, tensors[:, :, :, 0].conj(), optimize=True)
    forms = np.einsum("jlst,jkst->jlk", errors.conj(), in_errors) / 2  # dL / d ln(chance)
    slopes, jumps = np.linalg.eigh(forms.sum(axis=0))
    if not bound and (slopes.sum() > 0 or np.trace(forms, axis1=1, axis2=2).real.max() > _WEAK_SPOT):
        return Trace(True)
    if slopes[-1] < 0 and not bound:
        return Trace(False)
    jump = np.tile(np.tensordot(_PROBE**0.5 * jumps[:, -1], PAULIS[1:], 1), (pure.qubits, 1, 1, 1))
    struck = dressed(tensors, jump)
    before, after = (with_white(likelihood.logs(each), pure.white) for each in (tensors, struck))
    scores = np.expm1(np.minimum(after - before, 50)).ravel()
    cost = sum(1 - weights[0] for weights in Purification.of(unpadded(struck, pure.bonds)).kraus_weights)
    # To first order, noise mixes a share of struck states into the pure one.
    gains = np.array(
        [
            np.log1p(np.maximum(share / (cost + 1e-12) * scores, -0.99)) @ blocks.weights.ravel()
            for share in _SHARES
        ]
    )
    best = max(gains.max(), 0)
    return Trace(bool(best > _CLEAR), float(_SHARES[gains > best - _END].max(initial=0)))


def _pair_errors(pure: Purification) -> list[Complexes]:
    """Return each product of Pauli errors on neighbours, as two Kraus values of padded tensors.

    One qubit's tensor holds both errors. Its neighbour's is projected on the bond between them, as
    Σ A_t ⟨s|σ|t⟩ A_s†, so the bond need not grow.
    """
    tensors, weights = pure.padded[:, :, :, 0], np.zeros((pure.qubits, pure.bond))
    for row, schmidt in zip(weights, pure.schmidt, strict=True):
        row[: len(schmidt)] = schmidt
    struck = np.einsum("pst,jatb->pjasb", PAULIS[1:], tensors)
    of_right, of_left = np.zeros((2, 3, pure.qubits, pure.bond, pure.bond), complex)
    of_right[:, :-1] = np.einsum("pjasb,jcsb->pjac", struck, tensors.conj())[:, 1:]
    of_left[:, 1:] = np.einsum("jasb,pjasd->pjbd", weights[..., None, None] * tensors.conj(), struck)[:, :-1]
    of_left /= np.maximum(weights, _SMALLEST)[..., None]
    return [
        np.stack(
            [struck[p] @ of_right[q][:, None], np.einsum("jca,jasb->jcsb", of_left[p], struck[q])], axis=3
        )
        for p, q in product(range(3), repeat=2)
    ]
