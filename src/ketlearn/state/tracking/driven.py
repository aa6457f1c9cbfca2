"""Drive an online learner from counts: one round an update."""

from functools import cache
from typing import Self

import numpy as np

from ketlearn.core.arrays import Complexes, as_reals
from ketlearn.io.archive import Archive
from ketlearn.state.labels import KETS, to_digits
from ketlearn.state.online import Learner
from ketlearn.state.online.effects import StackedEffects, measurements
from ketlearn.state.records import Records
from ketlearn.state.tracking.updates import Updates

_ENTRIES = 2**18  # of the kets that are built at once
_CACHED_QUBITS = 5  # up to these, the kets of a basis are kept for the next single update


class Driven:
    """A learner, and what it takes to turn projector counts into frequencies."""

    alarms = 0

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.brightness = np.zeros(2)  # recent counts, and what a unit intensity would have given

    def check(self, rows: Records) -> None:
        """Take rows of every kind."""

    def rho(self) -> Complexes:
        return self.learner.rho

    def posterior(self) -> None:
        """A learner keeps no errors."""

    def source_noise(self) -> None:
        """A learner does not measure the source."""

    def begin_check(self) -> None:
        """A learner has no forecast to check counts against."""

    def looks_whole(self) -> None:
        """A learner cannot tell."""

    def for_projectors(self) -> Self:
        """Return the engine for projector counts, which is this one."""
        return self

    def take(self, updates: Updates, start: int, stop: int) -> int:
        """Take updates until `stop`, and return it."""
        if updates.rows.exposure is not None:
            for row in range(start, stop):
                self._project(updates.rows[row : row + 1])
            return stop
        rows, d = updates.rows, 2**self.learner.qubits
        assert rows.basis is not None
        assert rows.outcome is not None
        if stop - start == 1 and rows.qubits <= _CACHED_QUBITS:
            inside = slice(*updates.bounds[start : stop + 1].tolist())
            counts = np.bincount(rows.outcome[inside], rows.count[inside], d)
            if total := sum(counts.tolist()):
                effects = _basis_kets(int(rows.basis[inside.start]), rows.qubits)
                self.learner.play(effects, counts[None] / total)
            return stop
        stride = max(_ENTRIES // d**2, 1)
        for first in range(start, stop, stride):
            bounds = updates.bounds[first : min(first + stride, stop) + 1]
            table, inside = np.zeros((len(bounds) - 1, d)), slice(bounds[0], bounds[-1])
            places = np.arange(len(table)).repeat(np.diff(bounds)), rows.outcome[inside]
            np.add.at(table, places, rows.count[inside])
            totals = table.sum(axis=1, keepdims=True)
            if (used := totals[:, 0] > 0).any():
                bases, index = np.unique(rows.basis[bounds[:-1][used]], return_inverse=True)
                kets = _product(KETS[to_digits(bases, 3, rows.qubits)])
                self.learner.run_measurements(kets[index], table[used] / totals[used])
        return stop

    def _project(self, row: Records) -> None:
        assert row.exposure is not None
        if row.effects is None:
            assert row.basis is not None
            assert row.outcome is not None
            factors = KETS[to_digits(row.basis, 3, row.qubits), to_digits(row.outcome, 2, row.qubits)]
            effect = _product(factors[:, :, None])[0, 0]
        else:
            effect = row.effects[0]
        size = np.vdot(effect, effect).real if effect.ndim == 1 else np.linalg.norm(effect, 2)
        exposure = row.exposure[0] * size
        if not exposure:
            return
        effect = effect / size ** (effect.ndim / 2)
        count = max(row.count[0] - (0 if row.accidentals is None else row.accidentals[0]), 0)
        self.brightness *= 1 - 1 / (2 * 6**row.qubits)
        self.brightness += count, exposure * max(self.learner.predict(effect), 1e-3)
        if self.brightness[0]:
            self.learner.update(effect, min(count / exposure * self.brightness[1] / self.brightness[0], 1))

    def to_archive(self) -> Archive:
        """Return a copy of all that changes."""
        archive = self.learner.to_archive()
        return Archive(
            archive.kind, archive.settings, archive.arrays | {"brightness": self.brightness.copy()}
        )

    def restore(self, archive: Archive) -> None:
        """Take the state that `to_archive` gave."""
        self.learner = Learner.from_archive(archive)
        self.brightness[:] = as_reals(archive.arrays["brightness"], "The brightness")


@cache
def _basis_kets(basis: int, qubits: int) -> StackedEffects:
    return measurements(_product(KETS[to_digits(np.array([basis]), 3, qubits)]), 2**qubits)


def _product(factors: Complexes) -> Complexes:
    """Return the Kronecker product of the matrices factors[k, qubit], for each k."""
    out = factors[:, 0]
    for factor in factors.swapaxes(0, 1)[1:]:
        out = (out[:, :, None, :, None] * factor[:, None, :, None]).reshape(len(out), -1, 2 * out.shape[2])
    return out
