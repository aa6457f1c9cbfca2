"""The two bar charts of a paper: the density matrix in 3D, and the means of Pauli strings.

They set only what is particular to them, so that on a user's axes they take the user's fonts and colours.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import proj3d
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from ketlearn.core.arrays import Reals
from ketlearn.state.estimate import Estimate

_WIDTH = 0.68  # of a bar, where its cell has 1
_FLAT = 0.01  # of the tallest bar: a target's entry below this has no outline
_LABELS = 8  # along an edge of the floor
# The corners of the six faces of a unit cube, and how brightly each is lit: bottom, top, then the sides.
_FACES = np.array(
    [[[int(c) for c in corner] for corner in face.split()] for face in (
        "000 100 110 010", "001 101 111 011", "000 100 101 001", "010 110 111 011", "000 010 011 001",
        "100 110 111 101",
    )]
)  # fmt: skip
_LIGHT = np.array([1.0, 1.0, 0.86, 0.86, 0.72, 0.72])[:, None]


class _Bar(Poly3DCollection):  # type: ignore[misc]
    """The faces over one cell. Matplotlib orders by the nearest corner, which tall bars upset."""

    foot: tuple[float, float]

    def do_3d_projection(self) -> float:
        super().do_3d_projection()
        return float(proj3d.proj_transform(*self.foot, 0.0, self.axes.M)[2])


def draw_bars(
    axes: Any, values: Reals, target: Reals | None, labels: Sequence[str], limits: tuple[float, float]
) -> None:
    """Draw a real matrix as solid bars on 3D axes, and a target as outlines. Heights span `limits`."""
    reach, size = max(-limits[0], limits[1]), len(values)
    line = min(2.4 / size, 0.7)
    for (row, column), value in np.ndenumerate(values):
        corner = np.array([row - _WIDTH / 2, column - _WIDTH / 2, 0])
        # The palest part of the map is left out, so that a small bar shows against the page.
        shade = 0.5 + np.copysign(0.06 + 0.3 * abs(value) / reach, value)
        faces = corner + _FACES * [_WIDTH, _WIDTH, value]
        colours = np.hstack([_LIGHT * colormaps["RdBu_r"](shade)[:3], np.ones((6, 1))])
        edges, widths = colours * [0.7, 0.7, 0.7, 1], [line / 3] * 6
        if target is not None and abs(target[row, column]) > _FLAT * reach:
            # A hair wider than the bar, so that its near edges are drawn in front.
            outline = (
                corner - [0.005, 0.005, 0] + _FACES * [_WIDTH + 0.01, _WIDTH + 0.01, target[row, column]]
            )
            faces, colours = np.vstack([faces, outline]), np.vstack([colours, np.zeros((6, 4))])
            edges, widths = np.vstack([edges, np.tile([0.1, 0.1, 0.1, 1], (6, 1))]), widths + [line] * 6
        bar = _Bar(faces, facecolors=colours, edgecolors=edges, linewidths=widths, joinstyle="round")
        bar.foot = (row, column)
        axes.add_collection(bar, autolim=False)
    ticks = range(size) if size <= _LABELS + 1 else [round(k * (size - 1) / 3) for k in range(4)]
    # Long labels are turned to run along their rows of bars, where they have room.
    slant = 30 * (size > 4)
    look = {"va": "center", "rotation_mode": "anchor"} | ({"fontsize": "small"} if size > 4 else {})
    axes.set_xticks(ticks, [f"⟨{labels[k]}|" for k in ticks], ha="left", rotation=-slant / 2, **look)
    axes.set_yticks(ticks, [f"|{labels[k]}⟩" for k in ticks], ha="right", rotation=slant, **look)
    axes.set(xlim=(-0.5, size - 0.5), ylim=(-0.5, size - 0.5), zlim=limits, proj_type="ortho")
    axes.zaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.view_init(elev=27, azim=35)
    axes.set_box_aspect((1, 1, 0.7))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_tick_params(pad=-4)
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_pane_color((1, 1, 1, 0))


def draw_paulis(axes: Axes, means: Mapping[str, Estimate], target: Sequence[float] | None, name: str) -> None:
    """Draw each mean as a bar with its 95% interval, and the target's as an outline."""
    places = np.arange(len(means))
    value, low, high = np.array([[mean.value, mean.low, mean.high] for mean in means.values()]).T
    axes.bar(places, value, 0.7, label="estimate")
    ink = axes.xaxis.label.get_color()
    if target is not None:
        axes.bar(places, target, 0.7, fill=False, edgecolor=ink, linewidth=0.7, label=name or "target")
    if not np.isnan(low).all():
        reach, cap = [(value - low).clip(0), (high - value).clip(0)], min(40 / len(means), 2.5)
        look: dict[str, Any] = {"ecolor": ink, "elinewidth": 0.9, "capsize": cap, "label": "95% interval"}
        axes.errorbar(places, value, reach, fmt="none", **look)
    axes.axhline(0, color=ink, linewidth=0.5)
    crowded = sum(len(label) + 1 for label in means) > 48
    small: dict[str, Any] = {"rotation": 90, "fontsize": "small", "family": "monospace"} if crowded else {}
    axes.set_xticks(places, list(means), parse_math=False, **small)
    top = 1.05 * np.nanmax(np.abs([1, *low, *high, *value, *(target or ())]))
    axes.set(xlim=(-0.7, len(means) - 0.3), ylim=(-top, top), ylabel="Expectation value")
