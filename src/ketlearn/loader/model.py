"""A fitted circuit, with what its outcomes mean and how good it is."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Reals, as_reals
from ketlearn.core.checks import generator, whole
from ketlearn.core.circuit import Circuit
from ketlearn.core.errors import InputError
from ketlearn.io import archive, qasm
from ketlearn.io.atomic import PathLike
from ketlearn.loader import exports
from ketlearn.loader.distances import Distances, HeldOut
from ketlearn.loader.figures import Figures, Marginal
from ketlearn.loader.grid import Axis, Grid
from ketlearn.loader.outliers import Outlier

KIND = "loader"
MAX_SAMPLES = 10**9
_GATES = ("ry", "cz", "cx")


@dataclass(frozen=True, eq=False)
class Step:
    """What a callback is given: the circuit after a step of training.

    Attributes:
        step: The number of the step.
        kl: KL(data‖model), in nats.
        circuit: The gates.
        angles: Of the circuit's `shape`.
    """

    step: int
    kl: float
    circuit: Circuit
    angles: Reals

    @property
    def probabilities(self) -> Reals:
        """The circuit's probabilities, worked out when asked for."""
        return self.circuit.probabilities(self.angles)


Callback: TypeAlias = Callable[[Step], object]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted circuit, with what its outcomes mean. The probabilities are simulated, and exact.

    Attributes:
        circuit: The gates, on n qubits.
        angles: Of the circuit's `shape`.
        bins: The value that each outcome stands for.
        target: The data's probabilities on that grid, of shape (2^n,).
        method: "grow", "qgan", or "given".
        history: A row (two-qubit gates, KL) for each size that "grow" tried, or (step, KL) for "qgan".
        settings: The method's own, as plain JSON.
        arrays: The method's own, such as the state of its training.
        rows: The samples read, without those that were skipped.
        skipped: The rows that had a value missing.
        outside: The share of the data that the grid leaves out.
        held_out: The errors of a second fit on samples that it did not see.
        clipped: The share of the data that lay beyond the grid, and went to its ends.
        raw: The figures of the samples or the distribution, before they met the grid.
        outliers: Values far from all the others of their column.
    """

    circuit: Circuit
    angles: Reals
    bins: Grid
    target: Reals | None = None
    method: str = "given"
    history: Reals = field(default_factory=lambda: np.empty((0, 2)))
    settings: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    rows: int = 0
    skipped: int = 0
    outside: float = 0.0
    held_out: HeldOut | None = None
    clipped: float = 0.0
    raw: Figures | None = None
    outliers: tuple[Outlier, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "angles", self.circuit.check_angles(self.angles).copy())
        object.__setattr__(self, "history", np.asarray(self.history, float).reshape(-1, 2))
        if self.bins.qubits != self.qubits:
            raise InputError(f"The grid has {self.bins.qubits} qubits, but the circuit has {self.qubits}.")
        if self.target is not None and as_reals(self.target, "The target").shape != (1 << self.qubits,):
            raise InputError(f"The target must be a vector of {1 << self.qubits} probabilities.")
        if self.noisy is not None and as_reals(self.noisy, "The noisy outcomes").shape != (1 << self.qubits,):
            raise InputError(f"The noisy outcomes must be a vector of {1 << self.qubits} probabilities.")
        if len({whole(qubit, "A qubit of the layout", 0) for qubit in self.layout}) != self.qubits:
            raise InputError(f"The layout must have {self.qubits} different qubits.")

    def __repr__(self) -> str:
        error = "" if self.target is None else f", KL {self.kl:.3g}"
        error += "".join(f", outlier {o.value:g} {'kept' if o.kept else 'skipped'}" for o in self.outliers)
        return f"<Model of {self.qubits} qubits by {self.method}: {self.gates} two-qubit gates{error}>"

    @property
    def qubits(self) -> int:
        """The qubits of the circuit."""
        return self.circuit.qubits

    @property
    def gates(self) -> int:
        """The two-qubit gates of the circuit."""
        return self.circuit.two_qubit_gates

    @property
    def exact_gates(self) -> int:
        """The two-qubit gates that exact preparation of any distribution on these qubits takes."""
        return (1 << self.qubits) - self.qubits - 1

    @property
    def grid(self) -> Reals:
        """The value of each outcome: shape (2^n,) for one column, and (2^n, columns) for more."""
        return self.bins.points

    @cached_property
    def probabilities(self) -> Reals:
        """The probability of each outcome. Qubit 0 is the least significant bit."""
        return self.circuit.probabilities(self.angles)

    @cached_property
    def distances(self) -> Distances:
        """KL, total variation and KS between the data on the grid and the model."""
        if self.target is None:
            raise InputError("This model was built without a target, so there is nothing to compare it with.")
        return Distances.between(self.target, self.probabilities, self.bins.shape)

    @property
    def kl(self) -> float:
        """KL(data||model), in nats."""
        return self.distances.kl

    @property
    def noisy(self) -> Reals | None:
        """The probability of each outcome under the noise that the circuit was chosen for, if any."""
        return self.arrays.get("noisy")

    @property
    def noisy_distances(self) -> Distances:
        """The `distances` of the outcomes under noise."""
        if self.target is None or self.noisy is None:
            raise InputError("This model was not fitted for noise. Give an error rate or a backend.")
        return Distances.between(self.target, self.noisy, self.bins.shape)

    @property
    def layout(self) -> list[int]:
        """The device's qubit for each of the circuit's, as Qiskit's `initial_layout` takes them."""
        return list(self.settings.get("layout") or range(self.qubits))

    @cached_property
    def figures(self) -> dict[str, Figures]:
        """The figures of the raw "data", of its target on the "grid", of the "circuit", and of that "noisy".

        Those that the model lacks are left out.
        """
        tables = {"grid": self.target, "circuit": self.probabilities, "noisy": self.noisy}
        found = {name: Figures.on_grid(self.bins, p) for name, p in tables.items() if p is not None}
        return ({"data": self.raw} if self.raw else {}) | found

    def sample(self, n: int, seed: int | None = None) -> Reals:
        """Simulate shots of the circuit.

        Args:
            n: The number of shots.
            seed: The seed of the draws. By default they differ each time.

        Returns:
            Their values: shape (n,) for one column, and (n, columns) for more.

        Raises:
            InputError: If `n` is not a whole number from 0 to 10^9.
        """
        size, rng = whole(n, "The number of samples", 0, MAX_SAMPLES), generator(seed)
        return self.bins.values(rng.choice(len(self.probabilities), size, p=self.probabilities))

    def to_qasm(self, version: int | str = 2, *, measure: bool = False, physical: bool = False) -> str:
        """Write the circuit in OpenQASM.

        Args:
            version: 2, 3 or "braket".
            measure: Whether to end by measuring every qubit.
            physical: Whether to write it on the device's qubits, those of `layout`.

        Returns:
            The program, with the meaning of its bits as comments.

        Raises:
            InputError: If the version is unknown.
        """
        comments = self.bins.layout()
        if not physical and self.layout != list(range(self.qubits)):
            comments.append(f"Qubits 0 to {self.qubits - 1} belong on the device's qubits {self.layout}")
        places = self.layout if physical else None
        return qasm.dumps(
            self.circuit, self.angles, version, measure=measure, comments=comments, places=places
        )

    def to_qiskit(self, backend: Any = None, *, measure: bool = False) -> Any:
        """Export the circuit to Qiskit, which numbers qubits as we do. It needs the `qiskit` extra.

        Args:
            backend: A backend to transpile it for, onto the qubits of `layout`.
            measure: Whether to end by measuring every qubit.

        Returns:
            A `QuantumCircuit`.

        Raises:
            InputError: If the circuit does not suit the backend.
        """
        placed = self.settings.get("coupling") or self.layout != list(range(self.qubits))
        return exports.to_qiskit(
            self.circuit, self.angles, backend, self.layout if placed else None, measure=measure
        )

    def to_cirq(self, qubits: Sequence[Any] | None = None, *, measure: bool = False) -> Any:
        """Export the circuit to Cirq. It needs the `cirq` extra.

        Args:
            qubits: n of Cirq's qubits, the most significant first. By default they are a line.
            measure: Whether to end by measuring them all, under the key "outcome".

        Returns:
            A `cirq.Circuit`.

        Raises:
            InputError: If there are not n different qubits.
        """
        return exports.to_cirq(self.circuit, self.angles, qubits, measure=measure)

    def to_braket(self, *, measure: bool = False, physical: bool = False) -> Any:
        """Export the circuit to Braket. It needs Braket's SDK.

        Args:
            measure: Whether to end by measuring every qubit.
            physical: Whether to write it on the device's qubits, those of `layout`.

        Returns:
            A Braket `Circuit`, whose bit strings are the outcomes.
        """
        return exports.to_braket(self.to_qasm("braket", measure=measure, physical=physical))

    def to_pennylane(self) -> Callable[..., None]:
        """Return a quantum function of `wires`, by default 0 to n - 1. The first is the most significant."""
        return exports.to_pennylane(self.circuit, self.angles)

    def save(self, path: PathLike) -> None:
        """Write the model, atomically, for `loader.load`.

        Args:
            path: The file, by custom with the ending .npz.

        Raises:
            InputError: If it cannot be written. An earlier file is then left as it was.
        """
        gates = [(_GATES.index(name), qubits[0], qubits[-1]) for name, qubits in self.circuit.gates]
        arrays: dict[str, NDArray[Any]] = {
            "gates": np.array(gates, np.int8),
            "angles": self.angles,
            "history": self.history,
        }
        arrays |= {} if self.target is None else {"target": self.target}
        arrays |= {f"method.{name}": array for name, array in self.arrays.items()}
        if self.raw:
            arrays |= {f"raw.{k}": np.array([m.values, m.weights]) for k, m in enumerate(self.raw.marginals)}
            arrays["raw.correlation"] = self.raw.correlation
            arrays |= {} if self.raw.joint is None else {"raw.joint": self.raw.joint}
        settings = {name: getattr(self, name) for name in _PLAIN}
        settings["axes"] = [asdict(axis) for axis in self.bins.axes]
        settings["outliers"] = [asdict(outlier) for outlier in self.outliers]
        settings["held_out"] = self.held_out and asdict(self.held_out)
        archive.Archive(KIND, settings, arrays).save(path)


_PLAIN = ("method", "settings", "rows", "skipped", "outside", "clipped")


def load(path: PathLike) -> Model:
    """Open a saved loader.

    Args:
        path: A file that `Model.save` or `loader fit -o` wrote.

    Returns:
        The model.

    Raises:
        InputError: If the file is missing, damaged, or of another kind.
    """
    return archive.load(path, {KIND: from_archive})


def from_archive(saved: archive.Archive) -> Model:
    """Return the model that an archive holds."""
    # Format 1 has no raw figures, and its grids left nothing to clip.
    settings: dict[str, Any] = {"clipped": 0.0, "outliers": []} | saved.settings
    arrays = saved.arrays
    bins = Grid(tuple(Axis(**axis) for axis in settings["axes"]))
    gates = [(_GATES[kind], a, b)[: 3 if kind else 2] for kind, a, b in arrays["gates"].tolist()]
    held = settings["held_out"]
    return Model(
        Circuit(bins.qubits, gates, arrays["angles"].shape),
        arrays["angles"],
        bins,
        arrays.get("target"),
        history=arrays["history"],
        arrays={name.removeprefix("method."): a for name, a in arrays.items() if name.startswith("method.")},
        held_out=held and HeldOut(held["rows"], *(Distances(**held[k]) for k in ("seen", "unseen", "noise"))),
        raw=_raw(arrays, bins) if "raw.correlation" in arrays else None,
        outliers=tuple(Outlier(**outlier) for outlier in settings["outliers"]),
        **{name: settings[name] for name in _PLAIN},
    )


def _raw(arrays: dict[str, NDArray[Any]], bins: Grid) -> Figures:
    columns, joint = len(bins.axes), arrays.get("raw.joint")
    tables = [as_reals(arrays[f"raw.{k}"], "The raw data") for k in range(columns)]
    return Figures(
        tuple(Marginal(*table.reshape(2, table.shape[1] or 1)) for table in tables),
        arrays["raw.correlation"].reshape(columns, columns),
        None if joint is None else joint.reshape(bins.picture.shape),
    )
