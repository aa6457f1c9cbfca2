"""A trained quantum generator of images, and its classical twin."""

from dataclasses import asdict, dataclass, field
from typing import cast

import numpy as np
import torch

from ketlearn.core.arrays import Integers, Reals, as_reals
from ketlearn.core.autograd import one_thread, probabilities
from ketlearn.core.checks import check_seed, whole
from ketlearn.core.circuit import Circuit
from ketlearn.core.errors import InputError
from ketlearn.io import archive
from ketlearn.io.atomic import PathLike
from ketlearn.io.images.collection import Pixels, label_text, unknown_label
from ketlearn.loader.images.codec import Codec
from ketlearn.loader.images.generators import (
    CODE,
    Classical,
    Quantum,
    as_tensor,
    count_parameters,
    draw_noise,
)
from ketlearn.loader.images.scores import Score

KIND = "image generator"
MAX_CLASSES, MAX_DEPTH, MAX_DRAWS = 100, 1000, 10**6
_BLOCK = 1024


@dataclass(frozen=True, eq=False, repr=False)
class ImageModel:
    """A trained generator of images, and its classical twin. The circuit is simulated.

    Attributes:
        classes: The labels that can be drawn.
        generators: The torch modules named "quantum" and "classical".
        codecs: For each, the map from its codes to images.
        depth: The circuit's layers of CX gates.
        steps: The steps of training.
        trained_on: The number of images trained on.
        held_out: The number kept back for the scores.
        scores: One for each generator, and one named "real" for the held-out images, if there were any.
    """

    classes: tuple[str, ...]
    generators: dict[str, Quantum | Classical]
    codecs: dict[str, Codec]
    depth: int
    steps: int
    trained_on: int
    held_out: int
    scores: dict[str, Score] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<ImageModel of {len(self.classes)} classes, trained on {self.trained_on:,} images>"

    @property
    def circuit(self) -> Circuit:
        """The quantum generator's circuit."""
        return cast(Quantum, self.generators["quantum"]).circuit

    @property
    def parameters(self) -> dict[str, int]:
        """The trained numbers of each generator."""
        return {name: count_parameters(generator) for name, generator in self.generators.items()}

    def draw(
        self,
        label: object,
        n: int = 1,
        *,
        seed: int | None = None,
        generator: str = "quantum",
        shots: int | None = None,
    ) -> Pixels:
        """Draw new images of a class.

        Args:
            label: One of `classes`.
            n: The number of images.
            seed: The seed of the noise and the shots. By default they differ each time.
            generator: "quantum" or "classical".
            shots: The measurements behind each image. Without them, it comes from exact expectations.

        Returns:
            Pixels from 0 to 1, of shape (n, rows, columns).

        Raises:
            InputError: If the label or the generator is unknown, or the classical one is given shots.
        """
        if label_text(label) not in self.classes:
            raise unknown_label(label, list(self.classes))
        if generator not in self.generators:
            raise InputError(f"There is no generator {generator!r}. Choose quantum or classical.")
        if shots is not None and generator != "quantum":
            raise InputError("Only the quantum generator takes shots.")
        shots = None if shots is None else whole(shots, "The shots", 1, 10**15)
        place = self.classes.index(label_text(label))
        wanted = np.full(whole(n, "The number of images", 1, MAX_DRAWS), place)
        rng = np.random.default_rng(None if seed is None else [check_seed(seed) or 0, place])
        codec = self.codecs[generator]
        images = np.empty((n, *codec.mean.shape), np.float32)
        for start in range(0, n, _BLOCK):
            part = slice(start, start + _BLOCK)
            images[part] = codec.decode(draw_codes(self.generators[generator], wanted[part], rng, shots))
        return images

    def save(self, path: PathLike) -> None:
        """Write the model, atomically, for `images.load`.

        Args:
            path: The file, by custom with the ending .npz.

        Raises:
            InputError: If it cannot be written. An earlier file is then left as it was.
        """
        arrays: dict[str, Reals] = {}
        for name, generator in self.generators.items():
            arrays |= {f"{name}.{part}": value.numpy() for part, value in generator.state_dict().items()}
            arrays |= {f"{name}.codec.{part}": value for part, value in asdict(self.codecs[name]).items()}
        settings = {name: getattr(self, name) for name in ("classes", *_NUMBERS)}
        settings["scores"] = {name: asdict(score) for name, score in self.scores.items()}
        archive.Archive(KIND, settings, arrays).save(path)


_NUMBERS = ("depth", "steps", "trained_on", "held_out")


def new_generators(classes: int, depth: int, rng: np.random.Generator) -> dict[str, Quantum | Classical]:
    """Return an untrained circuit, and a network of its size."""
    classes = whole(classes, "The number of classes", 1, MAX_CLASSES)
    quantum = Quantum(classes, whole(depth, "The depth", 1, MAX_DEPTH), rng)
    return {"quantum": quantum, "classical": Classical(classes, count_parameters(quantum), rng)}


def draw_codes(
    generator: Quantum | Classical, classes: Integers, rng: np.random.Generator, shots: int | None = None
) -> Reals:
    """Return a new code for each of some classes."""
    inputs = torch.from_numpy(classes), draw_noise(len(classes), rng)
    with one_thread(), torch.no_grad():
        if shots and isinstance(generator, Quantum):
            exact = probabilities(generator.circuit, generator.angles(*inputs).double()).numpy()
            return generator.read(as_tensor(rng.multinomial(shots, exact) / shots)).double().numpy()
        return np.asarray(generator(*inputs).numpy(), float)


def load(path: PathLike) -> ImageModel:
    """Open a saved generator of images.

    Args:
        path: A file that `ImageModel.save` wrote.

    Returns:
        The model.

    Raises:
        InputError: If the file is missing, damaged, or of another kind.
    """
    return archive.load(path, {KIND: from_archive})


def from_archive(saved: archive.Archive) -> ImageModel:
    """Return the model that an archive holds."""
    settings, classes = saved.settings, tuple(map(str, saved.settings["classes"]))
    generators, codecs = new_generators(len(classes), settings["depth"], np.random.default_rng(0)), {}
    arrays = {name: as_reals(array, f"Its {name}") for name, array in saved.arrays.items()}
    for name, generator in generators.items():
        for part, tensor in generator.state_dict().items():
            tensor.numpy()[...] = arrays[f"{name}.{part}"].reshape(tensor.shape)
        codecs[name] = Codec(*(arrays[f"{name}.codec.{part}"] for part in ("mean", "basis", "curve")))
        codecs[name].decode(np.zeros((1, CODE)))  # parts that do not fit together fail here, not in use
    scores = {name: Score(**score) for name, score in settings["scores"].items()}
    return ImageModel(classes, generators, codecs, scores=scores, **{k: int(settings[k]) for k in _NUMBERS})
