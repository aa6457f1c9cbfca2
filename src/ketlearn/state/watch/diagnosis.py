"""Name what moved, from the counts before a change and after it.

The counts before give a state ρ, by maximum likelihood. Each fault Λ of `changes` is fitted to the counts n
after, by the deviance of the counts m that Λ(ρ) predicts:

    D = 2 Σ n log(n / m)

A fault scores D / s + c, and the least score wins. c is twice the log of the odds against its kind. The scale
s = (1 + N_after / N_before) φ allows for the noise in ρ, and φ ≥ 1 for an apparatus that scatters more than
shot noise. Every fault within 20 to 1 of the best is named with it. The winner stands only if it fits about
as well as a free state does. If not, another fault is added, and failing that none is named.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.counts import Counts
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.labels import pauli_label
from ketlearn.state.readout import Readout
from ketlearn.state.watch.changes import AXES, Change, by_nearest_axis, moved, tell

_RIVAL = 2 * math.log(20)  # the score by which a fault may trail the best, and still be named
_COLLECTIVE = 8.0  # c of a fault of every qubit. Past _RIVAL, so it is not named where one qubit would do
_FREE_AXIS = 16.0  # c of a rotation about an axis that is fitted too: 1% for its two more parameters, and 3:1
_SIGNIFICANT = 16.0  # the least fall in score that names a fault: 4 sd, as dozens are tried
_UNEXPLAINED = 0.05  # the share of a large change that a fault may leave, since no real one is ideal
_SAME_STATE = 0.2  # rivals give one state if they differ by under this share of the change
_MOST_FAULTS = 3
_ANGLES = 8  # tried round the circle, which is enough for a deviance with at most two minima


def likeliest(likelihood: Likelihood) -> Complexes:
    """Return the state of greatest likelihood, by SciPy's L-BFGS on a factor A of Z = AA†.

    `state.fit` is quicker once it is compiled, but the first alarm would wait seconds for that.
    """
    from scipy.optimize import minimize

    size, ratio = likelihood.size, likelihood.ratio()

    def loss(entries: Reals) -> tuple[float, Reals]:
        factor = entries.view(complex).reshape(size, size)
        matrix = factor @ factor.conj().T
        value = -likelihood.log_likelihood(likelihood.means(likelihood.unwhiten(matrix)))
        slope = 2 * likelihood.total * (factor - ratio(matrix) @ factor)
        return value, slope.view(float).ravel()

    start = np.eye(size, dtype=complex).view(float).ravel() / math.sqrt(size)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7, "maxiter": 500})
    factor = found.x.view(complex).reshape(size, size)
    return likelihood.state(factor @ factor.conj().T)


class BeforeAfter:
    """The counts of some qubits on both sides of a change, and the state that each side gives.

    Args:
        qubits: Their numbers, from left to right.
        before: The counts before.
        after: The counts after.
        readout: The detectors' errors.
    """

    def __init__(self, qubits: Sequence[int], before: Counts, after: Counts, readout: Readout | None) -> None:
        self.qubits, self._likelihood = qubits, Likelihood(after, readout)
        rho, self.after = likeliest(Likelihood(before, readout)), likeliest(self._likelihood)
        # An outcome that was never seen is rare, and not impossible: it gets half a count.
        floor = min(before.observed.size / (2 * before.total), 0.05)
        self.before = moved(rho, qubits, Change("white noise", None, None, floor))
        self.least = self.deviance(self.after)
        watched = after.observed.size if after.exposure is None else np.count_nonzero(after.exposure)
        totals = len(after.observed) if after.exposure is None else 1
        self.parameters = min(len(rho) ** 2 - 1, watched - totals)
        self.redundant = watched - totals - self.parameters
        self.scale = 1 + after.total / before.total

    def deviance(self, rho: Complexes) -> float:
        """Return the deviance of the counts after from those that a state predicts."""
        return -2 * self._likelihood.log_likelihood(self._likelihood.predict(rho) + 1e-9)


@dataclass(frozen=True)
class Diagnosis:
    """What moved.

    Attributes:
        text: In words.
        changes: For each fault that was found, the rivals that would explain it, the likeliest first.
        qubits: The qubits that may have moved.
        significant: Whether the counts differ by more than chance.
        settled: Whether more counts would name nothing else.
    """

    text: str
    changes: tuple[tuple[Change, ...], ...] = ()
    qubits: tuple[int, ...] = ()
    significant: bool = False
    settled: bool = False


TOO_SMALL = Diagnosis("the change is too small to place")


def diagnose(parts: Sequence[BeforeAfter]) -> Diagnosis:
    """Return what moved, given the counts of a whole state, or those of several pairs of a large one."""
    from scipy.special import chdtri

    search = _Search(parts)
    parameters, redundant = sum(part.parameters for part in parts), sum(part.redundant for part in parts)
    scatter = max(sum(part.least for part in parts) / redundant, 1.0) if redundant else 1.0
    whole, chance = search.misfit / scatter, float(chdtri(max(parameters, 1), 0.001))
    rounds: list[tuple[list[Complexes], dict[Change, float]]] = []
    adequate = False
    while not adequate and len(rounds) < _MOST_FAULTS:
        scores = search.scores(scatter)
        best = min(scores, key=scores.__getitem__)
        if search.misfit / scatter - scores[best] < _SIGNIFICANT:
            break
        rounds.append((search.states, scores))
        search.accept(best)
        adequate = search.misfit / scatter <= max(chance, _UNEXPLAINED * whole)
    if not adequate:
        return _unexplained(parts, scatter) if whole > chance else TOO_SMALL
    # What the winner leaves unexplained is noise as well, when its rivals are weighed.
    margin = _RIVAL * max(search.misfit / scatter / max(parameters, 1), 1)
    changes, texts, settled = [], [], True
    for states, scores in rounds:
        ranked = sorted(scores, key=scores.__getitem__)
        behind = {change: scores[change] - scores[ranked[0]] for change in ranked}
        near = [c for c in ranked if behind[c] <= (_RIVAL if c.qubit is None else margin)]
        plain = {change.qubit for change in near if change.kind == "rotation" and change.axis in AXES}
        rivals = tuple(c for c in near if not (isinstance(c.axis, tuple) and c.qubit in plain))
        same, rivals = _same_state(parts, states, rivals), tuple(map(by_nearest_axis, rivals))
        why = "this state cannot show which" if same else "the counts are too few to tell which"
        texts.append(tell(rivals) + f" ({why})" * (len(rivals) > 1))
        changes.append(rivals)
        settled &= same
    if any(change.kind != "rotation" for rivals in changes for change in rivals) and len(parts) == 1:
        texts.append(_purities(parts[0]))
    named = {change.qubit for rivals in changes for change in rivals}
    qubits = tuple(qubit for qubit in search.qubits if qubit in named or None in named)
    return Diagnosis("; ".join(texts), tuple(changes), qubits, True, settled)


class _Search:
    """The states so far, and the best fit of each fault on top of them. Deviances are over their scales."""

    def __init__(self, parts: Sequence[BeforeAfter]) -> None:
        self._parts, self.states = parts, [part.before for part in parts]
        self.qubits = sorted({qubit for part in parts for qubit in part.qubits})
        self._misfits = self._of_states()

    @property
    def misfit(self) -> float:
        """How much worse the states fit than free ones do."""
        return sum(self._misfits)

    def accept(self, change: Change) -> None:
        self.states = [
            moved(rho, part.qubits, change) for rho, part in zip(self.states, self._parts, strict=True)
        ]
        self._misfits = self._of_states()

    def scores(self, scatter: float) -> dict[Change, float]:
        scores = {}
        for start in self._faults():
            change, misfit = self._best_size(start)
            collective = change.qubit is None and change.kind != "white noise"
            scores[change] = misfit / scatter + _COLLECTIVE * collective
        for qubit in self.qubits if min(scores.values()) > _FREE_AXIS else ():  # or else it cannot win
            turns = [change for change in scores if (change.kind, change.qubit) == ("rotation", qubit)]
            change, misfit = self._best_axis(min(turns, key=scores.__getitem__))
            scores[change] = misfit / scatter + _FREE_AXIS
        return scores

    def _faults(self) -> Iterator[Change]:
        several = len(self.qubits) > 1
        for qubit in [*self.qubits, *[None] * several]:
            yield from (Change(kind, qubit, axis, 0) for kind in ("rotation", "dephasing") for axis in AXES)
            yield from (Change(kind, qubit, None, 0) for kind in ("depolarising", "decay"))
        if several and len(self._parts) == 1:
            yield Change("white noise", None, None, 0)

    def _of_states(self) -> list[float]:
        return [_misfit(part, rho) for part, rho in zip(self._parts, self.states, strict=True)]

    def _after(self, change: Change) -> float:
        return sum(
            _misfit(part, moved(rho, part.qubits, change)) if change.qubit in (None, *part.qubits) else misfit
            for part, rho, misfit in zip(self._parts, self.states, self._misfits, strict=True)
        )

    def _best_size(self, change: Change) -> tuple[Change, float]:
        from scipy.optimize import minimize_scalar

        def misfit(size: float) -> float:
            return self._after(replace(change, size=size))

        bounds = (0.0, 1.0)
        if change.kind == "rotation":
            step = 2 * math.pi / _ANGLES
            # Of angles that fit alike, as θ and θ + π do when two qubits turn, the smaller is taken.
            centre = min(
                (step * k for k in range(1 - _ANGLES // 2, 1 + _ANGLES // 2)),
                key=lambda a: misfit(a) + abs(a),
            )
            bounds = (centre - step, centre + step)
        elif misfit(1e-4) >= self.misfit:  # the deviance of noise is convex in its size
            return change, self.misfit
        found = minimize_scalar(misfit, bounds=bounds, method="bounded", options={"xatol": 2e-3})
        return replace(change, size=math.remainder(found.x, 2 * math.pi)), float(found.fun)

    def _best_axis(self, start: Change) -> tuple[Change, float]:
        from scipy.optimize import minimize

        def turn(vector: Reals) -> Change:
            angle = max(float(np.linalg.norm(vector)), 1e-12)
            return Change("rotation", start.qubit, tuple((vector / angle).tolist()), angle)

        def misfit(vector: Reals) -> float:
            # Of the rotations that give one state, as many do for a qubit on its own, the smallest is taken.
            return self._after(turn(vector)) + float(vector @ vector)

        first = start.size * np.array(AXES[str(start.axis)])
        change = turn(minimize(misfit, first, method="L-BFGS-B", options={"maxiter": 20, "ftol": 1e-4}).x)
        return change, self._after(change)


def _misfit(part: BeforeAfter, rho: Complexes) -> float:
    return (part.deviance(rho) - part.least) / part.scale


def _same_state(parts: Sequence[BeforeAfter], states: list[Complexes], rivals: tuple[Change, ...]) -> bool:
    best, *others = (
        np.array([moved(rho, part.qubits, change) for rho, part in zip(states, parts, strict=True)])
        for change in rivals
    )
    return all(
        np.linalg.norm(other - best) <= _SAME_STATE * np.linalg.norm(best - states) for other in others
    )


def _purities(part: BeforeAfter) -> str:
    before, after = (density.overlap(rho, rho) for rho in (part.before, part.after))
    return f"purity went from {before:.2f} to {after:.2f}"


def _unexplained(parts: Sequence[BeforeAfter], scatter: float) -> Diagnosis:
    """Say where the state differs, when no fault of the list is the cause."""
    from scipy.special import chdtri

    lead = "no turn or noise of single qubits explains it"
    if len(parts) > 1:
        differ = [
            p for p in parts if _misfit(p, p.before) / scatter > chdtri(max(p.parameters, 1), 0.001)
        ] or parts
        qubits = tuple(sorted({qubit for part in differ for qubit in part.qubits}))
        among = ", ".join(map(str, qubits)) if len(qubits) < 7 else f"{qubits[0]} to {qubits[-1]}"
        return Diagnosis(f"the state changed among qubits {among}; {lead}", (), qubits, True, True)
    (part,) = parts
    before, after = (pauli.decompose(rho).ravel() for rho in (part.before, part.after))
    shifts = [
        f"<{pauli_label(int(k), len(part.qubits))}> from {before[k]:z.2f} to {after[k]:z.2f}"
        for k in np.argsort(-np.abs(after - before))[:2]
    ]
    return Diagnosis(f"{lead}; {_purities(part)}, {' and '.join(shifts)}", (), tuple(part.qubits), True, True)
