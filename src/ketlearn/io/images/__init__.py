"""Greyscale images and their labels, from IDX, CSV or PNG files."""

from ketlearn.io.images.collection import Images
from ketlearn.io.images.read import read_images

__all__ = ["Images", "read_images"]
