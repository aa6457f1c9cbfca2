"""Follow a state that drifts or jumps, from counts as they arrive."""

from ketlearn.state.tracking.checkpoint import Checkpoint
from ketlearn.state.tracking.ending import Ending
from ketlearn.state.tracking.notes import Notes
from ketlearn.state.tracking.stream import Report, Watch, track
from ketlearn.state.tracking.tracker import Tracker

__all__ = ["Checkpoint", "Ending", "Notes", "Report", "Tracker", "Watch", "track"]
