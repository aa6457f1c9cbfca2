"""The states that were put into a gate, and the settings that they make with the bases."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes, Integers, as_reals
from ketlearn.core.density import as_density
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_dims, check_outcomes, dims_of
from ketlearn.state.labels import KETS, basis_names, polarisations, unbiased_bases
from ketlearn.state.measurements import LocalSettings
from ketlearn.state.measurements.unbiased import projectors

MAX_CHOI_DIMENSION = 2**10
LETTERS = "+-RL01"  # in the order of `KETS`
STANDARD_INPUTS = {4: "01+R", 6: "01+-RL"}  # the letters of each qubit
_TOKEN = re.compile(r"[XYZ][PM+-]|[+-]I|.")
_SPELLINGS = dict(zip(["+I", "-I"], (2, 3), strict=True)) | {
    axis + sign: 2 * index + (sign in "M-") for index, axis in enumerate("XYZ") for sign in "PM+-"
}

PreparationLike: TypeAlias = ArrayLike | Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]]


@dataclass(frozen=True, eq=False)
class Choices:
    """What could be chosen on one side of a gate. A choice is numbered by its digits, one for each party.

    Attributes:
        effects: For each party, [choice, outcome, row, column]. An input ρ has the one effect ρᵀ.
        names: For each party, the name of each choice.
        dims: The dimension of each site.
    """

    effects: Sequence[Complexes]
    names: Sequence[Sequence[str]]
    dims: tuple[int, ...]

    @property
    def count(self) -> int:
        """How many choices there are."""
        return math.prod(map(len, self.effects))

    @property
    def outcomes(self) -> int:
        """How many outcomes each has."""
        return math.prod(own.shape[1] for own in self.effects)

    @classmethod
    def of_letters(cls, qubits: int) -> Self:
        """Return the six Pauli eigenstates of each qubit, as inputs."""
        dims = check_dims((2,) * qubits)
        return cls([projectors(KETS.reshape(6, 1, 2).conj())] * qubits, [LETTERS] * qubits, dims)

    @classmethod
    def of_states(cls, states: Iterable[ArrayLike], names: Iterable[str], dims: Iterable[int] | None) -> Self:
        """Return any kets or density matrices, as inputs."""
        names = list(names)
        matrices = [as_density(state, f"The input {name}") for name, state in zip(names, states, strict=True)]
        if len({len(matrix) for matrix in matrices}) != 1:
            raise InputError("Give one input state or more, all of one dimension.")
        return cls([np.conj(matrices)[:, None]], [names], dims_of(len(matrices[0]), "Each input", dims))

    @classmethod
    def of_bases(cls, dims: tuple[int, ...]) -> Self:
        """Return the mutually unbiased bases of each site."""
        return cls([projectors(unbiased_bases(d)) for d in dims], [basis_names(d) for d in dims], dims)

    @classmethod
    def of_effects(cls, table: Complexes, dims: tuple[int, ...]) -> Self:
        """Return settings of kets, [setting, outcome, amplitude], or of matrices."""
        names = [f"setting {number}" for number in range(len(table))]
        return cls([projectors(table) if table.ndim == 3 else table], [names], dims)


def input_qubits(label: str) -> int:
    """Return how many qubits the label of a preparation names."""
    return len(_digits(label, "+i"))


def input_numbers(labels: Sequence[str], qubits: int, circular: str = "+i") -> Integers:
    """Return the number of each label, such as "0+", among `Choices.of_letters`."""
    rows = [_digits(label, circular) for label in labels]
    for label, digits in zip(labels, rows, strict=True):
        if len(digits) != qubits:
            raise InputError(
                f"The preparation {label!r} names {len(digits)} qubits, and others name {qubits}. Give a "
                "letter for each qubit. A spreadsheet turns 00, +0 and -0 alike into 0: store them as text."
            )
    return np.asarray(np.array(rows) @ 6 ** np.arange(qubits - 1, -1, -1))


@cache
def _digits(label: str, circular: str) -> tuple[int, ...]:
    if not isinstance(label, str):
        raise InputError(f"The preparation {label!r} is not text. Give labels such as '0+', or only states.")
    spellings = _SPELLINGS | {c: k for word in (LETTERS, polarisations(circular)) for k, c in enumerate(word)}
    word = re.sub(r"[\s,_|>⟩]", "", label.upper().replace("−", "-"))
    tokens = _TOKEN.findall(word.replace("PLUS", "+").replace("MINUS", "-"))
    if not tokens or not spellings.keys() >= set(tokens):
        raise InputError(
            f"Unknown preparation {label!r}. Give one of 0, 1, +, -, R (which is +i) and L for each qubit, "
            "or H, V, D, A, R and L for photons. For other states, give their kets as the inputs."
        )
    return tuple(spellings[token] for token in tokens)


def joint_settings(inputs: Choices, outputs: Choices, numbers: Integers) -> LocalSettings:
    """Return the measurement of a Choi state. Number i * outputs.count + j is input i with setting j."""
    dims = check_gate_dims(inputs.dims, outputs.dims)
    check_outcomes(len(numbers), outputs.outcomes)
    effects, names, columns = [], [], []
    parties = [
        *zip(inputs.effects, inputs.names, strict=True),
        *zip(outputs.effects, outputs.names, strict=True),
    ]
    digits = np.unravel_index(numbers, [len(own) for own, _ in parties])
    for (own, words), chosen in zip(parties, digits, strict=True):
        used, column = np.unique(chosen, return_inverse=True)
        effects.append(own[used])
        names.append([words[k] for k in used])
        columns.append(column)
    return LocalSettings(effects, np.stack(columns, axis=1), dims, names, math.prod(inputs.dims))


def check_gate_dims(inputs: tuple[int, ...], outputs: tuple[int, ...]) -> tuple[int, ...]:
    """Return the dimensions of a Choi state's sites, or refuse a gate that is too large."""
    if (size := math.prod(inputs) * math.prod(outputs)) > MAX_CHOI_DIMENSION:
        raise InputError(
            f"This gate's Choi matrix would have dimension {size:,}, past the limit of "
            f"{MAX_CHOI_DIMENSION:,}, which is five qubits. Keep only the qubits that the gate acts on."
        )
    return inputs + outputs


def as_prepared(measurement: LocalSettings, preparation: PreparationLike) -> LocalSettings:
    """Return a gate's settings with the inputs as a calibration found them. `process.fit` describes it."""
    assert measurement.names is not None
    effects, parties = list(measurement.effects), 1
    while math.prod(own.shape[-1] for own in effects[:parties]) < measurement.inputs:
        parties += 1
    each: Any = preparation if isinstance(preparation, list | tuple | np.ndarray) else [preparation] * parties
    if np.ndim(each) != 1 or len(each) != parties:
        raise InputError(
            f"preparation must be an error or a mapping, or a list of {parties}: one for each input qubit."
        )
    for party, given in enumerate(each):
        effects[party] = _calibrated(effects[party][:, 0], measurement.names[party], given)[:, None]
    return LocalSettings(
        effects, measurement.settings, measurement.dims, measurement.names, measurement.inputs
    )


def _calibrated(ideal: Complexes, names: Sequence[str], given: Any) -> Complexes:
    size = ideal.shape[-1]
    if not isinstance(given, Mapping):
        error = float(as_reals(given, "The preparation error"))
        if not 0 <= error < 1 - 1 / size:
            raise InputError(f"A preparation error of {error:g} is no small chance. Give one such as 0.01.")
        return np.asarray((1 - error) * ideal + error * (np.eye(size) - ideal) / (size - 1))
    actual, lettered = ideal.copy(), set(names) <= set(LETTERS)
    for label, state in given.items():
        name = LETTERS[input_numbers([label], 1)[0]] if lettered else label
        matrix = as_density(state, f"The preparation {label!r}")
        if len(matrix) != size or not (lettered or name in names):
            raise InputError(f"The preparation {label!r} must be one of the inputs, with dimension {size}.")
        actual[[own == name for own in names]] = matrix.conj()
    return actual
