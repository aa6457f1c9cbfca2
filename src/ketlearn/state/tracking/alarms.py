"""Say when the state has moved, at a stated rate of false alarms.

The reference is a filter for which the state has been still since the last alarm, or since the start. The
evidence is the likelihood ratio of other explanations to the reference, summed over explanations and over
times of onset whose prior weights add up to one. If the reference is right, Ville's inequality bounds the
chance that this ever reaches one over the stated rate.

The explanations are the bank's moving models, and suspects: copies of the reference to which something
happened at one step. Suspects know what the reference knows, so they watch from the second sight of any basis
on, and straight after an alarm. With projector counts, some suspects are excuses, in which only the source
changed. Those count for the reference, and replace it once they are beyond doubt.
"""

import math
from collections.abc import Sequence

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.jit import kernel
from ketlearn.state.tracking.beliefs import Beliefs, mixed
from ketlearn.state.tracking.design import FULL_QUBITS, Observations
from ketlearn.state.tracking.models import LARGE, SMALL, TURNING, UNITARY
from ketlearn.state.tracking.noise import RateNoise

# Where each kind of filter starts. After the reference, the suspects: the state jumped; the source's rate
# stepped; it began to flicker more; it began to wander faster.
_REFERENCE, _JUMPED, _STEPPED, _FLICKERS, _WANDERS, _END = 0, 1, 4, 6, 7, 8
# The log of each kind's share of the prior. The first goes with the shares of the bank's models in `_weigh`
# to make one. The excuses have a prior of their own.
_KINDS = (
    (_JUMPED, _STEPPED, math.log(0.4)),
    (_STEPPED, _FLICKERS, math.log(0.5)),
    (_FLICKERS, _WANDERS, math.log(0.4)),
    (_WANDERS, _END, math.log(0.1)),
)
_NONE = -1e6  # the log of no evidence
_PATIENCE = 30  # steps. Half of the prior is on onsets within three times as many, while little is known
_JUMP = (
    0.2  # the sum of the squared changes of the Pauli coefficients, in a jump of about 0.2 in trace distance
)
_NEW_FLICKER, _NEW_WANDER = 0.05, 0.1  # what an excuse adds: to each count, and in a sweep to a steady drift
# An old suspect comes to agree with the reference, and then would keep its place for ever. So it fades.
_FADING = 0.03
# After an alarm, a coefficient that is yet to be seen again may have moved by this share of the largest
# change that was seen, as a standard deviation. A change of about twice that largest one has its own alarm.
_UNSEEN = 0.4
_CERTAIN = 7.0  # the log odds at which an excuse is taken for a fact
_SUSPICIOUS = -2.0  # the log odds of a change at which the counts in hand are not trusted to show the noise
# For so many sweeps after an alarm, the bank's models may know the new state better than the reference does.
# Their evidence would raise a second alarm for one jump, so only that of a large jump counts.
SETTLING_SWEEPS = 3


class ChangeDetector:
    """The reference and the suspects, with the log of each one's evidence.

    The bank has so many `models`, whose evidence is kept too. `rate` is given for projector counts.
    """

    def __init__(self, start: Beliefs, models: int, false_alarm: float, rate: RateNoise | None) -> None:
        self._models, self._threshold, self._rate = np.full(models, _NONE), -math.log(false_alarm), rate
        self.filters = start.repeat(_END if rate else _STEPPED)
        self.evidence = np.full(len(self.filters.means), _NONE)
        self._stood = start.means[0], start.variances()  # the reference before the latest step
        self._noises = np.zeros((len(self.evidence), 2))
        d = math.isqrt(size := start.means.shape[1])
        self._qubits = qubits = d.bit_length() - 1
        # The hardest jump to see lies in the strings that only one basis measures, so the prior is spent on
        # those. A string that more bases measure shows a change all the same.
        bases = 3.0 ** (qubits - np.bitwise_count(np.arange(size) // d | np.arange(size) % d))
        self._jump = _JUMP / 3**qubits / bases**2 * (np.arange(size) > 0)

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that are the whole state. They are not copies."""
        filters = {f"watch.{name}": array for name, array in vars(self.filters).items()}
        return filters | {"watch.evidence": self.evidence, "watch.models": self._models}

    def step(
        self, data: Observations, scores: Reals, born: tuple[int, int], steps: float, *, settled: bool
    ) -> bool:
        """Add the evidence of some counts, and return whether it is enough for an alarm.

        Args:
            data: The counts.
            scores: Their log-probability under each of the bank's models.
            born: The large and the small jump that the bank began at this step.
            steps: Their number since the last alarm.
            settled: Whether `SETTLING_SWEEPS` have passed since it.
        """
        filters, rate = self.filters, self._rate
        onset = math.log((1 + steps / _PATIENCE) ** -0.5 - (1 + (steps + 1) / _PATIENCE) ** -0.5)
        self._suspect(onset)
        before = filters.variances().copy()
        self._stood = filters.means[_REFERENCE].copy(), before
        own = filters.observe(data, self._noises)
        reference = filters.means[_REFERENCE], before, filters.variances()
        moved = _weigh(
            self._models, scores, self.evidence, own, *reference, onset, *born, bool(rate), settled
        )
        if not rate:
            return moved > self._threshold
        excused = float(np.logaddexp.reduce(self.evidence[_STEPPED:], initial=0))
        if moved > excused + self._threshold:
            rate.drop_block()
            return True
        self._follow_source(rate, data, moved, excused)
        return False

    def restart(self, stacks: Sequence[tuple[Beliefs, slice]]) -> None:
        """Make the new reference from the explanations of an alarm, each weighed by its evidence.

        So a small move forgets little, and a jump that follows it at once is still seen.
        """
        best = max(self._models.max(), self.evidence[:_STEPPED].max())
        own = np.exp(np.minimum(self.evidence - best, 0)) * (np.arange(len(self.evidence)) < _STEPPED)
        odds = np.exp(self._models - best)
        total = own.sum() + odds.sum()
        parts = [(self.filters, own / total), *((stack, odds[places] / total) for stack, places in stacks)]
        # On many qubits a step pools dozens of bases, of which some came before the jump. So none is kept.
        afresh = self._qubits > FULL_QUBITS and own.sum() + odds[LARGE:TURNING].sum() > total / 2
        reference, (mean, variances) = mixed(parts), self._stood
        seen = np.abs(reference.means[0] - mean * reference.means[0, 0] / mean[0]).max()
        reference.narrow(variances + (_UNSEEN * seen) ** 2)
        self.filters.assign(_REFERENCE, self.filters.prior(self._qubits) if afresh else reference)
        self._models[:] = self.evidence[:] = _NONE

    def _suspect(self, onset: float) -> None:
        """Begin a new suspect of each kind, in the place of the least likely. A lone one may stay."""
        filters, evidence = self.filters, self.evidence.tolist()
        for first, end, share in _KINDS if self._rate else _KINDS[:1]:
            slot = min(range(first, end), key=evidence.__getitem__)
            if end - first > 1 or evidence[slot] < onset + share:
                self.evidence[slot] = onset + share
                filters.assign(slot, filters, _REFERENCE)
                if first == _JUMPED:
                    filters.widen(slot, self._jump)
                elif first == _STEPPED:
                    filters.step_intensity(slot)
        if self._rate:
            self._noises[:] = flicker, walk = self._rate.level
            self._noises[_FLICKERS, 0] = 4 * flicker + _NEW_FLICKER**2
            self._noises[_WANDERS, 1] = 9 * walk + (_NEW_WANDER / 6**self._qubits) ** 2

    def _follow_source(self, rate: RateNoise, data: Observations, moved: float, excused: float) -> None:
        """Pass the counts on to the measure of the noise, and take an excuse that is borne out."""
        slot = _STEPPED + int(self.evidence[_STEPPED:].argmax())
        stepped, odds = slot < _FLICKERS, float(self.evidence[slot])
        certain = excused > max(moved, 0) + _CERTAIN
        if certain and not stepped:
            rate.assume(self._noises[slot])
        louder = rate.add(data, wait=moved > excused + _SUSPICIOUS or (stepped and odds > 0))
        if certain and stepped:
            rate.drop_block()
        # What was gathered under too quiet a source is evidence only as far as it beat the excuse.
        if certain or (louder and odds > -1):
            self.filters.assign(_REFERENCE, self.filters, slot)
            self._models -= np.logaddexp(odds, 0)
            self.evidence -= np.logaddexp(odds, 0)
            self.evidence[slot] = _NONE


@kernel
def _log_sum(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@kernel
def _weigh(
    models: Reals,
    scores: Reals,
    evidence: Reals,
    own: Reals,
    mean: Reals,
    before: Reals,
    after: Reals,
    onset: float,
    large: int,
    small: int,
    photonic: bool,
    settled: bool,
) -> float:
    """Add a step's `scores` to the models' evidence, and its `own` to the suspects'. Return that of a move.

    The reference has this `mean`, and its variances went from `before` to `after`.
    """
    # Ville's bound holds on average over the reference's prior, and two things keep it for a state that is
    # not typical of that prior. A step that first shows a coefficient is no evidence, since it judges priors
    # alone. And a model that shrinks towards the mixed state gains up to James and Stein's share of what the
    # reference learns, which is taken back.
    vague, counts = 0.3 * mean[0] * mean[0] / (math.sqrt(len(mean)) + 1), 1.0
    learnt, doubt, signal = 0.0, 1e-300, 0.0
    for i in range(1, len(mean)):
        if before[i] > vague and after[i] < before[i] / 2:
            counts = 0.0
        learnt += (before[i] - after[i]) / (2 * abs(before[i]) + 1e-300)
        doubt, signal = doubt + abs(after[i]), signal + mean[i] * mean[i]
    baseline, moved = own[_REFERENCE] + learnt * doubt / max(signal, doubt), _NONE
    for slot in range(_JUMPED, len(own)):
        evidence[slot] += counts * (own[slot] - own[_REFERENCE]) - _FADING * (evidence[slot] < 0)
        if slot < _STEPPED:
            moved = _log_sum(moved, evidence[slot])
    for model in range(UNITARY, len(scores)):
        jump = LARGE <= model < TURNING
        # With projector counts, the bank's small jumps are those of the intensity.
        if (settled and not (photonic and SMALL <= model < TURNING)) or LARGE <= model < SMALL:
            if not jump:  # half of the rest of the prior, over the 18 rungs
                models[model] = _log_sum(models[model], onset + math.log(0.3 / 18))
            elif model == (large if model < SMALL else small):
                models[model] = onset + math.log(0.15)
            models[model] += counts * (scores[model] - baseline)
            moved = _log_sum(moved, models[model])
    return moved
