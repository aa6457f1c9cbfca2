"""Regret against qubits and rounds: do OGD and FTPL grow with the dimension, as their bounds do?"""

from collections.abc import Callable
from functools import partial
from math import log, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.online import Game
from ketlearn.state.online.adversaries import punish, scatter
from ketlearn.study.curves import curves, means
from ketlearn.study.definition import Picture, Results, Study
from ketlearn.study.papers.arena import MAX_QUBITS, MAX_ROUNDS, TARGETS, Policy, contest, draw_target
from ketlearn.study.papers.players import LEARNERS_SETTING, PAPERS_ORDER, Maker, Player, enter
from ketlearn.study.settings import Setting
from ketlearn.study.trials import Trial, TrialRows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from polars import DataFrame

SEESAWS = ("two-kets", "two-halves")
POLICIES = ("stochastic", "punishing", *SEESAWS)
BEST = "worse seesaw, best step"
_FITTED = 4  # the largest sizes. On a qubit or two, even the bounds are far from their powers

# The bounds and steps of Yang et al. (2020), of the dimension d and the rounds T,
# for a Lipschitz constant of 1. FTPL's theorem gives no constant, so it is taken as 1.
BOUNDS: dict[str, Callable[[int, int], float]] = {
    "ogd": lambda d, rounds: sqrt((d - 1) * rounds),
    "ftpl": lambda d, rounds: d * sqrt(rounds),
    "rftl": lambda d, rounds: 2 * sqrt(2 * log(d) * rounds),
}
STEPS: dict[str, Callable[[int, int], float]] = {
    "ogd": lambda d, rounds: sqrt((d - 1) / rounds) / d,
    "ftpl": lambda d, rounds: 1 / sqrt(rounds),
    "rftl": lambda d, rounds: sqrt(log(d) / (2 * rounds)),
}


def seesaw(d: int, rank: int) -> Policy:
    """Return the policy that measures two orthogonal projectors in turn, and reports that each occurred.

    A small step is slow to gather the state in them. A large one leans to the last, just as the other is due.
    """
    places, dealt = np.arange(d) // rank, 0
    pair: Complexes = np.array([np.diag(places == side) for side in (0, 1)], complex)

    def deal(rounds: int) -> Game:
        nonlocal dealt
        dealt += rounds
        return Game(pair[np.arange(dealt - rounds, dealt) % 2], np.ones(rounds))

    return deal


def play(trial: Trial) -> TrialRows:
    """Play one game with each learner, and on a seesaw with each multiple of its step."""
    policy, qubits, rounds = trial["policy"], trial["qubits"], trial["rounds"]
    d, truth = 2**qubits, draw_target(trial, trial["target"])

    def player(maker: Maker, label: str, side: str, factor: float = 1) -> Player:
        ours: dict[str, Any] = {"step": factor * STEPS[maker](d, rounds)} if isinstance(maker, str) else {}
        if maker == "ftpl" and policy == "two-halves":
            # The expected regret is the same with one Z, whose luck in a round then cancels in the next.
            ours["perturbation"] = "fixed"
        seed = int(trial.shared(side, policy, qubits, rounds, label).integers(2**32))
        return enter(maker, label, qubits, loss="absolute", horizon=rounds, seed=seed, **ours)

    def deal(maker: Maker, label: str) -> Policy | None:
        random = trial.shared("game", policy, qubits, rounds)
        if policy in SEESAWS:
            # Nothing is random in a seesaw against OGD or RFTL, so more trials would repeat the first.
            repeat = trial.index and maker in ("ogd", "rftl")
            return None if repeat else seesaw(d, 1 if policy == "two-kets" else d // 2)
        if policy == "stochastic":
            return partial(scatter, truth, kind="general", random=random)
        victim = player(maker, label, "adversary")
        return partial(punish, truth, victim=victim, random=random) if hasattr(victim, "rho") else None

    rows = []
    for maker, label in zip(trial["learners"], trial.labels["learners"], strict=True):
        ours = isinstance(maker, str)
        factors = sorted({1.0, *trial["step_factors"]}) if ours and policy in SEESAWS else [1.0]
        if game := deal(maker, label):
            regrets = next(contest(game, [player(maker, label, "learner", f) for f in factors], d, [rounds]))
            bound = round(BOUNDS[label](d, rounds), 4) if ours else np.nan
            rows += [(label, f, regret, bound) for f, regret in zip(factors, regrets.round(6), strict=True)]
    return {
        name: [row[i] for row in rows] for i, name in enumerate(("learner", "step_factor", "regret", "bound"))
    }


def power_law(x: Reals, y: Reals) -> tuple[float, float]:
    """Return the slope of log y on log x, and its 95% margin from the scatter about that line.

    >>> np.round(power_law(np.array([1, 4, 16]), np.array([3, 6, 12])), 6).tolist()
    [0.5, 0.0]
    """
    from scipy.special import stdtrit

    if len(x) < 2 or y.min() <= 0:
        return np.nan, np.nan
    across, up = (np.log(values) - np.log(values).mean() for values in (x, y))
    slope, spare = across @ up / (across @ across), len(x) - 2
    error = np.linalg.norm(up - slope * across) / np.sqrt(max(spare, 1) * across @ across)
    return float(slope), float(error * stdtrit(spare, 0.975))


def _with_best_steps(table: "DataFrame") -> "DataFrame":
    """Return the trials at the theorems' steps, then those of the step whose worse seesaw costs least."""
    size = ["qubits", "rounds", "learner"]
    seesaws = table.filter(table["policy"].is_in(SEESAWS))
    chosen = (
        means(seesaws, "regret", [*size, "step_factor", "policy"])
        .sort("mean", maintain_order=True)
        .unique([*size, "step_factor"], keep="last", maintain_order=True)
        .unique(size, keep="first", maintain_order=True)
    )
    best = seesaws.join(chosen, [*size, "step_factor", "policy"], "semi", maintain_order="left")
    return table.filter(step_factor=1).vstack(best.with_columns(best["policy"].replace(SEESAWS, BEST)))


def figures(results: Results) -> dict[str, Picture]:
    """Draw regret against qubits and against rounds, under the bounds, and against the step."""
    table, shown = results.table, _with_best_steps(results.table)
    qubits, rounds = max(results.settings["qubits"]), max(results.settings["rounds"])
    names = {name: name.upper() for name in PAPERS_ORDER} | {name: name.replace("-", " ") for name in SEESAWS}
    names |= {"step_factor": "step, over the theorem's"}
    draw = partial(curves, y="regret", columns="learner", names=names)

    def bound(x: str, axes: "Axes", part: "DataFrame") -> None:
        line = means(part, "bound", [x]).sort(x)
        axes.plot(line[x], line["mean"], "--", color="black", lw=1, label="bound, for the theorem's step")

    bands = "Bands are 95% intervals of the mean. FTPL's bound has no stated constant, and is drawn as d √T."
    pictures = {
        "qubits": Picture(
            draw(shown.filter(rounds=rounds), "qubits", by="policy", log="y", extra=partial(bound, "qubits")),
            f"Regret after {rounds:,} rounds. A straight line is a power of the dimension. {bands}",
        ),
        "rounds": Picture(
            draw(
                shown.filter(qubits=qubits), "rounds", by="policy", log="xy", extra=partial(bound, "rounds")
            ),
            f"Regret on {qubits} qubits. Each length is a game of its own, with its own step. {bands}",
        ),
    }
    if not (seesaws := table.filter(table["policy"].is_in(SEESAWS), rounds=rounds)).is_empty():
        pictures["steps"] = Picture(
            draw(seesaws, "step_factor", by="qubits", rows="policy", log="xy"),
            f"Regret after {rounds:,} rounds of each seesaw, against the step.",
        )
    return pictures


def tables(results: Results) -> "dict[str, DataFrame]":
    """Fit powers of the dimension, in the longest games, and of the rounds, on the most qubits."""
    import polars as pl

    qubits, rounds = max(results.settings["qubits"]), max(results.settings["rounds"])
    shown = _with_best_steps(results.table)
    bounds = shown.with_columns(policy=pl.lit("(the bound)"), regret="bound")
    cells = means(shown.vstack(bounds), "regret", ["learner", "policy", "qubits", "rounds"])
    rows = []
    for learner in cells["learner"].unique(maintain_order=True):
        for (policy,), part in cells.filter(learner=learner).group_by("policy", maintain_order=True):
            longest, widest = (
                part.filter(rounds=rounds).top_k(_FITTED, by="qubits"),
                part.filter(qubits=qubits).top_k(_FITTED, by="rounds"),
            )
            of_d = power_law(2.0 ** longest["qubits"].to_numpy(), longest["mean"].to_numpy())
            of_t = power_law(widest["rounds"].to_numpy(), widest["mean"].to_numpy())
            rows.append((learner, policy, *of_d, *of_t, widest.filter(rounds=rounds)["mean"].item()))
    columns = "learner", "policy", "a", "a_margin", "b", "b_margin", "regret_at_largest"
    return {"Regret as d^a T^b, with 95% margins": pl.DataFrame(rows, columns, orient="row").fill_nan(None)}


STUDY = Study(
    name="regret-scaling",
    summary="Regret against qubits and rounds, beside the three bounds, with fitted exponents.",
    settings={
        "policy": Setting(list(POLICIES), "Who picks the measurements.", choices=POLICIES),
        "qubits": Setting([1, 2, 3, 4, 5, 6], "The qubits of the state.", least=1, most=MAX_QUBITS),
        "rounds": Setting([512, 1024, 2048, 4096], "The rounds of a game, T.", least=1, most=MAX_ROUNDS),
        "learners": LEARNERS_SETTING,
        "target": Setting("pure", "The true state of the paper's two policies.", choices=TARGETS),
        "step_factors": Setting(
            (0.5, 1.0, 2.0, 4.0, 8.0, 16.0), "Multiples of the step to try on seesaws.", least=1e-3, most=1e3
        ),
    },
    trial=play,
    trials=6,
    figures=figures,
    tables=tables,
    notes="""The bounds of OGD and FTPL grow with the dimension d = 2^qubits, and that of RFTL with its
logarithm. The paper puts this down to loose analysis, and leaves it open. A measured regret is a lower
bound on the worst case: it can show growth, but never rule it out.

The loss is absolute, and the steps are the theorems'. "stochastic" and "punishing" are the paper's
policies, with each learner facing its own adversary. The two seesaws measure a pair of orthogonal
projectors in turn, of rank 1 or d/2, and report that each occurred: data that no state would give, but
that the theorems cover. They are also played with multiples of the step. The best multiple against the
worse of the two shows whether another step would remove the growth.

The exponent a is fitted to the four largest dimensions in the longest games, and b to the four longest
games on the most qubits. Their margins come from the scatter about the fitted line, so they hold both the
trials' noise and any departure from a power law.""",
)
