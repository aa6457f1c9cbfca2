"""A run of the game between the circuit and the discriminator."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ketlearn.core.arrays import Reals
from ketlearn.core.autograd import one_thread
from ketlearn.core.errors import InputError
from ketlearn.loader.distances import kl
from ketlearn.loader.grid import Grid
from ketlearn.loader.model import Callback, Model, Step
from ketlearn.loader.qgan.game import GanGame
from ketlearn.loader.qgan.generator import first_angles
from ketlearn.loader.qgan.settings import QganSettings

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
    """Train an ansatz against a discriminator D (Zoufal et al. 2019), by AMSGRAD (Reddi et al. 2018).

    With data q and the circuit's probabilities p, each step moves D to raise, and the circuit to lower,

        V = Σ_k q_k ln D_k + p_k ln(1 − D_k)

    Under the preset "paper", the circuit raises Σ p_k ln D_k instead (Goodfellow et al. 2014).

    Args:
        target: q, of shape (2^n,).
        grid: The value of each outcome.
        seed: The seed of the first angles and weights, and of the shots.
        callback: Given a `Step` after each step.
        start: An earlier qGAN, to go on from.
        preset: "tuned", the default, or "paper". It supplies whatever is left as None.
        depth: The entanglers of the ansatz: see `ring`.
        entangler: Their kind.
        init: The first state: "uniform", "normal" or "random".
        steps: The moves of each player.
        shots: The shots of each circuit that is run. Without them, both players see exact probabilities.
        generator_rate: The circuit's learning rate.
        discriminator_rate: D's learning rate.

    Returns:
        The circuit nearest to the data, in Hellinger distance, that the run passed through.

    Raises:
        InputError: If a setting is out of range, or would change the ansatz of `start`.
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
    angles = start.angles if start else first_angles(settings, target, grid, rng)
    history = np.empty((settings.steps + 1, 2))
    with one_thread(), torch.inference_mode():
        games = [first := GanGame(target, grid, settings, angles, rng)]
        first.look(start.settings["best_step"] if start else 0)
        if start:
            _restore(first.state, start.arrays)
        for step in range(settings.steps + 1):
            for game in games:
                game.look(done + step)
            leader = games[-1] if games[-1].record.beats(first.record) else first
            history[step] = done + step, (error := kl(target, leader.p))
            if callback:
                with torch.inference_mode(False):
                    callback(Step(done + step, error, first.generator.circuit, leader.angles.copy()))
            if step == settings.steps:
                break
            # A stall may be a trap, or slow progress. So the first game always plays on, and a copy restarts.
            trapped = step < settings.restarts_until(grid.qubits) and games[-1].record.trapped()
            if trapped and len(games) == 1:
                games.append(GanGame(target, grid, settings, first.angles, rng.spawn(1)[0]))
                _restore(games[1].state, first.state)
            for game in games:
                if trapped and game is not first:
                    game.scramble()
                else:
                    game.move(step / settings.steps)
        arrays = {name: tensor.numpy().copy() for name, tensor in leader.state.items()}
    if start:
        history = np.vstack([start.history, history[1:]])
    saved = asdict(settings) | {"best_step": leader.record.step}
    return Model(first.generator.circuit, leader.record.angles, grid, target, "qgan", history, saved, arrays)


def _settings(qubits: int, given: dict[str, Any], start: Model | None) -> QganSettings:
    if start is None:
        return QganSettings.choose(qubits, given)
    for name in _SHAPE:
        if given.get(name, start.settings[name]) != start.settings[name]:
            raise InputError(
                f"This qGAN was trained with {name} {start.settings[name]}, which cannot change on resuming. "
                "Fit a new one."
            )
    return QganSettings.choose(qubits, start.settings | given)


def _restore(state: dict[str, torch.Tensor], saved: Mapping[str, Any]) -> None:
    for name, tensor in state.items():
        if name not in saved or saved[name].shape != tensor.shape:
            raise InputError("This model does not hold a qGAN's state of training. Fit a new one.")
        tensor.numpy()[...] = np.asarray(saved[name])
