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

    It returns p_k = |<k|U(angles + shifts)|0>|², with gradients by the adjoint method (Jones and Gacon 2020).

    Args:
        circuit: The gates U, such as those of a fitted loader.
        angles: The starting value of each rotation, in radians, of shape (rotations,).

    Raises:
        InputError: If the angles do not fit the circuit.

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
        """Simulate the circuit.

        Args:
            shifts: What to add to the angles, of shape (rotations,) or (batch, rotations).

        Returns:
            The probabilities, of shape (2^n,) or (batch, 2^n). They have the type of the shifts if those are
            floats, and else that of the angles.
        """
        if shifts is None:
            return probabilities(self.circuit, self.angles)
        found = probabilities(self.circuit, self.angles + shifts)
        return found.to(shifts.dtype) if shifts.is_floating_point() else found

    def extra_repr(self) -> str:
        return repr(self.circuit)
