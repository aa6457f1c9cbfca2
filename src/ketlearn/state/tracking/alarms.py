"""Say when the state has moved, at a stated rate of false alarms.

The reference is a filter for which the state has been still since the last alarm, or since the start. The
evidence is the likelihood ratio of other explanations to the reference, summed over explanations j and over
the steps k at which they may have set in, with prior weights that add up to one at most:

    E_t = Σ_j Σ_(k ≤ t) p_j π_k Π_(k ≤ i ≤ t) L_j(step i) / L_reference(step i)
    π_k = (1 + k / 30)^(-1/2) - (1 + (k + 1) / 30)^(-1/2)

An alarm is raised once E_t > 1 / a. If the reference is right, E_t is bounded by a positive martingale of
mean one, so by Ville's inequality the chance that this ever happens is at most a (Ville 1939). The sum over
onsets is the Bayesian statistic for a change point (Shiryaev 1963).

The explanations are the bank's moving models, and alternatives: copies of the reference to which something
happened at one step. Those know what the reference knows, so they watch from the second sight of any basis
on, and straight after an alarm. With projector counts, some are nuisance alternatives, in which only the
source changed. Their evidence N_t counts for the reference, so that an alarm needs E_t > (1 + N_t) / a, and
they replace it once they are beyond doubt.
"""

import math
from collections.abc import Sequence

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking.beliefs import Beliefs, mixed
from ketlearn.state.tracking.design import FULL_QUBITS, Observations, OutcomeMap
from ketlearn.state.tracking.models import Slots
from ketlearn.state.tracking.noise import RateNoise

# The filters: the reference, then those in which the state jumped, the source's rate stepped, it began to
# flicker more, and it began to wander faster.
_REFERENCE, _JUMPED, _STEPPED, _FLICKERS, _WANDERS = 0, range(1, 4), range(4, 6), range(6, 7), range(7, 8)
_NUISANCES = _STEPPED.start
# The shares p of the prior. A jump has 0.4, the bank's large and small jumps 0.15 each, and its drifts 0.3
# together. The nuisance alternatives have a prior of their own.
_LOG_SHARES = {
    _JUMPED: math.log(0.4),
    _STEPPED: math.log(0.5),
    _FLICKERS: math.log(0.4),
    _WANDERS: math.log(0.1),
}
_BANK_JUMP_SHARE, _DRIFTS_SHARE = 0.15, 0.3
_NONE = -1e6  # the log of no evidence
_PATIENCE = 30  # steps. Half of the prior is on onsets within three times as many, while little is known
_JUMP = 0.2  # the sum of the squared changes of the coefficients, in a jump of about 0.2 in trace distance
# What a nuisance alternative makes of the source's noise: it multiplies the variances by these, and adds
# this much flicker to each count, or this much steady drift in a sweep.
_MORE_FLICKER, _MORE_WANDER, _NEW_FLICKER, _NEW_WANDER = 4, 9, 0.05, 0.1
# An old alternative comes to agree with the reference, and then would keep its place for ever. So while its
# evidence is below one, its logarithm falls by this at each step.
_FADING = 0.03
VAGUE = 0.3  # the share of the prior's variance above which a coefficient is yet to be seen
# After an alarm, a coefficient that is yet to be seen again may have moved by this share of the largest
# change that was seen, as a standard deviation. A change of about twice that largest one has its own alarm.
_UNSEEN = 0.4
_CERTAIN = 7.0  # the log odds at which a change in the source is taken for a fact
_LIKELY = -1.0  # the log odds that suffice for that, if the source has been measured to be louder
_SUSPICIOUS = -2.0  # the log odds of a change at which the counts in hand are not trusted to show the noise
# For so many sweeps after an alarm, the bank's models may know the new state better than the reference does.
# Their evidence would raise a second alarm for one jump, so only that of a large jump counts.
SETTLING_SWEEPS = 3


class ChangeDetector:
    """The reference and its alternatives, with the log of each one's evidence.

    Args:
        start: The belief before any counts.
        design: What is measured.
        slots: Those of the bank's models, whose evidence is kept too.
        false_alarm: a.
        rate: The noise of the source, for projector counts.
    """

    def __init__(
        self, start: Beliefs, design: OutcomeMap, slots: Slots, false_alarm: float, rate: RateNoise | None
    ) -> None:
        self._design, self._threshold, self._rate = design, -math.log(false_alarm), rate
        self.filters = start.repeat(_WANDERS.stop if rate else _JUMPED.stop)
        self.evidence, self._models = np.full(len(self.filters.means), _NONE), np.full(sum(slots), _NONE)
        self._stood = start.means[0], start.variances()  # the reference before the latest step
        self._noises = np.zeros((len(self.evidence), 2))
        _, unitary, isotropic, self._large, self._small, rotations = slots.ranges()
        self._drifts = [*unitary, *isotropic, *rotations]
        # The hardest jump to see lies in the strings that only one basis measures, so the prior is spent on
        # those. A string that more bases measure shows a change all the same.
        bases = np.bincount(design.places.ravel())
        self._jump = _JUMP / 3**design.qubits / bases**2 * (design.prior > 0)

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that are the whole state, by their saved names. They are not copies."""
        filters = {f"watch.{name}": array for name, array in vars(self.filters).items()}
        return filters | {"watch.evidence": self.evidence, "watch.models": self._models}

    def step(
        self, data: Observations, scores: list[float], born: tuple[int, int], steps: float, *, settled: bool
    ) -> bool:
        """Add the evidence of some counts, and return whether it is enough for an alarm.

        Args:
            data: The counts.
            scores: Their log-probability under each of the bank's models.
            born: The large and the small jump that the bank began at this step.
            steps: k, their number since the last alarm.
            settled: Whether `SETTLING_SWEEPS` have passed since it.
        """
        filters, rate = self.filters, self._rate
        onset = math.log((1 + steps / _PATIENCE) ** -0.5 - (1 + (steps + 1) / _PATIENCE) ** -0.5)
        self._begin_alternatives(onset)
        self._stood = filters.means[_REFERENCE].copy(), filters.variances().copy()
        own = filters.observe(data, self._noises).tolist()
        counted, handicap = self._fairness()
        evidence, models = self.evidence.tolist(), self._models.tolist()
        for slot in range(_JUMPED.start, len(own)):
            evidence[slot] += counted * (own[slot] - own[_REFERENCE]) - _FADING * (evidence[slot] < 0)
        watching = [*self._large]
        if settled:  # with projector counts, the bank's small jumps are those of the intensity
            watching += self._drifts if rate else [*self._small, *self._drifts]
            share = onset + math.log(_DRIFTS_SHARE / len(self._drifts))
            for model in self._drifts:
                models[model] = _log_sum([models[model], share])
        for model in watching:
            if model in born:
                models[model] = onset + math.log(_BANK_JUMP_SHARE)
            if scores[model] == -math.inf:
                models[model] = _NONE
            elif counted:
                models[model] += scores[model] - own[_REFERENCE] - handicap
        self.evidence[:], self._models[:] = evidence, models
        moved = _log_sum(evidence[_JUMPED.start : _JUMPED.stop] + [models[model] for model in watching])
        if not rate:
            return moved > self._threshold
        nuisance = _log_sum([0.0, *evidence[_NUISANCES:]])
        if moved > nuisance + self._threshold:
            rate.drop_block()
            return True
        self._follow_source(rate, data, moved, nuisance)
        return False

    def restart(self, stacks: Sequence[tuple[Beliefs, slice]]) -> None:
        """Make the new reference from the explanations of an alarm, each weighed by its evidence.

        So a small move forgets little, and a jump that follows it at once is still seen.
        """
        best = max(self._models.max(), self.evidence[:_NUISANCES].max())
        own = np.exp(np.minimum(self.evidence - best, 0)) * (np.arange(len(self.evidence)) < _NUISANCES)
        odds = np.exp(self._models - best)
        total = own.sum() + odds.sum()
        parts = [(self.filters, own / total), *((stack, odds[places] / total) for stack, places in stacks)]
        reference, (mean, variances) = mixed(parts), self._stood
        seen = np.abs(reference.means[0] - mean * reference.means[0, 0] / mean[0]).max()
        reference.narrow(variances + (_UNSEEN * seen) ** 2)
        # On many qubits a step pools dozens of bases, of which some came before the jump. So none is kept.
        jumped = own.sum() + odds[self._large.start : self._small.stop].sum() > total / 2
        if jumped and self._design.qubits > FULL_QUBITS:
            reference = self.filters.unknown(self._design.prior)
        self.filters.assign(_REFERENCE, reference)
        self._models[:] = self.evidence[:] = _NONE

    def _fairness(self) -> tuple[bool, float]:
        """Return whether the latest step is evidence at all, and what the bank's models must give back of it.

        Ville's bound holds on average over the reference's prior, and two things keep it for a state that is
        not typical of that prior. A step that first shows a coefficient is no evidence, since it judges
        priors alone. And a model that shrinks towards the mixed state gains up to James and Stein's share
        of what the reference learns. With v and v' its variances before and after, that is

            Σ (v - v') / 2v  ×  min(Σ v' / |m|², 1)
        """
        mean, before, after = self.filters.means[_REFERENCE], self._stood[1][1:], self.filters.variances()[1:]
        learnt = (before - after) / (np.abs(before) + 1e-300)
        vague = VAGUE * mean[0] * mean[0] * self._design.prior[-1]
        counted = not any(((before > vague) & (learnt > 0.5)).tolist())
        error = abs(sum(after.tolist())) + 1e-300
        return counted, sum(learnt.tolist()) / 2 * error / max(float(mean[1:].dot(mean[1:])), error)

    def _begin_alternatives(self, onset: float) -> None:
        """Begin a new alternative of each kind, in the place of the least likely. A lone one may stay."""
        filters, evidence = self.filters, self.evidence.tolist()
        for kind in _LOG_SHARES if self._rate else [_JUMPED]:
            slot, prior = min(kind, key=evidence.__getitem__), onset + _LOG_SHARES[kind]
            if len(kind) > 1 or evidence[slot] < prior:
                self.evidence[slot] = prior
                filters.assign(slot, filters, _REFERENCE)
                if kind == _JUMPED:
                    filters.widen(slot, self._jump)
                elif kind == _STEPPED:
                    filters.step_intensity(slot)
        if self._rate:
            self._noises[:] = flicker, walk = self._rate.level
            self._noises[_FLICKERS.start, 0] = _MORE_FLICKER * flicker + _NEW_FLICKER**2
            self._noises[_WANDERS.start, 1] = (
                _MORE_WANDER * walk + (_NEW_WANDER / 6**self._design.qubits) ** 2
            )

    def _follow_source(self, rate: RateNoise, data: Observations, moved: float, nuisance: float) -> None:
        """Pass the counts on to the measure of the noise, and accept a change of source that is borne out."""
        slot = _NUISANCES + int(self.evidence[_NUISANCES:].argmax())
        stepped, odds = slot in _STEPPED, float(self.evidence[slot])
        certain = nuisance > max(moved, 0) + _CERTAIN
        if certain and not stepped:
            rate.assume(self._noises[slot])
        louder = rate.add(data, wait=moved > nuisance + _SUSPICIOUS or (stepped and odds > 0))
        if certain and stepped:
            rate.drop_block()
        # What was gathered under too quiet a source is evidence only as far as it beat the louder one.
        if certain or (louder and odds > _LIKELY):
            self.filters.assign(_REFERENCE, self.filters, slot)
            self._models -= np.logaddexp(odds, 0)
            self.evidence -= np.logaddexp(odds, 0)
            self.evidence[slot] = _NONE


def _log_sum(logs: list[float]) -> float:
    """Return log Σ exp."""
    top = max(logs)
    return top + math.log(sum([math.exp(each - top) for each in logs]))
