import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from ketlearn import InputError, loader
from ketlearn.loader.distances import kl
from ketlearn.loader.qgan.discriminator import Discriminator, features
from ketlearn.loader.qgan.generator import Generator
from ketlearn.loader.qgan.optimiser import Adam
from ketlearn.loader.qgan.record import BestSoFar
from ketlearn.loader.qgan.settings import QganSettings

SKEWED = np.array([0.05, 0.28, 0.22, 0.15, 0.11, 0.08, 0.06, 0.05])


def fit(target=SKEWED, **options):
    return loader.fit_distribution(target, method="qgan", **options)


@pytest.mark.parametrize("qubits", [(3,), (7, 6)])  # the second takes two blocks
def test_the_discriminator_matches_torchs_layers_and_autograd(qubits, rng):
    inputs = features(loader.Grid.of_indices(*qubits), bits=True).double()
    real, fake = rng.dirichlet(np.ones(len(inputs)), 2)
    ours, nn = Discriminator(inputs, rng), torch.nn
    linear = [nn.Linear(inputs.shape[1], 50), nn.Linear(50, 20), nn.Linear(20, 1)]
    for layer, (matrix, bias) in zip(linear, ours.layers, strict=True):
        layer.weight.data, layer.bias.data = matrix.t().clone(), bias.clone()
    d = nn.Sequential(linear[0], nn.LeakyReLU(0.2), linear[1], nn.LeakyReLU(0.2), linear[2])(inputs)
    d = d.ravel().sigmoid()
    (-torch.tensor(real) @ d.log() - torch.tensor(fake) @ (1 - d).log()).backward()
    for _ in range(2):
        assert_allclose(ours.judge(real, fake), d.logit().detach(), atol=1e-12)
    expected = [part.ravel() for layer in linear for part in (layer.weight.grad.t(), layer.bias.grad)]
    assert_allclose(ours.gradient, torch.cat(expected), atol=1e-12)


@pytest.mark.parametrize("amsgrad", [False, True])
def test_the_optimiser_follows_its_formula(amsgrad, rng):
    values, expected, mean, square, largest = torch.zeros(4, dtype=float), np.zeros(4), 0, 0, 0
    optimiser = Adam([values], (0.5, 0.9), amsgrad=amsgrad)
    for t in range(1, 20):
        gradient = rng.normal(size=4) / t**2
        optimiser.step([torch.tensor(gradient)], 0.1)
        mean, square = 0.5 * mean + 0.5 * gradient, 0.9 * square + 0.1 * gradient**2
        largest = np.maximum(largest * amsgrad, square)
        expected -= 0.1 * mean / (1 - 0.5**t) / (np.sqrt(largest / (1 - 0.9**t)) + 1e-8)
    assert_allclose(values, expected)


def test_measured_gradients_approach_exact_ones(rng):
    circuit, angles, weights = loader.ring(3, 2), rng.normal(size=(3, 3)), rng.normal(size=8)
    exact = Generator(circuit, 1, None).gradient(angles, weights, rng)
    few, many = (Generator(circuit, 1, shots).gradient(angles, weights, rng) for shots in (100, 10**10))
    assert_allclose(many, exact, atol=1e-4)
    assert abs(few - exact).max() > 1e-2
    assert not exact[0].any()


@pytest.mark.parametrize(
    ("target", "depth"), [(SKEWED, 2), (np.array([0.19, 0.18, 0.09, 0.27, 0.26, 0.01, 0, 0]), 3)]
)
def test_the_defaults_converge(target, depth):
    models = [fit(target, depth=depth, seed=seed) for seed in range(7)]  # one start in ten ends above 1e-3
    assert models[0].gates == 3 * depth
    assert np.median([kl(model.probabilities, np.maximum(target, 1e-9)) for model in models]) < 1e-3


def test_the_default_entangler_passes_the_rings_ceiling():
    target = np.exp(-((np.log(np.linspace(0.05, 7, 64)) - 1) ** 2) / 2) / np.linspace(0.05, 7, 64)
    assert fit(target).kl < fit(target, entangler="ring").kl / 2


def test_shots_converge_too():
    assert np.median([fit(shots=10_000, steps=300, seed=seed).kl for seed in range(5)]) < 0.01


def test_an_image_keeps_every_stroke():
    target = np.eye(8) + np.eye(8)[::-1]
    assert fit(target).probabilities[target.ravel() > 0].min() > 0.5 / 16


def test_the_starts():
    assert fit(steps=0, init="uniform").probabilities == pytest.approx(1 / 8, abs=0.06)
    assert np.ptp(fit(steps=0, init="random").angles) > 3
    before, after = fit(steps=0, init="normal", depth=1), fit(steps=30, init="normal", depth=1)
    x = np.arange(8) - SKEWED @ np.arange(8)
    bell = np.exp(-(x**2) / (2 * SKEWED @ x**2))
    assert_allclose(loader.ring(3, 1).probabilities(before.angles[:2]), bell / bell.sum(), atol=0.02)
    assert_array_equal(after.angles[:2], before.angles[:2])
    assert after.kl < before.kl


def test_the_papers_preset_is_the_ring_at_its_rate():
    steps = []
    model = fit(np.arange(1, 17), preset="paper", steps=1, callback=steps.append)
    assert model.circuit.gates == loader.ring(4, 3).gates
    assert_allclose(np.median(abs(steps[1].angles - steps[0].angles)), 1e-4, rtol=1e-3)


def test_training_that_passes_its_best_point_keeps_it():
    steps = []
    model = fit(steps=120, generator_rate=0.5, callback=steps.append)
    gaps = [np.linalg.norm(np.sqrt(step.probabilities) - np.sqrt(SKEWED)) for step in steps]
    assert model.settings["best_step"] == np.argmin(gaps) < 120
    assert_array_equal(model.angles, steps[np.argmin(gaps)].angles)
    assert_allclose(model.history, [(step.step, step.kl) for step in steps])


@pytest.mark.parametrize(("gap", "trapped"), [(lambda t: 0.2, True), (lambda t: 0.2 * 0.99**t, False)])
def test_only_a_stall_is_a_trap(gap, trapped):
    record, seen = BestSoFar(np.array([0.5, 0.5])), []
    for step in range(150):
        record.note(np.zeros(1), np.array([0.5 + gap(step), 0.5 - gap(step)]), step)
        seen.append(record.trapped())
    assert any(seen) == trapped


def test_restarts_never_lose_to_a_run_without_them(monkeypatch):
    target = np.histogram(np.random.default_rng(0).standard_t(3, 5000), 16)[0]

    def distances():
        models = [fit(target, depth=3, steps=500, seed=seed) for seed in range(5)]
        return np.array([(m.kl, np.linalg.norm(m.probabilities**0.5 - m.target**0.5)) for m in models])

    restarted = distances()
    monkeypatch.setattr(QganSettings, "restarts_until", lambda *_: 0)
    assert (restarted <= distances()).all()


def test_a_restart_leaves_a_trap(monkeypatch):
    """With every angle at 0 the gradient vanishes, so the first game never moves."""
    monkeypatch.setattr("ketlearn.loader.qgan.training.first_angles", lambda *_: np.zeros((3, 2)))
    assert fit([1, 5, 2, 1], depth=2).kl < 0.01
    monkeypatch.setattr(QganSettings, "restarts_until", lambda *_: 0)
    assert fit([1, 5, 2, 1], depth=2).probabilities[0] == pytest.approx(1)


def test_saving_halfway_changes_nothing_at_a_constant_rate(tmp_path):
    options = {"preset": "paper", "generator_rate": 0.01, "seed": 3}
    fit(steps=20, **options).save(tmp_path / "half.npz")
    resumed, whole = loader.resume(loader.load(tmp_path / "half.npz"), steps=20), fit(steps=40, **options)
    assert_array_equal(resumed.history, whole.history)
    assert_array_equal(resumed.angles, whole.angles)
    assert not np.array_equal(whole.angles, fit(steps=40, **options | {"seed": 4}).angles)
    with pytest.raises(InputError, match="cannot change"):
        loader.resume(whole, depth=5)


@pytest.mark.parametrize(
    "options",
    [
        {"depth": -1},
        {"steps": 1.5},
        {"shots": 0},
        {"init": "flat"},
        {"preset": "x"},
        {"generator_rate": np.nan},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError, match=str(*options.values())):
        fit(**options)
