"""Figure 9 of Jain and Dasgupta: the image that a quantum generator holds, through training."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.io.images import Images, read_images
from ketlearn.io.images.collection import Pixels
from ketlearn.loader.distances import Distances
from ketlearn.study.curves import curves, means
from ketlearn.study.definition import Picture, Results, Study
from ketlearn.study.settings import Setting
from ketlearn.study.trials import Outcome, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from polars import DataFrame

_NAMES = {"paper": "The paper's qGAN", "tuned": "Our default qGAN", "tv": "total variation"}
_FRAMES, _SHOWN, _CELL = 8, 10, 0.42


def choose(images: Images, trial: Trial) -> Pixels:
    """Return a random image that is not blank, the same for every preset. Trials take the classes in turn."""
    among = images.pixels.any(axis=(1, 2))
    if images.labels is not None:
        classes = np.unique(images.labels[among])
        among &= images.labels == classes[trial.index % len(classes)]
    return images.pick(int(trial.shared("image").choice(np.flatnonzero(among))))


def train(trial: Trial) -> Outcome:
    """Load one image, and keep frames from the way there."""
    from ketlearn.loader.images import fit_picture

    paper = trial["preset"] == "paper"
    picture = fit_picture(
        choose(trial["images"].read(read_images), trial),
        frames=_FRAMES,
        seed=int(trial.rng().integers(2**32)),
        preset=trial["preset"],
        steps=trial["steps"] * (trial["paper_patience"] if paper else 1),
        depth=trial["depth"] or (10 if paper else None),
    )
    target = picture.target
    frames = np.array([frame.probabilities.reshape(target.shape) for frame in picture.frames])
    rows = {
        "step": [frame.step for frame in picture.frames],
        "kl": [frame.kl for frame in picture.frames],
        "tv": [Distances.between(target.ravel(), frame.ravel(), target.shape).tv for frame in frames],
        "two_qubit_gates": picture.model.gates,
    }
    return Outcome(rows, {"frames": np.array([*frames, target], np.float32)})


def check(settings: Mapping[str, Any]) -> None:
    """Refuse to start without torch, or without an image."""
    require("torch")
    if not settings["images"].read(read_images).pixels.any():
        raise InputError("Every image is blank, so there is nothing to learn. Give another file.")


def figures(results: Results) -> dict[str, Picture]:
    """Draw the frames of the first images, and the distance to the image through training."""
    # The presets have different steps, and whole numbers would each get a tick.
    trained = results.table.filter(results.table["step"] > 0).cast({"step": float})
    return {
        "frames": Picture(
            _draw_frames(results),
            "The simulated circuit's probabilities after so many steps, each scaled to its brightest pixel.",
        ),
        "distance": Picture(
            curves(trained, "step", "tv", by="preset", log="x", names=_NAMES),
            f"The distance to the image. Means of {results.trials} images, with 95% bands.",
        ),
    }


def _draw_frames(results: Results) -> "Figure":
    from ketlearn.io.images.write import tile
    from ketlearn.report.sheet import GREY, drawing

    presets, width = results.settings["preset"], (_FRAMES + 1) * _CELL
    with drawing(0.2 + len(presets) * (width + 0.3)) as sheet:
        for place, preset in enumerate(presets):
            stacks, left = results.arrays("frames", preset=preset)[:_SHOWN], 0.25 + place * (width + 0.3)
            first = results.table.filter(preset=preset, trial=0)
            sheet.text(left, 0.15, f"{_NAMES[preset]}, {first['two_qubit_gates'][0]} two-qubit gates")
            for column, heading in enumerate([*(f"{step:,}" for step in first["step"]), "image"]):
                sheet.text(left + (column + 0.5) * _CELL, 0.4, heading, ha="center", size=7, color=GREY)
            across, cells = len(stacks[0]), np.concatenate(stacks)
            axes = sheet.axes(left, 0.55, across * _CELL, len(stacks) * _CELL)
            axes.imshow(tile(cells / cells.max((1, 2), keepdims=True), across), cmap="gray", aspect="auto")
            axes.set_axis_off()
        sheet.advance(0.75 + len(stacks) * _CELL)
    return sheet.figure


def tables(results: Results) -> "dict[str, DataFrame]":
    """Give the distance at each frame."""
    return {"Total variation to the image": means(results.table, "tv", ["preset", "step"]).drop("n")}


STUDY = Study(
    name="qgan-mnist",
    summary="The generator's images through training, on your images (Jain and Dasgupta, Figure 9).",
    settings={
        "images": Setting(None, "Your file of images, such as MNIST's.", kind=Path, required=True),
        "preset": Setting(
            ["paper", "tuned"], "The paper's game, or our default one.", choices=("paper", "tuned")
        ),
        "steps": Setting(3000, "The steps of training.", least=1, most=10**5),
        "paper_patience": Setting(5, "How many times those steps the paper's game gets.", least=1, most=100),
        "depth": Setting(
            None, "The entangling layers. By default, each preset's own.", kind=int, least=1, most=1000
        ),
    },
    trial=train,
    trials=10,
    check=check,
    figures=figures,
    tables=tables,
    notes="""Each trial trains a simulated circuit on one image, taking the classes in turn if the file
holds labels. The paper does not say how an image meets the circuit. Its generator makes a distribution, so
here a shot lands on a pixel in proportion to its ink, and a digit takes 10 qubits.

"paper" has what the paper states: a ring of RY and CZ gates, a discriminator of 50, 20 and 1 nodes, and
AMSGRAD at a rate of 1e-4. It states no depth and no number of steps. The depth is 10, past which a ring on
10 qubits gains no freedom, and its low rate gets five times the steps. "tuned" is the default of `ketlearn
loader images load`.""",
)
