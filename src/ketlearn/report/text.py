"""Results as text that a physicist can read at a glance."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ketlearn.core.arrays import Complexes

if TYPE_CHECKING:  # the other jobs use `block`, and should not load the state job
    from ketlearn.report.summary import Summary

_WIDTH, _MARGIN = 100, 16


def describe(summary: "Summary") -> str:
    """Return the figures of a state, what to know about them, and the density matrix."""
    spectrum = summary.spectrum
    lines = {name.capitalize(): str(estimate) for name, estimate in summary.figures.items()}
    lines["Entropy"] += " bits"
    if summary.target:
        lines["Fidelity"] += f" to {summary.target}"
    lines |= {f"<{label}>": str(estimate) for label, estimate in summary.expectations.items()}
    title = summary.origin + ", with 95% intervals" * any("[" in line for line in lines.values())
    lines["Eigenvalues"] = " ".join(f"{x:.4f}" for x in spectrum[:8]) + " ..." * (len(spectrum) > 8)
    lines |= {heading: statement.text for heading, statement in summary.statements().items()}
    return f"{block(title, lines)}\n\n{matrix(summary.rho)}"


def block(title: str, lines: Mapping[str, str]) -> str:
    """Return a title over wrapped text with headings in the margin."""
    paragraphs = [
        textwrap.fill(
            text, _WIDTH, initial_indent=f"  {name} ".ljust(_MARGIN), subsequent_indent=" " * _MARGIN
        )
        for name, text in lines.items()
    ]
    return "\n".join([title, *paragraphs])


def matrix(rho: Complexes) -> str:
    """Return the whole density matrix up to two qubits, and its largest entries beyond."""
    qubits = len(rho).bit_length() - 1

    def entry(row: int, column: int) -> str:
        return f"{rho[row, column].real: z.3f}{rho[row, column].imag:+z.3f}i"

    if qubits <= 2:
        labels = [f"{index:0{qubits}b}" for index in range(len(rho))]
        rows = [
            f"  <{bits}|" + "".join(f"  {entry(i, j)}" for j in range(len(rho)))
            for i, bits in enumerate(labels)
        ]
        return "\n".join(["rho".ljust(qubits + 4) + "".join(f"|{bits}>".rjust(15) for bits in labels), *rows])
    sizes = np.triu(np.abs(rho)).ravel()
    largest = np.argpartition(-sizes, 8)[:8]
    places = [divmod(int(index), len(rho)) for index in largest[np.argsort(-sizes[largest], kind="stable")]]
    entries = [f"  <{i:0{qubits}b}|rho|{j:0{qubits}b}>  {entry(i, j)}" for i, j in places]
    return "\n".join(["The largest entries, on and above the diagonal", *entries])


def printable(text: str) -> str:
    r"""Return text without what XML or UTF-8 cannot carry, as a file's name may hold.

    >>> printable("run\x07.csv")
    'run�.csv'
    """
    return "".join(letter if letter.isprintable() else " " if letter.isspace() else "�" for letter in text)
