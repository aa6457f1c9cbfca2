"""Choose a device's qubits for a circuit."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.checks import number
from ketlearn.core.errors import InputError
from ketlearn.loader.grid import Grid
from ketlearn.loader.grow.backends import error_rates
from ketlearn.loader.grow.noise import DeviceNoise, flipped
from ketlearn.loader.grow.wiring import Wiring, edges_of, joined

_SAVED = "pairs", "turns", "readout"  # the keys of a DeviceNoise's fields in a saved model
_BEAM = 1000  # partial layouts kept
_GATES = 3  # that a search puts between two neighbouring bits, roughly
_DETOUR = 0.02  # the error that a missing link between neighbouring bits is taken to be worth


@dataclass(frozen=True, eq=False)
class Placement:
    """The device's qubit for each of the circuit's, which of them may share a gate, and their noise."""

    layout: list[int]
    wiring: Wiring
    noise: DeviceNoise | None = None

    def settings(self) -> dict[str, Any]:
        """Return the placement as a model saves it."""
        free = self.wiring.sum() == len(self.wiring) * (len(self.wiring) - 1)
        pairs = None if free else np.take(self.layout, np.argwhere(np.triu(self.wiring))).tolist()
        noise = self.noise and {
            key: rates.tolist() for key, rates in zip(_SAVED, astuple(self.noise), strict=True)
        }
        return {"coupling": pairs, "layout": self.layout, "noise": noise}

    @classmethod
    def of(cls, settings: dict[str, Any], qubits: int) -> "Placement":
        """Return the placement of a model."""
        layout, noise = settings.get("layout") or list(range(qubits)), settings.get("noise")
        pairs = edges_of(settings.get("coupling"), layout)
        rates = noise and DeviceNoise(*(np.array(noise[key], float) for key in _SAVED))
        return cls(layout, _matrix(dict.fromkeys(pairs, 0.0), layout) == 0, rates)


def place(target: Reals, grid: Grid, coupling: Any, error_rate: float | None, backend: Any) -> Placement:
    """Return joined qubits for a target: 0 to n - 1 if they will do, and on a backend the least noisy."""
    qubits = list(range(grid.qubits))
    errors = dict.fromkeys(edges_of(coupling, qubits), 0.0)
    labels = sorted({*qubits[:1], *(q for pair in errors for q in pair)})
    rotations = readout = np.zeros(len(labels))
    if backend is not None:
        known, *others = error_rates(backend)
        errors = known if coupling is None else {pair: known[pair] for pair in errors if pair in known}
        (rotations, readout), labels = np.array(others), list(range(len(others[0])))
        if error_rate is None and errors and not any(errors.values()):
            raise InputError("The backend reports no errors of its gates. Give their error rate too.")
    if error_rate is not None:
        errors = dict.fromkeys(errors, number(error_rate, "The error rate", 0, 0.75))
    rates = _matrix(errors, labels)
    chosen: Any = qubits
    if backend is not None or labels[: len(qubits)] != qubits or not joined(rates < np.inf, qubits):
        chosen = _best_layout(target, grid, rates, readout + _GATES * rotations)
    rates = rates[np.ix_(chosen, chosen)]
    noise = DeviceNoise(np.where(rates < np.inf, rates, 0), rotations[chosen], readout[chosen])
    noisy = backend is not None or error_rate is not None
    return Placement([labels[k] for k in chosen], rates < np.inf, noise if noisy else None)


def _matrix(errors: dict[tuple[int, int], float], labels: list[int]) -> Reals:
    """Return the error of each pair among some qubits, or infinity if they share no gate."""
    rates, places = np.full((len(labels),) * 2, np.inf), {label: k for k, label in enumerate(labels)}
    for (a, b), error in errors.items():
        if a in places and b in places:
            rates[places[a], places[b]] = rates[places[b], places[a]] = error
    return rates


def _best_layout(target: Reals, grid: Grid, rates: Reals, flips: Reals) -> Integers:
    """Lay the bits along a path if there is one, the most significant first and the columns in turn.

    A beam search adds one qubit at a time, next to any before it. An error on a bit costs as much total
    variation as flipping that bit does, so the leading bits get the best qubits.
    """
    order = [q for _, q in sorted((bits[-1] - q, q) for bits in grid.registers for q in bits)]
    harm = [np.abs(flipped(target, q) - target).sum() / 2 + 0.01 for q in order]
    layouts, costs = np.arange(len(rates))[:, None], harm[0] * flips
    for k in range(1, len(order)):
        links = np.minimum(_GATES * rates[layouts[:, -1]], _GATES * rates[layouts].min(axis=1) + _DETOUR)
        grown = costs[:, None] + harm[k] * flips + max(harm[k - 1 : k + 1]) * links
        np.put_along_axis(grown, layouts, np.inf, axis=1)
        rows, added = np.nonzero(grown < np.inf)
        kept = np.argsort(grown[rows, added], kind="stable")[:_BEAM]
        if not len(kept):
            raise InputError(
                f"The circuit needs {len(order)} joined qubits, but the device has at most {k}. "
                "Use fewer qubits, or give more of its coupling."
            )
        layouts, costs = np.column_stack([layouts[rows[kept]], added[kept]]), grown[rows, added][kept]
    return np.asarray(layouts[costs.argmin(), np.argsort(order)])
