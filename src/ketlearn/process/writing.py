"""A gate's shots as text, a setting at a time. Outcomes that did not occur are left out."""

from collections.abc import Iterator

import numpy as np

from ketlearn.process.counts import Counts


def csv_text(counts: Counts) -> Iterator[str]:
    """Yield the long form, `preparation,basis,outcome,count`."""
    yield "preparation,basis,outcome,count\n"
    outcomes = ["".join(map(str, digits)) for digits in np.ndindex(*counts.output_dims)]
    for (label, basis), row in zip(counts.settings, counts.observed.astype(np.int64), strict=True):
        seen = zip(outcomes, row.tolist(), strict=True)
        yield "".join([f"{label},{basis},{outcome},{count}\n" for outcome, count in seen if count])
