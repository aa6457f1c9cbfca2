"""`state.plan`: the shots and the bases that a wanted error bar takes.

The experiment is simulated and fitted, so the plan allows for all that the intervals do: the weights, few
counts, the edge of the states, and the readout. The shots follow by the secant method on ln(error) against
ln(shots). Noise beyond the shots does not fall with them. A pilot run shows it as a floor:

    floor² = (the pilot's error bar)² - (that from its shots alone)²,    error² = floor² + (shot noise)².
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ketlearn.core import density, pauli, progress
from ketlearn.core.arrays import Complexes
from ketlearn.core.checks import generator, number
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_dims, check_qubits, dims_of
from ketlearn.core.operators import operator_basis
from ketlearn.core.wording import block
from ketlearn.state.counts import Counts
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.fitting import fit
from ketlearn.state.estimators.goodness import REJECTION
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.result import Fit, evidence_of
from ketlearn.state.labels import basis_labels
from ketlearn.state.measurements import PauliBases
from ketlearn.state.readout import Readout, ReadoutLike, as_readout
from ketlearn.state.states import as_target
from ketlearn.state.summary.notebook import lines_html
from ketlearn.state.synthetic import simulate
from ketlearn.state.vocabulary import as_observable

Figure = Callable[[Fit], Estimate]

_NAMED = ("purity", "concurrence", "tangle", "entropy", "chsh")
_USUAL_NOISE = 0.05  # the share of white noise that is assumed in a target
_FEWEST, _FIRST, _MOST = 10, 1000, 10**11  # shots of a basis
_PLENTY = 10**6  # shots, at which an error bar that has stopped falling is that of missing bases
_ROUNDS, _CLOSE = 8, 0.06  # of the search, and the relative miss from which one more step is safe
_SLOPES = (0.3, 1.0)  # an error bar falls as 1 / √shots, or as 1 / shots where no errors are seen
_SIMULATED = 100  # levels in all the simulated runs of a round: a large state's error bar varies little
_SURE = 0.001  # the p-value of a pilot's misfit below which its extra noise is taken for real
_PRINTED = 30  # bases
_READS = np.array([[1, 1, 0, 0], [1, 0, 0, 1], [1, 0, 1, 0]])  # whether X, Y and Z measure each of I, X, Z, Y


@dataclass(frozen=True, repr=False)
class Plan:
    """The result of `state.plan`. `print` gives it as text.

    Attributes:
        figure: What it is for.
        error: The wanted half-width of the 95% interval.
        shots: Of each basis, over all sweeps. It is None if no number will do, or if `factor` is given.
        bases: The bases to measure, or None for the settings of the pilot run.
        factor: For those settings, how many times as long each must be measured.
        floor: The half-width that the pilot's extra noise and the readout calibration leave at any shots.
        sweeps: Where jitter between sweeps is in the way, about how many sweeps would do.
        notes: What was assumed, and why no number of shots will do.
    """

    figure: str
    error: float
    shots: int | None
    bases: list[str] | None
    factor: float | None
    floor: float
    sweeps: int | None
    notes: list[str]

    @property
    def reachable(self) -> bool:
        """Whether enough shots give the wanted error bar."""
        return self.shots is not None or self.factor is not None

    @property
    def total(self) -> int | None:
        """The shots of all the bases together."""
        return self.shots * len(self.bases) if self.shots and self.bases else None

    def __str__(self) -> str:
        return block(*self._lines())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return lines_html(*self._lines(), grave=["Shots"] * (not self.reachable))

    def to_json(self) -> dict[str, Any]:
        """Return each attribute by name."""
        return vars(self) | {"reachable": self.reachable, "total": self.total}

    def _lines(self) -> tuple[str, dict[str, str]]:
        lines, bases = {"Shots": "NO NUMBER OF SHOTS WILL DO."}, self.bases or []
        if self.factor is not None:
            lines = {"Time": f"Measure each setting of the pilot run {self.factor:.3g} times as long."}
        elif self.shots is not None:
            each = f" in each of {len(bases):,} bases, or {self.total:,} in all" * (len(bases) > 1)
            lines = {"Shots": f"{self.shots:,}{each}"}
            lines["Bases"] = " ".join(bases[:_PRINTED]) + " ... (--json lists all)" * (len(bases) > _PRINTED)
        lines |= {"Notes": " ".join(self.notes)} if self.notes else {}
        return f"A plan for {self.figure} to ±{self.error:g}, at 95%", lines


def plan(
    source: Any,
    error: float,
    *,
    figure: Any = "fidelity",
    target: Any = None,
    qubits: int | None = None,
    dims: Iterable[int] | None = None,
    noise: float | None = None,
    readout: ReadoutLike | None = None,
    bases: str | Iterable[str] | None = None,
    seed: int | None = 0,
) -> Plan:
    """Work out the shots and the bases that give a figure a wanted error bar.

    Args:
        source: The `Fit` of a pilot run, or the state that will be prepared, as `Fit.fidelity` takes it.
        error: The wanted half-width of the 95% interval: 0.01 for ±0.01.
        figure: "fidelity", "purity", "concurrence", "tangle", "entropy", "chsh", "negativity" (of the first
            site against the rest), an observable, or a function from a `Fit` to an `Estimate`.
        target: Of the fidelity. By default it is `source`, or for a pilot run the nearest pure state.
        qubits: How many, for a name that comes in any size.
        dims: The dimension of each site, if they are not all qubits.
        noise: The share of white noise that is expected in a prepared state. By default, 0.05.
        readout: The readout that will be corrected for, as in `fit`. A pilot run brings its own.
        bases: "all", or their labels. By default, as few as determine the figure.
        seed: Of the simulated runs.

    Returns:
        The plan. A pilot run that is not of shots in Pauli bases keeps its settings, and gets a `factor`.

    Raises:
        InputError: If a setting is out of range or does not go with the source, or a pilot has no shots.

    >>> found = plan("bell", 0.01)
    >>> found.bases, 650 < found.shots < 800
    (['XX', 'YY', 'ZZ'], True)
    """
    if not number(error, "The error bar") > 0:
        raise InputError("The error bar must be above zero. Give its half-width, such as 0.01 for ±0.01.")
    pilot = source if isinstance(source, Fit) else None
    if pilot is None:
        sites = (
            check_dims(dims) if dims is not None else None if qubits is None else (2,) * check_qubits(qubits)
        )
        aim, share = (
            as_target(source, sites),
            _USUAL_NOISE if noise is None else number(noise, "The noise", 0, 1),
        )
        sites = dims_of(len(aim), dims=sites)
        detectors = None if readout is None else as_readout(readout, len(sites))
        experiment = _Experiment(_noisy(density.to_matrix(aim), share), sites, detectors)
        notes = [f"The state is taken to have {share:.1%} white noise.".replace(".0%", "%")]
    else:
        if any(setting is not None for setting in (qubits, dims, noise, readout)):
            raise InputError(
                "A pilot run brings its own qubits, noise and readout. Leave those settings out."
            )
        aim, sites, experiment, notes = np.linalg.eigh(pilot.rho)[1][:, -1], pilot.dims, _like(pilot), []
    name, ask, observable = _figure(figure, aim if target is None else as_target(target, sites), sites)
    if pilot is not None and target is None and name == "fidelity":
        notes.append("The target is taken to be the pure state nearest to the pilot run.")
    experiment = experiment.in_bases(bases, observable)

    floor, sweeps, remarks = _floor(pilot, experiment, ask, error)
    shots = _search(experiment, ask, math.sqrt(error**2 - floor**2), seed) if floor < error else None
    if shots is None and floor < error:
        remarks.append("More shots do not narrow it that far. Measure more bases, or ask less.")
    if shots is not None and bases is None and experiment.bases is not None:
        notes.append("These bases determine this figure, but not the whole state.")
    if experiment.like is not None:
        factor = shots and shots * experiment.like.observed.size / experiment.like.total
        return Plan(name, error, None, None, factor, floor, sweeps, remarks + notes)
    return Plan(
        name, error, shots, experiment.run(1, generator(0)).bases, None, floor, sweeps, remarks + notes
    )


def fewest_bases(observable: Complexes) -> list[str]:
    """Return a few Pauli bases that together measure every string of an observable.

    Each next basis measures the most strings that are still missing (greedy set cover).

    Args:
        observable: Hermitian, of shape (2^n, 2^n).

    Returns:
        Their labels, in order.
    """
    qubits, sizes = len(observable).bit_length() - 1, np.abs(pauli.decompose(observable))
    sizes[0, 0] = 0
    missing = operator_basis((2,) * qubits).by_site(sizes > 1e-9 * sizes.max())
    # A string with no identity in it leaves no choice.
    chosen = np.array(_through(_READS * [0, 1, 1, 1], missing) > 0)
    while (gains := _through(_READS, missing & (_through(_READS.T, chosen) == 0))).any():
        chosen[gains.argmax()] = True
    return basis_labels(np.flatnonzero(chosen), qubits) or ["Z" * qubits]


def _through(matrix: Any, flat: Any) -> Any:
    """Apply a matrix to the digit of each qubit."""
    for _ in range(round(math.log(flat.size, matrix.shape[1]))):
        flat = (matrix.astype(float) @ flat.reshape(matrix.shape[1], -1)).T
    return flat.ravel()


@dataclass(frozen=True)
class _Experiment:
    """Shots of `rho` in some `bases` (None for all), or else counts in the settings of a pilot, `like`."""

    rho: Complexes
    dims: tuple[int, ...]
    readout: Readout | None
    bases: list[str] | None = None
    like: Likelihood | None = None
    sites: tuple[int, ...] | None = None  # that the figure is of

    def in_bases(self, bases: str | Iterable[str] | None, observable: Complexes | None) -> "_Experiment":
        if self.like is not None and bases is not None:
            raise InputError(
                "This pilot run is not of shots in Pauli bases, and keeps its settings. Give no bases."
            )
        if bases is not None:
            listed = bases.replace(",", " ").split() if isinstance(bases, str) else list(bases)
            return replace(self, bases=None if [str(b).lower() for b in listed] == ["all"] else listed)
        if self.like is not None or observable is None or set(self.dims) != {2}:
            return self
        needed = fewest_bases(observable)
        return replace(self, bases=needed if len(needed) < 3 ** len(self.dims) else None)

    def run(self, shots: int, rng: np.random.Generator) -> Counts:
        """Draw so many shots in each basis or, in a pilot's settings, counts for each outcome on average."""
        if (like := self.like) is None:
            return simulate(self.rho, shots, dims=self.dims, bases=self.bases, readout=self.readout, seed=rng)
        counts, factor = like.counts, shots * like.observed.size / like.total
        means = like.predict(self.rho) * factor
        if like.fixed_totals:
            totals = means.sum(axis=1)
            observed = rng.multinomial(np.ceil(totals).astype(np.int64), means / totals[:, None])
        else:
            observed = rng.poisson(means)
        background = None if counts.accidentals is None else counts.accidentals * factor
        return replace(counts, observed=observed.astype(float), accidentals=background, repeats=None)

    def error(self, ask: Figure, shots: int, rng: np.random.Generator, *, calibration: bool = False) -> float:
        """Return the half-width of one run's interval, from the shots and perhaps the calibration."""
        readout = self.readout if calibration or self.readout is None else Readout(self.readout.factors)
        found = fit(
            self.run(shots, rng), readout=readout, efficiency=self.like.efficiency if self.like else None
        )
        return _half_width(
            ask((found if self.sites is None else found.reduced(self.sites)).shot_noise_only())
        )


def _like(pilot: Fit) -> _Experiment:
    """Return the experiment that a pilot run was."""
    if not pilot.counts.has_shots:
        raise InputError("The pilot run has probabilities, and a plan needs counts. Give their shots.")
    figures, part = evidence_of(pilot)
    likelihood, rho = figures.intervals.likelihood, figures.intervals.rho
    # The regularised matrix leans towards a pure state, which would promise too narrow an interval.
    above, least = density.overlap(rho, rho) - 1 / len(rho), 1 / len(rho)
    if figures.span.complete and above > 0:
        rho = _noisy(rho, 1 - math.sqrt(min((figures.purity.value - least) / above, 1)))
    if part.is_whole and likelihood.plain and isinstance(likelihood.measurement, PauliBases):
        return _Experiment(rho, part.whole, likelihood.readout)
    return _Experiment(
        rho, part.whole, likelihood.readout, None, likelihood, None if part.is_whole else part.sites
    )


def _figure(figure: Any, target: Complexes, dims: tuple[int, ...]) -> tuple[str, Figure, Complexes | None]:
    """Return a figure's name, how to ask a fit for it, and its observable if it has one."""
    key = figure.strip().lower() if isinstance(figure, str) else None
    if key == "fidelity":
        projector = density.to_matrix(target)
        pure = density.overlap(projector, projector) > 1 - 1e-12
        return "fidelity", lambda found: found.fidelity(target), projector if pure else None
    if key == "negativity":
        return "negativity", lambda found: found.negativity([0]), None
    if key in _NAMED:
        return str(key).replace("chsh", "CHSH"), lambda found: getattr(found, str(key)), None
    if callable(figure) and hasattr(figure, "__code__"):
        return "the figure", figure, None
    try:
        matrix = as_observable(figure, dims)[0]
    except InputError as problem:
        names = ", ".join(["fidelity", "negativity", *_NAMED])
        raise InputError(f"The figure is neither one of {names}, nor an observable. {problem}") from None
    return f"<{figure}>" if key else "the observable", lambda found: found.expect(matrix), matrix


def _floor(
    pilot: Fit | None, experiment: _Experiment, ask: Figure, error: float
) -> tuple[float, int | None, list[str]]:
    """Return the half-width that no shots remove, the sweeps that would, and what to say of it."""
    restless = calibration = 0.0
    sweeps, said = None, []
    if experiment.readout is not None and experiment.readout.shots is not None:
        calibration = experiment.error(ask, _MOST, generator(0), calibration=True)
        if calibration > error / 2:
            said.append(f"The readout calibration alone leaves ±{calibration:.2g}: give it more shots.")
    chance = 1.0 if pilot is None or pilot.p_value is None else pilot.p_value
    if _SURE <= chance < REJECTION:
        said.append(
            f"The pilot hints at noise beyond the shots (p = {chance:.1g}), which is not allowed for."
        )
    if pilot is not None and (excess := pilot.excess) is not None and chance < _SURE:
        restless = math.sqrt(
            max(_half_width(ask(pilot)) ** 2 - _half_width(ask(pilot.shot_noise_only())) ** 2, 0)
        )
        if restless > error / 4 and excess.sweeps > excess.settings:
            said.append(
                f"The state moves between sweeps, which leaves ±{restless:.2g} in {excess.repeats} sweeps."
            )
            if restless > error > calibration:
                # That leaves half of the variance to the shots.
                sweeps = math.ceil(2 * excess.repeats * restless**2 / (error**2 - calibration**2))
                said.append(f"About {sweeps:,} sweeps would average it out, unless it is a drift.")
        elif restless > error / 4:
            said.append(f"The settings scatter more than shots do, which leaves ±{restless:.2g}.")
            said += ["Mend the cause that the pilot's fit names, or average over sweeps."] * (
                restless > error
            )
    return math.hypot(restless, calibration), sweeps, said


def _search(experiment: _Experiment, ask: Figure, goal: float, seed: int | None) -> int | None:
    """Return the shots at which the mean half-width is `goal`, or None if there are none."""
    rng, runs = generator(seed), range(max(_SIMULATED // len(experiment.rho), 1))
    shots, slope, last = _FIRST, 0.5, None
    for _ in range(_ROUNDS):
        progress.stage(f"Simulating {shots:,} shots")
        with_these = []
        for _ in progress.steps(runs):
            with progress.listening(None):
                with_these.append(experiment.error(ask, shots, rng))
        miss = math.log(max(float(np.mean(with_these)), 1e-12) / goal)
        if last is not None and abs(step := math.log(shots / last[0])) > 0.5:
            if shots >= _PLENTY and step > 2 and miss > max(3 * _CLOSE, last[1] - _CLOSE):
                return None
            slope = float(np.clip((last[1] - miss) / step, *_SLOPES))
        last, following = (shots, miss), math.ceil(min(max(shots * math.exp(miss / slope), _FEWEST), _MOST))
        if abs(miss) < _CLOSE or following == shots:
            break
        shots = following
    return following if miss < 3 * _CLOSE else None


def _half_width(found: Estimate) -> float:
    if not isinstance(found, Estimate):
        raise InputError(
            f"The figure returned a {type(found).__name__}. It must return an Estimate of the fit."
        )
    return (found.high - found.low) / 2


def _noisy(rho: Complexes, share: float) -> Complexes:
    return np.asarray((1 - share) * rho + share * np.eye(len(rho)) / len(rho))
