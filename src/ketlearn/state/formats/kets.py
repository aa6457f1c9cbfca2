"""Settings whose kets or effects a file names itself, in its own columns or in a file beside it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes, Integers
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_OUTCOMES, check_dims
from ketlearn.io import matrices
from ketlearn.io.cells import Cells, RowError, map_distinct, refuse, shown, tidy
from ketlearn.io.numbers import parse_complex
from ketlearn.io.tables import Block, column_key
from ketlearn.state.formats.options import Reading
from ketlearn.state.formats.outcomes import Labels, letters
from ketlearn.state.formats.schema import Schema
from ketlearn.state.records import Records

ALONE = ""  # the outcome of a projector that is watched alone
_AMPLITUDE = re.compile(r"(?:ket|amplitude|amp)(\d+)(re|real|im|imag)?")
_ROUNDED = 0.02  # how far amplitudes that were typed with two decimals may leave a sum from the identity


class KetLabels(Labels):
    """Numbers settings and outcomes as they appear, and in the end gives each row its ket or effect.

    A setting that has no entry of its own may be a word of entries, one for each site, such as "AB".
    """

    def __init__(self, reading: Reading, notes: dict[str, None] | None = None) -> None:
        super().__init__(reading, notes)
        self._known: dict[str, dict[str, Complexes]] = defaultdict(dict)
        self._numbers: dict[str, int] = {}  # of the settings that have been met
        self._met: list[tuple[str, dict[str, Complexes]]] = []
        self._keys: dict[str, int] = {ALONE: 0}
        self._spelled = True
        self._given, self._entries = reading.dims, 0
        self._word: re.Pattern[str] | None = None

    def define(self, setting: str, outcome: str, operator: Complexes) -> None:
        """Take the ket, of shape (d,), or the effect, of shape (d, d), of one outcome of a setting."""
        if operator.ndim not in (1, 2) or operator.shape[0] != operator.shape[-1] or len(operator) < 2:
            raise InputError(f"the ket or effect of {shown(setting)} has shape {operator.shape}. Check it.")
        if not operator.any():
            raise InputError(f"the ket or effect of {shown(setting)} is zero. Give what was measured.")
        known = self._known[letters(setting)].setdefault(outcome, operator)
        if known.shape != operator.shape or not np.allclose(known, operator):
            raise InputError(
                f"{shown(setting)} has two different kets or effects{f' for {outcome!r}' * bool(outcome)}. "
                "Give each its own outcome, or its own name. Letter case does not count."
            )
        self._word = None

    def define_all(self, document: dict[str, Any]) -> None:
        """Take `{"kets": {setting: ...}, "dims": [...]}`, or the same with "effects".

        A setting has one ket, or a list or a dictionary of the kets of its outcomes.
        """
        parts = {column_key(key): part for key, part in document.items()}
        self._given = self._given or Reading(dims=parts.get("dims")).dims
        for kind, axes in ("kets", 1), ("effects", 2):
            if not isinstance(settings := parts.get(kind, {}), Mapping):
                raise InputError(f'"{kind}" is {shown(settings)}. Give a dictionary with an entry a setting.')
            for setting, value in settings.items():
                if isinstance(value, dict) and not {"real", "re"} & {str(key).lower() for key in value}:
                    found = {str(key): matrices.from_json(part, setting) for key, part in value.items()}
                elif (array := matrices.from_json(value, setting)).ndim > axes:
                    found = {f"#{place}": operator for place, operator in enumerate(array)}
                else:
                    found = {ALONE: array}
                for outcome, operator in found.items():
                    if operator.ndim != axes:
                        raise InputError(f"{shown(setting)} has shape {operator.shape} among the {kind}.")
                    self.define(str(setting), outcome, operator)

    def knows(self, label: str) -> bool:
        return letters(label) in self._known or bool(self._sites(letters(label)))

    def bases(self, labels: list[str], codes: Integers) -> Integers:
        return map_distinct(self._number, labels, codes, np.int64)

    def basis_cells(self, cells: Cells) -> Integers:
        return self.bases(*cells.distinct())

    def outcomes(self, keys: Sequence[object], codes: Integers) -> Integers:
        return np.array([self._keys.setdefault(_plain(key), len(self._keys)) for key in keys], np.int64)[
            codes
        ]

    def outcome_cells(self, cells: Cells) -> Integers:
        return self.outcomes(*cells.distinct())

    def settings(self, labels: list[str], codes: Integers) -> tuple[Integers, Integers]:
        return self.bases(labels, codes), np.zeros(len(codes), np.int64)

    def size(self) -> int:
        return 0

    def finish(self, blocks: Iterable[Records]) -> Iterator[Records]:
        """Yield projectors as they come. Shots are added up first, to list each outcome with its zeros."""
        totals: dict[str | None, dict[tuple[Any, int, int], float]] = defaultdict(lambda: defaultdict(float))
        latest: dict[str | None, Records] = {}
        for rows in blocks:
            assert rows.basis is not None
            assert rows.outcome is not None
            if rows.exposure is not None:
                cells = list(zip(rows.basis.tolist(), rows.outcome.tolist(), strict=True))
                found = {cell: _normalised(self._operator(*cell)) for cell in set(cells)}
                yield replace(rows, basis=None, outcome=None, effects=_stacked([found[c] for c in cells]))
                continue
            inputs = [None] * len(rows) if rows.preparation is None else rows.preparation.tolist()
            listed = zip(inputs, rows.basis.tolist(), rows.outcome.tolist(), strict=True)
            for cell, count in zip(listed, rows.count.tolist(), strict=True):
                totals[rows.label][cell] += count
            said = latest.get(rows.label, rows).has_shots
            latest[rows.label] = replace(rows, has_shots=False) if said is False else rows
        yield from (self._whole_settings(totals[label], rows) for label, rows in latest.items())

    def _whole_settings(self, totals: dict[tuple[Any, int, int], float], like: Records) -> Records:
        seen: dict[tuple[Any, int], dict[int, float]] = defaultdict(dict)
        for (preparation, number, key), count in totals.items():
            seen[preparation, number][key] = count
        effects, counts, visits = list[Complexes](), list[float](), list[tuple[Any, int]]()
        for (preparation, number), listed in seen.items():
            name, operators = self._met[number]
            if not operators or not any(listed.values()):
                continue
            row = dict.fromkeys(operators, 0.0)
            for key, count in listed.items():
                row[self._outcome_name(number, key)] += count
            # Outcomes with one and the same effect are one outcome.
            stack = _complete(name, list(operators.values()))
            own, same, times = np.unique(stack, axis=0, return_inverse=True, return_counts=True)
            effects += [effect * n ** (effect.ndim / 2) for effect, n in zip(own, times, strict=True)]
            counts += np.bincount(same.ravel(), list(row.values())).tolist()
            visits += [(preparation, number)] * len(own)
        if not visits:
            raise InputError("There are no counts. Give at least one.")
        inputs, numbers = zip(*visits, strict=True)
        return Records(
            dims=self.dims,
            effects=_stacked(effects),
            basis=np.unique(numbers, return_inverse=True)[1],
            count=np.array(counts),
            preparation=None if like.preparation is None else np.array(inputs),
            has_shots=like.has_shots,
            notes=like.notes,
            label=like.label,
        )

    def _operator(self, number: int, key: int) -> Complexes:
        return self._met[number][1][self._outcome_name(number, key)]

    def _outcome_name(self, number: int, key: int) -> str:
        """Return the name under which a setting knows an outcome of the counts."""
        (setting, operators), keys = self._met[number], list(self._keys)
        names = list(operators)
        namings = [list(map(_plain, names))]
        if names[0].startswith("#"):  # a list: its outcomes are the digits of the sites, or else 0, 1, 2, ...
            digits = ["".join(map(str, row)) for row in product(*map(range, self.dims))]
            namings = [list(map(_plain, digits))] * (len(digits) == len(names) and max(self.dims) <= 10)
            namings = [naming for naming in namings if set(naming).issuperset(keys[1:])]
            namings.append(list(map(str, range(len(names)))))
        if namings[0].count(keys[key]) != 1:
            wanted = (
                f"for the outcome {shown(keys[key])}" if key else "of its own, so the counts need outcomes"
            )
            raise InputError(
                f"The setting {shown(setting)} has no ket or effect {wanted}. "
                f"Its outcomes are {shown([name.lstrip('#') for name in names])}."
            )
        return names[namings[0].index(keys[key])]

    def _number(self, label: str) -> int:
        if (word := letters(str(label))) not in self._numbers:
            operators = self._effects(str(label))
            self._entries += sum(operator.size for operator in operators.values())
            if self._entries > MAX_OUTCOMES:
                raise InputError(f"the kets are past the limit of {MAX_OUTCOMES:,} amplitudes. Give fewer.")
            self._numbers[word] = len(self._met)
            self._met.append((str(label), operators))
        return self._numbers[word]

    def _sites(self, word: str) -> list[str]:
        """Return the entries that a word is made of, longest first, or none."""
        if self._word is None:
            self._word = re.compile("|".join(map(re.escape, sorted(self._known, key=len, reverse=True))))
        parts = self._word.findall(word) if self._known else []
        return parts if "".join(parts) == word else []

    def _effects(self, setting: str) -> dict[str, Complexes]:
        """Return the ket or the effect of each outcome of a setting, and check its dimension."""
        word = letters(setting)
        sites = [self._known[part] for part in ([word] if word in self._known else self._sites(word))]
        if not sites:
            raise InputError(
                f"the setting {shown(setting)} has no kets. Those that have are {shown(list(self._known))}."
            )
        shapes = [{len(operator) for operator in site.values()} for site in sites]
        self._fix_dims(setting, tuple(max(shape) for shape in shapes), max(map(len, shapes)) == 1)
        if len(sites) == 1:
            return sites[0]  # to which later rows of the same table may add
        if math.prod(map(len, sites)) * math.prod(self.dims) > MAX_OUTCOMES:
            raise InputError(f"the kets are past the limit of {MAX_OUTCOMES:,} amplitudes. Give fewer.")
        plain = all(operator.ndim == 1 for site in sites for operator in site.values())
        each = [{key: o if plain else _as_matrix(o) for key, o in site.items()} for site in sites]
        listed = all(key.startswith("#") for site in sites for key in site)
        return {
            (f"#{place}" if listed else "".join(key.lstrip("#") for key, _ in pairs)): _product(
                operator for _, operator in pairs
            )
            for place, pairs in enumerate(product(*(site.items() for site in each)))
        }

    def _fix_dims(self, setting: str, sites: tuple[int, ...], alike: bool) -> None:
        size = math.prod(sites)
        if not self.dims:
            qubits = len(sites) == 1 and size.bit_count() == 1
            self.dims = check_dims(self._given or ((2,) * (size.bit_length() - 1) if qubits else sites))
            if not self._given and len(sites) == 1 and size > 3:
                taken = f"{len(self.dims)} qubits" if qubits else "one qudit"
                self.notes[f"The kets of dimension {size} are taken as of {taken}. If not, give --dims"] = (
                    None
                )
        if size != math.prod(self.dims) or not alike:
            raise InputError(
                f"the kets of {shown(setting)} do not all have dimension {math.prod(self.dims)}, as sites of "
                f"{self.dims} need. Give every amplitude."
            )


def ket_columns(schema: Schema) -> tuple[str, dict[int, re.Match[str]]] | None:
    """Return "ket" or "effect" with its place, or "amplitudes" with theirs, if a table has such columns."""
    names = {place: column_key(name) for place, name in schema.free.items()}
    for kind, pattern in ("ket", "kets?"), ("effect", "effects?|povm(element)?"), ("amplitudes", _AMPLITUDE):
        if found := {k: match for k, name in names.items() if (match := re.fullmatch(pattern, name))}:
            return kind, found
    return None


def with_kets(schema: Schema, labels: KetLabels) -> Schema:
    """Have `labels` take the kets of a table's own columns. A row without a setting is named by its ket."""
    kind, found = ket_columns(schema) or ("", {})
    columns, places = schema.columns, list(found)
    label, outcome = columns.best("label"), columns.best("outcome")
    # Beside a basis, each ket is one of its outcomes.
    numbered = bool(label and not outcome and label.rank == 0)
    levels = sorted({match[1] for match in found.values()}, key=int) if kind == "amplitudes" else []
    index = {level: place for place, level in enumerate(levels)}
    names: dict[str, str] = {}
    members: dict[str, dict[str, int]] = defaultdict(dict)  # the place of each ket in its basis

    def operator(cells: Sequence[str]) -> Complexes:
        if kind != "amplitudes":
            rows = [row for row in re.split(r"\]\s*,?\s*\[|;" if kind == "effect" else "\0", cells[0]) if row]
            entries = [_amplitudes(row, schema.separator) for row in rows]
            if not entries or len(set(map(len, entries))) > 1:
                raise InputError(f"the {kind} {shown(cells[0])} is empty, or has rows of unequal length.")
            return np.array(entries if kind == "effect" else entries[0])
        ket = np.zeros(len(index), complex)
        for match, cell in zip(found.values(), cells, strict=True):
            ket[index[match[1]]] += parse_complex(cell, "amplitude") * (1j if "im" in (match[2] or "") else 1)
        return ket

    def define(block: Block) -> tuple[list[Cells], None]:
        texts = list(zip(*(block([place]).texts for place in places), strict=True))
        own = [names.setdefault(" ".join(cells), f"ket {len(names) + 1}.") for cells in texts]
        settings = block([label.index]).texts if label else own
        keys = block([outcome.index]).texts if outcome else [ALONE] * len(own)
        refuse(np.strings.startswith(keys, "#"), lambda row: f"{shown(keys[row])} is no outcome. Correct it.")
        if numbered:
            pairs = zip(map(letters, settings), own, strict=True)
            own = [str(members[basis].setdefault(ket, len(members[basis]))) for basis, ket in pairs]
            keys = [f"#{place}" for place in own]
        entries = list(zip(settings, keys, texts, strict=True))
        for setting, key, cells in dict.fromkeys(entries):
            try:
                labels.define(setting, tidy(key), operator(cells))
            except InputError as error:
                raise RowError(entries.index((setting, key, cells)), error) from None
        return [Cells(own)] * (numbered or not label), None

    return schema.adding(["outcome"] if numbered else [] if label else ["setting"], define, places)


def _amplitudes(text: str, separator: str) -> list[complex]:
    """Read numbers between spaces, commas or semicolons. A sign with spaces on both sides joins two parts."""
    text = re.sub(r"\s+([-+])\s+|\s+(\+)(?=[\d.e-]+[ij])", r"\1\2", re.sub(r"""[\[\]'"]""", " ", text))
    decimal_commas = separator != "," and not re.search(r"\.|,\s", text) and re.search(r"[\dij][ ;]+\S", text)
    parts = re.findall(r"[^\s;]+" if decimal_commas else r"[^\s;,]+", text)
    return [parse_complex(part, "amplitude") for part in parts]


def _plain(key: object) -> str:
    """Return an outcome's name without what a spreadsheet adds to it or drops from it."""
    text = letters(re.sub(r"(?<=\d)\.0+$", "", tidy(str(key)).strip('="')))
    return text.lstrip("0") or "0" if text.isdigit() else text


def _product(operators: Iterable[Any]) -> Complexes:
    return np.asarray(reduce(np.kron, operators))


def _as_matrix(operator: Complexes) -> Complexes:
    return operator if operator.ndim == 2 else np.outer(operator, operator.conj())


def _normalised(operator: Complexes) -> Complexes:
    return operator if operator.ndim == 2 else operator / np.linalg.norm(operator)


def _stacked(operators: list[Complexes]) -> Complexes:
    """Return kets if all are, and otherwise positive matrices."""
    if len({len(operator) for operator in operators}) > 1:
        raise InputError("The kets and effects differ in dimension. Give every amplitude of each.")
    if all(operator.ndim == 1 for operator in operators):
        return np.array(operators)
    effects = np.array(list(map(_as_matrix, operators)))
    slack = 1e-3 * np.abs(effects).max()
    values, vectors = np.linalg.eigh(effects)
    if np.abs(effects - effects.conj().mT).max() > slack or values.min() < -_ROUNDED * values.max():
        raise InputError("An effect is not Hermitian and positive. Check its entries.")
    return np.asarray((vectors * values.clip(0)[:, None]) @ vectors.conj().mT)


def _complete(setting: str, operators: list[Complexes]) -> Complexes:
    """Return a setting's outcomes, if as given or once normalised they sum to a multiple of the identity."""
    for stack in map(_stacked, (operators, list(map(_normalised, operators)))):
        values = np.linalg.eigvalsh(stack.T @ stack.conj() if stack.ndim == 2 else stack.sum(axis=0))
        if values[0] > (1 - 2 * _ROUNDED) * values[-1]:
            return np.asarray(stack / values.mean() ** ((stack.ndim - 1) / 2))
    raise InputError(
        f"The outcomes of the setting {shown(setting)} do not add up to the identity. List them all, those "
        "with no counts too. If each was watched alone, add a column exposure."
    )
