"""A beam search over circuits, up and down in size, until it stops gaining or its work is spent.

It keeps the best few candidates of each number of CZ gates. A move adds one CZ, or two that cancel, where
that gains most to first order (`moves`), or removes one. The children's angles are optimised by BFGS
(`kernels.descend`), and successive halving gives the better ones more steps. The method is our own.
"""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.simulator.kernels import LEAST_QUBITS
from ketlearn.loader.grow import kernels
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.moves import Insertions
from ketlearn.loader.grow.wiring import Wiring

_BEAM = 3  # candidates kept of each size
_TRIES = 3  # times that gates are added to one candidate, each time more at random
_OVERSHOOT = 2  # gates past the budget, which pruning then takes back
_RETREAT = 6  # the most gates below the budget that pruning goes, to climb again from there
_CLIMB = 0.4  # the share of the work for the first climb from no gates
_SCOUT, _SCOUTING = 0.1, 0.6  # the shares of the work for a fresh start, and for all of them
_WORTH_SCOUTING = 0.5  # with less work, a fresh start gets too little to show its promise
_GAIN, _PATIENCE = 0.01, 0.5  # the search ends after this share of the work without such a gain
_HURRY = 0.05  # the share of the work that is spent where little can be gained
_HEAT, _FINAL = 16, 200  # runs of the circuit in the first heat of a race, and for its winners
_STALL = 1e-3
_LARGE = 64  # gates, past which a search spares memory and prunes a sample


class Search:
    """The best few candidates of each size, for a target, with at most `gates` or until KL is `tolerance`.

    The `kind` of loss is one of `kernels.descend`'s. With `misses`, the matrix that gives the misses
    of some moments, their cost is part of the loss.
    """

    def __init__(
        self,
        target: Reals,
        wiring: Wiring,
        gates: int,
        tolerance: float,
        rng: np.random.Generator,
        notify: Callable[["Search"], object] = lambda _: None,
        misses: Reals | None = None,
        kind: int = kernels.KL,
    ) -> None:
        self._qubits, self._wiring, self._rng, self._notify = len(wiring), wiring, rng, notify
        self._roots = np.pad(np.sqrt(target), (0, max((1 << LEAST_QUBITS) - len(target), 0)))
        misses = np.empty((0, len(target))) if misses is None else misses
        self._misses = np.pad(misses, [(0, 0), (0, len(self._roots) - len(target))])
        self._kind = kind
        self._gates, self._tolerance = gates, max(tolerance, 100 * kernels.EXACT)
        self._beams: dict[int, list[Candidate]] = defaultdict(list)
        self._sweeps, self._masks = (
            np.zeros((0, 2, 5), np.int64),
            np.zeros(self._qubits + LEAST_QUBITS, np.int64),
        )
        self._promised, self._negligible = self._tolerance > 100 * kernels.EXACT, self._tolerance
        self._reported = gates, np.inf
        self._gained = 0.0  # the work at the last gain, at any size
        self.work = 0.0  # an estimate in seconds, which unlike a clock gives the same circuit on every run

    def front(self) -> list[Candidate]:
        """Return the best of each size that beats all smaller ones, up to the first that is enough."""
        front: list[Candidate] = []
        for size in sorted(size for size, beam in self._beams.items() if beam and size <= self._gates):
            best = self._beams[size][0]
            if not front or (self._tolerance < front[-1].loss and best.loss < front[-1].loss * (1 - 1e-9)):
                front.append(best)
        return front

    def kept(self) -> list[Candidate]:
        """Return all the candidates that are kept within the budget, the shortest first."""
        return [candidate for size in range(self._gates + 1) for candidate in self._beams.get(size, ())]

    def offer(self, candidate: Candidate, runs: int = 300) -> None:
        """Optimise a candidate on the true loss, and keep it if it is among the best of its size."""
        self._descend(candidate, runs, _STALL, true=True)
        beam = self._beams[len(candidate.pairs)]
        if not beam or candidate.loss < (1 - _GAIN) * beam[0].loss - kernels.EXACT:
            self._gained = self.work
        # Candidates with the same loss are nearly always the same circuit, with gates that commute reordered.
        twins = [other for other in beam if abs(other.loss - candidate.loss) < 1e-3 * candidate.loss]
        if all(candidate.loss < twin.loss for twin in twins):
            beam[:] = sorted([d for d in beam if d not in twins] + [candidate], key=lambda d: d.loss)[:_BEAM]

    def settle(self, candidate: Candidate) -> None:
        """Offer a candidate that was made for another loss. Its amplitudes may first change their signs."""
        moved = deepcopy(candidate)
        self._descend(moved, 5 * _FINAL, _STALL / 10)
        self.offer(moved)
        self.offer(candidate)

    def run(self, work: float, lost: float = 0.0) -> None:
        """Search with at most about this much work. `lost` is a loss that no gate here can lower.

        The first gates decide much, so a few short searches start afresh, and the best of them goes on.
        """
        if self._qubits == 1:
            return
        start, self._negligible = self._beams, max(self._tolerance, _GAIN * lost)
        if work < _WORTH_SCOUTING:
            self.refine(work)
            return
        scouts: list[tuple[tuple[int, float], dict[int, list[Candidate]]]] = []
        while not scouts or (self._pace() == 1 and self.work * (1 + 1 / len(scouts)) < _SCOUTING * work):
            self._beams = deepcopy(start)
            self._improve(_SCOUT * work, _CLIMB)
            scouts.append((self._standing(), self._beams))
        self._beams = min(scouts, key=lambda scout: scout[0])[1]
        self._improve(max(work - self.work, 0), _CLIMB / 2, finish=False)
        for _, beams in scouts:  # another may have done better at some size
            for size, beam in beams.items():
                self._beams[size] = sorted(
                    dict.fromkeys(self._beams[size] + beam), key=lambda candidate: candidate.loss
                )

    def refine(self, work: float) -> None:
        """Search on from the candidates that were offered, with no fresh starts."""
        self._improve(work, _CLIMB)

    def _improve(self, work: float, climb: float, *, finish: bool = True) -> None:
        """Climb to the full size on a share of the work, then go down and up until that stops gaining.

        With `finish`, the climb is finished whatever it takes.
        """
        expected = min(self._gates, 4 * self._qubits) if self._promised else self._gates
        share, size, end = work * climb / (expected + _OVERSHOOT), 0, self.work + work
        # With more angles than probabilities, any way up will do.
        roomy = not self._promised and 2 * self._gates >= 1 << self._qubits
        while size < self._top() and (finish or self.work < end):
            self._grow(size, share * (_HURRY if roomy else self._pace()))
            size += 1
        self._prune_down(0, share * self._pace())
        patience = max(_PATIENCE * work, 0.15)  # a small search is too quick to be worth cutting short
        while self.work < min(end, self._gained + patience * self._pace()) and self._goal() > 0:
            before, bottom = self.work, max(self._goal() - int(self._rng.integers(1, _RETREAT + 1)), 0)
            for size in range(bottom, self._top()):
                if self.work < end:
                    self._grow(size, share * self._pace())
            self._prune_down(bottom, share * self._pace())
            if self.work == before:
                break

    def _pace(self) -> float:
        """Once the circuit is exact, or no better one would show, only a gate or two can be gained."""
        return _HURRY if not self._promised and self.front()[-1].loss <= self._negligible else 1

    def _standing(self) -> tuple[int, float]:
        return self._goal(), self.front()[-1].loss

    def _report(self) -> None:
        """Notify, unless an earlier start did better."""
        if self._standing() <= self._reported:
            self._reported = self._standing()
            self._notify(self)

    def polish(self, runs: int) -> None:
        """Optimise the best candidate to the end."""
        self._descend(self.front()[-1], runs, 1e-7, true=True)

    def _goal(self) -> int:
        """Return the size that is worth improving: the budget, or one less than the least that is enough."""
        best = self.front()[-1]
        return len(best.pairs) - 1 if best.loss <= self._tolerance else self._gates

    def _top(self) -> int:
        return self._goal() + _OVERSHOOT

    def _grow(self, size: int, share: float) -> None:
        if not (beam := self._beams[size]):
            return
        parent = min(beam, key=lambda candidate: candidate.grown)
        if parent.grown >= _TRIES:
            return
        parent.grown += 1
        for candidate in self._beams[size - 1] if size > _LARGE else ():
            candidate.inverse = None
        insertions = Insertions(parent, self._roots, self._wiring)
        self.work += 5e-4 + len(insertions.sites) * (6e-6 + 4e-9 * len(self._roots))
        count, spread = self._entrants(parent, share / 2), 1.25 * parent.grown
        self._race(insertions.singles(count, self._rng, spread))
        if size + 2 <= self._top():
            self._race(insertions.doubles(count, self._rng, spread))
        self._report()

    def _prune_down(self, bottom: int, share: float) -> None:
        for size in range(max(self._beams), bottom, -1):
            parent = next((candidate for candidate in self._beams[size] if not candidate.pruned), None)
            if parent is None or size < self._goal() - _RETREAT:
                continue
            parent.pruned, children, unit = True, [], np.eye(len(parent.angles) - 2)
            for step in self._rng.permutation(size)[:_LARGE].tolist():
                ways = parent.removals(step)
                for way in ways:
                    way.inverse = unit  # which one run leaves as it is
                    self._descend(way, 1, 0.0)
                    way.inverse = None
                children.append(min(ways, key=lambda candidate: candidate.loss))
            self._race(
                sorted(children, key=lambda candidate: candidate.loss)[: self._entrants(parent, share / 2)]
            )
            self._report()

    def _entrants(self, candidate: Candidate, work: float) -> int:
        """Return how many candidates like this one can be raced with so much work."""
        return max(int(work / (3 * _HEAT * self._cost(candidate) + 1e-4)), 3)

    def _race(self, candidates: list[Candidate]) -> None:
        """Successive halving: optimise in heats, each longer and with a third as many. Offer the winners."""
        runs, winners = _HEAT, 2 if len(candidates) > 8 else 1
        while len(candidates) > winners:
            for candidate in candidates:
                self._descend(candidate, runs, _STALL)
            candidates = sorted(candidates, key=lambda candidate: candidate.loss)[
                : max(len(candidates) // 3, winners)
            ]
            runs *= 2
        for candidate in candidates:
            self._descend(candidate, _FINAL, _STALL)
            self.offer(candidate, _FINAL)

    def _descend(self, candidate: Candidate, runs: int, stall: float, *, true: bool = False) -> None:
        count = len(candidate.angles)
        if len(self._sweeps) <= count:
            self._sweeps = np.zeros((2 * count + 1, 2, 5), np.int64)
        sweeps = self._sweeps[: kernels.lay_out(self._qubits, candidate.pairs, self._masks, self._sweeps)]
        if candidate.inverse is None:
            candidate.inverse = np.eye(count)
        elif candidate.added:
            parent, candidate.inverse = candidate.inverse, np.zeros((count, count))
            kernels.inherit(parent, *candidate.added, candidate.inverse)
        candidate.added, kind = None, self._kind if true else kernels.PADE
        candidate.loss, made = kernels.descend(
            sweeps, self._roots, self._misses, candidate.angles, candidate.inverse, runs, stall, kind
        )
        self.work += 2e-5 + made * self._cost(candidate)

    def _cost(self, candidate: Candidate) -> float:
        count = len(candidate.angles)
        return 1e-6 + count * (8e-8 + 4e-10 * len(self._roots) + 4e-10 * count) + 5e-10 * self._misses.size
