"""Purity, fidelity, populations and reduced states with no model, against dense matrices and slow twins."""

import itertools
import json
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app
from ketlearn.state.readout import Readout
from ketlearn.state.shadows import unitary, wide
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.parities import onto_bases, onto_strings, string_means, string_weights
from ketlearn.state.vocabulary import as_chain
from tests.oracles.shadows import TURNS, depolarised, draw_unitaries, measure

KET = np.random.default_rng(5).normal(size=(8, 2)) @ [1, 1j]
KET /= np.linalg.norm(KET)
FLIPS, READOUT = (0.03, 0.09), [[0.97, 0.09], [0.03, 0.91]]
either = pytest.mark.parametrize("haar", [False, True], ids=["pauli", "haar"])


def shadow_of(ket, bases, shots, haar, flips=(0, 0), seed=0):
    rng = np.random.default_rng(seed)
    unitaries = draw_unitaries(rng, bases, ket.shape[-1].bit_length() - 1, haar)
    return state.Shadow.from_unitaries(unitaries, measure(rng, ket, unitaries, shots, flips))


def near(estimate, truth, width):
    """Say whether the truth is within about four standard deviations, of an interval this narrow."""
    span = estimate.high - estimate.low
    return span < width and estimate.low - span / 2 <= truth <= estimate.high + span / 2


@either
@pytest.mark.parametrize(("bases", "shots"), [(1000, 50), (30_000, 1)])
def test_every_figure_of_an_asymmetric_state_under_readout_error(haar, bases, shots):
    shadow, amplitudes = shadow_of(KET, bases, shots, haar, FLIPS), KET.reshape(2, 2, 2)
    pair = np.einsum("abc,dbe->caed", amplitudes, amplitudes.conj()).reshape(4, 4)
    part = shadow.reduced([2, 0], readout=READOUT)
    assert_allclose(part, pair, atol=0.03)
    assert near(part.purity, np.vdot(pair, pair).real, 0.08)
    assert near(shadow.renyi([0, 2], readout=READOUT), -np.log2(np.vdot(pair, pair).real), 0.2)
    assert near(shadow.fidelity(KET, readout=READOUT), 1, 0.05)
    assert near(shadow.fidelity(KET.conj(), readout=READOUT), abs(KET @ KET) ** 2, 0.08)
    assert near(part.fidelity("+i 0"), np.vdot([1, 0, 1j, 0], pair @ [1, 0, 1j, 0]).real / 2, 0.06)
    assert all(map(near, part.populations.values(), pair.diagonal().real, [0.06] * 4))
    assert near(shadow.expect("011", readout=READOUT), abs(KET[3]) ** 2, 0.06)
    operator = np.kron(np.kron([[0, -1j], [1j, 0]], np.eye(2)), np.diag([1, -1]))
    assert near(shadow.expect("Y0Z2 + 2", readout=READOUT), 2 + np.vdot(KET, operator @ KET).real, 0.15)


@either
@pytest.mark.parametrize(("bases", "shots"), [(100, 30), (1000, 1)])
def test_intervals_cover(haar, bases, shots):
    ket = state.named_state("w", 4)
    rho, held = depolarised(ket, 0.04), []
    truths = np.vdot(rho, rho).real, np.vdot(ket, rho @ ket).real
    for seed in range(60):
        whole = shadow_of(ket, bases, shots, haar, (0.04, 0.04), seed).reduced()
        found = whole.purity, whole.fidelity(ket)
        held.append([each.low <= truth <= each.high for each, truth in zip(found, truths, strict=True)])
    assert np.mean(held, axis=0).min() > 0.8


@either
def test_a_state_that_jitters_between_bases_widens_the_intervals(haar):
    held = []
    for seed in range(40):
        phases = np.exp(1j * np.random.default_rng(seed + 99).normal(0, 0.7, 200))
        kets = np.kron(np.stack([phases**0, phases], axis=1) / 2**0.5, np.eye(64)[:1])
        shadow = shadow_of(kets, 200, 100, haar, seed=seed)
        mean = np.exp(-(0.7**2) / 2)
        found = [
            (shadow.expect("Y0"), 0),
            (shadow.expect("X0 + Y0"), mean),
            (shadow.fidelity("+", 0), (1 + mean) / 2),
        ]
        held.append([each.low <= truth <= each.high for each, truth in found])
    assert np.mean(held, axis=0).min() > 0.75  # by the shots alone, it would be under a half


@either
def test_the_calibration_adds_the_variance_of_its_own_shots(haar):
    shadow, rng = (
        shadow_of(np.kron(KET[:4] / np.linalg.norm(KET[:4]), [1, 0]), 500, 400, haar, FLIPS),
        np.random.default_rng(1),
    )
    readout = Readout(np.array([READOUT] * 3), np.full((3, 2), 300))
    for figure in (
        lambda r: shadow.purity([2, 0], readout=r),
        lambda r: shadow.fidelity("0+", [2, 0], readout=r),
    ):
        spread = np.std([figure(readout.recalibrated(rng).factors) for _ in range(60)])
        known, measured = ((each.high - each.low) / 3.92 for each in map(figure, (READOUT, readout)))
        assert np.sqrt(measured**2 - known**2) == pytest.approx(spread, rel=0.35)


def test_the_blocked_maps_are_products_of_directions():
    rng = np.random.default_rng(0)
    directions, table, values = rng.normal(size=(5, 3, 3)), rng.normal(size=64), rng.normal(size=(8, 5))
    plain = np.zeros((8, 5, 64))
    for z, x in itertools.product(range(8), repeat=2):
        letters = [
            (q, [0, 2, 1][(2 * (z >> 2 - q & 1) + (x >> 2 - q & 1)) - 1])
            for q in range(3)
            if (z | x) >> 2 - q & 1
        ]
        plain[z | x, :, 8 * z + x] = np.prod([directions[:, q, axis] for q, axis in letters], axis=0)
    assert_allclose(onto_bases(table, directions), plain @ table)
    assert_allclose(onto_strings(values, directions), np.tensordot(values, plain))


@pytest.mark.parametrize("ket", [KET, [0, 1], np.random.default_rng(0).normal(size=(128, 2)) @ [1, 1j]])
def test_a_chain_gives_the_parities_and_the_weights_of_its_strings(ket):
    tensors = as_chain(ket, qubits := len(ket).bit_length() - 1)
    unitaries, means = draw_unitaries(np.random.default_rng(0), 3, qubits, True), string_means(tensors)
    plain = [abs(reduce(np.kron, each) @ ket / np.linalg.norm(ket)) ** 2 for each in unitaries]
    assert_allclose(unitary._chances(tensors, unitaries).T, plain, atol=1e-14)
    assert_allclose(unitary._masses(tensors), np.bincount(string_weights(qubits), means**2) / 2**qubits)


def test_a_string_that_the_draw_missed_is_allowed_for():
    held = [
        shadow_of(np.eye(8)[2], 50, 200, False, (0.03, 0.03), seed).purity([0, 1, 2]) for seed in range(60)
    ]
    assert np.mean([each.high >= (0.97**2 + 0.03**2) ** 3 for each in held]) > 0.92


def test_the_estimates_for_many_qubits_are_means_over_shots_and_pairs():
    rng, flips = np.random.default_rng(2), Flips(READOUT, 3)
    unitaries, ket = draw_unitaries(rng, 60, 3, True), KET + np.eye(8)[0]
    bits = measure(rng, np.eye(8)[0], unitaries, 6, (0.2, 0.2))
    grouped, scores = state.Shadow.from_unitaries(unitaries, bits).by_basis, flips.scores[0][bits]
    pairs = ((1 + 3 * scores[:, :, None] * scores[:, None]) / 2).prod(axis=3)
    assert wide.purity(grouped, flips).value == pytest.approx(pairs[:, ~np.eye(6, dtype=bool)].mean())
    along = unitaries.conj().mT @ np.diag([1, -1]) @ unitaries
    shadows = (np.eye(2) + 3 * scores[..., None, None] * along[:, None]) / 2
    mean = np.mean([reduce(np.kron, shot) for shot in shadows.reshape(-1, 3, 2, 2)], axis=0)
    expected = np.vdot(ket, mean @ ket).real / np.vdot(ket, ket).real
    assert wide.fidelity(grouped, as_chain(ket, 3), flips).value == pytest.approx(expected)


def test_many_qubits_give_what_they_can_and_claim_no_more():
    rng = np.random.default_rng(0)
    axes = rng.integers(3, size=(40_000, 60))
    shadow = state.Shadow.from_arrays(axes, np.where(axes == 2, 0, rng.integers(2, size=axes.shape)))
    assert near(shadow.fidelity("0" * 13, range(13)), 1, 0.5)
    assert near(shadow.purity([3, 40, 59]), 1, 0.05)
    for figure in shadow.fidelity("0" * 60), shadow.purity():
        assert (figure.low, figure.high) == pytest.approx((0, 1))


def test_chosen_bases_give_bounds_and_not_a_guess():
    ghz, rng = state.named_state("ghz", 6), np.random.default_rng(0)
    unitaries = TURNS[rng.integers(1, 3, size=(60, 6))]  # never X: the phase is half unseen
    found = state.Shadow.from_unitaries(unitaries, measure(rng, ghz, unitaries, 100)).fidelity("ghz")
    assert found.low < 0.5 < 0.99 < found.high
    shared = draw_unitaries(rng, 200, 1, True).repeat(6, axis=1)
    with pytest.raises(InputError, match="not drawn evenly and independently"):
        state.Shadow.from_unitaries(shared, measure(rng, ghz, shared, 10)).purity()


def test_targets_may_be_tensors_but_must_be_pure():
    shadow, tensors = shadow_of(KET, 100, 20, True), as_chain(KET, 3)
    doubled = [np.concatenate([tensor, 2j * tensor], axis=2) for tensor in tensors]
    for target in tensors, doubled, np.outer(KET, KET.conj()):
        assert shadow.fidelity(target).low == pytest.approx(shadow.fidelity(KET).low)
    with pytest.raises(InputError, match="target is mixed"):
        shadow.fidelity(np.eye(8))


def test_cliffords_are_kept_as_pauli_bases():
    gates = np.array([[np.eye(2)[::-1], TURNS[1]]])
    shadow = state.Shadow.from_unitaries(gates, [[[0, 0], [0, 1], [0, 0]]])
    assert shadow.counts().bases == ["ZY"]
    assert shadow.counts().observed.tolist() == [[0, 0, 2, 1]]


@pytest.mark.parametrize(
    ("unitaries", "outcomes", "message"),
    [
        (np.ones((3, 2, 2, 2)), np.zeros((3, 5, 2)), "qubit 0 in basis 0 is not unitary"),
        (TURNS, np.zeros((3, 5, 1)), r"\[basis, qubit, 2, 2\]"),
        (TURNS[:, None], np.zeros((5, 3, 1)), r"\(3, shots, 1\)"),
        (TURNS[:, None], -np.ones((3, 5, 1)), "must be bits"),
        (TURNS[:, None], np.zeros((3, 0, 1)), "one for each shot"),
    ],
)
def test_bad_unitaries(unitaries, outcomes, message):
    with pytest.raises(InputError, match=message):
        state.Shadow.from_unitaries(unitaries, outcomes)


@either
def test_a_fit_takes_a_shadow_and_its_tighter_figures(haar):
    ket = state.named_state("0+1-")
    shadow = shadow_of(ket, 12 if haar else 40, 100, haar, (0.02, 0.02))
    fit = state.fit(shadow)
    assert near(fit.fidelity(ket), 0.98**4, 0.3)
    for ours, free in (fit.fidelity(ket), shadow.fidelity(ket)), (fit.purity, shadow.purity()):
        assert ours.high - ours.low <= free.high - free.low + 1e-9


def test_the_command_reads_arrays(tmp_path):
    rng = np.random.default_rng(0)
    unitaries = draw_unitaries(rng, 200, 3, True)
    outcomes = measure(rng, state.named_state("cluster", 3), unitaries, 50)
    np.savez(tmp_path / "shots.npz", unitaries=unitaries.round(4), outcomes=outcomes)
    asked = (
        "X0Z1",
        "--target",
        "cluster",
        "--purity",
        "0-1",
        "--purity",
        "all",
        "--populations",
        "2",
        "--json",
    )
    found = json.loads(
        CliRunner().invoke(app, ["state", "expect", str(tmp_path / "shots.npz"), *asked]).stdout
    )
    values = [
        found["estimates"][0],
        found["fidelity"],
        found["purities"][0]["renyi"],
        found["populations"]["1"],
    ]
    assert [each["value"] for each in values] == pytest.approx([1, 1, 1, 0.5], abs=0.15)
    assert found["purities"][1]["qubits"] == [0, 1, 2]
    np.savez(tmp_path / "other.npz", u=unitaries, outcomes=np.array([{}]))
    with pytest.raises(InputError, match="never loaded"):
        state.read_shadow(tmp_path / "other.npz")


@pytest.mark.parametrize(
    ("time", "values", "errors"),
    [
        (0, (0.985, 0.864, 0.74), (0.0195, 0.0505, 0.135)),
        (2, (0.519, 0.389, 0.824), (0.0025, 0.0125, 0.0645)),
        (5, (0.521, 0.148, 0.713), (0.0025, 0.0065, 0.0515)),
    ],
)
def test_ten_ions_have_the_published_purities(real_data, time, values, errors):
    """The errors are those of the Hamming estimator, at the top of their rounding."""
    shadow = state.read_shadow(real_data.parent / f"randomized/ions_10q/{time}ms.npz")
    for qubits, value, error in zip((1, 5, 10), values, errors, strict=True):
        found = shadow.purity(range(qubits))
        assert abs(found.value - value) < error
        assert found.high - found.low <= 3.92 * error


def test_the_fit_of_a_shadow_waits_for_its_matrix_only_when_it_must(tmp_path):
    ket, steps = state.named_state("0+1-0+1"), []
    shadow = shadow_of(ket, 120, 50, False, (0.01, 0.01))
    fit = state.fit(shadow, progress=steps.append)
    assert fit.fidelity(ket) == shadow.fidelity(ket)
    assert not steps
    assert state.fidelity(fit.rho, ket) == pytest.approx(0.99**7, abs=0.05)
    assert steps
    fit.save(tmp_path / "fit.npz")
    assert state.load(tmp_path / "fit.npz").fidelity(ket) == fit.fidelity(ket)
