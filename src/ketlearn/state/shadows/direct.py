"""Direct fidelity estimation, for a stabiliser target on any number of qubits (Flammia and Liu 2011).

The fidelity is the mean of the target's 2ⁿ stabilisers g. One is drawn, and measured with Z in the place of
each I. That basis b measures a whole coset of them, a share P_b of the group, so

    F = 2⁻ⁿ Σ_g ⟨g⟩ = Σ_b P_b y_b

where y_b is the mean of ⟨g⟩ over the coset. For a GHZ state, Z on every qubit has P = 1/2 and gives the
population, and the other bases give the coherence.

After t draws, basis b has come up with chance π_b = 1 − exp(−t P_b). The estimate is Σ w_b y_b over the
distinct bases, with w_b = P_b / π_b (Horvitz and Thompson 1952), and with the t that makes Σ w = 1. So the
shots need no record of the draw. With v_b the noise of y_b, the variance is

    Σ w_b² (1 − π_b) (y_b − ȳ)² + Σ w_b² π_b v_b

The first sum is the luck of the draw. It vanishes once every basis has been measured, and no term grows with
the qubits.
"""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, exprel

from ketlearn.core import progress
from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.checks import generator
from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import to_digits
from ketlearn.state.shadows.bases import ShotsByBasis, distinct_rows
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.groups import Bits, Coset, StabiliserGroup, group_of, no_stabiliser_state
from ketlearn.state.shadows.intervals import PHANTOMS, over_bases, reaches
from ketlearn.state.vocabulary import QubitNames

MAX_FIDELITY_BASES = 10**5

_FEWEST_BASES = 20
_FEWEST_DRAWS = 12  # the least t from which bases may stand for those that were not drawn
_LEVEL = 1e-4  # of each test that the bases were drawn evenly
_MISSED = 6.0  # t P, past which the likeliest basis would have come up
_LOG2_SAMPLED = 8  # of the stabilisers of a coset that are corrected for readout, where it has more
_ENTRIES_AT_ONCE = 2**20


class _Draw(NamedTuple):
    """The bases that measure a coset, by their numbers, with w and π of each."""

    cosets: dict[int, Coset]
    weights: Reals
    inclusion: Reals


def fidelity_bases(
    target: Any, qubits: int | Iterable[Hashable], number: int = 100, *, seed: int | None = 0
) -> list[str]:
    """Return the bases of direct fidelity estimation for a stabiliser state (Flammia and Liu 2011).

    Each measures a stabiliser g that was drawn evenly from the target's group, whose mean is the fidelity:

        F = 2⁻ⁿ Σ_g ⟨g⟩

    Run each with the same shots, and give the results to `Shadow.fidelity`. The standard deviation is at most
    about 1 / √number on any number of qubits, and far less with many shots of a good state.

    Args:
        target: "ghz" or "cluster"; a `graph_state`; generators such as `["XX", "-ZZ"]`; or a circuit of
            Clifford gates, of Qiskit, PennyLane or Stim.
        qubits: How many, or the number or wire of each from left to right.
        number: How many bases, from 20 on. One that measures much of the group comes up many times: keep
            its repeats, and keep the order, so that a drift averages out.
        seed: Of the draw.

    Returns:
        Labels such as "XYYX".

    Raises:
        InputError: If the target is no stabiliser state on these qubits, or a number is out of range.

    >>> sorted(set(fidelity_bases("ghz", 3)))
    ['XXX', 'XYY', 'YXY', 'YYX', 'ZZZ']
    """
    if not isinstance(number, Integral) or not _FEWEST_BASES <= number <= MAX_FIDELITY_BASES:
        raise InputError(
            f"number is {shown(number)}. Give from {_FEWEST_BASES} to {MAX_FIDELITY_BASES:,} bases."
        )
    if (group := group_of(target, names_of(qubits))) is None:
        raise no_stabiliser_state()
    rng = generator(seed)
    while True:  # the rare draw that would be taken for a choice is made again
        axes = group.draw(rng, int(number))
        if _as_drawn(group, axes[distinct_rows(axes)[0]]):
            return [row.tobytes().decode() for row in axes + ord("X")]


def names_of(qubits: Any) -> QubitNames:
    """Return the names of some qubits, or of that many."""
    if isinstance(qubits, Integral) and 0 < int(qubits) <= 10**6:
        return QubitNames(int(qubits))
    if isinstance(qubits, str) or not isinstance(qubits, Iterable) or not (names := list(qubits)):
        raise InputError(f"qubits is {shown(qubits)}. Give their number, or list them from left to right.")
    return QubitNames(len(names), names)


def fidelity(visits: ShotsByBasis, group: StabiliserGroup, flips: Flips) -> Estimate | None:
    """Return the fidelity, or None if the bases do not look drawn for this target.

    Args:
        visits: Shots in Pauli bases. A basis may be listed once for each time that it was set. Its noise v
            is then the scatter of those visits, if that is more than its shots explain.
        group: The target's.
        flips: The readout errors.
    """
    first, basis_of = distinct_rows(visits.settings)
    if (draw := _as_drawn(group, visits.settings[first])) is None:
        return None
    weights, inclusion = np.zeros((2, len(first)))
    weights[list(draw.cosets)], inclusion[list(draw.cosets)] = draw.weights, draw.inclusion
    basis, count = basis_of[visits.basis], visits.count
    shots, rows = np.bincount(basis, count), np.split(basis.argsort(), np.bincount(basis).cumsum()[:-1])
    values, slopes, sampling = np.zeros(len(basis)), np.zeros((2, group.qubits)), 0.0
    rng = np.random.default_rng(0)
    for number, coset in progress.steps(list(draw.cosets.items())):
        own = rows[number]
        if flips.perfect:
            ones = visits.bits[own].astype(np.float32) @ coset.supports.T
            wrong = ones.astype(np.int32) & 1 != coset.parities
            values[own] = np.where(wrong[:, 0], -1, 1) * ~wrong[:, 1:].any(axis=1)
        else:
            values[own], slope, spread = _corrected(coset, visits.bits[own], count[own], flips, rng)
            slopes += weights[number] * slope
            sampling += weights[number] ** 2 * spread
    means = np.bincount(basis, count * values) / shots
    value = float(weights @ means)
    by_draw = _luck(weights**2 * (1 - inclusion), means, value)
    # One shot shows no spread. Its distance from the whole stands for it.
    errors = np.where(shots[basis] > 1, values - means[basis], values - value)
    scales = weights * np.sqrt(inclusion) / shots
    by_shot = errors * (scales * np.sqrt(shots / np.maximum(shots - 1, 1)))[basis]
    by_visit = _jitter(visits, basis_of, errors, scales)
    noise = float(max(count @ by_shot**2, by_visit @ by_visit))
    variance = float(by_draw @ by_draw) + noise + sampling + flips.variance(*slopes)
    influence = np.append(by_draw, by_visit * (by_visit @ by_visit >= noise))
    # A few wrong shots may have been missed, or a few right ones.
    rare, inside = PHANTOMS * (weights / (shots + PHANTOMS * weights)).max(), min(max(value, 0), 1)
    down, up = reaches(variance, float(count @ by_shot**3))
    least = max(down, rare * (1 + inside)), max(up, rare * (1 - inside))
    return over_bases(value, influence, (0, 1), variance=variance, least=least)


def _luck(factors: Reals, means: Reals, whole: float) -> Reals:
    """Return an influence for each basis, whose squares add up to Σ factors (y − ȳ)², without bias."""
    shares = factors / max(factors.sum(), 1e-300)
    alone = shares > 1 - 1e-9  # it shows no spread, so it is compared with all the others
    return np.sqrt(factors / np.where(alone, 1, 1 - shares)) * (
        means - np.where(alone, whole, shares @ means)
    )


def _jitter(visits: ShotsByBasis, basis_of: Integers, errors: Reals, scales: Reals) -> Reals:
    """Return an influence for each visit, from how the visits of one basis scatter about its mean.

    A basis that was visited once gets the noise of its shots, and the excess that the others show.
    """
    scale, shares = scales[basis_of], visits.shots / np.bincount(basis_of, visits.shots)[basis_of]
    again, own = shares < 1, np.bincount(visits.basis, visits.count * errors**2)
    squares = np.bincount(visits.basis, visits.count * errors) ** 2 / np.where(again, 1 - shares, 1)
    # Each basis has an equal say: the one that is visited most, all along Z, sees no jitter of a phase.
    excesses = ((squares - own) / visits.shots**2 / np.bincount(basis_of)[basis_of])[again]
    excess = max(excesses.sum(), 0) / max(len(np.unique(basis_of[again])), 1)
    signs = np.where(again, np.sign(np.bincount(visits.basis, visits.count * errors)), (-1) ** basis_of)
    return np.asarray(signs * scale * np.sqrt(np.where(again, squares, own + excess * visits.shots**2)))


def _as_drawn(group: StabiliserGroup, bases: Bits) -> _Draw | None:
    """Weigh distinct bases, if those that measure a coset could be an even draw from the group.

    Chosen bases, such as those of the generators, would give a fidelity that is far too high. The test is of
    the group's n independent bits, as signs s: each Σ w s has mean zero, and a variance of at most
    Σ w² (1 − π).
    """
    from scipy.optimize import brentq

    if not (cosets := {b: coset for b, coset in enumerate(map(group.coset, bases)) if coset is not None}):
        return None
    chances = 2.0 ** (np.array([len(coset.parities) - 1 for coset in cosets.values()]) - group.qubits)
    if chances.sum() > 1 - 1e-12:
        return _Draw(cosets, chances, np.ones(len(chances)))

    def weights_after(draws: float) -> Reals:
        return np.asarray(1 / (draws * exprel(-draws * chances)))

    draws = brentq(lambda t: weights_after(t).sum() - 1, 0.5, 2 * len(chances) / (1 - chances.sum()))
    weights, inclusion, axes = weights_after(draws), -np.expm1(-draws * chances), bases[list(cosets)]
    if draws < _FEWEST_DRAWS or (draws * 0.5**group.rank > _MISSED and not (axes == 2).all(axis=1).any()):
        return None
    # A bit that a check flips is as often one sign as the other, within the coset.
    fixed = np.array([~coset.supports[1:].any(axis=0) for coset in cosets.values()])
    z = np.where(axes < 2, axes, np.array([coset.supports[0] for coset in cosets.values()]))
    signs = np.hstack([np.where(axes < 2, -1, 1), np.where(z, -1, 1) * fixed])[:, group.pivots]
    scores = (weights @ signs) ** 2 / max(weights**2 @ (1 - inclusion), 1e-300)
    uneven = min(chdtrc(len(scores), scores.sum()), len(scores) * chdtrc(1, scores.max())) < _LEVEL
    return None if uneven else _Draw(cosets, weights, inclusion)


def _corrected(
    coset: Coset, bits: Bits, count: Reals, flips: Flips, rng: np.random.Generator
) -> tuple[Reals, Reals, float]:
    """Return each row's mean over a coset of ± Π_q x_q, for the scores x of `Flips`.

    Returns:
        Those; `whole` and `rest` of `Flips.variance` for their mean; and the variance from taking only a
        sample of a large coset.
    """
    checks, qubits = len(coset.parities) - 1, bits.shape[1]
    sampled = checks > _LOG2_SAMPLED
    size = int(np.clip(count.sum(), 2**_LOG2_SAMPLED, 2**12)) if sampled else 2**checks
    factors = rng.integers(2, size=(size, checks)) if sampled else to_digits(np.arange(size), 2, checks)
    chosen = np.insert(factors, 0, 1, axis=1).astype(np.float32)
    supports, parities = chosen @ coset.supports % 2, chosen @ coset.parities
    values, means, rest = np.empty(len(bits)), np.zeros(size), np.zeros(qubits)
    shares, step = count / count.sum(), max(_ENTRIES_AT_ONCE // size, 1)
    for start in range(0, len(bits), step):
        rows = slice(start, start + step)
        scores = flips.scores[np.arange(qubits), bits[rows]]
        odd = ((scores < 0) @ supports.T + parities).astype(np.int32) & 1
        products = np.exp(np.log(np.abs(scores).clip(1e-30)).astype(np.float32) @ supports.T) * (1 - 2 * odd)
        values[rows], means = products.mean(axis=1), means + shares[rows] @ products
        if flips.calibrated:
            rest += shares[rows] @ (products @ supports / scores)
    return values, np.array([means @ supports, rest]) / size, float(means.var() / size) * sampled
