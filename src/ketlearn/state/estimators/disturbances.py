"""The ways in which a restless apparatus moves the counts.

Under a disturbance of strength s, count k moves by √s Σ_j D_jk ξ_j[g_jk] + s B_k. Each term j has a table D_j
of slopes, and gives each count a group g_j. The counts of one group share one standard normal number ξ.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.operators import operator_basis
from ketlearn.state.estimators.likelihood import Likelihood

# Past these, the tables of slopes cost more than the fit, and only a scatter of no pattern is tried.
_MOST_DIMENSION, _MOST_GENERATORS, _MOST_OUTCOMES = 2**7, 48, 2**19
# The strengths past which the prior falls: rates that scatter by a tenth, and axes off by a tenth of a
# radian.
_TENTH, _ANY = 0.01, 1e12
_UNUSUAL = 0.1  # the prior of a scatter with no physical pattern, and of a bad setting, beside the others
_MOST_CROSSED = 4  # qubits, whose every pair is tried for crosstalk
_WAVES = 16  # the slowest cosines, which make up a rate that wanders


@dataclass(frozen=True, eq=False)
class Disturbance:
    """One way to move the counts. Tables have the shape of the counts."""

    cause: str
    slopes: Reals  # D[term, ...]
    groups: Integers | None = None  # g[term, ...], which may broadcast. Without it, each count stands alone
    plausible: float = _ANY  # the strength past which it becomes unlikely
    shift: Reals | None = None  # B
    prior: float = 1.0  # beside the others
    local: bool = True  # whether each group lies within one setting
    place: int | None = None  # of the one setting that it moves

    def variance(self, weights: Reals) -> float:
        """Return the variance of weights · counts at unit strength."""
        return sum(_squared_sums(weights * slope, group) for slope, group in self._terms())

    def bias(self, weights: Reals) -> tuple[float, float]:
        """Return the mean and the variance of the second-order term in weights · counts, at unit strength.

        Each group's part is a square of two normal numbers, which strays by as much as its mean.
        """
        if self.shift is None:
            return 0.0, 0.0
        parts = weights * self.shift
        return float(parts.sum()), _squared_sums(parts, next(self._terms())[1])

    @cached_property
    def diagonal(self) -> Reals:
        """The variance of each count at unit strength."""
        return np.asarray(np.square(self.slopes).sum(axis=0))

    @property
    def draws(self) -> int:
        """How many independent numbers it takes."""
        return sum(
            int(np.count_nonzero(slope)) if group is None else int(group.max()) + 1
            for slope, group in self._terms()
        )

    def patterns(self) -> Reals:
        """Return how each of those numbers moves the counts, as [draw, ...]."""
        stacks = []
        for slope, group in self._terms():
            labels = np.arange(slope.size).reshape(slope.shape) if group is None else group
            stacks.append(np.equal.outer(np.unique(labels[slope != 0]), labels) * slope)
        return np.concatenate(stacks)

    def sample(self, rng: np.random.Generator) -> Reals:
        """Return one move of the counts at unit strength, with random signs in place of normal numbers."""
        signs = 2 * rng.integers(2, size=(len(self.slopes), self.slopes[0].size), dtype=np.int8) - 1
        moves = (
            slope * (own.reshape(slope.shape) if group is None else own[group])
            for (slope, group), own in zip(self._terms(), signs, strict=True)
        )
        return np.asarray(sum(moves))

    def _terms(self) -> Iterator[tuple[Reals, Integers | None]]:
        groups = None if self.groups is None else np.broadcast_to(self.groups, self.slopes.shape)
        return ((slope, None if groups is None else groups[term]) for term, slope in enumerate(self.slopes))


def _squared_sums(table: Reals, group: Integers | None) -> float:
    sums = table.ravel() if group is None else np.bincount(group.ravel(), table.ravel())
    return float(sums @ sums)


class Faults:
    """The disturbances that could have acted on some counts, near an estimate X."""

    def __init__(self, likelihood: Likelihood, matrix: Complexes, means: Reals) -> None:
        self._likelihood, self._matrix, self._means = likelihood, matrix, means
        self._dims, self._qubits = likelihood.measurement.dims, likelihood.measurement.bits
        few = sum(d * d - 1 for d in self._dims) <= _MOST_GENERATORS
        self.small = few and len(matrix) <= _MOST_DIMENSION and means.size <= _MOST_OUTCOMES
        if means.ndim == 1 and set(self._dims) == {2}:  # projectors may be listed basis by basis
            self._qubits = len(self._dims)

    def disturbances(self) -> Iterator[Disturbance]:
        """Yield each that these counts allow, but for a single bad setting."""
        likelihood = self._likelihood
        yield Disturbance("scatter", np.sqrt(self._means)[None], prior=_UNUSUAL)
        if not self.small:
            return
        signal, blur = likelihood.signal(self._matrix), self.blurs.sum(axis=0)
        together = np.zeros(1, np.int64)
        # The outcomes of a basis may have been watched at once, or, with projectors, one at a time.
        for group in [None] * (not likelihood.fixed_totals) + self._bases():
            if not likelihood.fixed_totals:
                yield Disturbance("flicker", signal[None], group, _TENTH)
            yield Disturbance("misalignment", self.turns, group, _TENTH, blur)
        if not likelihood.fixed_totals:
            groups = self._analysers()[[site for site, *_ in self.generators]]
            yield Disturbance("analysers", self.turns, groups, _TENTH, blur, local=False)
        if self._bases() and self._qubits:
            yield Disturbance("detectors", signal * (self._bits - 0.5), together, 10 * _TENTH, local=False)
        if likelihood.fixed_totals and 1 < self._qubits <= _MOST_CROSSED:
            yield Disturbance("crosstalk", self._crossed(signal), together, _TENTH / 4, local=False)
        if (times := self._times) is None:
            return
        yield Disturbance("drift", self.turns * (times - 0.5), together, 12 * _TENTH, local=False)
        if not likelihood.fixed_totals:  # a random walk has amplitudes that fall as 1 / frequency
            waves = np.array([signal * np.cos(np.pi * k * times) / k for k in range(1, _WAVES + 1)])
            yield Disturbance("wander", waves, together, _TENTH, local=False)

    def ramp(self) -> Disturbance | None:
        """Return a rate that changes steadily through a sweep. Its strength is that change squared."""
        if self._times is None:
            return None
        slopes = self._likelihood.signal(self._matrix) * (self._times - 0.5)
        return Disturbance("wander", slopes[None], np.zeros(1, np.int64), local=False)

    @cached_property
    def _times(self) -> Reals | None:
        """When each setting was measured, from 0 to 1: at even steps, in the order of the list."""
        counts = self._likelihood.counts
        order = counts.order if self._means.ndim == 2 else np.arange(len(self._means))
        if order is None:
            return None
        ranks = np.unique(order, return_inverse=True)[1].reshape(order.shape)
        return np.asarray((ranks + 0.5) / (ranks.max() + 1))

    def bad_setting(self, place: int) -> Disturbance:
        """Return the disturbance of one basis of shots, or of one projector, by any amount."""
        likelihood = self._likelihood
        slopes = np.zeros(self._means.shape)
        rates = np.broadcast_to(likelihood.rates, slopes.shape)
        by_setting = (len(slopes), -1) if likelihood.fixed_totals else (-1, 1)
        slopes.reshape(by_setting)[place] = rates.reshape(by_setting)[place] / likelihood.dimension
        settings = len(slopes.reshape(by_setting))
        return Disturbance("setting", slopes[None], plausible=10.0, prior=_UNUSUAL / settings, place=place)

    @cached_property
    def generators(self) -> list[tuple[int, str, Complexes]]:
        """The site, the name and the matrix σ of each local rotation exp(-iθσ/2): X, Y and Z for a qubit."""
        found = []
        for site, d in enumerate(self._dims):
            basis = operator_basis((d,))
            found += [(site, basis.label(k), basis.matrices[k] * math.sqrt(2 / d)) for k in range(1, d * d)]
        return sorted(found, key=lambda generator: generator[:2])

    @cached_property
    def turns(self) -> Reals:
        """The slope of the counts in each of those angles, from -i [σ, X] / 2, as [generator, ...]."""
        lefts = (self._left(sigma, site, self._matrix) for site, _, sigma in self.generators)
        return np.array([self._counts_of(0.5j * (left.conj().T - left)) for left in lefts])

    @cached_property
    def blurs(self) -> Reals:
        """The mean change of the counts when each angle has unit variance, from -[σ, [σ, X]] / 8."""
        blurs = []
        for site, _, sigma in self.generators:
            left = self._left(sigma, site, self._matrix)
            twice = self._left(sigma, site, left - left.conj().T)
            blurs.append(self._counts_of((twice + twice.conj().T) / -8))
        return np.array(blurs)

    @property
    def _bits(self) -> Integers:
        """The outcome of each qubit in each count of whole bases, as [qubit, ...]."""
        outcomes = np.arange(self._means.size).reshape(self._means.shape)
        return np.array([outcomes >> shift & 1 for shift in reversed(range(self._qubits))])

    def _crossed(self, signal: Reals) -> Reals:
        """Return the slope for each chance that a qubit's 0, or its 1, is misread when another reads 1."""
        bits, outcomes, slopes = self._bits, np.arange(signal.shape[1]), []
        for (qubit, other), bit in product(permutations(range(self._qubits), 2), (0, 1)):
            moved = signal * (bits[qubit] == bit) * bits[other]
            slopes.append(moved[:, outcomes ^ (len(outcomes) >> qubit + 1)] - moved)
        return np.array(slopes)

    def _left(self, sigma: Complexes, site: int, matrix: Complexes) -> Complexes:
        before = math.prod(self._dims[:site])
        return np.asarray(sigma @ matrix.reshape(before, len(sigma), -1)).reshape(matrix.shape)

    def _counts_of(self, hermitian: Complexes) -> Reals:
        likelihood = self._likelihood
        return np.asarray(
            likelihood.measurement.probabilities(np.ascontiguousarray(hermitian)) * likelihood.rates
        )

    def _bases(self) -> list[Integers | None]:
        """Return the basis of each count, in a list that is empty unless the effects make up whole bases."""
        measurement, dimension = self._likelihood.measurement, self._likelihood.dimension
        if self._means.ndim == 2:
            return [np.arange(len(self._means))[:, None]]
        if len(self._means) % dimension:
            return []
        traceless = measurement.operators.compose(
            np.sin(np.arange(dimension**2) ** 2).reshape(dimension, dimension)
        )
        values = measurement.probabilities(traceless).reshape(-1, dimension)
        whole = np.abs(values.sum(axis=1)).max() < 0.05 * np.abs(values).max()
        return [np.arange(len(self._means)) // dimension] if whole else []

    def _analysers(self) -> Integers:
        """Return, as [site, ...], a number for each ket on which that site was projected."""
        measurement, unit = self._likelihood.measurement, np.eye(self._likelihood.dimension, dtype=complex)
        sizes, generic = measurement.probabilities(unit) + 1e-300, [0 * unit[:d, :d] for d in self._dims]
        for index, (site, _, sigma) in enumerate(self.generators):
            generic[site] += math.cos(index**2 + 0.4) * sigma
        marks = (measurement.probabilities(self._left(own, k, unit)) / sizes for k, own in enumerate(generic))
        return np.array(
            [np.unique(mark.round(3), return_inverse=True)[1].reshape(sizes.shape) for mark in marks]
        )
