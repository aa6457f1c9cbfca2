"""The counts of a gate."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Integers, Reals, as_complexes, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_dims, dims_of
from ketlearn.process.inputs import Choices, check_gate_dims, input_numbers, input_qubits, joint_settings
from ketlearn.state import counts as of_state
from ketlearn.state.effects import by_setting
from ketlearn.state.formats.mapping import rows_from_dict
from ketlearn.state.measurements import LocalSettings
from ketlearn.state.measurements.unbiased import basis_numbers
from ketlearn.state.records import Records
from ketlearn.state.vocabulary import QubitNames


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """How often each outcome followed each input of a gate. Make one with a `from_` method or `read_counts`.

    Attributes:
        joint: The same counts, as those of the Choi state. Each row of its table is one input in one basis.
        site_names: The qubits' numbers or wires from left to right, if they came from Qiskit or PennyLane.
    """

    joint: of_state.Counts
    site_names: QubitNames | None = None

    @property
    def input_dims(self) -> tuple[int, ...]:
        """The dimension of each site that goes in, from left to right."""
        dims = self.joint.dims
        return dims[: np.cumprod(dims).tolist().index(self.joint.measurement.inputs) + 1]

    @property
    def output_dims(self) -> tuple[int, ...]:
        """The dimension of each site that comes out."""
        return self.joint.dims[len(self.input_dims) :]

    @property
    def observed(self) -> Reals:
        """The counts, of shape (settings, outcomes)."""
        return self.joint.observed

    @property
    def settings(self) -> list[tuple[str, str]]:
        """The preparation and the basis of each row of `observed`."""
        return self.joint.measurement.sides  # type: ignore[attr-defined, no-any-return]

    @property
    def total(self) -> float:
        """The sum of all counts."""
        return self.joint.total

    def __repr__(self) -> str:
        size = size_of_gate(self.input_dims, self.output_dims)
        return f"Counts({size}, settings={len(self.observed)}, total={self.total:g})"

    @classmethod
    def from_table(
        cls,
        preparations: Iterable[str] | ArrayLike,
        bases: Iterable[str],
        table: ArrayLike,
        *,
        shots: ArrayLike | None = None,
        dims: Iterable[int] | None = None,
        input_dims: Iterable[int] | None = None,
    ) -> Self:
        """Take a table of the shots of each input in each basis.

        Args:
            preparations: Labels such as "0+", with one of 0, 1, +, -, R (which is |+i>) and L for each qubit.
                Or any K states: kets, of shape (K, d), or density matrices, of shape (K, d, d). One may be
                listed once for each sweep.
            bases: B labels such as "XZ", with a letter for each site that comes out.
            table: The counts, of shape (K, B, outcomes). A setting that was left out has zeros.
            shots: For a table of probabilities, the shots of all settings, or of each as (K, B).
            dims: The dimension of each site that comes out, if they are not qubits. Their bases are those of
                `state.unbiased_bases`. A single qudit needs none.
            input_dims: That of each site that goes in, for states. By default they are `dims`, if those fit.

        Returns:
            The counts.

        Raises:
            InputError: If a label is unknown, the shapes disagree, or a count is negative.

        >>> Counts.from_table(["0", "+"], ["Z"], [[[2, 98]], [[48, 52]]])
        Counts(qubits=1, settings=2, total=200)
        """
        observed = as_reals(table, "The counts")
        labels = (bases,) if isinstance(bases, str) else tuple(bases)
        given: tuple[Any, ...]
        given = (preparations,) if isinstance(preparations, str) else tuple(preparations)  # type: ignore[arg-type]
        if observed.ndim != 3 or observed.shape[:2] != (len(given), len(labels)) or not observed.size:
            raise InputError(
                f"The counts have shape {observed.shape}. Give table[preparation, basis, outcome], of shape "
                f"({len(given)}, {len(labels)}, outcomes)."
            )
        sites = dims_of(observed.shape[2], "Each basis", dims)
        if all(isinstance(label, str) for label in given + labels):
            measurement, place = _lettered(given, labels, sites)
        else:
            measurement, place = _settings(*_of_states(given, input_dims, sites), labels, sites)
        each = None if shots is None else np.ravel(shots) if np.ndim(shots) else shots
        return cls(of_state.Counts.of_settings(measurement, place, observed.reshape(len(place), -1), each))

    @classmethod
    def from_dict(
        cls, counts: Mapping[str, Any], *, shots: float | None = None, bits: Sequence[int] | None = None
    ) -> Self:
        """Take counts in Pauli bases, as a dictionary.

        Args:
            counts: `{preparation: {basis: {outcome: count}}}`, with labels as in `from_table`.
            shots: For probabilities, the shots of each setting.
            bits: As in `state.Counts.from_dict`.

        Returns:
            The counts.

        Raises:
            InputError: If a label is not understood, or a count is negative.
        """
        blocks = []
        for label, bases in counts.items():
            input_qubits(label)
            try:
                rows = rows_from_dict(bases, bits=bits)
            except InputError as error:
                raise InputError(f"Under the preparation {label!r}: {error}") from None
            blocks.append(replace(rows, preparation=np.full(len(rows), label)))
        return cls.from_rows(blocks, shots=shots)

    @classmethod
    def from_projectors(
        cls,
        preparations: Iterable[str],
        settings: Iterable[str],
        observed: ArrayLike,
        *,
        exposure: ArrayLike = 1,
        accidentals: ArrayLike | None = None,
        circular: str = "+i",
    ) -> Self:
        """Take the counts of photons, each of which is Poisson with one unknown intensity.

        Args:
            preparations: K words such as "HD", with one of H, V, D, A, R, L for each photon that goes in.
            settings: K such words, for the projector of each count.
            observed: The counts, of shape (K,).
            exposure: Each count's time, times its source's rate and its detectors' efficiency.
            accidentals: The part of each count that is expected from background.
            circular: The sign in R = (H ± iV)/√2.

        Returns:
            The counts.

        Raises:
            InputError: If a letter is unknown, the shapes disagree, or a number is negative.
        """
        rows = of_state.projector_records(settings, observed, exposure, accidentals, circular)
        labels = np.array(list(preparations), str)
        if labels.shape != (len(rows),):
            raise InputError(
                f"There are {labels.size} preparations for {len(rows)} counts. Give one for each."
            )
        return cls.from_rows([replace(rows, preparation=labels)], circular=circular)

    @classmethod
    def from_rows(
        cls,
        blocks: Iterable[Records],
        *,
        shots: float | None = None,
        inputs: Mapping[str, ArrayLike] | None = None,
        circular: str = "+i",
    ) -> Self:
        """Pool the blocks of a reader, in memory that grows with the settings and not with the rows.

        Args:
            blocks: Records that have a `preparation`.
            shots: For probabilities, the shots of each setting.
            inputs: The ket or density matrix that each label stands for, if the labels are not letters.
            circular: The sign in R = (H ± iV)/√2.

        Returns:
            The counts.

        Raises:
            InputError: If there are none, or a label is unknown.
        """
        blocks = iter(blocks)
        if (first := next(blocks, None)) is None or first.preparation is None:
            raise InputError("There are no counts with a preparation. Give at least one.")
        outputs = None
        if first.effects is not None:
            first, outputs = _numbered_effects(Records.join([first, *blocks]))
        outputs = outputs or Choices.of_bases(check_dims(first.dims))
        if inputs is None:
            choices = Choices.of_letters(input_qubits(str(cast(Any, first.preparation)[0])))
        else:
            choices = Choices.of_states(inputs.values(), map(str, inputs), None)
            choices = replace(choices, dims=_like(choices.dims, outputs.dims))
        check_gate_dims(choices.dims, outputs.dims)

        def numbered() -> Iterator[Records]:
            for rows in chain([first], blocks):
                prepared, bases = cast(Any, rows.preparation), cast(Integers, rows.basis)
                if rows.dims != outputs.dims:
                    raise InputError(
                        f"Some outcomes are of {len(rows.dims)} sites, and some of {len(outputs.dims)}."
                    )
                starts = np.flatnonzero(np.append(True, prepared[1:] != prepared[:-1])[: len(rows)])
                labels = prepared[starts].tolist()
                found = (
                    _named(labels, choices) if inputs else input_numbers(labels, len(choices.dims), circular)
                )
                which = np.repeat(found, np.diff(starts, append=len(rows)))
                yield replace(rows, basis=which * outputs.count + bases)

        shape = choices.count * outputs.count, outputs.outcomes
        return cls(
            of_state.Counts.pooled(numbered(), shape, partial(joint_settings, choices, outputs), shots)
        )


def size_of_gate(inputs: tuple[int, ...], outputs: tuple[int, ...]) -> str:
    """Return "qubits=2", or the dimensions of any other gate."""
    same = inputs == outputs and set(inputs) == {2}
    return f"qubits={len(inputs)}" if same else f"input_dims={inputs}, output_dims={outputs}"


@lru_cache(4)  # a scan repeats its settings, and to set up their maps takes as long as a small fit
def _lettered(
    preparations: tuple[str, ...], bases: tuple[str, ...], dims: tuple[int, ...]
) -> tuple[LocalSettings, Integers]:
    qubits = input_qubits(preparations[0])
    return _settings(Choices.of_letters(qubits), input_numbers(preparations, qubits), bases, dims)


def _settings(
    inputs: Choices, chosen: Integers, bases: tuple[str, ...], dims: tuple[int, ...]
) -> tuple[LocalSettings, Integers]:
    """Return the distinct settings of some inputs in some bases, and the place of each pair among them."""
    outputs = Choices.of_bases(dims)
    numbers, place = np.unique(np.add.outer(chosen * outputs.count, basis_numbers(bases, dims)), False, True)
    return joint_settings(inputs, outputs, numbers), place.ravel()


def _of_states(
    states: tuple[Any, ...], dims: Iterable[int] | None, outputs: tuple[int, ...]
) -> tuple[Choices, Integers]:
    """Return the distinct input states, and the number of each among them."""
    arrays = [as_complexes(state, f"Preparation {k}") for k, state in enumerate(states)]
    numbers: dict[bytes, int] = {}
    chosen = np.array([numbers.setdefault(array.tobytes(), len(numbers)) for array in arrays])
    firsts = np.unique(chosen, return_index=True)[1]
    choices = Choices.of_states([arrays[k] for k in firsts], [f"#{k}" for k in firsts], dims)
    return choices if dims else replace(choices, dims=_like(choices.dims, outputs)), chosen


def _like(inputs: tuple[int, ...], outputs: tuple[int, ...]) -> tuple[int, ...]:
    return outputs if math.prod(inputs) == math.prod(outputs) else inputs


def _named(labels: list[str], choices: Choices) -> Integers:
    numbers = {name: number for number, name in enumerate(choices.names[0])}
    for label in set(labels) - numbers.keys():
        raise InputError(f"The preparation {label!r} is not among the inputs. Give its state too.")
    return np.array([numbers[label] for label in labels], int)


def _numbered_effects(rows: Records) -> tuple[Records, Choices]:
    """Return rows of effects as rows of numbered settings, with those settings."""
    assert rows.effects is not None
    if rows.exposure is None:
        table, numbered = by_setting(rows)
        return numbered, Choices.of_effects(table, rows.dims)
    effects, basis = np.unique(rows.effects, axis=0, return_inverse=True)
    numbered = replace(rows, effects=None, basis=basis, outcome=0 * basis)
    return numbered, Choices.of_effects(effects[:, None], rows.dims)
