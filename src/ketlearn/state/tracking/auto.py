"""The default method: pool the updates, step the bank, and read the state off it when asked."""

import math
from dataclasses import asdict

import numpy as np

from ketlearn.core.arrays import Reals, as_reals
from ketlearn.io.archive import Archive
from ketlearn.state.readout import Readout
from ketlearn.state.tracking.bank import Bank, Tally
from ketlearn.state.tracking.design import Design
from ketlearn.state.tracking.pools import NOW, SHOTS, START, UPDATES, ProjectorPool, ShotPool
from ketlearn.state.tracking.posterior import Posterior
from ketlearn.state.tracking.updates import Updates


class Auto:
    """The bank, with the counts that it has yet to see."""

    def __init__(self, qubits: int, readout: Readout | None, false_alarm: float, *, photonic: bool) -> None:
        self.design = Design(qubits, readout)
        self.bank = Bank(qubits, false_alarm, photonic=photonic)
        self.pool: ShotPool | ProjectorPool
        if photonic:
            self.pool = ProjectorPool(self.design, np.zeros((max(4**qubits, 6), 3 + 4**qubits)))
        else:
            self.pool = ShotPool(self.design, np.zeros((3**qubits, 2**qubits)))
        self.time = 0.0  # of the bank's beliefs
        self.intensity = 0.0  # the unit of the bank's intensities
        self._plan()

    @property
    def alarms(self) -> int:
        """The number of alarms so far."""
        return self.bank.tally.alarms

    def take(self, updates: Updates, start: int, stop: int) -> int:
        """Take updates until `stop` or an alarm, and return the next one."""
        alarms = self.alarms
        if updates.rows.time is not None and not self.bank.tally.steps and not self.pool.totals[UPDATES]:
            self.pool.totals[[START, NOW]] = updates.rows.time[updates.bounds[start + 1] - 1]
        while start < stop and self.alarms == alarms:
            start, due = self.pool.fill(updates, start, stop, self._expected, self._limits)
            if due:
                self._step()
        return start

    def posterior(self) -> Posterior:
        """Return what is known now. The pooled counts update a copy, so that asking changes nothing."""
        bank, pool = self.bank, self.pool
        belief, time = bank.mixture.repeat(1), self.time
        if pool.totals[UPDATES] and (intensity := self._intensity()):
            time = pool.middle()
            belief.means += bank.velocity * (time - self.time)
            belief.observe(pool.data(intensity))
        belief.means += bank.velocity * (pool.totals[NOW] - time)
        return Posterior(belief.normalised() if bank.photonic else belief, self.design, bank.moving())

    def to_archive(self) -> Archive:
        """Return a copy of all that changes."""
        settings = {"time": self.time, "intensity": self.intensity, "tally": asdict(self.bank.tally)}
        return Archive("auto", settings, {name: array.copy() for name, array in self._parts().items()})

    def restore(self, archive: Archive) -> None:
        """Take the state that `to_archive` gave."""
        for name, array in self._parts().items():
            array[...] = as_reals(archive.arrays[name], name).reshape(array.shape)
        self.time, self.intensity = float(archive.settings["time"]), float(archive.settings["intensity"])
        self.bank.tally = Tally(**archive.settings["tally"])
        self._plan()

    def _parts(self) -> dict[str, Reals]:
        return self.bank.parts() | {"pool.table": self.pool.table, "pool.totals": self.pool.totals}

    def _intensity(self) -> float:
        return self.intensity or (self.pool.intensity() if isinstance(self.pool, ProjectorPool) else 1.0)

    def _step(self) -> None:
        pool, bank = self.pool, self.bank
        self.intensity = self._intensity()
        if self.intensity and (bank.photonic or pool.totals[SHOTS]):
            time = pool.middle()
            elapsed = max(time - self.time, 0.0) if bank.tally.steps else 0.0
            bank.step(pool.data(self.intensity), elapsed, int(pool.totals[UPDATES]))
            self.time = time
            self._plan()
        pool.empty()

    def _plan(self) -> None:
        bank = self.bank
        self._expected = self.pool.forecast(bank.mixture, self.intensity)
        # The first pool of projectors is filled to the brim, for a fair first guess of the intensity.
        self._limits = (math.inf, math.inf) if bank.photonic and not bank.tally.steps else bank.limits()
