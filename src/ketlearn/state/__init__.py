"""Learn a quantum state from counts, in batch or as they arrive."""
