"""The three estimators, for any measurement and model."""

from numbers import Real

from numpy.typing import ArrayLike

from ketlearn.core.checks import check_seed
from ketlearn.core.errors import InputError
from ketlearn.state.counts import Counts
from ketlearn.state.estimators.hardware import blas_for, find_device
from ketlearn.state.estimators.inference import Inference
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.mle import Progress
from ketlearn.state.estimators.result import Fit
from ketlearn.state.models.density import UNCONSTRAINED, DensityMatrix
from ketlearn.state.readout import ReadoutLike, as_efficiency, as_readout

METHODS = ("auto", "mle", "linear")


class Solver:
    """An estimator with the settings of `state.fit`, which are checked before any counts are read."""

    def __init__(
        self, method: str, gap: float | None, seed: int | None, device: object, progress: Progress | None
    ) -> None:
        self._method = str(method).lower()
        if self._method not in METHODS:
            raise InputError(f"Unknown method {method!r}. Give one of {', '.join(METHODS)}.")
        if gap is not None and not (isinstance(gap, Real) and gap > 0):
            raise InputError(f"gap is {gap!r}. Give a number of nats above zero.")
        check_seed(seed)
        self._gap, self._seed, self._device, self._progress = (
            gap,
            int(seed or 0),
            find_device(device),
            progress,
        )

    def solve(
        self,
        counts: Counts,
        readout: ReadoutLike | None,
        efficiency: ArrayLike | None,
        model: DensityMatrix = UNCONSTRAINED,
        *,
        lazy: bool = False,
    ) -> Fit:
        """Return the model's matrix behind some counts, with unit trace. `lazy` fits it on demand."""
        bits = counts.measurement.bits
        if (readout is not None or efficiency is not None) and not bits:
            raise InputError(
                "readout and efficiency need outcomes of qubits in Pauli bases, and these are of other "
                "effects. Fold them into the effects and their exposures."
            )
        confusion = None if readout is None else as_readout(readout, bits)
        detected = None if efficiency is None else as_efficiency(efficiency, bits)
        with blas_for(counts):
            likelihood = Likelihood(counts, confusion, detected, self._device, model)
            inference = Inference(likelihood, self._seed, self._gap, self._progress)
            if lazy:
                return Fit(None, self._method, None, inference)
            return Fit(inference.state(self._method), self._method, inference.gap(self._method), inference)
