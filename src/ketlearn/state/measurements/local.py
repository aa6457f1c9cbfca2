"""Settings that are products of local ones: qudits' bases, random rotations, and the inputs of a gate.

The sites are grouped into parties. Party i has effects e_i[s, o], and the effect of a setting (s_1, s_2, ...)
is e_1[s_1, o_1] ⊗ e_2[s_2, o_2] ⊗ ... Its probability is one small real map for each party, applied to the
state's coefficients. Where that is cheaper, every combination of settings is computed at once.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.devices import Array, Device, beside, fetch, namespace, put
from ketlearn.core.operators import operator_basis
from ketlearn.state.measurements.base import Measurement, Preconditioner, Ratio, inverse_root
from ketlearn.state.measurements.gradients import SMALLEST
from ketlearn.state.readout import Readout

_MERGED = 16  # coefficients. Neighbouring maps are joined up to so many, which makes fewer passes over memory
_MOST_GRID = 2**27  # outcomes of every combination of settings
_AT_ONCE = 2**18  # coefficients of the settings that are taken together, one by one


class LocalSettings(Measurement):
    """Every outcome of some product settings, in tables indexed [setting, outcome].

    Args:
        effects: For each party, its effects as [local setting, outcome, row, column].
        settings: The local setting of each party, as [setting, party]. No two rows are alike.
        dims: The dimension of each site. A party is one site or several neighbours.
        names: For each party, the name of each local setting.
        inputs: The dimension of the parties that are a gate's input, which come first and have one outcome.
        readout: The errors of the detectors, if the other parties are qubits.
        device: Where its arrays lie.
    """

    def __init__(
        self,
        effects: Sequence[Complexes],
        settings: Integers,
        dims: tuple[int, ...],
        names: Sequence[Sequence[str]] | None = None,
        inputs: int = 1,
        readout: Readout | None = None,
        device: Device = None,
    ) -> None:
        outcomes = [own.shape[1] for own in effects]
        super().__init__(dims, (len(settings), math.prod(outcomes)))
        self.effects, self.settings, self.names = effects, settings, names
        self.inputs, self.readout, self._device = inputs, readout, device
        read = [own.shape[1:3] for own in effects if own.shape[1] > 1]
        self.bits = len(read) if set(read) == {(2, 2)} else 0
        self._grid = math.prod(len(own) * own.shape[1] for own in effects)
        self._at_once = self._grid <= min(len(settings) * self.dimension**2, _MOST_GRID)
        self._confusion = None if readout is None else put(readout.matrix, device)

    def on(self, device: Device) -> "LocalSettings":
        return self._with(self.settings, self.readout, device)

    def take(self, rows: Integers) -> "LocalSettings":
        return self._with(self.settings[rows], self.readout, self._device)

    def through(self, readout: Readout | None) -> Measurement:
        return self._with(self.settings, readout, self._device) if self.bits else super().through(readout)

    def _with(self, settings: Integers, readout: Readout | None, device: Device) -> "LocalSettings":
        return LocalSettings(self.effects, settings, self.dims, self.names, self.inputs, readout, device)

    @property
    def sides(self) -> list[tuple[str, str]]:
        """The name of each setting's input to a gate, which is empty for a state, and that of its basis."""
        names = self.names or [[str(s) for s in range(len(own))] for own in self.effects]
        first = np.cumprod([1, *(own.shape[-1] for own in self.effects)]).tolist().index(self.inputs)
        words = ([own[s] for own, s in zip(names, row, strict=True)] for row in self.settings.tolist())
        return [("".join(word[:first]), "".join(word[first:])) for word in words]

    @property
    def labels(self) -> list[str] | None:
        return None if self.names is None else [" → ".join(filter(None, pair)) for pair in self.sides]

    @property
    def work(self) -> int:
        return 30 * (self._grid if self._at_once else len(self.settings) * self.dimension**2)

    def probabilities(self, hermitian: Array) -> Array:
        return self.expand(self.operators.decompose(hermitian))

    def combine(self, weights: Array) -> Array:
        return self.operators.compose(self.sums(weights))

    def expand(self, coefficients: Array) -> Array:
        flat = self.operators.by_site(coefficients)
        if self._at_once:
            table = _forward(self._merged, flat)[self._cells]
        else:
            table = namespace(flat).concat([_forward(maps, flat[None]) for _, maps in self._blocks()])
        return table if self._confusion is None else table @ self._confusion.T

    def sums(self, weights: Array) -> Array:
        weights = weights if self._confusion is None else weights @ self._confusion
        if self._at_once:
            return self.operators.from_sites(_adjoint(self._merged, self._on_grid(weights)))
        parts = (_adjoint(maps, weights[rows]).sum(axis=0) for rows, maps in self._blocks())
        return self.operators.from_sites(sum(parts))

    def ratio(self, counts: Array, total: float, background: Array | None = None) -> Ratio:
        if not self._at_once or background is not None or self.readout is not None:
            return super().ratio(counts, total, background)
        frequencies, maps, operators = self._on_grid(counts / total), self._merged, self.operators
        xp, floor = namespace(counts), beside(np.array(SMALLEST), counts)

        def evaluate(state: Array) -> Array:
            means = _forward(maps, operators.by_site(operators.decompose(state)))
            xp.divide(frequencies, xp.maximum(means, floor, out=means), out=means)
            return operators.compose(operators.from_sites(_adjoint(maps, means)))

        return evaluate

    def written(self) -> Complexes:
        rows = [
            reduce(np.kron, [own[s] for own, s in zip(self.effects, row, strict=True)])
            for row in self.settings
        ]
        effects = np.array(rows).reshape(*self.shape, -1)
        effects = effects if self.readout is None else self.readout.matrix @ effects
        return np.asarray(effects.reshape(-1, self.dimension, self.dimension))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"settings": self.settings} | {f"local_{party}": own for party, own in enumerate(self.effects)}

    def preconditioner(self, rates: Array) -> Preconditioner:
        """Take the rates as a product over the parties, so that the frame operator is one too."""
        each = fetch(rates).mean(axis=1)
        frames = []
        for party, local in enumerate(self._maps):
            shares = np.bincount(self.settings[:, party], each, len(local)) / each.sum()
            rows = (local * np.sqrt(shares)[:, None, None]).reshape(-1, local.shape[2])
            frames.append(rows.T @ rows * math.isqrt(local.shape[2]))
        frames[0] *= each.sum()
        roots, operators = [beside(_inverse_root_of(frame), rates) for frame in frames], self.operators
        diagonal = operators.from_sites(reduce(np.kron, [frame.diagonal() for frame in frames]))
        return Preconditioner(
            beside(inverse_root(diagonal * (diagonal > 1e-14 * diagonal.max())), rates),
            lambda square: operators.from_sites(_forward(roots, operators.by_site(square))),
            exact=self._complete and bool(np.ptp(fetch(rates)) == 0),
        )

    def inverse(self, frequencies: Array) -> Array | None:
        if not self._complete:
            return None
        if self.readout is not None:
            frequencies = frequencies @ put(np.linalg.inv(self.readout.matrix).T, self._device)
        coefficients = self.operators.from_sites(_adjoint(self._duals, self._on_grid(frequencies)))
        return self.operators.compose(coefficients / self.dimension)

    @property
    def _complete(self) -> bool:
        """Whether every combination of the local settings was measured."""
        return self._grid == math.prod(self.shape)

    @cached_property
    def _maps(self) -> list[Reals]:
        """For each party, tr(e[s, o] P) / d, as [s, o, string]."""
        maps, sites = [], iter(self.dims)
        for own in self.effects:
            size, dims = own.shape[-1], (next(sites),)
            while math.prod(dims) < size:
                dims += (next(sites),)  # type: ignore[assignment]
            basis = operator_basis(dims)
            rows = [basis.by_site(basis.decompose(effect)) for effect in own.reshape(-1, size, size)]
            maps.append(np.reshape(rows, (*own.shape[:2], -1)) / size)
        return maps

    @cached_property
    def _merged(self) -> list[Array]:
        return self._joined([local.reshape(-1, local.shape[2]) for local in self._maps])

    @cached_property
    def _duals(self) -> list[Array]:
        return self._joined(
            [np.linalg.pinv(local.reshape(-1, local.shape[2]), 1e-9).T for local in self._maps]
        )

    def _joined(self, maps: list[Array]) -> list[Array]:
        merged = maps[:1]
        for following in maps[1:]:
            if merged[-1].shape[1] * following.shape[1] <= _MERGED:
                following = np.kron(merged.pop(), following)
            merged.append(following)
        return [put(np.ascontiguousarray(matrix), self._device) for matrix in merged]

    @cached_property
    def _cells(self) -> Array:
        """The place of each outcome of the table in the grid [s_1, o_1, s_2, o_2, ...]."""
        cells = np.zeros((len(self.settings), 1), np.int64)
        for own, chosen in zip(self.effects, self.settings.T, strict=True):
            count, outcomes = own.shape[:2]
            starts = (cells * count + chosen[:, None]) * outcomes
            cells = (starts[..., None] + np.arange(outcomes)).reshape(len(cells), -1)
        return put(cells, self._device)

    def _on_grid(self, table: Array) -> Array:
        grid = namespace(table).zeros(self._grid, dtype=table.dtype, device=table.device)
        grid[self._cells] = table
        return grid

    def _blocks(self) -> Iterator[tuple[slice, list[Array]]]:
        """Yield some settings, with each party's map for each of them."""
        length = _AT_ONCE // self.dimension**2 + 1
        for first in range(0, len(self.settings), length):
            rows = slice(first, first + length)
            chosen = zip(self._maps, self.settings[rows].T, strict=True)
            yield rows, [put(local[own], self._device) for local, own in chosen]


def _forward(maps: Sequence[Array], flat: Array) -> Array:
    """Apply the tensor product of some matrices to a vector. Both may have a leading axis, for a stack."""
    stack = flat.ndim - 1
    for matrix in maps:
        flat = flat.reshape(*flat.shape[:stack], matrix.shape[-1], -1).mT @ matrix.mT
    return flat.reshape(*flat.shape[:stack], -1)


def _adjoint(maps: Sequence[Array], flat: Array) -> Array:
    """Apply the transpose of that product."""
    stack = flat.ndim - 1
    for matrix in reversed(maps):
        flat = matrix.mT @ flat.reshape(*flat.shape[:stack], -1, matrix.shape[-2]).mT
    return flat.reshape(*flat.shape[:stack], -1)


def _inverse_root_of(frame: Reals) -> Reals:
    values, vectors = np.linalg.eigh(frame)
    return np.asarray(vectors * inverse_root(values * (values > 1e-12 * values[-1])) @ vectors.T)
