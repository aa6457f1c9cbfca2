"""One image as a distribution over its pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Reals, as_reals
from ketlearn.core.checks import whole
from ketlearn.core.errors import InputError
from ketlearn.io.images import Images
from ketlearn.loader import qgan
from ketlearn.loader.grid import Axis, Grid
from ketlearn.loader.model import Callback, Model, Step
from ketlearn.loader.qgan.settings import MAX_STEPS

MAX_FRAMES = 100


@dataclass(frozen=True)
class Picture:
    """A circuit that loads an image.

    Attributes:
        model: The circuit, whose columns are a pixel's row and column.
        frames: The circuit at some steps on the way there.
    """

    model: Model
    frames: tuple[Step, ...]

    @property
    def target(self) -> Reals:
        """The image as probabilities, centred on a grid whose sides are powers of two."""
        return np.asarray(self.model.target).reshape(self.model.bins.shape)

    @property
    def image(self) -> Reals:
        """The circuit's probabilities, in the image's shape."""
        return self.model.probabilities.reshape(self.model.bins.shape)


def fit_picture(
    image: ArrayLike,
    *,
    steps: int = 3000,
    frames: int = 10,
    seed: int = 0,
    callback: Callback | None = None,
    **options: Any,
) -> Picture:
    """Train a qGAN (Zoufal et al. 2019) whose shots land on a pixel in proportion to its ink.

    The row is on the upper qubits. A digit of 28 by 28 pixels takes 10.

    Args:
        image: Of shape (rows, columns). It is centred on a grid whose sides are powers of two.
        steps: The moves of each player.
        frames: The most steps at which the circuit is kept. They are closer together early on.
        seed: The seed of everything random.
        callback: Given a `Step` after each step.
        **options: The qGAN's, as for `loader.fit`.

    Returns:
        The circuit, and the frames.

    Raises:
        InputError: If the image is blank or is not a matrix, or an option is bad.
    """
    array = as_reals(image, "The image")
    if array.ndim != 2 or not array.any():
        raise InputError("The image must have rows and columns, and at least one pixel that is not blank.")
    pixels = Images.from_arrays(array[None]).pixels[0].astype(float)
    counts = [max((side - 1).bit_length(), 1) for side in pixels.shape]
    spare = [(1 << n) - side for n, side in zip(counts, pixels.shape, strict=True)]
    target = np.pad(pixels, [(extra // 2, extra - extra // 2) for extra in spare]).ravel()
    if not target.any():
        raise InputError("The image is blank: all of its pixels are alike. Choose another.")
    grid = Grid(tuple(Axis(name, n, 0, 2**n - 1) for name, n in zip(("row", "column"), counts, strict=True)))
    steps, frames = whole(steps, "The steps", 0, MAX_STEPS), whole(frames, "The frames", 2, MAX_FRAMES)
    due = {0, *np.geomspace(max(steps, 1), max(steps / 300, 1), frames - 1).round().astype(int).tolist()}
    kept: list[Step] = []

    def watch(step: Step) -> None:
        if step.step in due:
            kept.append(step)
        if callback:
            callback(step)

    options = {name: value for name, value in options.items() if value is not None}
    if options.get("preset") != "paper":
        # An image is far rougher than a density: it takes a deeper circuit, which must move faster.
        depth = max(len(target) // 20, 2 * grid.qubits)
        options = {"depth": depth, "generator_rate": 0.01} | options
    model = qgan.train(target / target.sum(), grid, seed=seed, callback=watch, steps=steps, **options)
    return Picture(model, tuple(kept))
