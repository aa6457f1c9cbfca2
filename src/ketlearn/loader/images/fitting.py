"""Train both generators on a set of images, and score them."""

from collections.abc import Callable
from numbers import Real

import numpy as np
import torch
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Integers
from ketlearn.core.autograd import one_thread
from ketlearn.core.checks import check_seed, whole
from ketlearn.core.errors import InputError
from ketlearn.io.images import Images
from ketlearn.loader.images.codec import Codec
from ketlearn.loader.images.game import play
from ketlearn.loader.images.generators import CODE
from ketlearn.loader.images.model import MAX_CLASSES, ImageModel, draw_codes, new_generators
from ketlearn.loader.images.scores import Judge
from ketlearn.loader.qgan.settings import MAX_STEPS

FEWEST = 8  # images of a class
MOST_HELD_OUT = 2500  # the judge's cost grows as the cube
_DRAWS = 2000
UNLABELLED = "all"


def fit(
    images: Images | ArrayLike,
    labels: ArrayLike | None = None,
    *,
    depth: int = 79,
    steps: int = 3000,
    holdout: float = 0.25,
    seed: int = 0,
    callback: Callable[[str, int], object] | None = None,
) -> ImageModel:
    """Train a 5-qubit circuit, adversarially, to draw new images of each class, and a classical twin.

    An image is coded by its 31 leading principal components. The circuit's angles are θ = a + b ⊙ z, with z
    normal noise and a and b trained for each class, and its code is ⟨P⟩ for the 31 strings P of Z and I. It
    plays the minimax game of Goodfellow et al. (2014) against a discriminator of codes, and pays besides for
    a wrong class, and for a mean or a spread unlike the real one.

    Args:
        images: What `read_images` returns, or an array of shape (images, rows, columns).
        labels: The class of each image, of shape (images,). Without any, they are one class, named "all".
        depth: The circuit's layers of CX gates.
        steps: The moves of each player.
        holdout: The share of each class that is kept back for the scores, from 0 to 0.5.
        seed: The seed of everything random.
        callback: Given the generator's name and the number of each step.

    Returns:
        Both generators, with their scores.

    Raises:
        InputError: If a class has under 8 images, there are over 100 classes, or all images are alike.
    """
    if isinstance(images, Images) and labels is None:
        data = images
    else:
        data = Images.from_arrays(images.pixels if isinstance(images, Images) else images, labels)
    steps = whole(steps, "The steps", 0, MAX_STEPS)
    if not isinstance(holdout, Real) or not 0 <= holdout <= 0.5:
        raise InputError(f"The share held out must be from 0 to 0.5, not {holdout!r}.")
    classes, places = _classes(data)
    rng = np.random.default_rng(check_seed(seed))
    generators = new_generators(len(classes), depth, rng)
    kept, held = _split(places, min(holdout, MOST_HELD_OUT / len(data)), rng)
    training = data.pixels[kept]
    codec = Codec.fit(training, CODE)
    codes = codec.encode(training)
    judge = Judge(training, data.pixels[held], places[held]) if len(held) else None
    wanted, codecs, scores = np.arange(_DRAWS) % len(classes), {}, {}
    for name, generator in generators.items():
        with one_thread(), torch.enable_grad():
            for step in play(generator, codes, places[kept], steps, rng):
                if callback:
                    callback(name, step)
        codecs[name] = codec.matched(draw_codes(generator, wanted, rng))
        if judge:
            scores[name] = judge.score(codecs[name].decode(draw_codes(generator, wanted, rng)), wanted)
    scores |= {"real": judge.real} if judge else {}
    return ImageModel(classes, generators, codecs, int(depth), steps, len(kept), len(held), scores)


def _classes(data: Images) -> tuple[tuple[str, ...], Integers]:
    """Return the names of the classes, with numbers in their own order, and the class of each image."""
    labels = [UNLABELLED] * len(data) if data.labels is None else data.labels.tolist()
    names = sorted(set(labels), key=lambda name: (len(name) if name.isdigit() else np.inf, name))
    if len(names) > MAX_CLASSES:
        raise InputError(f"{len(names):,} classes are past the limit of {MAX_CLASSES}. Check the labels.")
    numbers = {name: place for place, name in enumerate(names)}
    places = np.array([numbers[label] for label in labels])
    if (sizes := np.bincount(places)).min() < FEWEST:
        raise InputError(
            f"The class {names[sizes.argmin()]!r} has {sizes.min()} of the {FEWEST} images that are the "
            "least to learn from. Add more, or leave it out."
        )
    return tuple(names), places


def _split(places: Integers, share: float, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """Return the indices to train on, in random order, and those held out."""
    held = np.zeros(len(places), bool)
    for place in range(places.max() + 1 if share else 0):
        members = np.flatnonzero(places == place)
        held[rng.choice(members, max(round(share * len(members)), 2), replace=False)] = True
    return rng.permutation(np.flatnonzero(~held)), np.flatnonzero(held)
