import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ketlearn import InputError, loader
from ketlearn.core.autograd import one_thread, probabilities
from ketlearn.core.circuit import Circuit
from ketlearn.interop.torch import CircuitLayer

CIRCUIT = loader.ring(3, 2, entangler="chain")


@pytest.mark.parametrize("batch", [(), (2,), (2, 1)])
def test_gradients_match_finite_differences(batch, rng):
    angles = torch.tensor(rng.normal(size=(*batch, 3, 3)), requires_grad=True)
    assert probabilities(CIRCUIT, angles).shape == (*batch, 8)
    assert torch.autograd.gradcheck(lambda a: probabilities(CIRCUIT, a), angles)


def test_a_layer_adds_its_input_and_trains_what_feeds_it(rng):
    angles, weights = rng.normal(size=(3, 3)), rng.normal(size=8)
    layer, shifts = CircuitLayer(CIRCUIT, angles), torch.full((2, 3, 3), 0.25, requires_grad=True)
    output = layer(shifts)
    (output @ torch.tensor(weights).float()).sum().backward()
    p, gradient = CIRCUIT.probabilities_and_gradient(angles + 0.25, weights)
    assert output.dtype == torch.float32
    assert_allclose(output.detach()[1], p, atol=1e-6)
    assert_allclose(shifts.grad[0], gradient, atol=1e-6)
    assert_allclose(layer.angles.grad, 2 * gradient, atol=1e-6)


@pytest.mark.parametrize("angles", [torch.zeros(9), torch.zeros(3, 3, dtype=int), torch.full((3, 3), np.nan)])
def test_bad_angles_are_refused(angles):
    with pytest.raises(InputError, match="angles"):
        probabilities(CIRCUIT, angles)


def test_the_users_threads_come_back():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with one_thread():
        inside = torch.get_num_threads()
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (inside, after) == (1, 2)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_second_derivatives_match_finite_differences(batch, rng):
    angles = torch.tensor(rng.normal(size=(*batch, 3, 3)), requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda a: probabilities(CIRCUIT, a), angles)


def test_a_hessian_a_third_derivative_and_a_gradient_penalty():
    layer = CircuitLayer(Circuit(1, [("ry", 0)]), [0.7])  # p(1) = (1 - cos a) / 2
    hessian = torch.autograd.functional.hessian(lambda x: layer(x)[1], torch.zeros(1))
    assert hessian.item() == pytest.approx(np.cos(0.7) / 2)
    (first,) = torch.autograd.grad(layer()[1], layer.angles, create_graph=True)
    (second,) = torch.autograd.grad(first, layer.angles, create_graph=True)
    (third,) = torch.autograd.grad(second, layer.angles, retain_graph=True)
    assert third.item() == pytest.approx(-np.sin(0.7) / 2)
    (layer()[1] + first.square().sum()).backward()
    assert layer.angles.grad.item() == pytest.approx(np.sin(0.7) / 2 + np.sin(1.4) / 4)


@pytest.mark.parametrize("kind", [torch.int64, torch.uint8, torch.bool])
def test_whole_shifts_are_radians_too(kind, rng):
    layer = CircuitLayer(CIRCUIT, angles := rng.normal(size=(3, 3)))
    output = layer(torch.eye(3, dtype=kind))
    output[5].backward()
    p, gradient = CIRCUIT.probabilities_and_gradient(angles + np.eye(3), np.eye(8)[5])
    assert_allclose(output.detach(), p)
    assert_allclose(layer.angles.grad, gradient)
