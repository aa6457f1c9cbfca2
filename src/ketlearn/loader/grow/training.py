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
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.lengths import lengths, steadier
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
    budget is 3(n − 1), and grows if the moments need it. `search` has the method, and `kernels` the losses.

    Args:
        target: The probabilities to load, of shape (2^n,).
        grid: The value of each outcome.
        seed: The seed of the search.
        callback: Given the best `Step` so far, as it improves.
        start: An earlier model, to go on from.
        gates: The most two-qubit gates.
        tolerance: The KL(data‖model) that is enough, in nats.
        loss: "kl", or "moments", which also keeps the target's means, spreads, correlations and tails.
        coupling: "line", "ring", or the pairs of a device's qubits that may share a gate.
        error_rate: The average infidelity of a two-qubit gate. The circuit is then the one, of any length
            within the budget, whose outcomes under that noise are nearest to the target in total variation.
        backend: A Qiskit backend, whose coupling and errors are used in the same way.
        effort: Scales the time spent.

    Returns:
        The model, with the best KL of each smaller size as its `history`.

    Raises:
        InputError: If an option is bad, the device has too few joined qubits, or the tolerance is not met.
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
    enough, default = max(tolerance or 0.0, EXACT), 3 * (qubits - 1)
    # The budgets that the search may go on to. Under noise they are the same whatever `gates`, which only
    # limits the choice at the end, so that a greater budget never gives a worse circuit.
    grows = tolerance is None and (gates is None or placement.noise is not None)
    budgets = [default + k * qubits for k in range(_EXTENSIONS + 1)] if grows else [gates]
    rng, arrays = np.random.default_rng(seed), dict[str, Reals]()

    def search(wiring: Wiring) -> tuple[Problem, list[Candidate]]:
        problem = Problem(target, wiring, rng, callback, _start_of(start, wiring))
        return problem, _front(problem, target, wiring, budgets[0], tolerance, effort)

    problem, front = search(placement.wiring)
    if noise := placement.noise:
        most = min(max(budgets[-1] or 0, gates or 0) if grows else len(front[-1].pairs), MAX_GATES)
        found = lengths(problem, target, front, noise, most, effort)
        line = np.abs(np.subtract.outer(range(qubits), range(qubits))) == 1
        if grows and len(grid.axes) == 1 and (placement.wiring > line).any() and placement.wiring[line].all():
            # An error on the leading bit throws mass far into a tail, and on a line that bit has few gates.
            problem, others = search(line)
            found = steadier(grid, target, found, lengths(problem, target, others, noise, most, effort))
        found = {size: result for size, result in found.items() if gates is None or size <= gates}
        cost, best, arrays["noisy"] = min(found.values(), key=lambda result: result.distance)
        arrays["lengths"] = np.array([(size, result.distance) for size, result in found.items()])
    else:
        best = front[-1]
        if loss == "moments" and best.loss > EXACT:
            rounds, ceiling = [min(k or 0, MAX_GATES) for k in (budgets[0], *budgets)], math.inf
            if best.loss <= enough:  # it must stay within the tolerance, with as few more gates as it can
                most = min(len(best.pairs) + _EXTENSIONS * qubits, MAX_GATES if gates is None else gates)
                rounds, ceiling = list(range(len(best.pairs), most + 1, max(qubits // 3, 1))), enough
            best = problem.keep_moments(front, grid, rounds, ceiling, effort)
        cost = best.loss
    size, error = len(best.pairs), kl(target, best.probabilities())
    history = [
        (len(candidate.pairs), candidate.loss) for candidate in front if len(candidate.pairs) < size
    ] + [(size, error)]
    gates = max(default, size) if grows and not noise else gates
    settings: dict[str, Any] = {"gates": gates, "tolerance": tolerance and float(tolerance), "loss": loss}
    settings |= {"effort": float(effort), "cost": cost}
    return Model(
        *best.circuit(), grid, target, "grow", np.array(history), settings | placement.settings(), arrays
    )


def _start_of(model: Model | None, wiring: Wiring) -> Candidate | None:
    """Return the circuit of a model, if the search can go on from it."""
    if model is None:
        return None
    candidate = Candidate.of(model.qubits, model.circuit.bound(model.angles))
    return candidate if wiring[tuple(candidate.pairs.T)].all() and len(candidate.pairs) <= MAX_GATES else None


def _front(
    problem: Problem, target: Reals, wiring: Wiring, gates: int | None, tolerance: float | None, effort: float
) -> list[Candidate]:
    """Return the candidate of least KL at each size, up to `gates` or the first within the tolerance."""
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
