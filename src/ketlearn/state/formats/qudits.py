"""Outcomes past 0 and 1: the levels of qudits, or shots in which a qubit had leaked."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.state.formats.options import Reading
from ketlearn.state.formats.outcomes import Labels, are_decimal, letters, levels_of
from ketlearn.state.labels import basis_names, to_digits
from ketlearn.state.records import Records

# The pulses that set a qubit's basis leave a leaked shot where it is, so its share is alike in all bases, and
# small in any qubit worth the name. A qutrit's third outcome has a share of 1/3 on average, and varies.
_SMALL, _LARGE = 0.1, 0.2  # shares that are surely leakage, and that leakage has only if alike
_ALIKE, _UNLIKE = 0.03, 0.1  # differences between the shares of two bases, beyond their noise
_SIGMAS = 3
_EXACT = 10_000  # the shots for which probabilities stand


class Qudits(InputError):
    """The counts that were read as of qubits are of sites with these `dims`, and must be read again."""

    def __init__(self, message: str, dims: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.dims = dims


class QuditLabels(Labels):
    """Turns a letter and a digit for each site into numbers in mixed radix, for the sites of `dims`."""

    def __init__(self, reading: Reading, notes: dict[str, None] | None = None) -> None:
        super().__init__(reading, notes)
        if reading.bits is not None:
            raise InputError("bits is for qubits. Leave it out, and give one digit for each site of dims.")
        self.dims = reading.dims
        self._names = [basis_names(dimension) for dimension in self.dims]
        self._spelled = True

    def knows(self, label: str) -> bool:
        word = letters(label)
        return len(word) == len(self._names) and all(map(str.__contains__, self._names, word))

    def _basis(self, label: str) -> int:
        if not self.knows(str(label)):
            raise InputError(
                f"the basis {shown(label)} does not fit sites of dimensions {self.dims}. Give a letter for "
                f"each, from {' and '.join(dict.fromkeys(self._names))}, or name your own kets with --kets."
            )
        for d in sorted(set(self.dims) - {2}):
            self.notes[
                f"The bases of a site with {d} levels are taken as the mutually unbiased "
                f"{', '.join(basis_names(d))}, where Z is the levels and X their Fourier transform. For "
                "others, give --kets"
            ] = None
        digits = list(map(str.index, self._names, letters(label)))
        return int(np.ravel_multi_index(digits, list(map(len, self._names))))

    def _setting(self, label: str) -> int:
        raise InputError(f"the counts of {shown(label)} have no outcome. Give one, or a ket with --kets.")

    def _learn(self, texts: Sequence[object]) -> None:
        self._learned, self._decimal = True, are_decimal(texts, self.dims)

    def _outcome(self, text: object) -> int:
        levels: Sequence[int] | None
        if (self._decimal or isinstance(text, Integral)) and re.fullmatch(
            r"0|[1-9]\d{0,8}", str(text).strip()
        ):
            number = int(str(text))
            known = number < math.prod(self.dims)
            levels = list(map(int, np.unravel_index(number, self.dims))) if known else None
        else:
            levels = None if self._decimal else levels_of(text, len(self.dims))
        if levels is None or any(level >= d > 2 for level, d in zip(levels, self.dims, strict=True)):
            raise InputError(
                f"the outcome {shown(text)} does not fit sites of dimensions {self.dims}. Give the level of "
                "each, from 0, with spaces between them if any has two digits."
            )
        leaked = any(level >= d for level, d in zip(levels, self.dims, strict=True))
        return -1 if leaked else int(np.ravel_multi_index(levels, self.dims))


def labels_for(reading: Reading) -> Labels:
    """Return what reads the built-in bases of the sites that the options name."""
    return QuditLabels(reading) if set(reading.dims) - {2} else Labels(reading)


class Leakage:
    """Takes leaked shots out of the rows and, unless `dims` was given, judges whether they are a qudit's."""

    def __init__(self, name: str, reading: Reading, labels: Labels) -> None:
        self._name, self._reading, self._labels = name, reading, labels
        self._shots: Reals | None = None  # [whether leaked, site, axis], from the first leak on

    def without_leaks(self, blocks: Iterable[Records]) -> Iterator[Records]:
        """Yield the rows whose outcome is not negative, with the count of the others in `leaked`.

        Raises:
            Qudits: If the sites are plainly not qubits.
            InputError: If that is ambiguous.
        """
        waiting: dict[str | None, Records] = {}  # a block with nothing but leaks, which joins the next
        for rows in blocks:
            leaks = rows.outcome is not None and rows.outcome.ndim == 1 and rows.outcome.min(initial=0) < 0
            if not self._reading.dims and (leaks or self._shots is not None) and rows.effects is None:
                self._count(rows)
            if self._reading.live:
                self._judge(ended=False)
            if leaks and rows.outcome is not None:
                note = "Outcomes past 1 of a qubit are taken as leaked shots, and left out"
                note += f". For qutrits, give --dims {_typed([3] * rows.qubits)}" * (not self._reading.dims)
                leaked = float(rows.count[rows.outcome < 0].sum())
                rows = replace(rows[np.flatnonzero(rows.outcome >= 0)], leaked=leaked)
                rows = replace(rows, notes=(*rows.notes, note)) if leaked else rows
            if rows.label in waiting:
                rows = replace(Records.join([waiting.pop(rows.label), rows]), unfinished=rows.unfinished)
            if len(rows):
                yield rows
            else:
                waiting[rows.label] = rows
        self._judge(ended=True)
        yield from waiting.values()

    def _count(self, rows: Records) -> None:
        assert rows.basis is not None
        assert rows.outcome is not None
        sites = rows.qubits
        self._shots = np.zeros((2, sites, 3)) if self._shots is None else self._shots
        whole = (rows.count == np.rint(rows.count)).all()
        places = (
            to_digits(-rows.outcome.clip(max=0), 2, sites),
            np.arange(sites),
            to_digits(rows.basis, 3, sites),
        )
        np.add.at(self._shots, places, rows.count[:, None] * (1 if whole else _EXACT))

    def _judge(self, *, ended: bool) -> None:
        labels = self._labels
        if self._reading.dims or (self._shots is None and not labels.qudit_letters):
            return
        shots = np.zeros((2, labels.qubits, 3)) if self._shots is None else self._shots
        verdicts = [_is_qudit(shots[:, site]) for site in range(labels.qubits)]
        for site, label in labels.qudit_letters.items():
            if site not in labels.highest and ended:
                raise InputError(
                    f"{self._name}: the basis {shown(label)} has a letter that only a qudit has, but no "
                    "outcome is past 1 there. Give X, Y or Z for each qubit, or give --dims."
                )
            verdicts[site] = True if site in labels.highest else None
        dims = tuple(
            2 if no is False else labels.highest.get(site, 2) + 1 for site, no in enumerate(verdicts)
        )
        ways = (
            f"Give --dims {_typed(dims)} for qudits, or --dims {_typed([2] * len(dims))} for leaked qubits."
        )
        if True in verdicts and (None not in verdicts or not ended):
            raise Qudits(f"{self._name}: the outcomes past 1 seem to be the levels of qudits. {ways}", dims)
        if None in verdicts and (ended or labels.qudit_letters):
            raise InputError(
                f"{self._name}: it is ambiguous whether the outcomes past 1 are leaked shots or the levels "
                f"of qudits. {ways}"
            )


def _is_qudit(shots: Reals) -> bool | None:
    """Judge one site by its shots [whether past 1, axis]. Return None if they leave a doubt."""
    past, totals = shots[1, shots.any(axis=0)], shots.sum(axis=0)[shots.any(axis=0)]
    if not past.any():
        return False
    shares, mean = past / totals, past.sum() / totals.sum()
    noise = _SIGMAS * np.sqrt(mean * (1 - mean) / totals)
    spread = np.ptp(shares) - np.hypot(noise[shares.argmax()], noise[shares.argmin()])
    if shares.max() > _LARGE and spread > _UNLIKE:
        return True
    if (mean <= _SMALL and (shares - noise).max() <= _LARGE) or (mean <= _LARGE and spread <= _ALIKE):
        return False
    return None


def _typed(dims: Sequence[int]) -> str:
    return ",".join(map(str, dims))
