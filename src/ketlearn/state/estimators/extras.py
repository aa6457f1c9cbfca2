"""The figures that a fit's summary has only when they are asked for, and what it says of their angles."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.entanglement import BellValue
from ketlearn.state.estimators.rotations import RotatedFidelity
from ketlearn.state.estimators.subsystems import Subsystem
from ketlearn.state.summary import Statement


@dataclass(frozen=True)
class Extras:
    """What was asked for, as the arguments of `Fit.summary`."""

    cuts: Sequence[Iterable[int] | int] = ()
    tangle: bool = False
    chsh: bool = False
    free: str | None = None

    def figures(self, fit: Any, target: Any) -> dict[str, Estimate]:
        """Return those figures of a `Fit`, by their keys in JSON."""
        found = {}
        if self.free is not None:
            if target is None:
                raise InputError("Free rotations are for the fidelity to a target. Give the target too.")
            found["rotated_fidelity"] = fit.fidelity(target, free=self.free)
        for cut in self.cuts:
            side = Subsystem.checked(fit.dims, cut)
            sides = "|".join(",".join(map(str, sites)) for sites in (side.sites, side.others))
            found["negativity" if len(fit.dims) == 2 else f"negativity_{sides}"] = fit.negativity(side.sites)
        return found | {name: getattr(fit, name) for name in ("tangle", "chsh") if getattr(self, name)}


def angles_of(figures: Mapping[str, Estimate]) -> dict[str, Any]:
    """Return the angles of each figure that has some, in radians."""
    return {k: e.angles.tolist() for k, e in figures.items() if isinstance(e, BellValue | RotatedFidelity)}


def angle_statements(figures: Mapping[str, Estimate]) -> dict[str, Statement]:
    """Return the same for a reader, by heading."""
    said = {}
    if isinstance(rotated := figures.get("rotated_fidelity"), RotatedFidelity):
        axes = "Z" if rotated.angles.ndim == 1 else "(X, Y, Z)"
        each = ", ".join(_numbers(angles, 3) for angles in rotated.angles)
        said["Rotations"] = Statement(
            f"The state is nearest to the target with its qubits, from the left, rotated about {axes} by "
            f"{each} rad. The opposite rotations correct it."
        )
    if isinstance(bell := figures.get("chsh"), BellValue):
        a, a2, b, b2 = (_numbers(pair, 1) for pair in np.degrees(bell.angles).reshape(4, 2))
        said["Analysers"] = Statement(
            f"For CHSH, as (polar angle, azimuth) in degrees on the Bloch sphere: a {a} and a' {a2} on the "
            f"left, b {b} and b' {b2} on the right."
        )
    return said


def _numbers(values: Any, digits: int) -> str:
    listed = ", ".join(f"{value:z.{digits}f}" for value in np.atleast_1d(values))
    return f"({listed})" if np.ndim(values) else listed
