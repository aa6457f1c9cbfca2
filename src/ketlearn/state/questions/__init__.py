"""The questions that take more than one fit: whether two runs differ, and how long the next must be."""
