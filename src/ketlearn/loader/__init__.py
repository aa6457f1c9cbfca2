"""From samples or a distribution to a short circuit that loads them."""

from ketlearn.core.circuit import Circuit
from ketlearn.loader.ansatz import ring
from ketlearn.loader.distances import Distances, HeldOut
from ketlearn.loader.figures import Figures
from ketlearn.loader.fitting import fit, fit_distribution, resume
from ketlearn.loader.grid import Axis, Grid
from ketlearn.loader.model import Model, Step, load
from ketlearn.loader.reading import read_samples
from ketlearn.loader.samples import Samples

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
