"""Simulated counts of a known state."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, Integers
from ketlearn.core.checks import generator
from ketlearn.core.density import to_matrix
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_TABLE, check_dims, check_outcomes, check_qubits, dims_of
from ketlearn.state.counts import Counts
from ketlearn.state.measurements import Measurement
from ketlearn.state.measurements.unbiased import basis_numbers, count_bases, in_bases
from ketlearn.state.readout import ReadoutLike, as_readout
from ketlearn.state.sampling import draw_shots
from ketlearn.state.states import as_target


def simulate(
    state: str | ArrayLike,
    shots: int = 1000,
    *,
    qubits: int | None = None,
    dims: Iterable[int] | None = None,
    noise: float = 0.0,
    bases: Iterable[str] | None = None,
    readout: ReadoutLike | None = None,
    seed: int | np.random.Generator | None = None,
) -> Counts:
    """Draw shots from a known state, in Pauli bases or in the mutually unbiased bases of qudits.

    Args:
        state: A name, a ket or a density matrix.
        shots: Of each basis.
        qubits: How many, for a name that comes in any size.
        dims: The dimension of each site, if they are not all qubits.
        noise: The share p of white noise: the state is (1 - p) ρ + p I / d.
        bases: The labels of the bases. By default, all.
        readout: As in `fit`.
        seed: Of the random numbers.

    Returns:
        The counts.

    Raises:
        InputError: If a setting is out of range, or there would be too many outcomes.

    >>> simulate("ghz", 100, qubits=3, seed=0)
    Counts(qubits=3, outcomes=216, total=2700)
    """
    check_shots_and_noise(shots, noise)
    sites = check_dims(dims) if dims is not None else None if qubits is None else (2,) * check_qubits(qubits)
    target = as_target(state, sites)
    sites, size = dims_of(len(target), dims=sites), len(target)
    if bases is None:
        indices, repeats = np.arange(count_bases(sites)), np.ones(count_bases(sites), np.int64)
    else:
        indices, repeats = np.unique(basis_numbers(bases, sites), return_counts=True)
    check_outcomes(len(indices), size, MAX_TABLE)
    rho = (1 - noise) * to_matrix(target) + noise / size * np.eye(size)
    return measured(in_bases(indices, sites), rho, shots * repeats, readout, seed)


def check_shots_and_noise(shots: int, noise: float) -> None:
    """Refuse shots or a share of white noise that are out of range."""
    if not isinstance(shots, Integral) or not 1 <= shots <= 10**12:
        raise InputError(f"shots is {shots!r}. Give a whole number from 1 to 10^12.")
    if not 0 <= noise <= 1:
        raise InputError(f"noise is {noise!r}. Give the share of white noise, from 0 to 1.")


def measured(
    measurement: Measurement,
    rho: Complexes,
    shots: Integers,
    readout: ReadoutLike | None,
    seed: int | np.random.Generator | None,
) -> Counts:
    """Return the counts of a state, given the shots of each setting."""
    detectors = None if readout is None else as_readout(readout, measurement.bits or measurement.qubits)
    chances = measurement.through(detectors).probabilities(rho)
    table = draw_shots(shots, np.maximum(chances, 0, out=chances), generator(seed))
    return Counts(measurement, table, notes=("simulated",))
