"""A set of small greyscale images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ketlearn.core.arrays import as_reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown, tidy

Pixels: TypeAlias = NDArray[np.float32]

SIDE = 32  # five qubits for the row, and five for the column
MAX_PIXELS = 2**30


@dataclass(frozen=True)
class Images:
    """A set of small greyscale images. Make one with `read_images` or `from_arrays`.

    Attributes:
        pixels: An array of shape (images, rows, columns), from 0 for the background to 1 for full ink.
        labels: The label of each image as text, of shape (images,), or None.
        notes: What was changed or assumed on the way in.
        files: The files that were read besides the one named, which must not be written over.
    """

    pixels: Pixels
    labels: NDArray[np.str_] | None = None
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    @classmethod
    def from_arrays(
        cls, pixels: ArrayLike, labels: ArrayLike | None = None, *, notes: tuple[str, ...] = ()
    ) -> "Images":
        """Take images of any scale, with ink high. Those over 32 pixels a side are shrunk.

        Args:
            pixels: An array of shape (images, rows, columns).
            labels: A label for each image.
            notes: What a reader assumed.

        Returns:
            The images, scaled together so that the most ink is 1.

        Raises:
            InputError: If the shapes do not fit, or a pixel is not finite.

        >>> Images.from_arrays([[[0, 4], [2, 0]]], [7]).pixels
        array([[[0. , 1. ],
                [0.5, 0. ]]], dtype=float32)
        """
        # A large set is checked where it lies: doubles would take eight times the memory of its bytes.
        plain = isinstance(pixels, np.ndarray) and pixels.dtype.kind in "uif" and np.isfinite(pixels).all()
        array: NDArray[Any] = np.asarray(pixels) if plain else as_reals(pixels, "The pixels")
        if array.ndim != 3 or not array.size:
            raise InputError(
                f"The pixels have shape {array.shape}. Give (images, rows, columns), such as (5000, 28, 28)."
            )
        if max(array.shape[1:]) > SIDE:
            notes += (f"Shrunk from {array.shape[1]} x {array.shape[2]} pixels.",)
            array = np.stack([shrink(image) for image in array])
        scaled = np.subtract(array, min(array.min(), 0), dtype=np.float32)
        scaled /= scaled.max() or 1
        if labels is None:
            return cls(scaled, None, notes)
        if np.shape(labels) != (len(array),):
            raise InputError(
                f"There are {len(array):,} images but {np.size(labels):,} labels. Give one each."
            )
        return cls(scaled, np.array([label_text(label) for label in np.asarray(labels).tolist()]), notes)

    def __len__(self) -> int:
        return len(self.pixels)

    def pick(self, index: int = 0, label: object = None) -> Pixels:
        """Choose one image.

        Args:
            index: Its place from 0, counted among those with the label if one is given.
            label: The label of its class.

        Returns:
            Its pixels, of shape (rows, columns).

        Raises:
            InputError: If there is no such label, or no such place.
        """
        among, what = np.arange(len(self)), "images"
        if label is not None:
            if self.labels is None:
                raise InputError("These images have no labels. Choose one by its index.")
            among, what = np.flatnonzero(self.labels == label_text(label)), f"images labelled {label}"
            if not len(among):
                raise unknown_label(label, np.unique(self.labels).tolist())
        if not 0 <= index < len(among):
            raise InputError(f"There is no image {index}: the {what} run from 0 to {len(among) - 1}.")
        return np.asarray(self.pixels[among[index]])


def label_text(label: object) -> str:
    """Return a label as text. A whole number is spelled one way, however it was saved.

    >>> label_text("7.000e+00"), label_text(7), label_text(" cat")
    ('7', '7', 'cat')
    """
    text = tidy(str(label))
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() else text


def unknown_label(label: object, known: list[str]) -> InputError:
    """Return the error for a label that is not among the known ones."""
    return InputError(f"No class is labelled {shown(label)}. Choose from {shown(', '.join(known), 200)}.")


def shrink(image: NDArray[Any]) -> Pixels:
    """Return an image of at most 32 pixels a side, with the same proportions."""
    from PIL import Image

    picture = Image.fromarray(image.astype(np.float32))
    picture.thumbnail((SIDE, SIDE), Image.Resampling.BOX, reducing_gap=None)
    return np.asarray(picture)


def check_size(pixels: int, name: object) -> None:
    """Refuse a file of too many pixels."""
    if pixels > MAX_PIXELS:
        raise InputError(f"{name} is past the limit of {MAX_PIXELS:,} pixels in all. Give fewer images.")
