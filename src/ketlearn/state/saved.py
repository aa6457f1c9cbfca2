"""Open whatever the state job saved."""

from collections.abc import Callable

from ketlearn.io import archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.batch.result import Fit
from ketlearn.state.online import Learner
from ketlearn.state.tracking import Tracker

Saved = Fit | Tracker | Learner


def load(path: PathLike) -> Saved:
    """Return the fit, tracker or learner that its `save` wrote. Nothing in the file is executed."""
    builders: dict[str, Callable[[archive.Archive], Saved]] = {
        "state": Fit.from_archive,
        "tracker": Tracker.from_archive,
        "learner": Learner.from_archive,
    }
    return archive.load(path, builders)
