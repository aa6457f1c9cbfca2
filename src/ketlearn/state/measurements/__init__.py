"""What was measured. Each kind owns its maps between states and outcomes, on the CPU and on a device."""

from ketlearn.state.measurements.base import Measurement, Preconditioner, Ratio
from ketlearn.state.measurements.effects import Effects, Kets
from ketlearn.state.measurements.local import LocalSettings
from ketlearn.state.measurements.pauli_bases import PauliBases

__all__ = ["Effects", "Kets", "LocalSettings", "Measurement", "PauliBases", "Preconditioner", "Ratio"]
