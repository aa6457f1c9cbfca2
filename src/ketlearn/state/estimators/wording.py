"""What a summary says of a fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import accumulate
from operator import mul
from typing import Any, Protocol

from ketlearn.core import progress
from ketlearn.core.arrays import Complexes
from ketlearn.state.counts import Counts
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.causes import Cause, reversed_bits
from ketlearn.state.estimators.extras import Extras, angle_statements, angles_of
from ketlearn.state.estimators.noise import Excess
from ketlearn.state.summary import Levels, Statement, Summary
from ketlearn.state.summary.outcomes import levels_of, setting_name
from ketlearn.state.summary.statements import corrected, unmeasured
from ketlearn.state.summary.summary import labelled, target_name

METHODS = {
    "auto": "regularised likelihood (auto)",
    "mle": "maximum likelihood",
    "linear": "linear inversion",
}
_LISTED_IN_JSON = 4096  # unmeasured Pauli strings
_NOTICED = 1.05  # a widening that is worth a word
_ENOUGH_SWEEPS = 5  # for intervals that cover 90% under jitter
_CAUSES = {
    "readout": "Readout error: misreading qubit {qubit} in {share} of shots would fit. Give --readout.",
    "calibration": "The readout calibration corrects too much: the counts fit without it. Calibrate again.",
    "crosstalk": "Readout error that depends on another qubit. Calibrate every outcome, for --readout.",
    "detectors": "Unequal detectors: a qubit's two outcomes are not seen alike. Give their efficiencies.",
    "flicker": "The rate flickers from setting to setting, by about {share}.",
    "wander": "The rate drifts during the sweep, by about {share}. Record it, or shuffle the settings.",
    "misalignment": "Misaligned settings: each axis is off by about {degrees} on the Bloch sphere.",
    "analysers": "Misaligned analysers: each position is off by about {degrees} on the Bloch sphere.",
    "drift": "Drift: the state moves while it is measured{turn}.",
    "jitter": "Jitter: the state changes from sweep to sweep{turn}.",
}


class Fitted(Protocol):
    """What the wording reads of a `Fit`, which is built on it."""

    counts: Counts
    method: str
    qubits: int
    dims: tuple[int, ...]

    @property
    def rho(self) -> Complexes: ...
    @property
    def gap(self) -> float | None: ...
    @property
    def p_value(self) -> float | None: ...
    @property
    def rejected(self) -> bool: ...
    @property
    def excess(self) -> Excess | None: ...
    @property
    def causes(self) -> list[Cause]: ...
    @property
    def corrections(self) -> list[str]: ...
    @property
    def unmeasured_count(self) -> int: ...
    def first_unmeasured(self, most: int) -> list[str]: ...
    def fidelity(self, target: Any) -> Estimate: ...
    def expect(self, observable: Any) -> Estimate: ...
    def shot_noise_only(self) -> "Fitted": ...


def fit_summary(fit: Fitted, target: Any, expect: Sequence[str], name: str | None, extras: Extras) -> Summary:
    """Work out what `Fit.summary` returns."""
    counts, levels = fit.counts, levels_of(fit.counts, fit.dims)
    progress.stage("Working out the error bars")
    figures, expectations = _figures(fit, levels, target, expect, extras)
    widening: dict[str, float] = {}
    if fit.excess is not None and (fit.excess.settings > 1 or fit.excess.repeats > 1):
        alone = _figures(fit.shot_noise_only(), levels, target, expect, extras)
        for whole, shots in zip((figures, expectations), alone, strict=True):
            widening |= widening_of(whole, shots)
    progress.stage("Testing the fit")
    data = f"{counts.total:,.0f} counts" if counts.has_shots else "probabilities or rates"
    return Summary(
        result=fit,
        rho=fit.rho,
        levels=levels,
        source=f" from {data}, by {METHODS.get(fit.method, fit.method)}",
        figures=figures,
        expectations=expectations,
        target=target_name(target, name),
        statements=angle_statements(figures) | statements_of(fit, widening),
        facts=facts_of(fit) | ({"angles": angles} if (angles := angles_of(figures)) else {}),
        notes=counts.notes,
        widening=widening,
    )


def _figures(
    fit: Fitted, levels: Levels, target: Any, expect: Sequence[str], extras: Extras
) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """Return the figures by name, and the expectations by label."""
    figures = {} if target is None else {"fidelity": fit.fidelity(target)}
    names = ["purity", *["concurrence"] * (levels.dims == (2, 2)), "entropy"]
    figures |= {name: getattr(fit, name) for name in names} | extras.figures(fit, target)
    return figures, {label: fit.expect(each) for label, each in labelled(expect).items()}


def widening_of(whole: Mapping[str, Estimate], shots: Mapping[str, Estimate]) -> dict[str, float]:
    """Return how many times wider each interval is than that of shot noise alone."""
    return {key: _width(whole[key]) / _width(shots[key]) for key in whole}


def _width(estimate: Estimate) -> float:
    return max(estimate.high - estimate.low, 1e-12)


def statements_of(fit: Fitted, widening: Mapping[str, float]) -> dict[str, Statement]:
    """Return what a reader must know, by heading. `widening` is that of each interval."""
    said = {"Model": Statement(_model(fit), fit.rejected)}
    if noise := _noise(fit, widening):
        said["Noise"] = Statement(noise, fit.rejected)
    if fit.causes or fit.rejected:
        said["Likely cause"] = Statement(_causes(fit), True)
    if leaked := fit.counts.leaked:
        shots = f", {leaked:,.0f} shots," * fit.counts.has_shots
        said["Leakage"] = Statement(
            f"{100 * _leaked_share(fit):.3g}%{shots} found a qubit outside its two levels. They are left "
            "out: the state and its figures are those of the rest."
        )
    said |= corrected(fit.corrections)
    said |= unmeasured(fit.unmeasured_count, fit.first_unmeasured)
    if fit.gap is not None and fit.gap > 1:
        said["Convergence"] = Statement(f"The fit stopped within {fit.gap:.3g} nats of the maximum.", True)
    return said


def facts_of(fit: Fitted) -> dict[str, Any]:
    """Return the fit's own entries of the JSON summary."""
    names = ["method", "gap", "p_value", "rejected", "unmeasured_count", "corrections"]
    return {name: getattr(fit, name) for name in names} | {
        "counts": fit.counts.total,
        "leaked": fit.counts.leaked,
        "leaked_share": _leaked_share(fit),
        "unmeasured": fit.first_unmeasured(_LISTED_IN_JSON),
        "excess": fit.excess and asdict(fit.excess),
        "causes": [cause.name for cause in fit.causes],
    }


def _leaked_share(fit: Fitted) -> float:
    return fit.counts.leaked / (fit.counts.leaked + fit.counts.total)


def _model(fit: Fitted) -> str:
    if fit.p_value is None or fit.excess is None:
        return "These are probabilities, means or rates. Error bars and a test need the counts themselves."
    if not fit.rejected:
        sweeps = ", and the repeats agree" * (fit.excess.repeats > 1 and fit.excess.sweeps == 1)
        return f"The state explains the counts{sweeps} (p = {fit.p_value:.2f})."
    chance = f"p = {fit.p_value:.1g}" if fit.p_value >= 1e-4 else "p < 0.0001"
    if fit.excess.sweeps > 1 and not {"drift", "jitter"} & {cause.name for cause in fit.causes}:
        return f"REJECTED: the repeats disagree by more than shot noise allows ({chance})."
    if fit.excess.sweeps > 1:
        return (
            f"REJECTED: the repeats disagree by more than shot noise allows ({chance}). The figures "
            "are those of the mean state. `ketlearn state track` follows it through the sweeps."
        )
    return f"REJECTED: no state explains these counts within shot noise ({chance})."


def _noise(fit: Fitted, widening: Mapping[str, float]) -> str:
    if (excess := fit.excess) is None:
        return ""
    wider = [f"{name} {factor:.1f}x" for name, factor in widening.items() if factor > _NOTICED]
    scatters = {"settings": excess.settings, "sweeps": excess.sweeps}
    said = [
        f"The {name} scatter {ratio:.1f} times as much as shot noise allows."
        for name, ratio in scatters.items()
        if ratio > _NOTICED and (wider or fit.rejected)
    ]
    if wider:
        said = said or ["The sweeps hint at more than shot noise."]
        said.append(f"The intervals are widened for it: {', '.join(wider)}.")
    elif fit.rejected:
        said.append("That hardly widens these intervals, which cannot allow for a fault of another kind.")
    if excess.sweeps > 1 and excess.repeats < _ENOUGH_SWEEPS:
        said.append(f"So few sweeps measure it only roughly: take {_ENOUGH_SWEEPS} or more.")
    if not (excess.checked or fit.rejected):
        said.append("No setting checks another, so a fault of one of them would not show in the intervals.")
    return " ".join(said)


def _causes(fit: Fitted) -> str:
    if fit.causes:
        first, *others = fit.causes
        # How the sweeps differ is a finding of its own. The causes of the rest are rivals.
        joint = (
            " Also: "
            if first.name in ("drift", "jitter") and fit.excess and fit.excess.sweeps > 1
            else " Or: "
        )
        return (
            _cause(fit, first) + joint * bool(others) + " Or: ".join(_cause(fit, cause) for cause in others)
        )
    if fit.excess is not None and not fit.excess.checked:
        return (
            "A flickering rate, drift or a misaligned setting. These settings are too few to tell which: "
            "measure every outcome of each basis."
        )
    return "None of those tried fits: bit order, readout error, a flickering rate, one bad setting, drift."


def _cause(fit: Fitted, cause: Cause) -> str:
    if cause.name == "bit order":
        return reversed_bits(cause, fit.counts.measurement.bits)
    if cause.name == "setting":
        names = " or ".join(setting_name(fit.counts, place) for place in cause.places)
        return f"One bad setting: the rest agree without {names}. Measure it again."
    qubit, turn = f"{cause.places[0]} (from 0 at the left)" if cause.places else "", ""
    if cause.axis and (inputs := fit.counts.measurement.inputs) > 1:  # a Choi state has the inputs first
        first = list(accumulate(fit.counts.dims, mul)).index(inputs) + 1
        site, side = (
            (cause.places[0], "before") if cause.places[0] < first else (cause.places[0] - first, "after")
        )
        qubit = f"{site} (from 0 at the left), just {side} the gate,"
    if cause.axis:
        turn = f", as if qubit {qubit} turned about {cause.axis} with a spread of {cause.size:.2g} rad"
    # A turn of one unit about each of three axes tilts a direction by √2.
    degrees = f"{math.degrees(math.sqrt(2) * cause.size):.1f} degrees"
    return _CAUSES[cause.name].format(qubit=qubit, share=f"{cause.size:.1%}", degrees=degrees, turn=turn)
