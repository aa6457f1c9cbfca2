"""Open whatever the state job saved."""

from collections.abc import Callable

from ketlearn.io import archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.estimators.result import Fit
from ketlearn.state.models.chain.result import Chain
from ketlearn.state.online import Learner
from ketlearn.state.tracking import Tracker

Saved = Fit | Chain | Tracker | Learner
BUILDERS: dict[str, Callable[[archive.Archive], Saved]] = {
    "state": Fit.from_archive,
    "chain": Chain.from_archive,
    "tracker": Tracker.from_archive,
    "learner": Learner.from_archive,
}


def load(path: PathLike) -> Saved:
    """Open a saved result. Nothing in the file is executed.

    Args:
        path: An NPZ file that a `save` wrote.

    Returns:
        The fit, chain, tracker or learner.

    Raises:
        InputError: If the file cannot be read, is damaged, is of another job, or has a newer format.
    """
    return archive.load(path, BUILDERS)
