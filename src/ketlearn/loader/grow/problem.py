"""Search on the qubits that matter, and rotate the others on their own."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.distances import EXACT, kl
from ketlearn.loader.grid import Grid
from ketlearn.loader.grow import starts
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.kernels import VARIATION
from ketlearn.loader.grow.search import Search
from ketlearn.loader.grow.wiring import Wiring, removable
from ketlearn.loader.model import Callback, Step
from ketlearn.loader.moments import Moment, cost, of_target, on_qubits

MAX_SEARCHED = 14  # qubits, for a search and for exact preparation
_FIRST_CORE = 7
_NEGLIGIBLE = 0.05  # the share of the KL that may come from qubits that were left out
# In allowances: the misses that need no new angles, no higher price and no new gates, and those out of reach.
_SLIGHT, _CLOSE, _KEPT, _HOPELESS = 1, 2, 3, 20
_LAST_PRICES = 1.5, 2.5, 4, 6  # when the gates are settled, the misses count so many times, in turn
_DEAR = 1.5  # if new angles multiply the loss by this, other gates may well do better
_ROUND = 0.08  # the work of a round that goes on from some candidates, as a share of a search


class Problem:
    """A target, with its qubits in the order in which they can be left out of the search.

    A qubit that shares no gate is independent of the rest, and best matches its own marginal. The KL is
    then that of the others, the core, plus a known loss. On a smooth density the low bits lose little.
    """

    def __init__(
        self,
        target: Reals,
        wiring: Wiring,
        rng: np.random.Generator,
        callback: Callback | None,
        start: Candidate | None,
    ) -> None:
        self._wiring, self._rng, self._callback, self._steps = wiring, rng, callback, count()
        qubits = len(wiring)
        halves = np.array([_halves(target, q) for q in range(qubits)])
        self._alone = 2 * np.arctan2(np.sqrt(halves[:, 1]), np.sqrt(halves[:, 0]))
        self._target, self._halves, self.start = target, halves, start
        needed = set(self.start.pairs.ravel().tolist()) if self.start else set()
        core, lost = list(range(qubits)), 0.0
        self._cores = {qubits: (core, target, lost)}  # by size: the qubits, their marginal, and the loss
        while len(core) > _FIRST_CORE and (free := [q for q in removable(wiring, core) if q not in needed]):
            # What is lost is the mutual information.
            joint = _entropy(target)
            losses = {
                q: _entropy(_without(target, core.index(q))) + _entropy(halves[q]) - joint for q in free
            }
            dropped = min(free, key=losses.__getitem__)
            target, lost = _without(target, core.index(dropped)), lost + max(losses[dropped], 0.0)
            core = [q for q in core if q != dropped]
            self._cores[len(core)] = core, target, lost

    def solve(self, gates: int, enough: float, effort: float, *, promised: bool) -> list[Candidate]:
        """Return the best candidate of each size, on all the qubits. The last is the answer.

        It searches a small core first, and then, from what it found, one that loses little beside the KL
        that is in reach, or that was `promised`.
        """
        front, size = [self.start] if self.start else [], min(self._cores)
        glance = size == _FIRST_CORE and self._cores[size][2] > EXACT  # it may only supply starts
        while True:
            lost = self._cores[size][2]
            # A core that loses too much to meet a tolerance only supplies starts for the next.
            short = promised and lost > enough * (3 * _NEGLIGIBLE if size < MAX_SEARCHED else 1)
            share = 0.06 if glance else 0.4 if size == _FIRST_CORE and lost > EXACT else 1.0
            front = self._search(
                size, front, min(gates, 3 * size) if short else gates, enough, effort * share
            )
            allowed = max(3 * enough if promised else front[-1].loss - lost, EXACT) * _NEGLIGIBLE
            wanted = min(k for k, (_, _, loss) in self._cores.items() if loss <= allowed)
            done, glanced, glance = wanted <= size or (front[-1].loss <= enough and not short), glance, False
            if done and glanced:
                continue
            if done:
                return front
            if size >= MAX_SEARCHED:
                break
            size = min(wanted, MAX_SEARCHED)
        size = max((k for k in self._cores if k <= wanted and 2 * k - 3 <= gates), default=0)
        if (
            size > MAX_SEARCHED
            and (last := self._search(size, [], gates, enough, 0)[-1]).loss < front[-1].loss
        ):
            return [candidate for candidate in front if len(candidate.pairs) < len(last.pairs)] + [last]
        return front

    def keep_moments(
        self, front: list[Candidate], grid: Grid, budgets: Sequence[int], ceiling: float, effort: float
    ) -> Candidate:
        """Return a candidate that also keeps the target's moments, with a KL of at most `ceiling`.

        It optimises the last candidate's angles within the first budget of gates. While that is not enough,
        it searches on with each later one. If the gates are far too few, it gives up the correlations, as the
        attempt would only spoil the columns.
        """
        every = of_target(grid, self._target)
        alone = [moment for moment in every if len(moment.factors) == 1]
        for kept in (every, alone)[: 1 + (len(alone) < len(every))]:
            candidate, worst = self._keeping(kept, front, grid, budgets, ceiling, effort)
            if worst <= _HOPELESS:
                break
        candidate.loss = self._judged(candidate, every, grid)[1]
        return candidate

    def _judged(self, candidate: Candidate, kept: list[Moment], grid: Grid) -> tuple[float, float, float]:
        """Return a candidate's KL, its whole loss, and its worst miss."""
        p = candidate.probabilities()
        misses, error = np.array([moment.miss(grid, p) for moment in kept]), kl(self._target, p)
        return error, error + cost(misses), float(np.abs(misses).max(initial=0))

    def _keeping(
        self,
        kept: list[Moment],
        front: list[Candidate],
        grid: Grid,
        budgets: Sequence[int],
        ceiling: float,
        effort: float,
    ) -> tuple[Candidate, float]:
        best, size = front[-1], min(max(self._cores), MAX_SEARCHED)
        plain, least, worst = self._judged(best, kept, grid)
        if worst <= _SLIGHT or size not in self._cores:
            return best, worst
        core, target, _ = self._cores[size]
        misses, wiring = on_qubits(kept, grid, core, self._halves), self._wiring[np.ix_(core, core)]
        seeds = [d for d in front if np.isin(d.pairs, core).all()][-1:] + [d for d in [self.start] if d]

        def trained(seeds: list[Candidate], gates: int, price: float, effort: float) -> Candidate:
            search = Search(target, wiring, gates, 0, self._rng, misses=price * misses)
            for seed in seeds:
                search.settle(seed.within(core))
            if effort and size > 1:
                search.refine(effort * _ROUND * _work(size))
            search.polish(500)
            return search.front()[-1].placed(core, self._alone)

        for done, gates in enumerate(budgets):
            seeds = [trained(seeds, gates, 1, effort if done else 0)]
            error, loss, miss = self._judged(seeds[0], kept, grid)
            if self._callback:
                self._callback(Step(next(self._steps), error, *seeds[0].circuit()))
            if error <= ceiling and loss < least:
                best, least, worst = seeds[0], loss, miss
            if worst <= _KEPT and (done or least < _DEAR * plain):
                break
        for price in _LAST_PRICES:
            if _CLOSE < worst <= _HOPELESS / 2 and np.isin(best.pairs, core).all():
                candidate = trained([best], len(best.pairs), price, 0)
                error, _, miss = self._judged(candidate, kept, grid)
                best, worst = (candidate, miss) if error <= ceiling and miss < worst else (best, worst)
        return best, worst

    def search_for(
        self, aim: Reals, candidates: list[Candidate], gates: int, effort: float
    ) -> list[Candidate]:
        """Return candidates of at most `gates` that are near to other probabilities in total variation.

        The search starts from some candidates, and keeps to their core. Without `effort` it only moves
        angles.
        """
        used = np.concatenate([candidate.pairs.ravel() for candidate in candidates])
        core = next(core for core, *_ in reversed(self._cores.values()) if np.isin(used, core).all())
        if len(core) > MAX_SEARCHED:
            return []
        for qubit in sorted(set(range(len(self._wiring))) - set(core), reverse=True):
            aim = _without(aim, qubit)
        search = Search(aim, self._wiring[np.ix_(core, core)], gates, 0, self._rng, kind=VARIATION)
        for candidate in candidates:
            search.offer(candidate.within(core))
        if effort and len(core) > 1:
            search.refine(effort * _ROUND * _work(len(core)))
        return [candidate.placed(core, self._alone) for candidate in search.kept()]

    def _search(
        self, size: int, earlier: list[Candidate], gates: int, enough: float, effort: float
    ) -> list[Candidate]:
        """Search a core, from earlier candidates and from trees. A core too large only polishes them."""
        core, target, lost = self._cores[size]
        wiring = self._wiring[np.ix_(core, core)]

        def lifted(candidate: Candidate) -> Candidate:
            placed = candidate.placed(core, self._alone)
            placed.loss = max(candidate.loss, 0.0) + lost
            return placed

        def notify(search: Search) -> None:
            if self._callback:
                best = lifted(search.front()[-1])
                self._callback(Step(next(self._steps), best.loss, *best.circuit()))

        search = Search(target, wiring, gates, enough - lost, self._rng, notify)
        runs = max(300 >> max(size - MAX_SEARCHED, 0), 10)
        search.offer(Candidate(np.empty((0, 2), np.int64), self._alone[core]), 1)
        for candidate in earlier:  # they are at their best already
            search.offer(candidate.within(core), 1)
        for greedy in (False, True)[: (size > 1) + (2 < size <= MAX_SEARCHED)]:
            search.offer(starts.tree(np.sqrt(target), wiring, greedy=greedy), runs)
        if size <= MAX_SEARCHED:
            search.run(effort * _work(size), lost)
        search.polish(7 * runs if size <= MAX_SEARCHED else runs)
        if effort:  # otherwise the result may be worse than what was last shown
            notify(search)
        return [lifted(candidate) for candidate in search.front()]


def _work(qubits: int) -> float:
    return float(min(0.02 * 2**qubits, 0.5 * qubits))


def _halves(table: Reals, bit: int) -> list[float]:
    return [float(table.reshape(-1, 2, 1 << bit)[:, value].sum()) for value in range(2)]


def _without(table: Reals, bit: int) -> Reals:
    split = table.reshape(-1, 2, 1 << bit)
    return (split[:, 0] + split[:, 1]).ravel()


def _entropy(p: Reals) -> float:
    return -float(p @ np.log(p + 1e-300))
