"""Qudits, leaked shots, and files that name their own kets."""

import io
import json
import sys
from functools import reduce
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, state
from ketlearn.state.labels import basis_names, unbiased_bases
from ketlearn.state.read import read_rows


def truth(dims):
    size = int(np.prod(dims))
    ket = np.random.default_rng(size).normal(size=(size, 2)) @ [1, 1j]
    return 0.9 * np.outer(ket, ket.conj()) / np.vdot(ket, ket).real + 0.1 * np.eye(size) / size


def expected(kets, rho, shots=100_000):
    return np.rint(shots * np.einsum("oi,ij,oj->o", kets.conj(), rho, kets).real).astype(int).tolist()


def measured(dims, bases=None):
    """Return {basis: {outcome: count}} in some named bases of each site, by default the unbiased ones."""
    sites = bases or [dict(zip(basis_names(d), unbiased_bases(d), strict=True)) for d in dims]
    outcomes = ["".join(map(str, levels)) for levels in product(*map(range, dims))]
    return {
        "".join(names): dict(
            zip(outcomes, expected(reduce(np.kron, map(dict.get, sites, names)), truth(dims)), strict=True)
        )
        for names in product(*sites)
    }


def long(counts, spell=str):
    rows = (f"{basis},{spell(key)},{n}\n" for basis, row in counts.items() for key, n in row.items())
    return "basis,outcome,count\n" + "".join(rows)


def wide(counts):
    rows = [["basis", *next(iter(counts.values()))], *([b, *row.values()] for b, row in counts.items())]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


FORMS = {
    "long": long,
    "without leading zeros": lambda counts: long(counts, int),
    "wide": wide,
    "no last line end": lambda counts: wide(counts).strip(),
    "json": json.dumps,
}


def assert_truth(counts, dims):
    assert counts.dims == dims
    assert_allclose(state.fit(counts, "linear").rho, truth(dims), atol=2e-3)


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("dims", [(3,), (2, 3), (3, 3), (4,), (5, 2)])
@pytest.mark.parametrize("form", FORMS)
def test_unbiased_bases(form, dims, given, counts_of):
    counts = counts_of(FORMS[form](measured(dims)), dims=dims if given else None)
    assert_truth(counts, dims)
    assert counts.leaked == 0
    assert "mutually unbiased" in " ".join(counts.notes)


def test_lists_of_counts_and_dimensions_in_the_file(counts_of):
    lists = {basis: list(row.values()) for basis, row in measured((3, 2)).items()}
    assert_truth(counts_of(json.dumps({"dims": [3, 2], "counts": lists})), (3, 2))
    assert_truth(state.Counts.from_dict(measured((3, 2))), (3, 2))


def test_a_pipe_cannot_be_read_again_and_asks_for_the_dimensions(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(wide(measured((2, 3)))))
    with pytest.raises(InputError, match="--dims 2,3 for qudits"):
        state.read_counts("-")
    with pytest.raises(InputError, match="--dims"):
        list(read_rows(io.StringIO(wide(measured((2, 3))))))


@pytest.mark.parametrize("form", FORMS)
def test_leaked_shots_are_counted_and_left_out(form, counts_of):
    counts = {basis: row | {"02": 2000, "21": 900, "22": 100} for basis, row in measured((2, 2)).items()}
    found = counts_of(FORMS[form](counts))
    assert_truth(found, (2, 2))
    assert found.leaked == 27_000
    assert "taken as leaked shots" in " ".join(found.notes)


def test_each_label_has_its_own_leaks():
    content = "chip,basis,outcome,count\na,Z,2,1\nb,Z,0,50\nb,Z,2,3\na,Z,1,40\n"
    assert {k: c.leaked for k, c in state.read_groups(io.StringIO(content), "chip").items()} == {
        "a": 1,
        "b": 3,
    }


def test_a_stream_carries_its_leaks_to_rows_that_have_counts(rows_of):
    rows = rows_of("basis,outcome\nZ,2\n# pause\nbasis;outcome\nX;1\n", dims=2)
    assert (rows.leaked, rows.basis.tolist(), rows.outcome.tolist()) == (1, [0], [1])


@pytest.mark.parametrize(
    ("third", "dims"),
    [((30, 35, 28), (2,)), ((150, 160, 140), (2,)), ((100, 260, 330), (3,)), ((330, 330, 330), None)],
)
def test_leakage_is_alike_in_all_bases_and_a_third_level_is_not(third, dims, counts_of):
    content = "basis,0,1,2\n" + "".join(f"{b},500,{500 - n},{n}\n" for b, n in zip("ZXY", third, strict=True))
    if dims:
        assert counts_of(content).dims == dims
    else:
        with pytest.raises(InputError, match=r"ambiguous.*--dims 3 for qudits, or --dims 2 for leaked"):
            counts_of(content)
    assert (counts_of(content, dims=2).leaked, counts_of(content, dims=3).leaked) == (sum(third), 0)


def own_bases(d):
    draws = np.random.default_rng(d).normal(size=(d + 2, d, d, 2)) @ [1, 1j]
    return dict(zip("ABCDEFG", np.linalg.qr(draws)[0], strict=False))


def texts(array):
    return np.char.mod("%s", np.round(array, 5)).tolist()


OWN = own_bases(3)
COUNTS = measured((3,), [OWN])
KETS = [(basis, k, " ".join(texts(ket))) for basis, kets in OWN.items() for k, ket in enumerate(kets)]
EFFECTS = {basis: texts(np.einsum("oi,oj->oij", kets, kets.conj())) for basis, kets in OWN.items()}
BESIDE = {
    "csv": "setting,outcome,ket\n" + "".join(f"{b},{k},{ket}\n" for b, k, ket in KETS[::-1]),
    "csv, in order": "basis,ket_0,ket_1,ket_2\n"
    + "".join(f"{b},{t.replace(' ', ',')}\n" for b, _, t in KETS),
    "json": json.dumps({basis: texts(kets) for basis, kets in OWN.items()}),
    "json, by outcome": json.dumps(
        {"kets": {b: dict(enumerate(texts(3 * kets))) for b, kets in OWN.items()}}
    ),
    "effects": json.dumps({"effects": EFFECTS}),
}


@pytest.mark.parametrize("beside", BESIDE)
@pytest.mark.parametrize("form", ["long", "wide", "json"])
def test_kets_beside_the_counts(beside, form, counts_of, tmp_path):
    (path := tmp_path / "kets").write_text(BESIDE[beside])
    assert_truth(counts_of(FORMS[form](COUNTS), kets=path), (3,))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"effects": EFFECTS, "counts": COUNTS}),
        "basis,outcome,ket,count\n" + "".join(f"{b},{k},{t},{COUNTS[b][str(k)]}\n" for b, k, t in KETS),
        # The first basis has more shots, so these are no projectors under one intensity.
        "basis,ket,n\n" + "".join(f"{b},{t},{COUNTS[b][str(k)] * (1 + (b == 'A'))}\n" for b, k, t in KETS),
        "ket,count,exposure\n" + "".join(f"{t},{COUNTS[b][str(k)] * (k + 1)},{k + 1}\n" for b, k, t in KETS),
        json.dumps([{"effect": EFFECTS[b][k], "count": COUNTS[b][str(k)]} for b, k, _ in KETS]),
    ],
    ids=range(5),
)
def test_kets_among_the_counts(content, counts_of):
    assert_truth(counts_of(content), (3,))


def test_a_word_of_named_bases_is_their_product(counts_of):
    qubit = dict(zip("xyz", unbiased_bases(2), strict=True))
    assert_truth(counts_of(long(measured((2, 3), [qubit, OWN])), kets=qubit | OWN), (2, 3))


def test_outcomes_that_are_left_out_did_not_occur(counts_of):
    counts = counts_of("basis,outcome\nA,2\nB,0\nA,2\n", kets=OWN)
    assert sorted(counts.observed.ravel().tolist()) == [0, 0, 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("basis,outcome,count\nXW,01,5\nXX,10,5\n", {}, "only a qudit has"),
        ("basis,outcome,count\nWX,01,5\n", {"dims": (2, 3)}, r"line 2: .*does not fit"),
        ("basis,outcome,count\nXX,03,5\n", {"dims": (2, 3)}, r"line 2: .*'03' does not fit"),
        ("basis,outcome,count\nXX,01,5\n", {"dims": 2}, "List every site"),
        ("basis,outcome,count\nXX,0,5\nXX,1,5\nXX,2,5\n", {}, "line 4: .*not a string of bits"),
        ("basis,outcome,count\nQ,0,5\n", {"kets": OWN}, "line 2: the setting 'Q' has no kets"),
        ("basis,outcome,count\nA,3,5\n", {"kets": OWN}, "no ket or effect for the outcome '3'"),
        ("basis,outcome,count\nA,0,5\n", {"kets": {"A": OWN["A"][:2]}}, "do not add up to the identity"),
        ("basis,outcome,count\nA,0,5\n", {"kets": OWN, "dims": (2, 2)}, "dimension 4"),
        ("setting,ket,count\na,1 0,5\na,0 1,5\n", {}, "line 3: .*two different kets"),
        ("ket,count\n1 0,5\n1 0 0,5\n", {}, "line 3: .*dimension 2"),
        ("effect,count\n1 2; 2 1,5\n", {}, "not Hermitian and positive"),
        ("basis,outcome,ket,count\nA,#REF!,0 1,5\nA,0,1 0,5\n", {}, "line 2: '#REF!' is no outcome"),
    ],
    ids=range(13),
)
def test_refusals(content, options, cause, counts_of):
    with pytest.raises(InputError, match=cause):
        counts_of(content, **options)
