"""Bring a saved `Auto` up to the present layout."""

from dataclasses import replace
from typing import Any

import numpy as np

from ketlearn.io.archive import VERSION, Archive
from ketlearn.state.tracking.models import COLUMNS, Slots
from ketlearn.state.tracking.pools import PoolTotals

_OLD_SLOTS = Slots(1, 7, 7, 3, 3, 4)  # the models of a file that does not say. The likeliest of them stay


def upgraded(old: Archive, fresh: Archive) -> Archive:
    """Return the archive of an `Auto` in the layout of a `fresh` one, which has what an old file lacks."""
    old = _from_format_1(old, fresh) if old.version == 1 else old
    if "slots" in old.settings:
        return old
    slots, weights = Slots(*fresh.settings["slots"]), old.arrays["weights"]
    kinds = zip(_OLD_SLOTS.ranges(), slots, strict=True)
    counts = {"plain": sum(_OLD_SLOTS[:-1]), "turning": _OLD_SLOTS[-1]}
    models = counts["plain"] + counts["turning"] * bool(slots[-1])
    kept = [kind.start + np.argsort(-weights[kind.start : kind.stop])[:count] for kind, count in kinds]
    places = {"plain": np.concatenate(kept[:-1]), "turning": kept[-1] - counts["plain"]}
    arrays = dict(old.arrays)
    if "pool.recent" in fresh.arrays:  # no update is kept apart
        totals = PoolTotals._make(arrays["pool.totals"])
        arrays["pool.recent"] = fresh.arrays["pool.recent"]
        arrays["pool.recent"][:, -2:] = totals.shots, totals.moment
    for name in fresh.arrays:
        if name in (*COLUMNS, "watch.models"):
            arrays[name] = arrays[name].reshape(models)[np.concatenate(kept)]
        elif (stack := name.partition(".")[0]) in places:
            whole = arrays[name].reshape(counts[stack], *fresh.arrays[name].shape[1:])  # or it is damaged
            arrays[name] = whole[places[stack]]
    return replace(old, arrays=arrays)


def _from_format_1(old: Archive, fresh: Archive) -> Archive:
    """In format 1 the reference of the alarms was the bank's first model, and a pool was shorter."""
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
