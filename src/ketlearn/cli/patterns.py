"""Names of outputs in which {name} stands for each file's and {label} for each label, and their mention."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ketlearn.core.errors import InputError
from ketlearn.report.text import printable

_NAME, _LABEL = "{name}", "{label}"
_LONGEST = 50  # letters of a label in a file's name: at four bytes each, they leave room for the rest


def stems_of(labels: Sequence[str]) -> dict[str, str]:
    """Spell each label as a name that stays in its folder, and is its own even where case is ignored."""
    stems = {}
    for label in labels:
        stem = re.sub(r"^\.|\.$", "_", re.sub(r"[^\w.+=°-]+", "_", label)[:_LONGEST])
        device = re.match(r"(?i)(con|prn|aux|nul|(com|lpt)\d)(\.|$)", stem)  # on Windows
        stems[label] = f"_{stem}" if device else stem
    times: Counter[str] = Counter()
    for label in sorted(labels, key=lambda label: stems[label] != label):  # those that need no change first
        times[key := unicodedata.normalize("NFKC", stems[label]).upper().casefold()] += 1
        stems[label] += f"~{times[key]}" if times[key] > 1 else ""
    return stems


def label_facts(label: str | None, stem: str | None = None) -> dict[str, str]:
    """Return what JSON says of a label, and of the `stem` under which its outputs were saved."""
    return {key: text for key, text in (("label", label), ("saved_as", stem)) if text}


def heading(title: str, label: str | None, stem: str | None) -> str:
    """Return the line above one of several results. It names a `stem` that differs from the label."""
    return f"== {printable(title)}" + (f" (saved as {stem})" if stem and stem != label else "")


def check_patterns(patterns: Iterable[Path | None], *, files: bool, labels: bool) -> None:
    """Refuse a pattern that gives one name to the outputs of several `files`, or of several `labels`."""
    for pattern in filter(None, patterns):
        if _NAME not in str(pattern) and (files or (labels and _LABEL not in str(pattern))):
            what, mark = ("file", _NAME) if files else ("label", _LABEL)
            example = pattern.with_name(mark + (pattern.suffix or ".npz"))
            raise InputError(
                f"Each {what} needs an output of its own. Put {mark} in its name, as in {example}."
            )


def named(pattern: Path | None, source: str, stem: str = "", several: bool = False) -> Path | None:
    """Return the output of one file, or of the label with this `stem`. `several`: there are other files."""
    name = Path(source.removesuffix(".gz")).stem
    if stem and _LABEL not in str(pattern):
        name = f"{name}-{stem}" if several else stem
    parts = {_NAME: name, _LABEL: stem or _LABEL}
    return pattern and Path(re.sub(r"\{(name|label)\}", lambda mark: parts[mark[0]], str(pattern)))
