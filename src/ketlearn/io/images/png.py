"""A PNG file, or a folder of them in which each subfolder is a class."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.io.images.collection import SIDE, Images, Pixels, shrink
from ketlearn.io.text import reading

MAX_PICTURE = 2**26  # pixels


def read_png(path: Path) -> Images:
    """Read one file, or every PNG file under a folder in the order of their names."""
    files = [path]
    if path.is_dir():
        found = (file for file in path.rglob("*") if file.suffix.lower() == ".png")
        files = sorted(f for f in found if not any(p.startswith(".") for p in f.relative_to(path).parts))
    if not files:
        raise InputError(f"{path} holds no PNG files. Give a file, or a folder with a subfolder a class.")
    pictures, shrunk = zip(*map(_grey, files), strict=True)
    for file, picture in zip(files, pictures, strict=True):
        if picture.shape != pictures[0].shape:
            raise InputError(f"{file} differs in size or shape from {files[0]}. Make the images alike.")
    pixels = np.stack(pictures)
    notes = (f"Shrunk to {pixels.shape[1]} x {pixels.shape[2]} pixels.",) * any(shrunk)
    rim = np.concatenate([pixels[:, [0, -1]], pixels[:, :, [0, -1]]], axis=None)
    if np.median(rim) > (pixels.min() + pixels.max()) / 2:
        pixels, notes = pixels.max() - pixels, (*notes, "The background is light, so dark counts as ink.")
    folders = [file.parent.name for file in files]
    labels = folders if len(set(folders)) > 1 else None
    return replace(Images.from_arrays(pixels, labels, notes=notes), files=tuple(files))


def _grey(file: Path) -> tuple[Pixels, bool]:
    """Return a file's brightness, and whether it had to be shrunk."""
    from PIL import ImageOps, PngImagePlugin

    try:
        with reading(str(file)), PngImagePlugin.PngImageFile(file) as stored:
            if stored.width * stored.height > MAX_PICTURE:
                raise InputError(f"{file} is past the limit of {MAX_PICTURE:,} pixels. Scale it down.")
            picture = ImageOps.exif_transpose(stored)
            if not picture.has_transparency_data:
                grey = np.asarray(picture.convert("F")) / (257 if picture.mode.startswith("I") else 1)
            else:
                grey, alpha = np.moveaxis(np.asarray(picture.convert("RGBA").convert("LA"), np.float32), 2, 0)
                # The paper behind the ink is whichever shade shows it.
                paper = 255 * (np.vdot(grey, alpha) < 128 * alpha.sum())
                grey = paper + (grey - paper) * alpha / 255
    except SyntaxError:  # Pillow's word for a broken file
        raise InputError(f"{file} is damaged, or is not a PNG file. Save it again as PNG.") from None
    return shrink(grey), max(grey.shape) > SIDE
