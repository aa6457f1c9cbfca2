import io
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from ketlearn import InputError, state
from ketlearn.core.operators import operator_basis
from ketlearn.state.labels import unbiased_bases
from ketlearn.state.measurements import LocalSettings
from ketlearn.state.read import read_rows
from ketlearn.state.readout import as_readout
from ketlearn.state.writing import csv_text, json_text

DIMS = st.lists(st.integers(2, 4), min_size=1, max_size=3).map(tuple)


def every_ket(dims):
    """[basis, outcome, amplitude]"""
    return reduce(np.kron, [unbiased_bases(d) for d in dims])


def shots_of(kets, rho, shots, rng):
    chances = np.einsum("boi,ij,boj->bo", kets.conj(), rho, kets).real.clip(0)
    return rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("d", range(2, 25))
def test_the_bases_are_orthonormal_and_mutually_unbiased(d):
    kets = unbiased_bases(d)
    overlaps = np.abs(np.einsum("aoi,bpi->abop", kets.conj(), kets)) ** 2
    same = np.eye(len(kets), dtype=bool)
    assert_allclose(overlaps[same], np.broadcast_to(np.eye(d), overlaps[same].shape), atol=1e-12)
    assert_allclose(overlaps[~same], 1 / d, atol=1e-12)
    assert len(kets) == (3 if d in (6, 10, 12, 14, 15, 18, 20, 21, 22, 24) else d + 1)
    assert_allclose(kets[-1], np.eye(d))


@settings(max_examples=20)
@given(DIMS.filter(lambda dims: np.prod(dims) <= 24))
def test_the_strings_are_an_orthogonal_basis_and_the_transforms_agree_with_them(dims):
    basis, rho = operator_basis(dims), state.random_state(dims, seed=1)
    strings, d = basis.matrices, len(rho)
    assert_allclose(strings[0], np.eye(d), atol=1e-12)
    assert_allclose(strings, strings.conj().mT, atol=1e-12)
    flat = strings.reshape(d * d, -1)
    assert_allclose(flat.conj() @ flat.T, d * np.eye(d * d), atol=1e-12)
    assert_allclose(basis.decompose(rho).ravel(), np.einsum("kij,ji->k", strings, rho).real, atol=1e-12)
    assert_allclose(basis.compose(basis.decompose(rho) / d), rho, atol=1e-12)


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize(
    ("dims", "sizes", "local", "rows", "misread"),
    [
        ((2, 3), (2, 3), 3, 7, False),
        ((2, 2, 3), (4, 3), 4, 9, False),
        ((2, 2, 2), (2, 2, 2), 40, 5, False),
        ((2, 2, 2), (2, 2, 2), 2, 8, True),
    ],
)
def test_local_settings_match_their_effects_written_out(dims, sizes, local, rows, misread, device, rng):
    unitaries = [np.linalg.qr(rng.normal(size=(local, d, d, 2)) @ [1, 1j])[0] for d in sizes]
    effects = [u[..., :, None] * u[..., None, :].conj() for u in unitaries]
    chosen = rng.choice(local ** len(sizes), rows, replace=False)
    chosen = np.stack(np.unravel_index(chosen, (local,) * len(sizes)), axis=1)
    readout = as_readout([[0.9, 0.2], [0.1, 0.8]], 3) if misread else None
    measurement = LocalSettings(effects, chosen, dims).through(readout)
    kets = np.array([reduce(np.kron, [u[s] for u, s in zip(unitaries, row, strict=True)]) for row in chosen])
    dense = np.einsum("boi,boj->boij", kets, kets.conj())
    dense = np.einsum("mo,boij->bmij", readout.matrix, dense) if misread else dense
    assert_allclose(measurement.written(), dense.reshape(-1, *dense.shape[2:]), atol=1e-12)
    rho, weights = state.random_state(dims, seed=rng), rng.random(dense.shape[:2])
    chances, put = np.einsum("boij,ji->bo", dense, rho).real, np.asarray
    if device:
        torch = pytest.importorskip("torch")
        measurement, put = measurement.on(torch.device(device)), torch.asarray
    assert_allclose(measurement.probabilities(put(rho)), chances, atol=1e-12)
    assert_allclose(measurement.combine(put(weights)), np.einsum("bo,boij->ij", weights, dense), atol=1e-12)
    ratio = np.einsum("bo,boij->ij", weights / 3 / chances, dense)
    assert_allclose(measurement.ratio(put(weights), 3.0)(put(rho)), ratio, atol=1e-10)


@pytest.mark.parametrize("dims", [(3, 3), (2, 3), (5,)])
def test_the_maximum_is_a_dense_solvers_by_every_way_in(dims, rng):
    kets, truth = every_ket(dims), state.random_state(dims, rank=2, seed=rng)
    table, d = shots_of(kets, truth, 300, rng), len(truth)
    flat, observed = kets.reshape(-1, d), table.ravel()

    def loss(numbers):
        root = numbers.view(complex).reshape(d, d)
        amplitudes, norm = flat.conj() @ root, np.vdot(root, root).real
        chances = (np.abs(amplitudes) ** 2).sum(axis=1)
        slope = 2 * root / norm - 2 * flat.T @ (amplitudes * (observed / chances)[:, None]) / observed.sum()
        return -observed @ np.log(chances / norm) / observed.sum(), slope.ravel().view(float)

    start = np.eye(d, dtype=complex).ravel().view(float)
    best = minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-10}).x.view(complex)
    expected = best.reshape(d, d) @ best.reshape(d, d).conj().T / np.vdot(best, best)
    labels = state.simulate(truth, dims=dims).bases
    for counts in (
        state.Counts.from_table(labels, table, dims=dims),
        state.Counts.from_effects(flat, observed, dims=dims),
        state.Counts.from_effects(flat, observed, dims=dims, settings=np.arange(len(kets)).repeat(d)),
    ):
        assert counts.dims == dims
        assert state.trace_distance(state.fit(counts, "mle", gap=1e-6).rho, expected) < 1e-5


@pytest.mark.parametrize("dims", [(3, 3), (2, 3)])
def test_intervals_cover_and_one_state_is_accepted(dims):
    ket = state.random_state(dims, rank=1, seed=3)
    truth, runs = 0.85 * ket + 0.15 * state.random_state(dims, seed=4), 100
    fits = [state.fit(state.simulate(truth, 500, dims=dims, seed=seed)) for seed in range(runs)]
    for figure, true in (
        (lambda f: f.fidelity(ket), state.fidelity(truth, ket)),
        (lambda f: f.purity, state.purity(truth)),
    ):
        found = [figure(fit) for fit in fits]
        assert sum(each.low <= true <= each.high for each in found) >= 87
        assert np.mean([each.high - each.low for each in found]) < 1.3 * 3.92 * np.std(found)
    assert sum(fit.rejected for fit in fits[:10]) <= 1


def test_counts_of_two_states_are_rejected():
    first, second = (state.simulate(name, 2000, dims=(3, 3), noise=0.1, seed=0) for name in ("bell", "02"))
    table = np.concatenate([first.observed[:9], second.observed[9:]])
    fit = state.fit(state.Counts.from_table(first.bases, table, dims=(3, 3)))
    assert fit.rejected
    assert isinstance(fit.causes, list)


def test_sweeps_of_qutrits_that_disagree_are_found():
    kets = [[1, 0, 0, 0, np.exp(1j * phase), 0, 0, 0, 1] for phase in (0, 0.5, -0.4, 0.2)]
    sweeps = [state.simulate(ket, 1000, dims=(3, 3), noise=0.1, seed=k) for k, ket in enumerate(kets)]
    table = np.concatenate([sweep.observed for sweep in sweeps])
    fit = state.fit(state.Counts.from_table(sweeps[0].bases * 4, table, dims=(3, 3)))
    wide, narrow = fit.fidelity("bell"), fit.shot_noise_only().fidelity("bell")
    assert fit.rejected
    assert fit.excess.repeats == 4
    assert wide.high - wide.low > 2 * (narrow.high - narrow.low)


def test_missing_bases_are_named_and_widen_the_interval():
    fit = state.fit(state.simulate("0", 1000, dims=(3,), noise=0.5, bases=["Z"], seed=0))
    assert fit.unmeasured == ["X01", "X02", "X12", "Y01", "Y02", "Y12"]
    assert fit.fidelity("0").high - fit.fidelity("0").low < 0.07
    assert fit.fidelity("+").high - fit.fidelity("+").low > 0.7


@pytest.mark.parametrize("by", ["bases", "kets", "settings"])
def test_a_saved_fit_opens_whole(by, tmp_path):
    counts = state.simulate("1+", 400, dims=(2, 3), noise=0.1, seed=0)
    if by != "bases":
        labels = np.arange(12).repeat(6) if by == "settings" else None
        kets = every_ket((2, 3)).reshape(-1, 6)
        counts = state.Counts.from_effects(kets, counts.observed.ravel(), dims=(2, 3), settings=labels)
    fit = state.fit(counts)
    fit.save(tmp_path / "fit.npz")
    again = state.load(tmp_path / "fit.npz")
    assert (again.dims, again.counts.measurement.labels) == ((2, 3), counts.measurement.labels)
    assert again.fidelity("1+").low == pytest.approx(fit.fidelity("1+").low)
    assert again.fidelity("1+") == pytest.approx(0.9 + 0.1 / 6, abs=0.03)


def test_the_tracker_refuses_general_settings():
    with pytest.raises(InputError, match="expectation values"):
        state.Tracker(2).feed(next(read_rows(io.StringIO("pauli,expectation,shots\nXX,0.5,100\n"))))


@pytest.mark.parametrize("dims", [(2, 3), (11, 2)])
@pytest.mark.parametrize("text", [csv_text, json_text])
def test_written_counts_are_read_back(text, dims):
    counts = state.simulate("bell", 50, dims=dims, seed=0)
    again = state.read_counts(io.StringIO("".join(text(counts))), dims=dims)
    assert (again.bases, again.observed.tolist()) == (counts.bases, counts.observed.tolist())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: state.simulate("bell", dims=(2, 3), bases=["WZ"]), "Site 0 has dimension 2, and no basis W"),
        (lambda: state.simulate("03", dims=(2, 3)), "Unknown state"),
        (lambda: state.simulate([1, 0, 0, 0], dims=(2, 3)), "dimension 4, where 6"),
        (lambda: state.simulate("ghz", dims=(9,) * 9), "limit"),
        (lambda: state.simulate("0", dims=(1,)), "at least 2"),
        (
            lambda: state.Counts.from_effects(np.eye(3)[:2], [1, 1], settings=[0, 0]),
            "do not sum to the identity",
        ),
        (lambda: state.fit(state.simulate("0", dims=(3,)), readout=np.eye(2)), "outcomes of qubits"),
        (lambda: state.fit(state.simulate("0", dims=(4,))).concurrence, "two qubits"),
        (
            lambda: state.Tracker(1).feed(next(read_rows(io.StringIO("basis,0,1,2\nZ,5,5,5\n"), dims=3))),
            "for qubits",
        ),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
