"""Errors, limits, the compilation policy and the algebra of states."""
