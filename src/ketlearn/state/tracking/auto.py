"""The default method: pool the updates, step the bank, and read the state off it when asked."""

import math

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.io.archive import Archive
from ketlearn.state.readout import Readout
from ketlearn.state.records import Records
from ketlearn.state.tracking import models
from ketlearn.state.tracking.bank import Bank
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import FULL_QUBITS, OutcomeMap
from ketlearn.state.tracking.lag import Lag
from ketlearn.state.tracking.models import ALARMS, STEPS, TALLY
from ketlearn.state.tracking.noise import RateNoise, SourceNoise
from ketlearn.state.tracking.pools import NOW, SHOTS, START, UPDATES, ProjectorPool, ShotPool
from ketlearn.state.tracking.posterior import Posterior
from ketlearn.state.tracking.updates import Updates
from ketlearn.state.tracking.upgrade import upgraded

_LOUDER = 2.0  # times the flicker so far: what a count that has lost a digit makes of it, at the least
_QUIET = np.zeros((1, 2))  # the noise of a source that has none


class Auto:
    """The bank, with the counts that it has yet to see."""

    def __init__(self, qubits: int, readout: Readout | None, false_alarm: float, *, photonic: bool) -> None:
        self.design = OutcomeMap(qubits, readout)
        self.bank = Bank(qubits, false_alarm, photonic=photonic)
        self.pool: ShotPool | ProjectorPool
        if rate := self.bank.rate:
            self.pool = ProjectorPool(self.design, np.zeros((rate.length, 3 + 4**qubits)))
        else:
            self.pool = ShotPool(self.design, np.zeros((3**qubits, 2**qubits)))
        self.lag = Lag(qubits, photonic=photonic)
        self.time = 0.0  # of the bank's beliefs
        self.intensity = 0.0  # the unit of the bank's intensities
        self._posterior: Posterior | None = None
        self._early: dict[int, RateNoise] = {}  # what so many counts of the first pool show
        self._before_check = False, 0.0
        self._plan()

    def check(self, rows: Records) -> None:
        if rows.exposure is not None and self.bank.qubits > FULL_QUBITS:
            raise InputError(
                f"The method auto takes projectors on up to {FULL_QUBITS} qubits. Use ogd or rftl."
            )
        if rows.effects is not None and self.design.readout:
            raise InputError("A readout applies to Pauli bases. For other effects, build it into them.")

    def for_projectors(self) -> "Auto":
        """Return a new engine like this one, for projector counts."""
        return Auto(self.bank.qubits, self.design.readout, self.bank.false_alarm, photonic=True)

    def take(self, updates: Updates, start: int, stop: int) -> int:
        """Take updates until `stop` or an alarm, and return the next one."""
        alarms, self._posterior = self.alarms, None
        if updates.rows.time is not None and not self.bank.tally[STEPS] and not self.pool.totals[UPDATES]:
            self.pool.totals[[START, NOW]] = updates.rows.time[updates.bounds[start + 1] - 1]
        while start < stop and self.alarms == alarms:
            start, due = self.pool.fill(updates, start, stop, self._expected, self._limits)
            if due:
                self._step()
        return start

    def posterior(self) -> Posterior:
        """Return what is known now."""
        self._posterior = self._posterior or self._look()
        return self._posterior

    def rho(self) -> Complexes:
        return self.posterior().rho.copy()

    def source_noise(self) -> SourceNoise | None:
        rate = self._rate()
        return rate.summary() if rate else None

    def begin_check(self) -> None:
        self.bank.surprised = False
        # The source's noise is the guide while no filter has yet been there to be surprised.
        flicker = 0.0 if self.bank.tally[STEPS] else self._flicker()
        self._before_check = not self.posterior().unmeasured[1:].any(), flicker

    def looks_whole(self) -> bool | None:
        measured, flicker = self._before_check
        if self.bank.surprised or (flicker and self._flicker() > _LOUDER * flicker):
            return False
        return measured or None

    def _flicker(self) -> float:
        rate = self._rate(exact=True)
        return math.sqrt(rate.level[0]) if rate else 0.0

    def _rate(self, *, exact: bool = False) -> RateNoise | None:
        """Return what is known now of the noise of the source, if the counts are of projectors."""
        rate, pool = self.bank.rate, self.pool
        if not (rate and isinstance(pool, ProjectorPool)) or self.bank.tally[STEPS]:
            return rate
        # A fit is slow on many qubits, so the first pool is fitted only as each ninth of it is filled.
        rows = int(pool.totals[UPDATES])
        rows -= 0 if exact else rows % (rate.length // 9)
        if rows not in self._early:
            head = pool.head(rows)
            self._early = {rows: rate.given(head.data(head.intensity())) if head.intensity() else rate}
        return self._early[rows]

    def _look(self) -> Posterior:
        bank, rate = self.bank, self._rate()
        # One sweep of shots is as good as a fit. After it the state may have drifted. A source always may.
        sweeps = float(bank.tally[models.UPDATES] + self.pool.totals[UPDATES]) / 3**bank.qubits
        wary = 1.0 if rate else min(max(sweeps - 1, 0), 1)
        # Until the counts show the source's noise, the state is the one that a fit would give. The bands
        # allow for the noise all the same.
        unknown = rate and not bank.tally[STEPS] and not rate.summary().measured
        sharp = self._with_pool(_QUIET) if unknown else None
        belief = self._with_pool(rate.level[None] if rate else _QUIET)
        return Posterior(belief, self.design, bank, self.lag, wary, sharp)

    def _with_pool(self, noise: Reals) -> Beliefs:
        """Return the belief now. The pooled counts update a copy, so that asking changes nothing."""
        bank, pool = self.bank, self.pool
        belief, time = bank.mixture.repeat(1), self.time
        if pool.totals[UPDATES] and (intensity := self._intensity()):
            time = pool.middle()
            belief.means += bank.velocity * (time - self.time)
            belief.observe(pool.data(intensity), noise)
        if ahead := float(pool.totals[NOW] - time):
            belief.means += bank.velocity * ahead
        return belief.normalised() if bank.photonic else belief

    def to_archive(self) -> Archive:
        """Return a copy of all that changes."""
        settings = {
            "time": self.time,
            "intensity": self.intensity,
            "tally": dict(zip(TALLY, self.bank.tally.tolist(), strict=True)),
        }
        return Archive("auto", settings, {name: array.copy() for name, array in self._parts().items()})

    def restore(self, archive: Archive) -> None:
        """Take the state that `to_archive` gave."""
        if archive.version == 1:
            if self.bank.rate and archive.settings["tally"]["steps"]:
                self.bank.rate.assume(archive.arrays["mixture.scatter"][0].clip(0, 1) * np.array([1, 0.05]))
            archive = upgraded(archive, self.to_archive())
        parts = self._parts()
        for name, array in parts.items():
            np.copyto(array, archive.arrays[name].reshape(array.shape))
        self.time, self.intensity = float(archive.settings["time"]), float(archive.settings["intensity"])
        self.bank.tally[:] = [archive.settings["tally"][name] for name in TALLY]
        numbers = [*parts.values(), self.bank.tally, np.array([self.time, self.intensity])]
        counts = self.pool.table[:, :3] if self.bank.photonic else self.pool.table
        if not (
            all(np.isfinite(array).all() for array in numbers) and counts.min() >= 0 and self.bank.possible()
        ):
            raise ValueError("no run leads to these numbers")
        self._plan()

    def _parts(self) -> dict[str, Reals]:
        pool = {"pool.table": self.pool.table, "pool.totals": self.pool.totals}
        return self.bank.parts() | pool | self.lag.parts()

    def _intensity(self) -> float:
        return self.intensity or (self.pool.intensity() if isinstance(self.pool, ProjectorPool) else 1.0)

    def _step(self) -> None:
        pool, bank = self.pool, self.bank
        self.intensity = self._intensity()
        if self.intensity and (bank.photonic or pool.totals[SHOTS]):
            time = pool.middle()
            elapsed = max(time - self.time, 0.0) if bank.tally[STEPS] else 0.0
            data, before, drift = pool.data(self.intensity), bank.mixture, bank.velocity * elapsed
            if bank.rate and not bank.tally[STEPS]:
                bank.rate.begin(data)
            flicker = float(bank.rate.level[0]) if bank.rate else 0.0
            bank.step(data, elapsed, int(pool.totals[UPDATES]))
            self.lag.add(data, before, drift, bank.mixture, elapsed, bank.held(), flicker)
            self.time = time
            self._plan()
        pool.empty()
        self._early = {}

    def _plan(self) -> None:
        bank = self.bank
        self.alarms = int(bank.tally[ALARMS])
        self._expected = self.pool.forecast(bank.mixture, self.intensity, bank.rate)
        # The first pool of projectors holds a whole sweep, for a fair guess of the intensity and its noise.
        self._limits = (math.inf, math.inf) if bank.photonic and not bank.tally[STEPS] else bank.limits()
