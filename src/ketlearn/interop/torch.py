"""A circuit as a torch layer, with adjoint gradients."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from ketlearn.core.autograd import probabilities
from ketlearn.core.circuit import Circuit
from ketlearn.core.extras import require

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch")


class CircuitLayer(torch.nn.Module):
    """A circuit whose `angles` are a parameter. Its input, if it is given one, is added to them.

    >>> layer = CircuitLayer(Circuit(1, [("ry", 0)]), [torch.pi / 2])
    >>> layer()[1].backward()
    >>> layer.angles.grad
    tensor([0.5000], dtype=torch.float64)
    """

    def __init__(self, circuit: Circuit, angles: ArrayLike) -> None:
        super().__init__()
        self.circuit = circuit
        self.angles = torch.nn.Parameter(torch.tensor(circuit.check_angles(angles)))

    def forward(self, shifts: torch.Tensor | None = None) -> torch.Tensor:
        """Return 2^n probabilities, or a row of them for each of a batch of shifts.

        The result has the type of the shifts if they are floats, and else that of the angles.
        """
        if shifts is None:
            return probabilities(self.circuit, self.angles)
        found = probabilities(self.circuit, self.angles + shifts)
        return found.to(shifts.dtype) if shifts.is_floating_point() else found

    def extra_repr(self) -> str:
        return repr(self.circuit)
