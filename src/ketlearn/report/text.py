"""Results as text that a physicist can read at a glance."""

import textwrap
from collections.abc import Mapping

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.report.summary import Summary

_WIDTH, _MARGIN = 100, 16
_METHODS = {
    "auto": "regularised likelihood (auto)",
    "mle": "maximum likelihood",
    "linear": "linear inversion",
}


def describe(summary: Summary) -> str:
    """Return the figures of a fit, what to know about them, and the density matrix."""
    fit = summary.fit
    lines = {name.capitalize(): str(estimate) for name, estimate in summary.figures.items()}
    if summary.target:
        lines["Fidelity"] += f" to {summary.target}"
    lines |= {f"<{label}>": str(estimate) for label, estimate in summary.expectations.items()}
    lines["Entropy"] = f"{fit.entropy:.4f} bits"
    lines["Eigenvalues"] = " ".join(f"{x:.4f}" for x in fit.spectrum[:8]) + " ..." * (len(fit.spectrum) > 8)
    source = f"{fit.counts.total:,.0f} counts" if fit.counts.has_shots else "probabilities"
    title = f"The {fit.qubits}-qubit state from {source}, by {_METHODS.get(fit.method, fit.method)}"
    title += ", with 95% intervals" * fit.counts.has_shots
    return f"{block(title, lines | summary.statements())}\n\n{matrix(fit.rho)}"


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
