"""Plots of the loader's images."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ketlearn.io.images.write import tile
from ketlearn.report.sheet import GREY, Sheet, drawing, shorten

if TYPE_CHECKING:
    from ketlearn.io.images import Images
    from ketlearn.loader.images import ImageModel, Picture

_ACROSS, _MOST_CLASSES = 6, 20
_DRAWN, _CELL = 8, 0.32


def plot_frames(picture: "Picture") -> Figure:
    """Return the circuit's probabilities at steps through training, then the best circuit and the image."""
    shape, model = picture.target.shape, picture.model
    panels = [(f"Step {f.step:,}", f"KL {f.kl:.3g}", f.probabilities.reshape(shape)) for f in picture.frames]
    panels += [("Kept", f"KL {model.kl:.3g}", picture.image), ("The image", "", picture.target)]
    with drawing() as sheet:
        title = f"An image on {model.qubits} simulated qubits, with {model.gates:,} two-qubit gates"
        sheet.text(0.2, 0.15, title, size=11)
        sheet.advance(0.5)
        for start in range(0, len(panels), _ACROSS):
            for place, (name, note, image) in enumerate(panels[start : start + _ACROSS]):
                left = 0.2 + 1.37 * place
                sheet.text(left, 0, name)
                sheet.text(left + 1.25, 0.01, note, color=GREY, size=7, ha="right")
                _show(sheet, (left, 0.18, 1.25, 1.25), image / image.max())
            sheet.advance(1.58)
    return sheet.figure


def plot_draws(model: "ImageModel", real: "Images | None" = None, *, seed: int = 0) -> Figure:
    """Return each generator's first draws, a row for each of up to 20 classes, and real ones if given."""
    classes = model.classes[:_MOST_CLASSES]
    panels = {
        name: [model.draw(label, _DRAWN, seed=seed, generator=name) for label in classes]
        for name in model.generators
    }
    if real is not None:
        among = (real.pixels if real.labels is None else real.pixels[real.labels == k] for k in classes)
        panels["real"] = [pixels[:_DRAWN] for pixels in among]
    width, height = _DRAWN * _CELL, len(classes) * _CELL
    with drawing(0.75 + len(panels) * (width + 0.15)) as sheet:
        for place, (name, rows) in enumerate(panels.items()):
            left = 0.7 + place * (width + 0.15)
            size = f", {model.parameters[name]:,} parameters" if name in model.generators else ""
            sheet.text(left, 0.15, name.capitalize() + " (simulated)" * (name == "quantum") + size)
            if score := model.scores.get(name):
                note = f"accuracy {score.accuracy:.1%}, spread {score.spread:.2f}"
                sheet.text(left, 0.33, f"{note}, distance {score.distance:.2f}", color=GREY, size=7.5)
            _show(sheet, (left, 0.55, width, height), np.vstack([tile(row, _DRAWN) for row in rows]))
        for place, label in enumerate(classes):
            sheet.text(0.62, 0.65 + place * _CELL, shorten(label, 8), ha="right")
        sheet.advance(0.7 + height)
    return sheet.figure


def _show(sheet: Sheet, box: tuple[float, float, float, float], image: NDArray[Any]) -> None:
    axes = sheet.axes(*box)
    axes.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="auto")
    axes.set_axis_off()
