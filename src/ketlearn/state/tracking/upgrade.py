"""Bring a tracker that was saved in format 1 up to the present format."""

from dataclasses import replace
from typing import Any

from ketlearn.io.archive import VERSION, Archive
from ketlearn.state.tracking.models import COLUMNS


def upgraded(old: Archive, fresh: Archive) -> Archive:
    """Return the archive of an `Auto`, with what format 1 lacks taken from that of a `fresh` one.

    In format 1, the reference of the alarms was the bank's first model, and a pool of projectors shorter.
    """
    arrays: dict[str, Any] = {
        k: v for k, v in fresh.arrays.items() if k.startswith(("watch.", "noise.", "lag."))
    }
    arrays |= old.arrays
    for name in fresh.arrays:
        if name in COLUMNS or name.startswith("plain."):
            arrays[name] = old.arrays[name][1:]
        if name.startswith("plain."):
            arrays[name.replace("plain", "watch")][0] = old.arrays[name][0]
    arrays["watch.models"] = old.arrays["evidence"][1:]
    arrays["pool.table"] = fresh.arrays["pool.table"]
    arrays["pool.table"][: len(old.arrays["pool.table"])] = old.arrays["pool.table"]
    return replace(old, arrays=arrays, version=VERSION)
