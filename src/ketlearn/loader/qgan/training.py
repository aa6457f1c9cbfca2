"""The game between the circuit and the discriminator."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.interop.torch import one_thread
from ketlearn.loader.distances import kl
from ketlearn.loader.grid import Grid
from ketlearn.loader.model import Callback, Model, Step
from ketlearn.loader.qgan.discriminator import Discriminator, features
from ketlearn.loader.qgan.generator import Generator, first_angles
from ketlearn.loader.qgan.optimiser import Adam, falling
from ketlearn.loader.qgan.record import Record
from ketlearn.loader.qgan.settings import Settings

_SHAPE = ("preset", "depth", "entangler", "init")


def train(
    target: Reals,
    grid: Grid,
    *,
    seed: int = 0,
    callback: Callback | None = None,
    start: Model | None = None,
    preset: str | None = None,
    depth: int | None = None,
    entangler: str | None = None,
    init: str | None = None,
    steps: int | None = None,
    shots: int | None = None,
    generator_rate: float | None = None,
    discriminator_rate: float | None = None,
) -> Model:
    """Train a ring against a discriminator D, and return the nearest circuit that the run passed through.

    With data q and the circuit's probabilities p, each step moves D to raise q @ log D + p @ log(1 - D),
    and the circuit to lower it (or, with the preset "paper", to raise p @ log D). The preset, by default
    "tuned", supplies whatever is left as None. `init` is "uniform", "normal" or "random". With `shots`,
    neither player sees exact probabilities.
    """
    given: dict[str, Any] = {
        "preset": preset,
        "depth": depth,
        "entangler": entangler,
        "init": init,
        "steps": steps,
        "shots": shots,
        "generator_rate": generator_rate,
        "discriminator_rate": discriminator_rate,
    }
    settings = _settings(grid.qubits, {k: v for k, v in given.items() if v is not None}, start)
    done = int(start.history[-1, 0]) if start else 0
    rng = np.random.default_rng(None if seed is None else [seed, done])
    generator = Generator.build(grid.qubits, settings)
    circuit = generator.circuit
    angles = start.angles.copy() if start else first_angles(settings, target, grid, rng)
    record = Record(target)
    record.note(angles, circuit.probabilities(angles), start.settings["best_step"] if start else 0)
    history = np.empty((settings.steps + 1, 2))
    with one_thread(), torch.inference_mode():
        discriminator = Discriminator(features(grid, bits=settings.tuned), rng)
        of_circuit = Adam([torch.from_numpy(angles)], settings.betas, amsgrad=True)
        of_network = Adam([discriminator.weights], settings.betas, amsgrad=True)
        state = _named(generator=of_circuit, discriminator=of_network)
        if start:
            _restore(state, start)
        for step in range(settings.steps + 1):
            p = circuit.probabilities(angles)
            history[step] = done + step, (error := kl(target, p))
            record.note(angles, p, done + step)
            if callback:
                with torch.inference_mode(False):
                    callback(Step(done + step, error, circuit, angles.copy()))
            if step == settings.steps:
                break
            if step < settings.restarts_until(grid.qubits) and record.trapped():
                angles[generator.fixed :] = rng.uniform(-np.pi, np.pi, angles[generator.fixed :].shape)
                continue
            share = falling(step / settings.steps) if settings.tuned else 1.0
            logits = discriminator.judge(target, generator.observe(p, rng))
            of_network.step([discriminator.gradient], share * settings.discriminator_rate)
            # The loss -log D all but ignores a bin that the circuit has emptied, and so drops whole modes.
            losses = -np.logaddexp(0, logits) if settings.tuned else np.logaddexp(0, -logits)
            gradient = torch.from_numpy(generator.gradient(angles, losses, rng))
            of_circuit.step([gradient], share * settings.generator_rate)
        arrays = {name: tensor.numpy().copy() for name, tensor in state.items()}
    if start:
        history = np.vstack([start.history, history[1:]])
    saved = asdict(settings) | {"best_step": record.step}
    return Model(circuit, record.angles, grid, target, "qgan", history, saved, arrays)


def _settings(qubits: int, given: dict[str, Any], start: Model | None) -> Settings:
    if start is None:
        return Settings.choose(qubits, given)
    for name in _SHAPE:
        if given.get(name, start.settings[name]) != start.settings[name]:
            raise InputError(
                f"This qGAN was trained with {name} {start.settings[name]}, which cannot change on resuming. "
                "Fit a new one."
            )
    return Settings.choose(qubits, start.settings | given)


def _named(**optimisers: Adam) -> dict[str, torch.Tensor]:
    parts = ("values", "mean", "square", "largest", "steps")
    return {
        f"{player}.{part}": tensor
        for player, optimiser in optimisers.items()
        for part, tensor in zip(parts, optimiser.state, strict=True)
    }


def _restore(state: dict[str, torch.Tensor], start: Model) -> None:
    for name, tensor in state.items():
        if name not in start.arrays or start.arrays[name].shape != tensor.shape:
            raise InputError("This model does not hold a qGAN's state of training. Fit a new one.")
        tensor.numpy()[...] = start.arrays[name]
