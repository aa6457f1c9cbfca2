"""Expectation values and Stokes parameters, rewritten as the outcomes behind them.

A Pauli string P has the two effects (I ± P)/2, whose probabilities are (1 ± ⟨P⟩)/2. With the number of shots,
these give back the counts. For one qubit, that is the usual measurement in a basis.
"""

import re
from functools import reduce

import numpy as np

from ketlearn.core.arrays import Complexes, Integers
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.cells import Cells, refuse, shown
from ketlearn.io.numbers import Numbers
from ketlearn.io.tables import Block, column_key
from ketlearn.state.formats.kets import KetLabels
from ketlearn.state.formats.outcomes import is_basis, letters
from ketlearn.state.formats.rewrites import named_by, stacked
from ketlearn.state.formats.schema import Schema
from ketlearn.state.labels import KETS

# Each string is held as two dense matrices: 32 MB in all, and 16 times more with each further qubit.
MAX_EXPECTATION_QUBITS = 5
_SURE = re.compile("(pauli)?(expectation|expval|expect|ev|correlator|correlation)s?(values?)?")
_VAGUE = re.compile("(exp|mean|average)?values?|mean|average|avg|exp|e")
_STOKES = re.compile("(?:normali[sz]ed|norm)?(?:stokes)?s?([0-3])(?:normali[sz]ed|norm|[mµμun]?w)?")
_OVERSHOOT = 1.1  # a correction for readout errors may push a value this far past 1
_PAULIS = {"I": np.eye(2)} | {
    axis: (up.T * [1, -1]) @ up.conj() for axis, up in zip("XYZ", KETS, strict=True)
}


def expectation_column(schema: Schema) -> int | None:
    """Return the place of the values in a table like `pauli,expectation,shots`."""
    columns = schema.columns
    if "label" not in columns or "outcome" in columns:
        return None
    names = {place: column_key(name) for place, name in schema.free.items()}
    counted = (
        len(schema.outcomes) > 1 or "probability" in columns or any(c.rank < 2 for c in columns.all("count"))
    )
    projectors = any(re.match("setting|proj|pol", names[column.index]) for column in columns.all("label"))
    kinds = [] if counted else [_SURE] if projectors else [_SURE, _VAGUE]
    return next((place for kind in kinds for place, name in names.items() if kind.fullmatch(name)), None)


def expectations(schema: Schema, notes: dict[str, None]) -> Schema | None:
    """Rewrite a table of expectation values as `pauli,outcome,probability`, or return None for another."""
    signs, power = {}, None
    if "label" not in schema.columns:
        found = {place: _STOKES.fullmatch(column_key(name)) for place, name in schema.free.items()}
        stokes = {int(m[1]): place for place, m in found.items() if m and not m[0].isdigit()}
        if keys := named_by(schema, is_basis):
            schema = stacked(schema, keys, ["pauli", "expectation"], notes)
        elif stokes.keys() >= {1, 2, 3} and "count" not in schema.columns:
            circular, power = schema.reading.circular, stokes.get(0)
            if "norm" in column_key(schema.names[stokes[1]]):
                power = None
            notes[f"S1 is taken as H - V, S2 as D - A, and S3 as R - L, with R = (H{circular}V)/√2"] = None
            schema = stacked(
                schema, {stokes[1]: "Z", stokes[2]: "X", stokes[3]: "Y"}, ["pauli", "expectation"], notes
            )
            signs = {"Y": -1} if circular == "-i" else {}
    if (place := expectation_column(schema)) is None or not (label := schema.columns.best("label")):
        return None
    numbers, powers = (Numbers(what, schema.separator, signed=True) for what in ("expectation value", "S0"))

    def outcomes(block: Block) -> tuple[list[Cells], Integers]:
        values = numbers(block([place])) * block([label.index]).map(lambda text: signs.get(text, 1), float)
        if power is not None:
            refuse((total := powers(block([power]))) <= 0, lambda _: "S0 is not above zero. Remove the row.")
            values /= total
        refuse(
            np.abs(values) > _OVERSHOOT,
            lambda row: (
                f"the expectation value {values[row]:g} is outside [-1, 1]. If the columns hold counts, give "
                "one for each outcome. Stokes parameters that are not normalised need S0."
            ),
        )
        if np.abs(values).max() > 1:
            notes["Expectation values past ±1 are taken as ±1"] = None
        chances = (1 + np.outer(values.clip(-1, 1), [1, -1])) / 2
        texts = [f"{chance:.15f}" for chance in chances.ravel().tolist()]
        return [Cells(["0", "1"] * len(values)), Cells(texts)], np.arange(len(values)).repeat(2)

    totals = [column.index for column in schema.columns.all("count") if column.index != place]
    schema = schema.renamed({} if "shots" in schema.columns else dict.fromkeys(totals[:1], "shots"))
    schema = schema.renamed({}, aside=[column.index for column in schema.columns.all("count")])
    return schema.adding(["outcome", "probability"], outcomes, [place] if power is None else [place, power])


class PauliStrings(KetLabels):
    """Settings that are Pauli strings, such as XIZ, each with the outcomes 0 for +1 and 1 for −1."""

    def _effects(self, setting: str) -> dict[str, Complexes]:
        word = re.sub("[-_.]", "I", letters(setting))
        if not is_basis(word) or len(word) != (self.qubits or len(word)):
            raise InputError(
                f"{shown(setting)} is not a Pauli string like the first. Give I, X, Y or Z for each qubit."
            )
        advice = " for expectation values. Give the counts of each basis instead."
        self.dims = (2,) * check_qubits(len(word), MAX_EXPECTATION_QUBITS, advice)
        self.notes["Each expectation value is taken to come from shots of its own"] = None
        identity, pauli = np.eye(2 ** len(word)), reduce(np.kron, [_PAULIS[letter] for letter in word])
        effects = np.array([identity + pauli, identity - pauli], complex) / 2
        return dict(zip("01", effects, strict=True)) if word.strip("I") else {}
