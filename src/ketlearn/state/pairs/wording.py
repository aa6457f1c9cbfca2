"""What is said of a device whose pairs are watched."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ketlearn.core.wording import block
from ketlearn.state.pairs.batches import Batch
from ketlearn.state.summary import Statement
from ketlearn.state.summary.notebook import lines_html
from ketlearn.state.tracking import Tracker
from ketlearn.state.watch.alarms import Alarm, recount

_MIXED = 0.27  # a pair with less purity than this has no Pauli mean above 0.28, and shows little of a turn


@dataclass(frozen=True, repr=False)
class PairSummary:
    """The pairs of a device at one moment. `print` gives it as text.

    Attributes:
        title: What was watched.
        statements: What a reader must know, by heading.
        purities: tr ρ² of each pair, or NaN if it has no shots.
        periods: The run in stretches, each with the counts of every pair.
        alarms: The latest messages.
        facts: The entries of `to_json`.
    """

    title: str
    statements: dict[str, Statement]
    purities: list[float]
    periods: list[Batch]
    alarms: list[Alarm]
    facts: dict[str, Any]

    def __repr__(self) -> str:
        return block(self.title, {heading: said.text for heading, said in self.statements.items()})

    def _repr_html_(self) -> str:
        grave = [heading for heading, said in self.statements.items() if said.grave]
        return lines_html(
            self.title, {heading: said.text for heading, said in self.statements.items()}, grave
        )

    def to_json(self) -> dict[str, Any]:
        """Return the totals, the qubits that moved, the purities and the statements."""
        purities = [None if np.isnan(purity) else purity for purity in self.purities]
        return self.facts | {"purities": purities, "statements": [s.text for s in self.statements.values()]}


def pair_summary(
    pairs: Sequence[Tracker],
    periods: Sequence[Batch],
    alarms: Collection[Alarm],
    moved: Collection[int],
    false_alarm: float,
    notes: Sequence[str],
) -> PairSummary:
    """Work out what `PairWatch.summary` returns, from its attributes."""
    purities = np.array([tracker.purity if tracker.updates else np.nan for tracker in pairs])
    updates, shots, time, when = periods[-1][1:] if periods else (0, 0.0, None, None)
    count = sum(alarm.raised for alarm in alarms)
    raised = f"{count:,} alarm{'s' * (count > 1)}." if count else "None."
    chance = f"A still device raises any with a chance under {100 * false_alarm:g}%, over all its pairs."
    said = {"Alarms": Statement(f"{raised} {chance}", count > 0)}
    if moved:
        said["Qubits moved"] = Statement(f"{_ranges(moved)}, counting from 0 at the left.", True)
    said |= recount(alarms)
    if np.isfinite(purities).any():
        least = int(np.nanargmin(purities))
        said["Purity"] = Statement(
            f"{np.nanmedian(purities):.3f} for the median pair, and {purities[least]:.3f} for the least "
            f"pure, of qubits {least} and {least + 1}."
        )
    mixed = np.pad(~(purities > _MIXED), 1, constant_values=True)
    if blind := np.flatnonzero(mixed[:-1] & mixed[1:]).tolist():
        said["Not seen"] = Statement(
            f"The pairs of qubits {_ranges(blind)} are unmeasured or all but maximally mixed, as in a "
            "cluster state, so a turn of these raises no alarm. Compare fits of the whole chain.",
            True,
        )
    if notes:
        said["Notes"] = Statement("; ".join(notes))
    facts = {"qubits": len(pairs) + 1, "method": "pairs", "updates": updates, "shots": shots, "time": time}
    facts |= {"when": when, "alarms": count, "false_alarm": false_alarm, "moved": sorted(moved)}
    title = (
        f"Each pair of {len(pairs) + 1:,} qubits in a row, after {updates:,} updates and {shots:,.0f} shots"
    )
    facts |= {"unseen": blind, "notes": list(notes)}
    return PairSummary(title, said, purities.tolist(), list(periods), list(alarms), facts)


def _ranges(numbers: Collection[int]) -> str:
    """Return numbers in order, with each run as its ends.

    >>> _ranges({9, 1, 2, 3, 6, 7})
    '1 to 3, 6, 7, 9'
    """
    runs = [
        [n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda each: each[1] - each[0])
    ]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
