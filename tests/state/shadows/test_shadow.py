import io
import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError, state
from ketlearn.state import Shadow
from ketlearn.state.shadows.intervals import sign_interval
from tests.oracles.shadows import matching_signs, sample


def words(digits, alphabet):
    return ["".join(row) for row in np.array(list(alphabet))[digits]]


def noisy(name, white, qubits=None):
    ket = state.named_state(name, qubits)
    return (1 - white) * np.outer(ket, ket.conj()) + white * np.eye(len(ket)) / len(ket)


@given(st.integers(0, 99), st.integers(1, 70), st.sampled_from([1, 7, 9, 300]), st.booleans())
def test_values_are_the_means_of_the_matching_shots(seed, qubits, rows, weighted):
    rng = np.random.default_rng(seed)
    bases = words(rng.integers(4, size=(rows, qubits)), "XYZI")
    outcomes = words(rng.integers(2, size=(rows, qubits)), "01")
    counts = np.append(1, rng.integers(4, size=rows - 1)) if weighted else None
    shadow = Shadow.from_arrays(bases, outcomes, counts)
    shots = [np.repeat(column, 1 if counts is None else counts) for column in (bases, outcomes)]
    terms, total = {}, 0
    for size in (1, 2, 3):
        letters = np.zeros(qubits, int)
        letters[rng.integers(qubits, size=size)] = rng.integers(1, 4, size)
        (pauli,) = words(letters[None], "IXYZ")
        signs, found = matching_signs(*shots, pauli), shadow.expect(pauli)
        assert (found.shots, found.value) == (len(signs), pytest.approx(np.mean(signs or 0)))
        assert -1 <= found.low <= found.value <= found.high <= 1
        terms[pauli], total = terms.get(pauli, 0) + size, total + size * found.value
    pooled, single = shadow.expect(terms), Shadow.from_arrays(*shots).expect(terms)
    assert pooled.value == pytest.approx(total)
    assert (pooled.low, pooled.high) == pytest.approx((single.low, single.high))


def test_blocks_with_and_without_counts_line_up(rng):
    axes, bits = sample(rng, noisy("0+i", 0.2), 9001)
    counts = np.ones(9001, int)
    counts[5000] = 700
    pooled = Shadow.from_arrays(axes, bits, counts)
    single = Shadow.from_arrays(axes.repeat(counts, axis=0), bits.repeat(counts, axis=0))
    assert pooled.expect(["ZI", "IY", "XI"]) == single.expect(["ZI", "IY", "XI"])
    assert np.array_equal(pooled.counts().observed, single.counts().observed)


def test_left_is_left_and_a_few_qubits_can_be_fitted(rng):
    shadow = Shadow.from_arrays(*sample(rng, noisy("0+i-", 0), 3000))
    assert [e.value for e in shadow.expect(["ZII", "Y1", "X2", "Z0 Y1 X2"])] == [1, 1, -1, -1]
    assert state.fidelity(state.fit(shadow.counts([2, 1]), "linear").rho, state.named_state("-+i")) > 0.95


@pytest.mark.parametrize(
    "spelling",
    [
        "0.5*Z0Y1 - X2 + 3",
        "3 - x2 + 5e-1 z0 y1",
        "0.5 ZYI \u2212 IIX + 3 III",
        "0.5 [Z0 Y1] +\n-1.0 [X2] +\n3 []",
        "0.5 * Z(0) @ Y(1) + -1 * X(2) + 3 * I(0)",
        "# a chain\n.25 Y_1 Z_0\n.25 Z0Y1  # again\n\n-X2\n3\n",
        {"ZYI": 0.5 + 0j, "X2": -1, "III": 3},
    ],
)
def test_spellings_of_a_sum(rng, spelling):
    shadow = Shadow.from_arrays(*sample(rng, noisy("0+i-", 0), 300))
    assert shadow.expect(spelling).value == pytest.approx(4.5)


@pytest.mark.parametrize(
    ("observable", "message"),
    [
        ("", "Cannot read"),
        ("Z0 +", "Cannot read"),
        ("Z0 0.5", "Cannot read"),
        ("Z0.5", "has 1 letters"),
        ("0,5 Z0", "Cannot read"),
        ("ZQ", "has 1 letters"),
        ("Z0X0", "twice"),
        ("Z2", "no qubit 2"),
        ("ZZZ", "3 letters"),
        ({"ZZ": 1j}, "real, finite"),
        ({"ZZ": math.nan}, "real, finite"),
        ({"ZZ": "big"}, "not a number"),
        (object(), "not a sum of Pauli"),
        (np.eye(8), "dimension 8"),
        ("111", "outcome or a number"),
        ("00 + 11", "outcome or a number"),
        ("ZZ - 01", "outcome or a number"),
        ({"11": 0.5, "ZZ": 1}, "outcome or a number"),
    ],
)
def test_bad_observables(observable, message):
    with pytest.raises(InputError, match=message):
        Shadow.from_dict({"ZZ": {"00": 5}}).expect(observable)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 3]], [[0, 1]]), r"entry \[0, 1\] is 3"),
        (([[0, 1]], [[1, -1]]), "must be bits"),
        (([[0, 1]], [[0.5, 1]]), "must be bits"),
        (([[0, 1]], [[0]]), "shape"),
        (([0, 1], [0, 1]), "shape"),
        (([], []), "Give a list"),
        ((["XZ", "XQ"], ["00", "00"]), "Row 1: the basis"),
        ((["XZ", None], ["00", "00"]), "Row 1: the basis"),
        ((["XZ"], ["000"]), "3 bits"),
        ((["XZ"], ["00"], [0.5]), "numbers of shots"),
        ((["XZ"], ["00"], [-1]), "numbers of shots"),
        ((["XZ"], ["00"], [0]), "0 shots"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(InputError, match=message):
        Shadow.from_arrays(*arguments)


@given(st.text("XYZI012 .+-*e()[]\n#_", max_size=12))
def test_any_text_gives_an_estimate_or_an_input_error(text):
    with suppress(InputError):
        found = Shadow.from_dict({"ZX": {"00": 5, "01": 1}}).expect(text)
        assert found.low <= found.value <= found.high


def test_bits_are_a_population():
    shadow = Shadow.from_dict({"ZZZ": {"000": 50, "011": 30, "111": 20}, "ZZX": {"000": 900}})
    found = shadow.expect(["000", "111", " |011> ", "110"])
    assert [(e.value, e.shots) for e in found] == [(pytest.approx(p), 100) for p in (0.5, 0.2, 0.3, 0)]
    assert (found[0].low, found[0].high) == pytest.approx((0.4038, 0.5962), abs=1e-4)  # Wilson's
    assert shadow.expect("Z0Z1 + 111").value == pytest.approx(111.94)
    unseen = Shadow.from_dict({"ZX": {"00": 9}}).expect("00")
    assert (unseen.low, unseen.high, unseen.unmeasured) == (0, 1, ("Z0Z1",))
    misread = Shadow.from_dict({"ZZ": {"00": 810, "01": 90, "10": 90, "11": 10}})
    assert misread.expect("00", readout=[[0.9, 0.1], [0.1, 0.9]]).value == pytest.approx(1)


@pytest.mark.parametrize(("zero", "basis"), [("left", "XY"), ("right", "ZY")])
def test_a_list_of_qubits_starts_at_the_end_where_qubit_0_lies(zero, basis):
    shadow = state.read_shadow(io.StringIO("basis,outcome\nXZY,000"), zero=zero)
    assert shadow.counts([0, 2] if zero == "left" else [0, 1]).bases == [basis]


def test_outcomes_as_numbers_or_tuples():
    shadow = Shadow.from_dict({"ZZ": {np.int64(1): 3, (0, 1): 2, "01": 1}})
    assert [(e.value, e.shots) for e in shadow.expect(np.array(["ZI", "IZ"]))] == [(1, 6), (-1, 6)]


def test_what_no_shot_measured_is_named_and_spans_its_range():
    shadow = Shadow.from_dict({"ZZ": {"00": 10**9}})
    alone, part = shadow.expect(["XZ", "ZZ + 0.5*XI"])
    assert (alone.low, alone.high, alone.shots, alone.unmeasured) == (-1, 1, 0, ("X0Z1",))
    assert (part.low, part.value, part.high) == pytest.approx((0.5, 1, 1.5))
    assert "no shot measured X0" in str(part)


@pytest.mark.parametrize("shots", [1, 2, 5, 10, 30, 200])
def test_exact_coverage_of_one_string(shots):
    chance, minus = np.linspace(0.001, 0.999, 999), np.arange(shots + 1)[:, None]
    ends = np.array([sign_interval(k, shots) for k in range(shots + 1)])
    ways = np.array([[float(math.comb(shots, k))] for k in range(shots + 1)])
    inside = (ends[:, :1] <= 1 - 2 * chance) & (1 - 2 * chance <= ends[:, 1:])
    coverage = (ways * chance**minus * (1 - chance) ** (shots - minus) * inside).sum(axis=0)
    assert coverage.min() > 0.915
    assert 0.945 < coverage.mean() < (0.97 if shots >= 10 else 1)


@pytest.mark.parametrize(
    ("observable", "truth", "bases", "repeats", "stated"),
    [
        ("Z0 + Z1 + Z2", 0, 150, 1, 0.95),  # terms that err together
        ("Z0Z1 + Z1Z2 - 0.5*XXX + X0", 1.05, 600, 1, 0.945),
        ("Z0Z1 + Z1Z2 + Z0", 1.4, 40, 20, 0.95),
        ("Z0Z1 + Z1Z2 + X0X1", 1.4, 25, 1, 0.935),  # three matches a term
    ],
)
def test_coverage_of_sums(rng, observable, truth, bases, repeats, stated):
    runs = 3000  # a standard error of 0.004
    axes, bits = (np.split(x, runs) for x in sample(rng, noisy("ghz", 0.3, 3), runs * bases, repeats))
    found = [Shadow.from_arrays(*run).expect(observable) for run in zip(axes, bits, strict=True)]
    assert np.mean([e.low <= truth <= e.high for e in found]) == pytest.approx(stated, abs=0.018)


def test_readout_is_undone_qubit_by_qubit(rng):
    wrong = np.array([[0.02, 0.2], [0.1, 0.05]])  # [qubit, true]
    matrices = [[[1 - a, b], [a, 1 - b]] for a, b in wrong]

    def misread(bits):
        return bits ^ (rng.random(bits.shape) < wrong[[0, 1], bits])

    def tally(prepared):
        return np.bincount(misread(np.tile(prepared, (200, 1))) @ [2, 1], minlength=4)

    axes, bits = sample(rng, noisy("1+i", 0.3), 1000 * 1500)
    bits = misread(bits)
    shadow = Shadow.from_arrays(axes, bits)
    found = shadow.expect(["ZI", "IY", "ZY", "XI"], readout=matrices)
    assert [e.value for e in found] == pytest.approx([-0.7, 0.7, -0.7, 0], abs=0.01)
    covered = []
    for run in zip(np.split(axes, 1000), np.split(bits, 1000), strict=True):
        # The calibration's own noise is the larger part of the error here.
        calibration = {f"{b}{b}": dict(enumerate(tally([b, b]))) for b in (0, 1)}
        estimate = Shadow.from_arrays(*run).expect("IY - ZI", readout=calibration)
        covered.append(estimate.low <= 1.4 <= estimate.high)
    assert 0.92 < np.mean(covered) < 0.98
    with pytest.raises(InputError, match="one 2x2"):
        shadow.expect("ZI", readout=np.eye(4))


def test_calibration_counts_on_many_qubits():
    zeros, ones = "0" * 80, "1" * 80
    calibration = {zeros: {zeros: 9000, "1" + zeros[1:]: 1000}, ones: {ones: 10000}}
    shadow = Shadow.from_dict({"Z" * 80: {zeros: 450, "1" + zeros[1:]: 550}})
    assert [e.value for e in shadow.expect(["Z0", "Z79"], readout=calibration)] == pytest.approx([0, 1])
