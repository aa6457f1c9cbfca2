"""A real-amplitude simulator with adjoint gradients."""

from ketlearn.core.simulator.program import NOTHING, Program

__all__ = ["NOTHING", "Program"]
