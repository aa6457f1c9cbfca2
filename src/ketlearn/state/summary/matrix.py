"""A density matrix as text."""

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.state.summary.levels import Levels

_WHOLE = 6  # the largest dimension whose rows fit in 100 columns
_LISTED = 8  # entries of a larger matrix


def entry(value: complex) -> str:
    """Return an entry to three decimals, in a fixed width."""
    return f"{value.real: z.3f}{value.imag:+z.3f}i"


def matrix_text(rho: Complexes, levels: Levels) -> str:
    """Return the whole of a small density matrix, or the largest entries of a larger one."""
    if len(rho) <= _WHOLE:
        labels = levels.labels()
        rows = [
            f"  <{label}|" + "".join(f"  {entry(value)}" for value in row)
            for label, row in zip(labels, rho, strict=True)
        ]
        heading = "rho".ljust(len(labels[0]) + 4) + "".join(f"|{label}>".rjust(15) for label in labels)
        return "\n".join([heading, *rows])
    # |ρ_ij|² ≤ ρ_ii ρ_jj, so most rows of a large state have no entry to rival the largest of the diagonal.
    diagonal = rho.diagonal().real
    (kept,) = np.nonzero(diagonal * diagonal.max() >= np.sort(diagonal)[-_LISTED:].clip(0)[0] ** 2 - 1e-12)
    sizes = np.triu(np.abs(rho[np.ix_(kept, kept)])).ravel()
    largest = np.argpartition(-sizes, _LISTED)[:_LISTED]
    places = kept[np.transpose(np.divmod(largest[np.argsort(-sizes[largest], kind="stable")], len(kept)))]
    entries = [f"  <{levels.label(i)}|rho|{levels.label(j)}>  {entry(rho[i, j])}" for i, j in places]
    return "\n".join(["The largest entries, on and above the diagonal", *entries])
