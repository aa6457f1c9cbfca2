"""Bring a tracker that was saved in format 1 up to the present format."""

from dataclasses import replace
from typing import Any

from ketlearn.io.archive import VERSION, Archive
from ketlearn.state.tracking.models import COLUMNS


def upgraded(old: Archive, fresh: Archive) -> Archive:
    """Return the archive of an `Auto`, with what format 1 lacks taken from that of a `fresh` one.

    In format 1, the reference of the alarms was the bank's first model, a pool of projectors was shorter, and
    each belief had a `scatter` of its own.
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
        if name.endswith(".means") and name in old.arrays:
            old.arrays[name.replace("means", "scatter")].reshape(len(old.arrays[name]))  # or it is damaged
    arrays["watch.models"] = old.arrays["evidence"][1:]
    if "noise.level" in fresh.arrays:
        table = arrays["pool.table"] = fresh.arrays["pool.table"]
        pooled = table[: max(table.shape[1] - 3, 6)]
        pooled[:] = old.arrays["pool.table"].reshape(pooled.shape)
    return replace(old, arrays=arrays, version=VERSION)
