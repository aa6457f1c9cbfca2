"""What is said of a result, as text, JSON, a table and a notebook's HTML. Nothing here knows an estimator."""

from ketlearn.state.summary.levels import Levels
from ketlearn.state.summary.statements import Statement
from ketlearn.state.summary.summary import Summary

__all__ = ["Levels", "Statement", "Summary"]
