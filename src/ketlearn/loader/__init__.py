"""From samples or a distribution to a short circuit that loads them."""

from typing import TYPE_CHECKING, Any

from ketlearn.core.circuit import Circuit
from ketlearn.loader.ansatz import ring
from ketlearn.loader.distances import Distances, HeldOut
from ketlearn.loader.figures import Figures
from ketlearn.loader.fitting import fit, fit_distribution, resume
from ketlearn.loader.grid import Axis, Grid
from ketlearn.loader.model import Model, Step, load
from ketlearn.loader.samples import Samples

if TYPE_CHECKING:
    from ketlearn.loader.reading import read_samples

__all__ = [
    "Axis",
    "Circuit",
    "Distances",
    "Figures",
    "Grid",
    "HeldOut",
    "Model",
    "Samples",
    "Step",
    "fit",
    "fit_distribution",
    "load",
    "read_samples",
    "resume",
    "ring",
]


def __getattr__(name: str) -> Any:
    if name != "read_samples":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ketlearn.loader.reading import read_samples  # it loads Numba, which a saved model does without

    return read_samples
