"""A real-amplitude simulator with adjoint gradients."""

from ketlearn.core.simulator.program import Program

__all__ = ["Program"]
