"""Figures for a paper, on a figure of their own or on the user's axes."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.wording import printable
from ketlearn.report.draw_bars import draw_bars, draw_paulis
from ketlearn.report.overview import Overview, Result, Target, states_of
from ketlearn.report.sheet import drawing, shorten
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.result import Fit
from ketlearn.state.labels import pauli_label
from ketlearn.state.models.chain.result import Chain
from ketlearn.state.shadows import Shadow
from ketlearn.state.states import as_target
from ketlearn.state.summary import Summary
from ketlearn.state.summary.summary import labelled
from ketlearn.state.tracking import Tracker
from ketlearn.state.vocabulary import as_observable

MAX_BARS = 32  # along a side. A bar is then a millimetre wide in a journal's column
_STRINGS = 63  # that are drawn unless others are asked for: all those of three qubits
_PARTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "real": ("Re ρ", np.real),
    "imag": ("Im ρ", np.imag),
    "abs": ("|ρ|", np.abs),
}


def plot_bars(
    result: Result,
    target: Target = None,
    *,
    ax: Any = None,
    part: str | None = None,
    levels: str | None = None,
    dims: Sequence[int] | None = None,
) -> Figure:
    """Draw the density matrix as 3D bars, with the target in outline.

    Args:
        result: A fit, a tracker, a learner, a ket or a density matrix, of dimension 32 at most.
        target: A name, a ket or a density matrix.
        ax: Your own axes, made with `projection="3d"`: one, or two for the real and the imaginary part.
        part: "real", "imag" or "abs". By default both of the first two, or the real part on one axes.
        levels: A letter for each level, such as "HV" or "ge". Photons have H and V, and all else digits.
        dims: The dimension of each site, for a ket or a matrix that is not of qubits.

    Returns:
        The figure that holds the axes. The parts share one vertical scale.

    Raises:
        InputError: If the state is too large, or the axes are not 3D or not one for each part.
    """
    overview = states_of(result, target, None, levels=levels, dims=dims)
    check_bars(len(overview.rho))
    if part is not None and part not in _PARTS:
        raise InputError(f"part is {part!r}. Give 'real', 'imag' or 'abs'.")
    own = [] if ax is None else list(np.ravel(ax))
    parts = [part] if part else ["real"] if len(own) == 1 else ["real", "imag"]
    if ax is None:
        side = 3.3 if len(overview.rho) <= 4 else 3.9
        with drawing(side * len(parts) + 0.15) as sheet:
            panels = [
                sheet.axes(side * k + 0.3, 0.1, side - 0.5, side - 0.5, "3d") for k in range(len(parts))
            ]
            _draw_parts(panels, parts, overview)
            sheet.advance(side - 0.25)
        return sheet.figure
    if len(own) != len(parts) or any(getattr(axes, "name", None) != "3d" for axes in own):
        raise InputError(
            "3D bars need one 3D axes for each part, as from figure.add_subplot(projection='3d'). "
            "Give one with part=, or two for the real and imaginary parts."
        )
    _draw_parts(own, parts, overview)
    return cast(Figure, own[0].get_figure(root=True))


def check_bars(dimension: int) -> None:
    """Refuse a density matrix that is too large to draw as bars."""
    if dimension > MAX_BARS:
        raise InputError(
            f"3D bars take a dimension of up to {MAX_BARS}, not {dimension:,}. Draw the heat map (--plot or "
            "plot_matrix), or the bars of a reduced state."
        )


def _draw_parts(panels: list[Any], parts: list[str], overview: Overview) -> None:
    matrices = np.array([each for each in (overview.rho, overview.target_matrix) if each is not None])
    heights: list[list[Reals]] = [[_PARTS[part][1](matrix) for matrix in matrices] for part in parts]
    # The scale is that of the whole matrix, so that parts which are drawn one at a time share it too.
    whole = np.abs(matrices) if parts == ["abs"] else np.array([np.real(matrices), np.imag(matrices)])
    limits = (min(float(whole.min()), 0.0), float(whole.max()))
    for axes, part, (values, *wanted) in zip(panels, parts, heights, strict=True):
        draw_bars(axes, values, wanted[0] if wanted else None, overview.levels.labels(), limits)
        axes.set_title(_PARTS[part][0], loc="left", y=0.88)


def plot_paulis(
    result: Result | Shadow | Chain,
    target: Target = None,
    *,
    ax: Axes | None = None,
    strings: Sequence[str] | None = None,
    name: str | None = None,
) -> Figure:
    """Draw the means of Pauli strings as bars with their 95% intervals, and the target's in outline.

    Args:
        result: A fit, a tracker, a shadow, a chain, a learner, a ket or a density matrix, of qubits. The last
            three have no intervals.
        target: A name, a ket or a density matrix, of 12 qubits at most.
        ax: Your own axes. They get no legend, but its entries are there for `ax.legend()`.
        strings: The strings to draw, such as `["XX", "YY", "ZZ"]`. By default all of them up to 3 qubits, by
            rising weight, and beyond that the 63 that are largest in the state or the target. A shadow
            or a chain goes by the target alone.
        name: What the legend calls a target that is given as an array.

    Returns:
        The figure that holds the axes.

    Raises:
        InputError: If the sites are not qubits, or a string does not fit them.
    """
    source = result.result if isinstance(result, Summary) else result
    if isinstance(result, Shadow | Chain):  # of which no matrix is made
        rho, dims = None, (2,) * result.qubits
    else:
        overview = states_of(result, target, name)
        rho, dims, name = overview.rho, overview.levels.dims, overview.name
    check_paulis(dims)
    ideal = None if target is None else density.to_matrix(as_target(target, dims))
    if strings is None:
        strings = _largest_strings([each for each in (rho, ideal) if each is not None], len(dims))
    if not (observables := labelled(strings)):
        raise InputError("strings is empty. Give Pauli strings such as ['XX', 'ZZ'], or leave it out.")

    def exact(matrix: Complexes) -> list[Estimate]:
        return [Estimate(density.overlap(as_observable(o, dims)[0], matrix)) for o in observables.values()]

    if isinstance(source, Fit | Tracker | Shadow | Chain):
        estimates = [source.expect(each) for each in observables.values()]
    else:
        estimates = exact(overview.rho)
    means, wanted = dict(zip(observables, estimates, strict=True)), None if ideal is None else exact(ideal)
    name = name or (target if isinstance(target, str) else "")
    legend = name and f"target: {shorten(printable(name), 24)}"
    if ax is not None:
        if getattr(ax, "name", None) != "rectilinear":
            raise InputError("Pauli bars need one plain axes, as from figure.add_subplot().")
        draw_paulis(ax, means, wanted, legend)
        return cast(Figure, ax.get_figure(root=True))
    width = float(np.clip(0.8 + 0.27 * len(means), 3.4, 7.0))  # from one column of a journal to two
    with drawing(width) as sheet:
        axes = sheet.axes(0.65, 0.3, width - 0.75, 1.9)
        draw_paulis(axes, means, wanted, legend)
        axes.legend(
            loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=3, fontsize=7.5,
            handlelength=1.2, columnspacing=1,
        )  # fmt: skip
        sheet.advance(2.4 + 0.06 * max(map(len, means)))
    return sheet.figure


def check_paulis(dims: tuple[int, ...]) -> None:
    """Refuse sites that have no Pauli strings."""
    if set(dims) != {2}:
        raise InputError(f"Pauli bars are of qubits, and these sites have dimensions {dims}. Draw 3D bars.")


def _largest_strings(matrices: list[Complexes], qubits: int) -> list[str]:
    if not matrices and 4**qubits - 1 > _STRINGS:
        raise InputError(f"{qubits} qubits have too many Pauli strings. Choose some, as strings=['Z0Z1'].")
    sizes = sum((np.abs(pauli.decompose(matrix)).ravel() for matrix in matrices), np.zeros(4**qubits))
    masks = 1 + np.argpartition(-sizes[1:], min(_STRINGS, len(sizes) - 2))[:_STRINGS]
    labels = [pauli_label(mask, qubits) for mask in masks.tolist()]
    return sorted(labels, key=lambda label: (-label.count("I"), [letter == "I" for letter in label], label))
