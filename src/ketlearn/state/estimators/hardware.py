"""Where a fit runs: its device, and the threads of BLAS."""

import re
from contextlib import AbstractContextManager, nullcontext

from ketlearn.core import threads
from ketlearn.core.devices import Device
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.state.counts import Counts
from ketlearn.state.measurements.local import LocalSettings

_THREADED_DIMENSION, _THREADED_WORK = 2**10, 2**22  # of the state, and of the products with the effects


def find_device(device: object) -> Device:
    """Return None for "cpu", or else a torch device: of "cuda", "cuda:1", "torch:cpu", or as given."""
    name = "cpu" if device is None else str(device).strip().lower()
    if name == "cpu" and type(device).__module__ != "torch":
        return None
    if not (match := re.fullmatch(r"(?:torch:)?(cpu|cuda(?::(0|[1-9][0-9]?))?)", name)):
        raise InputError(f"device is {device!r}. Give 'cpu', or 'cuda' (or 'cuda:1') for an NVIDIA GPU.")
    try:
        torch = require("torch")
    except ModuleNotFoundError as error:
        raise InputError(f"device is {device!r}. {error}") from None
    count = torch.cuda.device_count() if match[1] != "cpu" and torch.cuda.is_available() else 0
    if match[1] != "cpu" and int(match[2] or 0) >= count:
        found = f"only {count} GPU{'s' * (count > 1)}, from cuda:0" if count else "no GPU"
        cause = "" if torch.version.cuda else f": this torch ({torch.__version__}) was built without CUDA"
        raise InputError(
            f"device is {device!r}, but torch finds {found}{cause}. Give 'cpu', or leave it out."
        )
    return torch.device(match[1])


def blas_for(counts: Counts) -> AbstractContextManager[None]:
    """Return a context in which BLAS has one thread, if the products are too short to repay waking more."""
    measurement = counts.measurement
    thin = isinstance(measurement, LocalSettings)  # its products gain nothing from the threads of BLAS
    large = measurement.dimension >= _THREADED_DIMENSION or (measurement.work >= _THREADED_WORK and not thin)
    # For one or two qubits, BLAS itself wakes none.
    return nullcontext() if large or measurement.dimension <= 4 else threads.taken_from_blas()
