"""Studies: a grid of settings and trials, run on local workers or a Dask cluster, and resumed if killed."""

from ketlearn.core.parallel import InputFile
from ketlearn.study.curves import curves, means
from ketlearn.study.definition import Picture, Results, Study
from ketlearn.study.plans import available
from ketlearn.study.running import run
from ketlearn.study.settings import Setting
from ketlearn.study.trials import Outcome, Trial

__all__ = [
    "InputFile",
    "Outcome",
    "Picture",
    "Results",
    "Setting",
    "Study",
    "Trial",
    "available",
    "curves",
    "means",
    "run",
]
