"""The maps between states and the outcomes of Pauli bases: a compiled walk, and its twin for devices."""

SMALLEST = 1e-17  # a probability below this is rounding
