"""Write LaTeX that needs no package, and in which users' text stays text."""

import math
import re
import unicodedata
from collections.abc import Sequence

from ketlearn.core.wording import printable
from ketlearn.state.estimate import Estimate

_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi"
)
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
# pdfLaTeX has no Greek in text, and labels of states are full of it. Unicode spells lambda without the b.
_GREEK = {
    unicodedata.lookup(
        f"greek {'small' if name.islower() else 'capital'} letter {name.replace('mb', 'm')}"
    ): name
    for name in f"{_LOWER} chi psi omega {_UPPER}".split()
}
_SYMBOLS = {"⟨": "langle", "⟩": "rangle", "⊗": "otimes", "√": "surd", "\\": "backslash", "~": "sim"}
_ESCAPES = str.maketrans(
    {letter: rf"$\{name}$" for letter, name in (_GREEK | _SYMBOLS).items()}
    | {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {letter: f"${letter}$" for letter in "<>|"}
    # In braces, [ and * are not taken as options of the \\ before them, and ` makes no ligature.
    | {letter: f"{{{letter}}}" for letter in "[*`"}
    | {"^": r"\^{}", "−": "$-$", "⁺": "$^+$", "⁻": "$^-$"}
)


def text(words: str) -> str:
    r"""Return LaTeX that prints these words as they are.

    >>> print(text(r"run_7: 5% \input{x} Φ"))
    run\_7: 5\% $\backslash$input\{x\} $\Phi$
    """
    return re.sub("-(?=-)", "-{}", printable(words).translate(_ESCAPES))


def estimate(figure: Estimate) -> str:
    """Return a value with the distance to each end of its interval.

    >>> print(estimate(Estimate(0.95971, 0.9553, 0.9631)))
    $0.9597^{+0.0034}_{-0.0044}$
    """
    value = str(figure).partition(" ")[0]
    if math.isnan(figure.low):
        return f"${value}$"
    digits = len(value.partition(".")[2])
    above, below = (
        f"{max(gap, 0):z.{digits}f}" for gap in (figure.high - figure.value, figure.value - figure.low)
    )
    return f"${value}^{{+{above}}}_{{-{below}}}$"


def tabular(rows: Sequence[Sequence[str]], notes: Sequence[str] = ()) -> str:
    """Return a table of cells that are LaTeX already. The first row is its heading, and notes go beneath."""
    columns = len(rows[0])
    head, *body = (" & ".join(row) + r" \\[2pt]" for row in rows)
    feet = [rf"\multicolumn{{{columns}}}{{l}}{{\footnotesize {note}}} \\" for note in notes]
    strut = r"\rule{0pt}{2.6ex}"  # keeps the first row's exponents off the rule above
    body[0] = strut + body[0]
    lines = [rf"\begin{{tabular}}{{l{'c' * (columns - 1)}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join(["% Made by ketlearn. Intervals are 95%.", *lines, *feet, r"\end{tabular}", ""])
