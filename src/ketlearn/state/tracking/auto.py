"""The default method: pool the updates, step the bank, and read the state off it when asked.

Its equations are in these modules, in the order that counts pass through them:

| Module | States |
|---|---|
| `design` | The Pauli coefficients, and each count's mean in terms of them |
| `pools` | Which counts are taken together as one step |
| `models` | The ways that the state may move, and their weights |
| `kalman`, `rotation`, `variances` | The filter of one model |
| `bank` | One step of all the filters |
| `alarms` | The evidence that the state has moved |
| `noise` | The flicker and wander of a source of photons |
| `nowcast` | The belief now, between two steps |
| `posterior`, with `spectrum`, `reconcile`, `averages` and `lag` | The state, the bands and the next basis |
"""

import math
from dataclasses import asdict

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.io.archive import Archive
from ketlearn.state.records import Records
from ketlearn.state.tracking.bank import Bank
from ketlearn.state.tracking.beliefs import STEADY, Beliefs
from ketlearn.state.tracking.design import FULL_QUBITS, OutcomeMap
from ketlearn.state.tracking.lag import Lag
from ketlearn.state.tracking.models import COLUMNS
from ketlearn.state.tracking.noise import RateNoise, SourceNoise
from ketlearn.state.tracking.nowcast import Nowcast
from ketlearn.state.tracking.pools import PoolTotals, ProjectorPool, ShotPool
from ketlearn.state.tracking.posterior import Posterior
from ketlearn.state.tracking.updates import Updates
from ketlearn.state.tracking.upgrade import upgraded

_LOUDER = 2.0  # times the flicker so far: what a count that has lost a digit makes of it, at the least
_EARLY_FITS = 9  # of the source's noise, while the first pool fills. One at each count is slow on many qubits


class Auto:
    """The `Engine` that is a bank of Kalman filters, with the counts that it has yet to see.

    Args:
        design: What is measured.
        false_alarm: The most chance that a still state ever raises an alarm.
        photonic: Whether the counts are of projectors.

    Attributes:
        time: That of the bank's beliefs.
        intensity: The unit of the bank's intensities, or 0 before its first step.
    """

    def __init__(self, design: OutcomeMap, false_alarm: float, *, photonic: bool = False) -> None:
        self.design, self.bank = design, Bank(design, false_alarm, photonic=photonic)
        self.pool: ShotPool | ProjectorPool
        if rate := self.bank.rate:
            self.pool = ProjectorPool(design, np.zeros((rate.length, 3 + len(design.prior))))
        else:
            self.pool = ShotPool(design)
        self.lag, self.time, self.intensity = Lag(design, photonic=photonic), 0.0, 0.0
        self._posterior: Posterior | None = None
        self._early: dict[int, RateNoise] = {}  # what so many counts of the first pool show
        self._before_check = False, 0.0
        self._plan()

    def check(self, rows: Records) -> None:
        if rows.exposure is not None and self.design.qubits > FULL_QUBITS:
            raise InputError(
                f"The method auto takes projectors on up to {FULL_QUBITS} qubits. Use ogd or rftl."
            )
        if rows.effects is not None and self.design.readout:
            raise InputError("A readout applies to Pauli bases. For other effects, build it into them.")

    def for_projectors(self) -> "Auto":
        return Auto(self.design, self.bank.false_alarm, photonic=True)

    def take(self, updates: Updates, start: int, stop: int) -> int:
        alarms, self._posterior = self.alarms, None
        if updates.rows.time is not None and not self.bank.tally.steps and not self.pool.totals.updates:
            self.pool.begin(float(updates.rows.time[updates.bounds[start + 1] - 1]))
        while start < stop and self.alarms == alarms:
            start, due = self.pool.fill(updates, start, stop, self._expected, self._limits)
            if due:
                self._step()
        return start

    def posterior(self) -> Posterior:
        if not self._posterior:
            bank, pool, rate = self.bank, self.pool, self._rate()
            sharp = belief = self._now(self._nowcast, rate.level[None] if rate else STEADY)
            if rate and not (bank.tally.steps or rate.summary().measured):
                # Until the counts show the source's noise, the state is the one that a fit would give.
                sharp = self._now(Nowcast(bank.mixture, bank.velocity, self.time), STEADY)
            self._posterior = Posterior(bank, self.lag, belief, sharp, pool.totals.updates)
        return self._posterior

    def rho(self) -> Complexes:
        return self.posterior().rho.copy()

    def source_noise(self) -> SourceNoise | None:
        rate = self._rate()
        return rate.summary() if rate else None

    def begin_check(self) -> None:
        self.bank.surprised = False
        # The source's noise is the guide while no filter has yet been there to be surprised.
        flicker = 0.0 if self.bank.tally.steps else self._flicker()
        self._before_check = not self.posterior().unmeasured[1:].any(), flicker

    def looks_whole(self) -> bool | None:
        measured, flicker = self._before_check
        if self.bank.surprised or (flicker and self._flicker() > _LOUDER * flicker):
            return False
        return measured or None

    def to_archive(self) -> Archive:
        bank = self.bank
        settings = {"time": self.time, "intensity": self.intensity, "tally": asdict(bank.tally)}
        arrays = {name: array.copy() for name, array in self._parts().items()} | bank.models.columns()
        arrays["pool.totals"] = np.array(self.pool.totals)
        if bank.rate:
            arrays["noise.totals"] = bank.rate.totals
        return Archive("auto", settings | {"slots": list(bank.models.slots)}, arrays)

    def restore(self, archive: Archive) -> None:
        bank = self.bank
        if archive.version == 1 and bank.rate and archive.settings["tally"]["steps"]:
            # Format 1 had one relative variance, which is taken for flicker, with a little wander.
            bank.rate.assume(archive.arrays["mixture.scatter"][0].clip(0, 1) * np.array([1, 0.05]))
        archive = upgraded(archive, self.to_archive())
        settings, arrays = archive.settings, archive.arrays
        for name, array in self._parts().items():
            np.copyto(array, arrays[name].reshape(array.shape))
        self.time, self.intensity = float(settings["time"]), float(settings["intensity"])
        for name in (tally := asdict(bank.tally)):
            setattr(bank.tally, name, float(settings["tally"][name]))
        totals = [*map(settings["tally"].get, tally), self.intensity, *np.ravel([arrays[n] for n in COLUMNS])]
        self.pool.totals = PoolTotals._make(arrays["pool.totals"].astype(float).tolist())
        bank.models.restore(arrays)
        if bank.rate:
            bank.rate.totals = arrays["noise.totals"]
        counts = self.pool.table[:, :3] if bank.photonic else self.pool.table
        finite = all(np.isfinite(each).all() for each in (*arrays.values(), np.array([*totals, self.time])))
        if not (
            finite and min(*totals, counts.min()) > -1e-9 and arrays["weights"].any() and bank.possible()
        ):
            raise ValueError("no run leads to these numbers")
        self._plan()

    def _now(self, nowcast: Nowcast, noise: Reals) -> Beliefs:
        belief = nowcast.belief(self.pool, self._intensity(), noise)
        return belief.normalised() if self.bank.photonic else belief

    def _parts(self) -> dict[str, Reals]:
        return self.bank.parts() | self.pool.parts() | self.lag.parts()

    def _flicker(self) -> float:
        """Return the flicker that all the counts so far call for, as a standard deviation, or 0 for shots."""
        rate = self._rate(exact=True)
        return math.sqrt(rate.level[0]) if rate else 0.0

    def _rate(self, *, exact: bool = False) -> RateNoise | None:
        """Return what is known now of the noise of the source, if the counts are of projectors."""
        rate, pool = self.bank.rate, self.pool
        if not (rate and isinstance(pool, ProjectorPool)) or self.bank.tally.steps:
            return rate
        rows = int(pool.totals.updates)
        rows -= 0 if exact else rows % (rate.length // _EARLY_FITS)
        if rows not in self._early:
            head = pool.head(rows)
            self._early = {rows: rate.given(head.data(head.intensity())) if head.intensity() else rate}
        return self._early[rows]

    def _intensity(self) -> float:
        return self.intensity or (self.pool.intensity() if isinstance(self.pool, ProjectorPool) else 1.0)

    def _step(self) -> None:
        pool, bank, (updates, shots, *_) = self.pool, self.bank, self.pool.totals
        self.intensity = self._intensity()
        if self.intensity and (updates if bank.photonic else shots):  # given light, no counts are news too
            time = pool.middle()
            elapsed = max(time - self.time, 0.0) if bank.tally.steps else 0.0
            data, before, drift = pool.data(self.intensity), bank.mixture, bank.velocity * elapsed
            if bank.rate and not bank.tally.steps:
                bank.rate.begin(data)
            flicker = float(bank.rate.level[0]) if bank.rate else 0.0
            bank.step(data, elapsed, int(updates), shots)
            self.lag.add(data, before, drift, bank.mixture, elapsed, shots, bank.models.held(), flicker)
            self.time = time
        self._plan()
        pool.begin(pool.totals.now)
        self._early = {}

    def _plan(self) -> None:
        """Work out what the next pool should look like, and how long it may grow."""
        bank = self.bank
        self.alarms = int(bank.tally.alarms)
        self._nowcast = Nowcast(bank.mixture, bank.velocity, self.time)
        self._expected = self.pool.forecast(bank.mixture, self.intensity, bank.rate)
        # The first pool of projectors holds a whole sweep, for a fair guess of the intensity and its noise.
        self._limits = (math.inf, math.inf) if bank.photonic and not bank.tally.steps else bank.limits()
