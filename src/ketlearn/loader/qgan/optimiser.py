"""Adam (Kingma and Ba 2015) and AMSGRAD (Reddi et al. 2018), by torch's fused kernel.

`torch.optim.Adam` takes seconds to load, and more a step.
"""

import math
from collections.abc import Sequence

import torch
from torch.optim.adam import adam


class Adam:
    """Moves tensors, in place, against their gradients."""

    def __init__(
        self, parameters: Sequence[torch.Tensor], betas: tuple[float, float], *, amsgrad: bool
    ) -> None:
        self.parameters, self._betas, self._amsgrad = list(parameters), betas, amsgrad
        self._moments = [[torch.zeros_like(p) for p in self.parameters] for _ in range(3)]
        self._steps = [torch.zeros((), dtype=torch.float32) for _ in self.parameters]

    @property
    def state(self) -> list[torch.Tensor]:
        """The parameters, and all that the optimiser remembers of them."""
        return [*self.parameters, *(moment for kind in self._moments for moment in kind), *self._steps]

    def step(self, gradients: Sequence[torch.Tensor], rate: float) -> None:
        """Take one step."""
        (means, squares, largest), (beta1, beta2) = self._moments, self._betas
        adam(
            self.parameters,
            list(gradients),
            means,
            squares,
            largest if self._amsgrad else [],
            self._steps,
            fused=True,
            amsgrad=self._amsgrad,
            beta1=beta1,
            beta2=beta2,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


def falling(done: float) -> float:
    """Return the share of a learning rate to use, from 1 at the start of a run to near 0 at its end."""
    return 0.51 + 0.49 * math.cos(math.pi * done)
