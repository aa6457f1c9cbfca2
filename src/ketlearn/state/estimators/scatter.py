"""Noise beyond the shots, as the settings show it against each other.

Each disturbance is tried at every strength, and weighed by the likelihood of the residuals (restricted
maximum likelihood: Patterson and Thompson, Biometrika 58, 545, 1971). What it does to a figure then follows
from the figure's weights, so that a fidelity which rests on a few small counts is not widened for the flicker
of the large ones.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.estimate import Z_95
from ketlearn.state.estimators import posterior
from ketlearn.state.estimators.disturbances import Disturbance, Faults
from ketlearn.state.estimators.posterior import Reach
from ketlearn.state.estimators.redundancy import Redundancy

# Together these widen clean counts by a few percent on average, and leave most of them as they are.
_PRIOR, _THRESHOLD = 0.3, 2.0
# A disturbance that spans many settings can move a figure far and the residuals little. Chance must not
# suggest it.
_FAR_REACHING = 10.0
_UNSURE_MOST = 2.0  # times the residuals' own ratio of variances: the most by which a doubtful noise widens
_ENOUGH = 12  # degrees of freedom, as two qubits have in nine bases
_SUSPECTS = 3  # settings that are each tried as the bad one
_SURE = 0.99  # the chance at which a noise is beyond doubt
_RAREST = 100.0  # the greatest strength that is tried, over the plausible one
_FAINTEST = 0.01  # the least strength that is tried adds this share to the variance of one setting


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A disturbance, with the posterior weight of each of its strengths."""

    disturbance: Disturbance
    strengths: Reals
    weights: Reals

    @property
    def chance(self) -> float:
        """Its weight at any strength."""
        return float(self.weights.sum())

    @property
    def strength(self) -> float:
        """Its typical strength, if it acts: the geometric mean, as the plain one may be infinite."""
        return float(np.exp(self.weights @ np.log(self.strengths) / self.chance))


class Scatter:
    """The hypotheses that have any weight, likeliest first, and the `ratio` of variances behind them."""

    def __init__(
        self, hypotheses: Sequence[Hypothesis] = (), ratio: float = 1.0, *, exact: bool = False
    ) -> None:
        self._exact = exact  # whether least squares can allow for covariances
        self.hypotheses = sorted(hypotheses, key=lambda hypothesis: -hypothesis.chance)
        self.ratio = max(ratio, 1.0) if hypotheses else 1.0
        self.sure = sum(hypothesis.chance for hypothesis in hypotheses) > _SURE

    @classmethod
    def measured(
        cls,
        redundancy: Redundancy,
        apparatus: Faults,
        more: Callable[[Disturbance, Reals], Reals] | None = None,
    ) -> "Scatter":
        """Weigh every disturbance by the residuals, and by any `more` log-ratios over its strengths."""
        suspects = [
            apparatus.bad_setting(int(place)) for place in redundancy.worst(_SUSPECTS * apparatus.small)
        ]
        tried, grids, ratios, priors = [], [], [], []
        for disturbance in [*apparatus.disturbances(), *suspects]:
            if (evidence := redundancy.evidence(disturbance)) is None or not (more or evidence[0].any()):
                continue
            grid = posterior.strengths(
                _FAINTEST / redundancy.greatest_gain(disturbance), _RAREST * disturbance.plausible
            )
            tried.append(disturbance)
            grids.append(grid)
            ratios.append(posterior.log_ratios(grid, *evidence) + (more(disturbance, grid) if more else 0))
            priors.append(disturbance.prior * posterior.tapered(grid, disturbance.plausible))
        # A few residuals can never be strong evidence, so less is asked of them.
        strictness = min(redundancy.freedom / _ENOUGH, 1)
        scale = _PRIOR / strictness / max(sum(disturbance.prior for disturbance in tried), 1)
        threshold = _THRESHOLD**strictness
        thresholds = [threshold / one.prior * (1 if one.local else _FAR_REACHING) for one in tried]
        weights = posterior.weigh(ratios, [scale * prior for prior in priors], thresholds)
        found = zip(tried, grids, weights, strict=True)
        return cls(
            [Hypothesis(one, grid[w > 0], w[w > 0]) for one, grid, w in found if w.any()],
            redundancy.ratio,
            exact=redundancy.exact,
        )

    def __bool__(self) -> bool:
        return bool(self.hypotheses)

    def reach(self, weights: Reals, variance: float) -> tuple[Reach, float]:
        """Return how this widens the interval of weights · counts, and the variance that it typically adds.

        Misaligned settings also blur the state. The figure is not corrected for that, as a state that jitters
        would leave the same residuals. The interval reaches to the corrected figure.
        """
        extras, biases, typical = [], [], 0.0
        for hypothesis in self.hypotheses:
            first, (bias, second) = (
                hypothesis.disturbance.variance(weights),
                hypothesis.disturbance.bias(weights),
            )
            extras.append(hypothesis.strengths * (first + hypothesis.strengths * second))
            biases.append(hypothesis.strengths * bias)
            typical += hypothesis.chance * hypothesis.strength * first
        chances = np.concatenate([hypothesis.weights for hypothesis in self.hypotheses])
        extra, moved = np.concatenate(extras), np.concatenate(biases)
        down, up = (posterior.reach(variance, chances, extra, (sign * moved).clip(0)) for sign in (1, -1))
        most = math.inf if self.sure else (_UNSURE_MOST * self.ratio - 1) * variance
        return (min(down, Z_95**2 * most), min(up, Z_95**2 * most)), min(typical, most)

    @cached_property
    def weighted(self) -> list[Hypothesis]:
        """The hypotheses that least squares allows for, by trusting less the counts that they move.

        That changes the figures, so there must be no doubt of some noise. One that reaches over many settings
        is in effect fitted and taken out, so there must be little doubt that it is the one.
        """
        if not self.sure:
            return []
        return [
            hypothesis
            for hypothesis in self.hypotheses
            if (hypothesis.disturbance.local or hypothesis.chance > _SURE) and hypothesis.chance > 1 - _SURE
            if hypothesis.disturbance.groups is None or self._exact
        ]

    @cached_property
    def variances(self) -> Reals | None:
        """What those typically add to the variance of each count."""
        parts = [one.chance * one.strength * one.disturbance.diagonal for one in self.weighted]
        return np.sum(parts, axis=0) if parts else None

    @cached_property
    def covariances(self) -> Reals | None:
        """What they add off the diagonal, as [count, count]."""
        parts = [
            np.sqrt(one.chance * one.strength)
            * one.disturbance.patterns().reshape(-1, one.disturbance.diagonal.size)
            for one in self.weighted
            if one.disturbance.groups is not None
        ]
        if not parts:
            return None
        total = (patterns := np.concatenate(parts)).T @ patterns
        np.fill_diagonal(total, 0)
        return np.asarray(total)
