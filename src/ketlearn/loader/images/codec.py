"""The classical ends of the pipeline: from images to short codes, and back. Neither knows of classes."""

from dataclasses import dataclass, replace

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.images.collection import Pixels

_LEVELS = np.linspace(0, 1, 513)
_MOST = 20_000  # images, which settle the leading components


@dataclass(frozen=True)
class Codec:
    """Principal components, and a curve that restores the contrast which they lose."""

    mean: Reals  # an image
    basis: Reals  # (code, pixels), scaled so that the entries of real images' codes have a mean square of 1
    curve: Reals  # rows of levels before and after

    @classmethod
    def fit(cls, images: Pixels, length: int) -> "Codec":
        """Return the codec of some images, which come in random order."""
        sample = images[:_MOST].astype(float)
        mean = sample.mean(0)
        centred = (sample - mean).reshape(len(sample), -1)
        variances, vectors = np.linalg.eigh(centred.T @ centred / len(sample))
        if variances[-1] < 1e-12:
            raise InputError("The images are all the same, so there is nothing to learn.")
        leading = vectors[:, : -length - 1 : -1].T
        basis = np.zeros((length, mean.size))
        basis[: len(leading)] = leading * np.sqrt(variances[-length:].sum() / length)
        levels = np.quantile(sample[:2000], _LEVELS)
        return cls(mean, basis, np.stack([levels, levels]))

    def encode(self, images: Pixels) -> Reals:
        """Return a code for each image."""
        inverse = self.basis.T / (self.basis[0] @ self.basis[0])
        return np.asarray(
            images.reshape(len(images), -1) @ inverse.astype(np.float32) - self.mean.ravel() @ inverse
        )

    def matched(self, codes: Reals) -> "Codec":
        """Return the codec whose curve gives these codes' pixels the histogram of real ones."""
        return replace(self, curve=np.stack([np.quantile(self._linear(codes), _LEVELS), self.curve[1]]))

    def decode(self, codes: Reals) -> Pixels:
        """Return an image for each code."""
        return np.interp(self._linear(codes), *self.curve).astype(np.float32)

    def _linear(self, codes: Reals) -> Reals:
        return (codes @ self.basis).reshape(-1, *self.mean.shape) + self.mean
