"""Why no state explains the counts: each likely fault is tried, and those that fit are named."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.eigen import eigenvalues
from ketlearn.state.counts import Counts
from ketlearn.state.estimators.design import Design
from ketlearn.state.estimators.goodness import REJECTION, misfits_of
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.mle import Maximum, default_gap, maximise
from ketlearn.state.estimators.noise import Noise
from ketlearn.state.estimators.scatter import Hypothesis, Scatter
from ketlearn.state.labels import to_digits
from ketlearn.state.readout import Readout

_PLAIN = 3.0
_FAR_BETTER = 4.0  # times, in the misfit. Probabilities, whose noise is unknown, must gain its square
_ROUNDING = 3e-3  # of a probability: a misfit under this needs no cause
_NAMED = 0.1  # the least posterior weight of a disturbance that is named
_LEFT = 0.2  # the share of the excess misfit that a cause may leave
_MOST_REFITTED = 32  # the dimension up to which causes are tried by refitting
_SUSPECTS, _MOST_FLIPPED, _FLIP_FITS = 3, 0.3, 30


@dataclass(frozen=True)
class Cause:
    """A fault that would explain the counts.

    Attributes:
        name: One of "bit order", "readout", "calibration", "crosstalk", "detectors", "flicker", "wander",
            "misalignment", "analysers", "setting", "drift" and "jitter".
        size: How large it would be: a share, a chance, or radians on the Bloch sphere. For the bit order, how
            many times better the other fits.
        places: The qubits that it acts on, from the left. For a setting, the rows of `counts.bases`, or the
            places of projectors among all the counts, any one of which may be the bad one.
        axis: That of a turn between the sweeps.
    """

    name: str
    size: float = math.nan
    places: tuple[int, ...] = ()
    axis: str = ""


def bit_order(likelihood: Likelihood, *, plainly: bool = False) -> Cause | None:
    """Return the bit order, if the settings agree far better with each outcome read backwards.

    Counts that no test has rejected must also disagree `plainly`: by several times their shot noise.
    """
    counts = likelihood.counts
    if not likelihood.fixed_totals or (bits := counts.measurement.bits) < 2:
        return None
    backwards = to_digits(np.arange(2**bits), 2, bits) @ 2 ** np.arange(bits)
    misfit = _disagreement(likelihood)
    if misfit < _ROUNDING**2 * likelihood.total / 2 and not counts.has_shots:
        return None
    if plainly and misfit < _PLAIN * len(counts.observed):  # shot noise gives each basis less than 1
        return None
    other = _disagreement(_with(likelihood, replace(counts, observed=counts.observed[:, backwards])))
    gain = misfit / max(other, 1e-9 * likelihood.total)
    return Cause("bit order", gain) if gain > (_FAR_BETTER if counts.has_shots else _FAR_BETTER**2) else None


def reversed_bits(cause: Cause, qubits: int) -> str:
    """Return what to tell a user whose counts have that cause."""
    bits = ",".join(map(str, range(qubits)))
    return (
        f"The other bit order fits far better, with 1/{cause.size:.0f} of the misfit. Give --bits {bits} "
        "to read each outcome from right to left, or reverse the --bits that you gave."
    )


def find_causes(likelihood: Likelihood, found: Maximum, noise: Noise) -> list[Cause]:
    """Return what would explain counts that were rejected, the likeliest first."""
    if (backwards := bit_order(likelihood)) is not None:
        return [backwards]
    refitted = noise.strain is not None and likelihood.dimension <= _MOST_REFITTED
    named = list(_between_sweeps(likelihood, noise))
    if refitted and (readout := _misread(likelihood, found)) is not None:
        return [*named, readout]
    scatter = noise.scatter
    if not (scatter or named) and noise.redundancy.freedom >= 1:  # too faint to widen anything, yet rejected
        scatter = Scatter.measured(noise.redundancy, noise.apparatus)
    others = list(_disturbances(scatter))
    # With no setting to spare, leaving out any one would do.
    if (
        refitted
        and noise.redundancy.freedom >= 1
        and (setting := _bad_setting(likelihood, found)) is not None
    ):
        # Leaving a setting out frees the fit in many ways, so it leads only if the others would have to be
        # wild.
        wild = all(one.strength > one.disturbance.plausible for one in scatter.hypotheses[:1])
        rest = [cause for cause in others if cause.name != "setting"]
        others = [setting, *rest] if wild or others[:1] != rest[:1] else [*rest, setting]
    for cause in others:
        named += [cause] * all(cause.name != earlier.name for earlier in named)
    return named


def _disturbances(scatter: Scatter) -> Iterator[Cause]:
    """Yield each kind of disturbance that has weight, the likeliest first."""
    kinds: dict[str, list[Hypothesis]] = {}
    for hypothesis in scatter.hypotheses:
        kinds.setdefault(hypothesis.disturbance.cause, []).append(hypothesis)
    chances = {name: sum(one.chance for one in alike) for name, alike in kinds.items() if name != "scatter"}
    for name in sorted(chances, key=lambda name: -chances[name]):
        if chances[name] > _NAMED:
            places = (one.disturbance.place for one in kinds[name] if one.chance > _NAMED * chances[name])
            yield Cause(name, math.sqrt(kinds[name][0].strength), tuple(p for p in places if p is not None))


def _between_sweeps(likelihood: Likelihood, noise: Noise) -> Iterator[Cause]:
    """Yield a flicker if the settings disagree within each sweep too, and else how the state moved."""
    sweeps = noise.sweeps
    if sweeps is None or noise.repeats_p_value >= REJECTION:
        return
    if (flicker := noise.flicker_between_sweeps()) is not None:
        yield Cause("flicker", flicker)
        return
    cause = Cause("jitter")
    if noise.turns:
        largest = int(np.argmax([series.ratio for series in noise.turns]))
        series = noise.turns[largest]
        # Von Neumann's ratio: the steps between neighbours are small beside the whole spread only under
        # drift.
        if len(series.scores) > 3 and np.mean(np.diff(series.scores) ** 2) < 0.7 * series.ratio:
            cause = Cause("drift")
        seen = noise.complete and series.p_value < REJECTION
        if seen and largest < len(noise.turns) - 1:
            site, axis, _ = noise.apparatus.generators[largest]
            cause = Cause(cause.name, math.sqrt(series.excess), (site,), axis)
    if cause.name == "jitter" and not likelihood.fixed_totals and noise.redundancy.freedom < 1:
        yield from (
            Cause("flicker", sweeps.flicker),
            Cause("jitter"),
        )  # which these settings cannot tell apart
    else:
        yield cause


def _misread(likelihood: Likelihood, found: Maximum) -> Cause | None:
    """Return readout error, or its calibration, if a refit with the one or without the other fits."""
    counts = likelihood.counts
    if likelihood.readout is not None:
        return Cause("calibration") if _mends(likelihood.of(counts, None), likelihood, found) else None
    if not (likelihood.plain and counts.measurement.bits):
        return None
    flips = _likeliest_flips(likelihood)
    if not _mends(likelihood.of(counts, _readout(flips)), likelihood, found):
        return None
    return Cause("readout", float(flips.max()), (int(flips.argmax()) // 2,))


def _bad_setting(likelihood: Likelihood, found: Maximum) -> Cause | None:
    """Return those of the worst settings without which a refit mends the misfit."""
    counts = likelihood.counts
    means = likelihood.means(likelihood.unwhiten(found.whitened))
    misses = (counts.observed - means) ** 2 / (means + 1)
    worst = np.argsort(-(misses.sum(axis=1) if likelihood.fixed_totals else misses.ravel()), kind="stable")
    suspects = worst[:_SUSPECTS].tolist()
    bad = tuple(k for k in suspects if _mends(_with(likelihood, _without(counts, k)), likelihood, found))
    return Cause("setting", places=bad) if bad else None


def _mends(other: Likelihood, likelihood: Likelihood, found: Maximum) -> bool:
    return _excess(other, _refit(other)) < _LEFT * _excess(likelihood, found)


def _likeliest_flips(likelihood: Likelihood) -> Reals:
    """Return the chance that each qubit's 0 and 1 are misread, fitted together with the state."""
    from scipy.optimize import approx_fprime, minimize

    counts = likelihood.counts

    def loss(flips: Reals) -> tuple[float, Reals]:
        state = _refit(likelihood.of(counts, _readout(flips))).whitened

        def at(other: Reals) -> float:
            changed = likelihood.of(counts, _readout(other))
            return -changed.log_likelihood(changed.means(state))

        return at(flips), approx_fprime(flips, at, 1e-7)  # at a maximum, the state's own change adds nothing

    size = 2 * counts.measurement.bits
    options = {"maxfun": _FLIP_FITS, "ftol": 1e-3}
    return np.asarray(
        minimize(loss, np.zeros(size), jac=True, bounds=[(0, _MOST_FLIPPED)] * size, options=options).x
    )


def _readout(flips: Reals) -> Readout:
    zero, one = flips.reshape(-1, 2).T
    return Readout(np.array([[1 - zero, one], [zero, 1 - one]]).transpose(2, 0, 1))


def _refit(likelihood: Likelihood) -> Maximum:
    return maximise(likelihood, default_gap(likelihood))


def _with(likelihood: Likelihood, counts: Counts) -> Likelihood:
    return likelihood.of(counts, likelihood.readout)


def _without(counts: Counts, place: int) -> Counts:
    """Return the counts less one basis of shots, or one projector."""
    if counts.exposure is None:
        rows = np.delete(np.arange(len(counts.observed)), place)
        return Counts(counts.measurement.take(rows), counts.observed[rows])
    kept = np.arange(counts.observed.size).reshape(counts.observed.shape) != place
    accidentals = None if counts.accidentals is None else counts.accidentals * kept
    return Counts(counts.measurement, counts.observed * kept, counts.exposure * kept, accidentals)


def _excess(likelihood: Likelihood, found: Maximum) -> float:
    """Return the misfit of the test of fit, plus about what fitting a state of this rank takes off it."""
    rank = np.count_nonzero(eigenvalues(found.whitened) > 0.1 / likelihood.total)
    return float(misfits_of(likelihood, found).sum()) + int(rank * (2 * likelihood.size - rank))


def _disagreement(likelihood: Likelihood) -> float:
    """Return the sum of the squared residuals of plain least squares, each over its basis's shots."""
    residuals = likelihood.observed - Design(likelihood).fitted(likelihood.observed[None])[0]
    return float((residuals**2 / likelihood.rates).sum())
