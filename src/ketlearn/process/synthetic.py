"""Simulated counts of a known gate."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, as_complexes
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits, dims_of
from ketlearn.process.counts import Counts
from ketlearn.process.foreign import foreign_unitary
from ketlearn.process.gates import as_unitary, named_gate
from ketlearn.process.inputs import STANDARD_INPUTS, PreparationLike, as_prepared, check_gate_dims
from ketlearn.process.representations import choi_of
from ketlearn.state.labels import basis_names
from ketlearn.state.measurements import LocalSettings
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.synthetic import check_shots_and_noise, measured


def simulate(
    gate: str | ArrayLike,
    shots: int = 1000,
    *,
    qubits: int | None = None,
    dims: Iterable[int] | None = None,
    noise: float = 0.0,
    inputs: int | Iterable[str] | ArrayLike = 4,
    bases: Iterable[str] | None = None,
    readout: ReadoutLike | None = None,
    preparation: PreparationLike | None = None,
    seed: int | np.random.Generator | None = None,
) -> Counts:
    """Draw shots of each input in each basis, from a known gate.

    Args:
        gate: A name of `named_gate`, a unitary, a circuit, or Kraus operators of shape (k, out, in).
        shots: Of each setting.
        qubits: How many, for the identity.
        dims: The dimension of each site that comes out, if they are not qubits.
        noise: The share p of white noise: the channel is (1 - p) Λ(ρ) + p I / d.
        inputs: 4 for 0, 1, + and R on each qubit, or 6 for - and L too; or labels or states, as in
            `Counts.from_table`. By default, qudits get each level and the sums |j> + |k> and |j> + i|k>.
        bases: The labels of the bases. By default, all.
        readout: As in `fit`.
        preparation: As in `fit`.
        seed: Of the random numbers.

    Returns:
        The counts.

    Raises:
        InputError: If the gate is unknown or does not preserve the trace, or a setting is out of range.

    >>> simulate("cz", 100, seed=0)
    Counts(qubits=2, settings=144, total=14400)
    """
    check_shots_and_noise(shots, noise)
    kraus = _as_kraus(gate, qubits)
    sites, size = dims_of(kraus.shape[1], "The gate's output", dims), kraus.shape[2]
    check_gate_dims((size,), sites)
    given: Any = _standard(int(inputs), size, sites) if isinstance(inputs, Integral) else inputs
    given = [given] if isinstance(given, str) else list(given)
    labels = ["".join(word) for word in product(*map(basis_names, sites))] if bases is None else bases
    labels = [labels] if isinstance(labels, str) else list(labels)
    listed = Counts.from_table(
        given, labels, np.ones((len(given), len(labels), math.prod(sites))), dims=sites
    ).joint
    ideal = cast(LocalSettings, listed.measurement)
    if ideal.inputs != size:
        raise InputError(f"The inputs have dimension {ideal.inputs}, but the gate takes {size}.")
    actual = ideal if preparation is None else as_prepared(ideal, preparation)
    state = (1 - noise) / size * choi_of(kraus) + noise / ideal.dimension * np.eye(ideal.dimension)
    repeats = listed.observed[:, 0].astype(np.int64)
    return Counts(replace(measured(actual, state, shots * repeats, readout, seed), measurement=ideal))


def _as_kraus(gate: str | ArrayLike, qubits: int | None) -> Complexes:
    if isinstance(gate, str):
        return named_gate(gate, None if qubits is None else check_qubits(qubits))[None]
    array = as_complexes(foreign_unitary(gate), "The gate")
    if array.ndim == 2:
        return as_unitary(array, *array.shape[::-1])[None]
    if array.ndim != 3 or not np.allclose(
        (array.conj().mT @ array).sum(axis=0), np.eye(array.shape[2]), atol=1e-6
    ):
        raise InputError("Give the gate as a name, a unitary, or Kraus operators with Σ K†K = I.")
    return array


def _standard(count: int, size: int, outputs: tuple[int, ...]) -> Any:
    """Return a complete set of inputs."""
    sites = outputs if size == math.prod(outputs) else dims_of(size)
    if count not in STANDARD_INPUTS:
        raise InputError(f"inputs is {count}. Give 4 or 6 for each qubit, or the inputs themselves.")
    if set(sites) == {2}:
        return ["".join(word) for word in product(STANDARD_INPUTS[count], repeat=len(sites))]
    kets: Any = np.ones((1, 1))
    phases = (1, 1j) if count == 4 else (1, -1, 1j, -1j)
    for levels in map(np.eye, sites):
        first, second = (levels[index] for index in np.triu_indices(len(levels), 1))
        kets = np.kron(kets, np.concatenate([levels, *(first + phase * second for phase in phases)]))
    return kets
