"""From shots to a chain, with its bond and Kraus dimensions.

1. Adam fits a pure state of a generous bond. Extra width keeps it out of local maxima, and it is cheap.
2. Schmidt values are dropped up to the threshold that held-out bases prefer.
3. If a little noise would raise the likelihood, each qubit gets a channel of its own. If the shots then show
   errors that span neighbours, the Kraus indices are fitted freely.
4. While the shots show what the chain lacks, and held-out bases agree, the bond grows.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ketlearn.core import progress
from ketlearn.core.limits import MAX_CHAIN_BOND, MAX_MIXED_BOND
from ketlearn.state.models.chain import starts
from ketlearn.state.models.chain.checks import Misfit, misfits
from ketlearn.state.models.chain.likelihood import log_likelihood, shot_logs
from ketlearn.state.models.chain.noise import NoisyQubits, spread, trace_of_noise
from ketlearn.state.models.chain.optimise import adam, polish, polish_noise
from ketlearn.state.models.chain.shots import GROUPS, Blocks
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.shadows.bases import ShotsByBasis

_HELD_OUT = 2  # of the groups
_SEARCHES = ((8, 600), (16, 1200), (MAX_CHAIN_BOND, 2400))  # Adam's bond and steps, each tried if need be
_FEW, _MANY = 4, 60  # L-BFGS steps. A few bring out the true Schmidt values before the noise has grown
_NATS = 0.01  # a qubit and a step, at which L-BFGS stops. The likelihood's own noise is several nats a qubit
_THRESHOLDS = 5 * 1.7 ** np.arange(12)  # over the shots: Schmidt weights to drop. Noise has 5 to 20
_SURE = 3.0  # standard errors, by which held-out bases must prefer a larger model
_FIRST_NOISE, _FIRST_WHITE = 0.01, 1e-3  # from which a mixed fit, and the share of garbage, start
_SEED_WEIGHT = 30.0  # over the shots: the weight of new values of an index
_KRAUS = 4  # enough for local noise of any kind, as an error can be held on any of several qubits
_CHANCE_EVIDENCE = 3.0  # a chi-squared of `spread` that chance gives
_ALL_WIDE = 0.5  # its root, over the errors and √(shots / qubits), when all span neighbours, as measured
_RESOLVED = 3.0  # times Σ D²: nats that free Kraus indices gain once the shots resolve them. Chance gives 1
_LEAST_WEIGHT = 0.1  # below which a model is not worth its fits
_WHITE_NATS = 5.0  # that white noise must gain to be kept
_CHEAP_BOND = 4  # up to which a mixed pass costs about the same
_MOST_WORK, _MOST_ENTRIES = 5e10, 2**23  # multiplications in a mixed pass, and entries of one Pauli's train


def parameters(state: Purification) -> int:
    """Return about how many real numbers a pure state of these bonds depends on."""
    return sum(2 * left * (2 * right - left) for left, right in pairwise(state.bonds))


class Lean(NamedTuple):
    """The fit with noise on single qubits, and its weight in the figures."""

    model: NoisyQubits
    weight: float


@dataclass(frozen=True)
class Learnt:
    """A fitted state, with what its fitting showed.

    Attributes:
        state: The fit to all the shots.
        short: Whether held-out bases wanted a larger bond than was allowed, or than noise can be fitted at.
        failures: The tests that it fails, if they have been run.
        lean: The fit with noise on single qubits, if it has a say. With a weight of 1, it is `state`.
    """

    state: Purification
    short: bool = False
    failures: list[Misfit] | None = None
    lean: Lean | None = None


class ChainSearch:
    """The fit of one set of shots.

    Args:
        data: The shots.
        blocks: The same, as dealt.
        bond: The largest bond to allow.
        rng: Drives the starts.
    """

    def __init__(self, data: ShotsByBasis, blocks: Blocks, bond: int, rng: np.random.Generator) -> None:
        self._data, self._all, self._rng = data, blocks, rng
        self._training = blocks.of_groups(range(_HELD_OUT, GROUPS))
        self._held = blocks.of_groups(range(_HELD_OUT))
        self._qubits, self._shots = data.bits.shape[1], blocks.total
        self._widest = 2 ** min(self._qubits // 2, 30)
        self._bond, self._nats = min(bond, self._widest), _NATS * max(self._qubits, 10)
        self._mixed_bond = max(
            d for d in range(1, min(bond, MAX_MIXED_BOND) + 1) if d < 3 or self._affordable(d)
        )

    def learn(self) -> Learnt:
        """Return the best chain that the searches find."""
        best, before = None, None
        for width, steps in _SEARCHES:
            progress.stage(f"Searching at a bond of {min(width, self._widest)}")
            start = starts.near_product(self._qubits, min(width, 2 * self._widest), self._rng)
            pure = self._pruned(adam(start, self._training, steps, self._rng))
            if best is not None and before is not None and not self._better(pure, before):
                break
            before, crowded = pure, pure.bond == width < min(self._bond, self._widest)
            if crowded and (best is not None or pure.bonds.count(width) > self._qubits / 4):
                best = best or Learnt(pure)
                best = replace(best, state=pure, short=True, failures=None)
                continue
            rivals = [pure]
            if best is None and (shared := starts.collective(self._data, self._all)) is not None:
                shared = polish(replace(shared, white=_FIRST_WHITE), self._training.through(None), _FEW)
                rivals = [shared] if self._better(shared, pure) else [pure, shared]
            found = [self._finish(rival) for rival in rivals]
            best = max(found, key=self._merit) if len(found) > 1 else found[0]
            if not best.failures and not crowded:
                return best
        assert best is not None
        return self._finish(best.state) if best.short and best.failures is None else best

    def resume(self, state: Purification) -> Learnt:
        """Return the fit that continues from a state, or a fresh one if that fails its tests."""
        learnt = self._finish(replace(state.truncated(kraus=1), white=max(state.white, _FIRST_WHITE)))
        learnt = replace(learnt, failures=self._failures(learnt.state)) if learnt.failures is None else learnt
        return self.learn() if learnt.failures or learnt.short else learnt

    def _pruned(self, wide: Purification) -> Purification:
        """Return a wide pure state after a few steps, less the Schmidt values that held-out bases reject."""
        training, held = self._training.through(None), self._held.through(None)
        wide = polish(
            replace(wide, white=_FIRST_WHITE).truncated(least=_THRESHOLDS[0] / self._shots), training, _FEW
        )
        seen: list[int] = []
        best, top = wide, -math.inf
        for least in _THRESHOLDS / self._shots:
            bonds = [int((weights > least).sum()) for weights in wide.schmidt]
            if bonds != seen:
                state, seen = wide.truncated(least=least), bonds
                # A hundredth of a nat for each parameter settles ties for the smaller, quicker model.
                score = log_likelihood(state, held) - 0.01 * parameters(state)
                if score > top:
                    best, top = state, score
                elif score < top - self._qubits:
                    break
        return best

    def _finish(self, pure: Purification) -> Learnt:
        """Fit all the shots, from a pure state."""
        progress.stage("Fitting the chain")
        state = pure.truncated(bond=self._bond)
        short = state.bond < pure.bond and self._better(pure, state)
        state = polish(
            state, self._all.through(None), _MANY if self._all.readout is None else _FEW, self._nats
        )
        narrow = state.truncated(bond=self._mixed_bond) if state.bond > self._mixed_bond else state
        if narrow is not state and self._better(state, narrow):
            return Learnt(self._tidied(state), True, [])
        if self._all.readout is not None:
            state = narrow = polish(narrow, self._all, _MANY, self._nats)
        if not trace_of_noise(narrow, self._all).noisy:
            return Learnt(self._tidied(state), short)
        learnt = self._with_noise(replace(narrow, white=max(narrow.white / 2, _FIRST_WHITE)))
        return replace(learnt, short=short)

    def _with_noise(self, pure: Purification) -> Learnt:
        """Fit the noise on each qubit and then, as far as the shots call for it, noise of any kind.

        The shots show errors at the rate that they occur, times how visible each is. An error that spans
        neighbours is more visible than one on a single qubit, so the lean model counts too many. Free Kraus
        indices blur every error into a wide one, and count too few. Each is weighed by its share of errors.
        """
        progress.stage("Fitting the noise")
        lean = polish_noise(NoisyQubits.depolarised(pure, _FIRST_NOISE), self._all, _MANY, self._nats)
        narrow = self._tidied(lean.state)
        lean = replace(lean, pure=replace(lean.pure, white=narrow.white))
        errors = sum(1 - weights[0] for weights in narrow.kraus_weights) + 1 / self._shots
        evidence = max(spread(lean, self._all) - _CHANCE_EVIDENCE, 0)
        wide = math.sqrt(evidence * self._qubits / self._shots) / (_ALL_WIDE * errors)
        if wide < _LEAST_WEIGHT and not self._failures(narrow):
            return Learnt(narrow, failures=[], lean=Lean(lean, 1.0))
        progress.stage("Fitting noise that spans neighbours")
        state = self._tidied(self._mixed(replace(narrow, white=max(narrow.white, _FIRST_WHITE)), self._all))
        learnt = self._grown(Learnt(state, failures=self._failures(state)))
        gain = log_likelihood(learnt.state, self._all) - log_likelihood(narrow, self._all)
        blurred = np.clip(2 - gain / (_RESOLVED * sum(bond**2 for bond in narrow.bonds)), 0, 1)
        weight = min(float(blurred * (1 - wide)), 1 - _LEAST_WEIGHT)
        return replace(learnt, lean=Lean(lean, weight)) if weight > _LEAST_WEIGHT else learnt

    def _mixed(self, state: Purification, blocks: Blocks, bond: int = 1) -> Purification:
        """Fit a mixed state, and double its Kraus dimension for as long as that pays."""
        seed = min(_SEED_WEIGHT / self._shots, _FIRST_NOISE)
        state = polish(state.widened(bond, _KRAUS, seed, self._rng), blocks, _MANY, self._nats)
        while state.kraus < 2 * state.bond**2:
            full = [w for w in state.kraus_weights if len(w) == state.kraus and w[-1] > 10 * seed]
            if not full:
                break
            wider = polish(state.widened(1, 2 * state.kraus, seed, self._rng), blocks, _MANY, self._nats)
            gain = log_likelihood(wider, blocks) - log_likelihood(state, blocks)
            if wider.kraus <= state.kraus or gain < 2 * len(full):
                return wider
            state = wider
        return state

    def _grown(self, learnt: Learnt) -> Learnt:
        """Widen a mixed state's bond while it fails a test, and held-out bases gain."""
        if not learnt.failures:
            return learnt
        state = first = self._mixed(learnt.state, self._training)
        while state.bond < self._mixed_bond:
            bond = min(max(_CHEAP_BOND, state.bond + state.bond // 2), self._mixed_bond)
            progress.stage(f"Fitting the noise at a bond of {bond}")
            wider = self._mixed(state, self._training, bond)
            if wider.bond <= state.bond or not self._better(wider, state):
                break
            state = wider
        if state is first:
            return learnt
        state = self._tidied(self._mixed(state, self._all))
        return Learnt(state, failures=self._failures(state))

    def _tidied(self, state: Purification) -> Purification:
        """Drop the Kraus values that no shot needs, and white noise that the shots do not call for."""
        if state.kraus > 1:
            state = state.truncated(least_kraus=0.1 / self._shots)
        if state.white * self._shots < 1:
            return replace(state, white=0.0)
        without = replace(state, white=0.0)
        gain = log_likelihood(state, self._all) - log_likelihood(without, self._all)
        return state if gain > _WHITE_NATS else without

    def _failures(self, state: Purification) -> list[Misfit]:
        return misfits(state, self._data, self._all, self._rng)

    def _better(self, one: Purification, other: Purification) -> bool:
        """Say whether held-out shots clearly prefer one state."""
        held = self._held if one.kraus > 1 else self._held.through(None)
        gains = shot_logs(one, held) - shot_logs(other, held)
        return bool(np.vdot(held.weights, gains) > _SURE * math.sqrt(np.vdot(held.weights, gains**2)))

    def _merit(self, learnt: Learnt) -> float:
        """Return the likelihood, less what the pure part's parameters gain from noise alone."""
        return log_likelihood(learnt.state, self._all) - parameters(learnt.state)

    def _affordable(self, bond: int) -> bool:
        """Say whether a mixed state of this bond is within the limits of time and memory."""
        widths = np.minimum(bond, 2.0 ** np.minimum(np.arange(self._qubits + 1), 30))
        widths = np.minimum(widths, widths[::-1]) ** 2
        work = self._all.counts.size * (widths[:-1] @ widths[1:])
        return bond <= _CHEAP_BOND or (work <= _MOST_WORK and self._qubits * bond**4 <= _MOST_ENTRIES)
