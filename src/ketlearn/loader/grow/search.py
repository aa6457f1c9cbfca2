"""A beam search over drafts, up and down in size, within a fixed amount of work."""

import math
import os
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.simulator.kernels import LEAST_QUBITS
from ketlearn.loader.grow import kernels
from ketlearn.loader.grow.draft import Draft
from ketlearn.loader.grow.moves import Openings, removals
from ketlearn.loader.grow.wiring import Wiring

P = lambda k, d: float(os.environ.get(k, d))
_BEAM = int(P("BEAM", 3))
_OVERSHOOT = int(P("OVER", 2))  # gates past the budget, which pruning then takes back
_HEAT = int(P("HEAT", 12))  # runs of the circuit in the first heat of a race


class Search:
    """The best few drafts of each size, for a target, with at most `gates` or until KL is `tolerance`."""

    def __init__(
        self,
        target: Reals,
        wiring: Wiring,
        gates: int,
        tolerance: float,
        rng: np.random.Generator,
        notify: Callable[["Search"], None],
    ) -> None:
        self._qubits, self._wiring, self._rng, self._notify = len(wiring), wiring, rng, notify
        self._roots = np.pad(np.sqrt(target), (0, max((1 << LEAST_QUBITS) - len(target), 0)))
        self._gates, self._tolerance = gates, max(tolerance, 100 * kernels.EXACT)
        self._beams: dict[int, list[Draft]] = defaultdict(list)
        self.work = 0.0  # an estimate in seconds, which unlike a clock gives the same circuit on every run

    def front(self) -> list[Draft]:
        """Return the best draft of each size that beats all smaller ones, up to the first that is enough."""
        front: list[Draft] = []
        for size in sorted(size for size, beam in self._beams.items() if beam and size <= self._gates):
            best = self._beams[size][0]
            if not front or (self._tolerance < front[-1].loss and best.loss < front[-1].loss * (1 - 1e-9)):
                front.append(best)
        return front

    def offer(self, draft: Draft, runs: int = 300) -> None:
        """Optimise a draft on the KL itself, and keep it if it is among the best of its size."""
        self._descend(draft, runs, P("STALL", 1e-3), true_kl=True)
        beam = self._beams[len(draft.pairs)]
        # Drafts with the same loss are nearly always the same circuit, with gates that commute reordered.
        twins = [other for other in beam if abs(other.loss - draft.loss) < P("TWIN", 1e-3) * draft.loss]
        if all(draft.loss < twin.loss for twin in twins):
            beam[:] = sorted([d for d in beam if d not in twins] + [draft], key=lambda d: d.loss)[:_BEAM]

    def run(self, work: float) -> None:
        """Search until this much work is done. The first climb to the full size is always finished."""
        expected = self._gates if self._tolerance <= 100 * kernels.EXACT else min(self._gates, 4 * self._qubits)
        share, size = work * P("SHARE", 0.3) / (expected + _OVERSHOOT), 0
        while size < self._top() and self._qubits > 1:
            self._grow(size, share)
            size += 1
        self._prune_down(0, share)
        while self.work < work and self._qubits > 1 and self._goal() > 0:
            before, bottom = self.work, max(self._goal() - int(self._rng.integers(1, P("DEPTH", 7))), 0)
            for size in range(bottom, self._top()):
                if self.work < work:
                    self._grow(size, share)
            self._prune_down(bottom, share)
            if self.work == before:
                break

    def polish(self, runs: int) -> None:
        """Optimise the best draft to the end."""
        self._descend(self.front()[-1], runs, 1e-7, true_kl=True)

    def _goal(self) -> int:
        """Return the size that is worth improving: the budget, or one less than the least that is enough."""
        best = self.front()[-1]
        return len(best.pairs) - 1 if best.loss <= self._tolerance else self._gates

    def _top(self) -> int:
        return self._goal() + _OVERSHOOT

    def _grow(self, size: int, share: float) -> None:
        if not (beam := self._beams[size]):
            return
        parent = min(beam, key=lambda draft: draft.grown)
        if parent.grown >= 3:
            return
        parent.grown += 1
        openings = Openings(parent, self._roots, self._wiring)
        self.work += 5e-4 + len(openings.sites) * (6e-6 + 4e-9 * len(self._roots))
        count, spread = self._entrants(parent, share / 2), P("SPREAD", 1) * parent.grown
        self._race(openings.singles(count, self._rng, spread))
        if size + 2 <= self._top():
            self._race(openings.doubles(max(int(count * P("DOUB", 0.5)), 2), self._rng, spread))
        self._notify(self)

    def _prune_down(self, bottom: int, share: float) -> None:
        for size in range(max(self._beams), bottom, -1):
            parent = next((draft for draft in self._beams[size] if not draft.pruned), None)
            if parent is None or (size < self._goal() - 6):
                continue
            parent.pruned, children = True, []
            for step in range(size):
                ways = removals(parent, step)
                for way in ways:
                    self._descend(way, 1, 0.0)
                children.append(min(ways, key=lambda draft: draft.loss))
            self._race(sorted(children, key=lambda draft: draft.loss)[: self._entrants(parent, share / 2)])
            self._notify(self)

    def _entrants(self, draft: Draft, work: float) -> int:
        """Return how many drafts like this one can be raced with so much work."""
        return max(int(work / (3 * _HEAT * self._cost(draft) + 1e-4)), 3)

    def _race(self, drafts: list[Draft]) -> None:
        """Optimise drafts in heats, each longer than the last and with fewer in it, and offer the winners."""
        runs, winners = _HEAT, 2 if len(drafts) > 8 else 1
        while len(drafts) > winners:
            for draft in drafts:
                self._descend(draft, runs, P("STALL", 1e-3))
            drafts = sorted(drafts, key=lambda draft: draft.loss)[: max(len(drafts) // 3, winners)]
            runs *= 2
        for draft in drafts:
            self._descend(draft, int(P("FIN", 100)), P("STALL", 1e-3))
            self.offer(draft, int(P("FIN", 100)))

    def _descend(self, draft: Draft, runs: int, stall: float, *, true_kl: bool = False) -> None:
        if draft.sweeps is None:
            sweeps = np.zeros((len(draft.angles) + 1, 2, 5), np.int64)
            masks = np.zeros(self._qubits + LEAST_QUBITS, np.int64)
            draft.sweeps = sweeps[: kernels.lay_out(self._qubits, draft.pairs, masks, sweeps)]
        if draft.inverse is None or (draft.origins is not None and not P("WARM", 1)):
            draft.inverse = np.eye(len(draft.angles))
        elif draft.origins is not None:
            old = draft.origins >= 0
            draft.inverse = draft.inverse[draft.origins][:, draft.origins] * (np.outer(old, old) * P("WARM", 1))
            draft.inverse = np.ascontiguousarray(draft.inverse) + np.diag(~old * 1.0 + P("RIDGE", 0.1))
        draft.origins = None
        draft.loss, made = kernels.descend(draft.sweeps, self._roots, draft.angles, draft.inverse, runs, stall, true_kl)
        self.work += 2e-5 + made * self._cost(draft)

    def _cost(self, draft: Draft) -> float:
        count = len(draft.angles)
        return 1e-6 + count * (8e-8 + 4e-10 * len(self._roots) + 4e-10 * count)
