"""`method="grow"`: its options, and the choice among the circuits that it finds."""

import math
from numbers import Real
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.checks import whole
from ketlearn.core.errors import InputError
from ketlearn.loader.distances import EXACT, kl
from ketlearn.loader.grid import Grid
from ketlearn.loader.grow import starts
from ketlearn.loader.grow.draft import Draft
from ketlearn.loader.grow.lengths import lengths
from ketlearn.loader.grow.placement import Placement, place
from ketlearn.loader.grow.problem import MAX_SEARCHED, Problem
from ketlearn.loader.grow.wiring import Wiring
from ketlearn.loader.model import Callback, Model

MAX_GATES = 500  # that a search may reach
_EXTENSIONS = 4  # times that the default budget may grow by a gate a qubit, for the moments or under noise


def train(
    target: Reals,
    grid: Grid,
    *,
    seed: int,
    callback: Callback | None = None,
    start: Model | None = None,
    gates: int | None = None,
    tolerance: float | None = None,
    loss: str | None = None,
    coupling: Any = None,
    error_rate: float | None = None,
    backend: Any = None,
    effort: float = 1.0,
) -> Model:
    """Return the best circuit found of at most `gates` two-qubit gates, or the shortest within `tolerance`.

    With both, the shortest within the tolerance, or else the best within the budget. With neither, the
    budget is 3(n - 1), and grows if the moments need it.

    Args:
        loss: "kl", or "moments", which also keeps the target's means, spreads, correlations and tails.
        coupling: "line", "ring", or the pairs of a device's qubits that may share a gate.
        error_rate: the average infidelity of a two-qubit gate. The circuit is then the one, of any length
            within the budget, whose outcomes under that noise are nearest to the target in total variation.
        backend: a Qiskit backend, whose coupling and errors are used in the same way.
        effort: scales the time spent.
    """
    gates = None if gates is None else whole(gates, "The budget of gates", 0)
    qubits, earlier = grid.qubits, start.settings if start else {}
    loss = earlier.get("loss", "kl") if loss is None else loss
    _check(tolerance, effort, loss)
    if gates is None and tolerance is None:
        gates, tolerance = earlier.get("gates"), earlier.get("tolerance")
    if start and coupling is None and error_rate is None and backend is None:
        placement = Placement.of(earlier, qubits)
    else:
        coupling = earlier.get("coupling") if coupling is None and backend is None else coupling
        placement = place(target, grid, coupling, error_rate, backend)
    wiring, enough, default = placement.wiring, max(tolerance or 0.0, EXACT), 3 * (qubits - 1)
    # The budgets that the search may go on to. Under noise they are the same whatever `gates`, which only
    # limits the choice at the end, so that a greater budget never gives a worse circuit.
    grows = tolerance is None and (gates is None or placement.noise is not None)
    budgets = [default + k * qubits for k in range(_EXTENSIONS + 1)] if grows else [gates]
    first = Draft.of(qubits, start.circuit.bound(start.angles)) if start else None
    if first and not (wiring[tuple(first.pairs.T)].all() and len(first.pairs) <= MAX_GATES):
        first = None
    problem = Problem(target, wiring, np.random.default_rng(seed), callback, first)
    front = _front(problem, target, wiring, budgets[0], tolerance, effort)
    best, history, arrays = front[-1], [(len(draft.pairs), draft.loss) for draft in front], {}
    if placement.noise:
        most = max(budgets[-1] or 0, gates or 0) if grows else len(best.pairs)
        found = lengths(
            problem,
            target,
            [first, *front] if first else front,
            placement.noise,
            min(most, MAX_GATES),
            effort,
        )
        found = {size: trial for size, trial in found.items() if gates is None or size <= gates}
        cost, best, arrays["noisy"] = min(found.values(), key=lambda trial: trial.distance)
        arrays["lengths"] = np.array([(size, trial.distance) for size, trial in found.items()])
    elif loss == "moments" and best.loss > EXACT:
        met, size = best.loss <= enough, len(best.pairs)
        rounds = [size] if met else [min(k or 0, MAX_GATES) for k in (budgets[0], *budgets)]
        kept = problem.keep_moments(front, grid, rounds, effort)
        best = kept if not met or kl(target, kept.probabilities()) <= enough else best
    size, error = len(best.pairs), kl(target, best.probabilities())
    history = [row for row in history if row[0] < size] + [(size, error)]
    gates = max(default, size) if grows and not placement.noise else gates
    settings: dict[str, Any] = {"gates": gates, "tolerance": tolerance and float(tolerance), "loss": loss}
    settings |= {"effort": float(effort), "cost": cost if placement.noise else max(best.loss, error)}
    return Model(
        *best.circuit(), grid, target, "grow", np.array(history), settings | placement.settings(), arrays
    )


def _front(
    problem: Problem, target: Reals, wiring: Wiring, gates: int | None, tolerance: float | None, effort: float
) -> list[Draft]:
    """Return the draft of least KL at each size, up to `gates` or the first within the tolerance."""
    qubits, enough = len(wiring), max(tolerance or 0.0, EXACT)
    exact_gates = (1 << qubits) - qubits - 1
    can_be_exact = qubits <= MAX_SEARCHED and wiring.sum() == qubits * (qubits - 1)
    can_be_exact = can_be_exact and (gates is None or gates >= exact_gates)
    # Past about 2^n / 2 gates there are more angles than probabilities; sparse wiring takes a few times that.
    budget = min(MAX_GATES + 1 if gates is None else gates, exact_gates if can_be_exact else 2 << qubits)
    if can_be_exact and tolerance is None:
        budget = min(budget, 3 * qubits)  # only to see whether something short is exact too
    if budget > MAX_GATES and gates is not None and not can_be_exact:
        raise InputError(
            f"A budget of {gates:,} gates is past the search's limit of {MAX_GATES}. Give fewer."
        )
    front = problem.solve(min(budget, MAX_GATES), enough, effort, promised=tolerance is not None)
    if front[-1].loss > enough and can_be_exact:
        front.append(starts.exact(target))
    elif front[-1].loss > enough and gates is None:
        raise InputError(
            f"The tolerance {tolerance:g} was not met: the best found is KL {front[-1].loss:.3g}, with "
            f"{len(front[-1].pairs)} gates. Raise it, or give gates too and take the best within them."
        )
    front[-1].loss = kl(target, front[-1].probabilities())
    return front


def _check(tolerance: object, effort: object, loss: object) -> None:
    for name, value in (("tolerance", 1 if tolerance is None else tolerance), ("effort", effort)):
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"The {name} must be a number above 0, not {value!r}.")
    if loss not in ("kl", "moments"):
        raise InputError(f"There is no loss {loss!r}. Choose kl or moments.")
