"""Open whatever the gate job saved."""

from collections.abc import Callable

from ketlearn.io import archive
from ketlearn.io.atomic import PathLike
from ketlearn.process.result import Gate
from ketlearn.process.tracking import GateTracker

BUILDERS: dict[str, Callable[[archive.Archive], Gate | GateTracker]] = {
    "gate": Gate.from_archive,
    GateTracker.kind: GateTracker.from_archive,
}


def load(path: PathLike) -> Gate | GateTracker:
    """Open a saved gate, or the tracker of one. Nothing in the file is executed.

    Args:
        path: What `Gate.save` or `GateTracker.save` wrote.

    Returns:
        The gate with its counts, or the tracker.

    Raises:
        InputError: If the file is damaged, or holds something else.
    """
    return archive.load(path, BUILDERS)
