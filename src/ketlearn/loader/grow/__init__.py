"""The default method: grow a circuit gate by gate."""

from ketlearn.loader.grow.training import train

__all__ = ["train"]
