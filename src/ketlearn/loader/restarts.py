"""Train from several seeds, side by side, and keep the best."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.checks import whole
from ketlearn.core.errors import InputError
from ketlearn.core.parallel import check_workers, spread
from ketlearn.loader.distances import EXACT
from ketlearn.loader.grid import Grid
from ketlearn.loader.model import Callback, Model, Step

MAX_RESTARTS = 10_000


def restarted(
    train: Callable[..., Model], restarts: int, workers: int | None, scheduler: str | None
) -> Callable[..., Model]:
    """Return a method's `train`, made to run `restarts` times. The first run has the seed that is given."""
    check_workers(workers, scheduler)
    if whole(restarts, "The number of restarts", 1, MAX_RESTARTS) == 1 and scheduler is None:
        return train

    def best(target: Reals, grid: Grid, *, seed: int, callback: Callback | None, **options: Any) -> Model:
        seeds = [seed, *np.random.SeedSequence(seed).generate_state(restarts - 1).tolist()]
        attempt = partial(_attempt, partial(train, target, grid, **options))
        kept, errors = list[tuple[tuple[float, float], int, Model]](), {}
        for done, (place, model) in enumerate(spread(attempt, seeds, workers=workers, scheduler=scheduler)):
            if isinstance(model, InputError):
                errors[place] = model
                continue
            kept = [min([*kept, (_cost(model), place, model)])]  # a tie goes to the earlier seed
            if callback:
                leader = kept[0][2]
                callback(Step(done, leader.kl, leader.circuit, leader.angles))
        if not kept:
            raise errors[0]
        return kept[0][2]

    return best


def _attempt(train: Callable[..., Model], seed: int) -> Model | InputError:
    try:
        return train(seed=seed)
    except InputError as error:  # such as a tolerance that this seed misses, and another may meet
        return error


def _cost(model: Model) -> tuple[float, float]:
    """Rank the circuits that meet the tolerance by their gates, and the rest, after them, by their loss."""
    met = model.noisy is None and model.kl <= (model.settings.get("tolerance") or EXACT)
    return model.gates if met else np.inf, model.settings.get("cost", model.kl)
