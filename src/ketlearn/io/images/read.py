"""Tell the formats of images apart."""

import os
from pathlib import Path

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike
from ketlearn.io.images.collection import Images
from ketlearn.io.images.idx import is_idx, read_idx
from ketlearn.io.images.png import read_png
from ketlearn.io.images.table import read_image_table
from ketlearn.io.text import Source

_OTHER_PICTURES = {".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".svg"}


def read_images(source: Source, *, labels: PathLike | None = None, label_column: str | None = None) -> Images:
    """Read greyscale images.

    Args:
        source: An IDX file, a table with an image in each row (CSV, xlsx, Parquet or a data frame), a PNG
            file, or a folder of PNG files with a subfolder for each class.
        labels: The IDX file of labels, if it does not lie beside the images under MNIST's name for it.
        label_column: "first" or "last", for a table whose header and values do not show which it is.

    Returns:
        The images, of at most 32 pixels a side, with notes on what was assumed.

    Raises:
        InputError: If the source is damaged, is in another format, or is past `MAX_PIXELS`.
    """
    if label_column not in (None, "first", "last"):
        raise InputError(f"The label column must be first or last, not {label_column!r}.")
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) and source != "-" else None
    if path and path.is_file() and is_idx(path):
        return read_idx(path, None if labels is None else Path(labels).expanduser())
    if labels is not None:
        raise InputError(f"A file of labels goes with an IDX file of images, and {source} is not one.")
    if path and (path.is_dir() or path.suffix.lower() == ".png"):
        return read_png(path)
    if path and path.suffix.lower() in _OTHER_PICTURES:
        raise InputError(f"{path} is not a PNG, IDX or CSV file. Save the picture as PNG.")
    return read_image_table(source, label_column)
