"""Figure 1 of Yang et al. (2020): average regret against time, and the distance to the true state."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.state.online import LOSSES
from ketlearn.state.online.adversaries import EFFECTS, punish, scatter
from ketlearn.study.curves import curves, means
from ketlearn.study.definition import Picture, Results, Study
from ketlearn.study.papers.arena import MAX_QUBITS, MAX_ROUNDS, TARGETS, contest, draw_target
from ketlearn.study.papers.players import LEARNERS_SETTING, PAPERS_ORDER, Maker, Player, enter
from ketlearn.study.settings import Setting, name_of
from ketlearn.study.trials import Trial, TrialRows

if TYPE_CHECKING:
    from polars import DataFrame

POLICIES = ("stochastic", "ftpl", "ogd", "rftl")
_MARKS = 13


def marks(rounds: int) -> list[int]:
    """Return the rounds at which scores are kept: evenly spaced on a log scale, over a factor of 100."""
    return sorted(set(np.geomspace(max(rounds / 100, 1), rounds, _MARKS).round().astype(int).tolist()))


def play(trial: Trial) -> TrialRows:
    """Play one game of one policy, with every learner."""
    target, policy, qubits = trial["target"], trial.labels["policy"], trial["qubits"]
    truth, random = draw_target(trial, target), trial.shared("game", target, policy)

    def player(maker: Maker, label: str, loss: str, side: str) -> Player:
        horizon = trial["rounds"] if trial["step"] == "theorem" else None
        seed = int(trial.shared(side, target, policy, label).integers(2**32))
        return enter(
            maker, label, qubits, loss=loss, horizon=horizon, seed=seed, perturbation=trial["perturbation"]
        )

    if trial["policy"] == "stochastic":
        deal = partial(scatter, truth, kind=trial["effects"], random=random)
        losses = list(dict.fromkeys(("absolute", *trial["losses"])))
    else:
        victim = player(trial["policy"], policy, "absolute", "adversary")
        deal, losses = partial(punish, truth, victim=victim, random=random), ["absolute"]
    entries = list(product(losses, zip(trial["learners"], trial.labels["learners"], strict=True)))
    players = [player(maker, label, loss, "learner") for loss, (maker, label) in entries]
    times, regrets, distances = marks(trial["rounds"]), [], []
    for regret in contest(deal, players, len(truth), times):
        regrets.append(regret)
        distances.append(_distances(players, truth))
    # The regret is that of the paper's loss, which a learner under another loss does not try to lower.
    scored = np.where([loss == "absolute" for loss, _ in entries], regrets, np.nan)
    return {
        "learner": np.repeat([label for _, (_, label) in entries], len(times)),
        "loss": np.repeat([loss for loss, _ in entries], len(times)),
        "round": np.tile(times, len(entries)),
        "average_regret": (scored.T / times).ravel().round(8),
        "trace_distance": np.transpose(distances).ravel().round(6),
    }


def _distances(players: list[Player], truth: Complexes) -> Reals:
    states = [getattr(player, "rho", None) for player in players]
    gaps = np.array([0 * truth if rho is None else rho - truth for rho in states])
    return np.where([rho is None for rho in states], np.nan, np.abs(np.linalg.eigvalsh(gaps)).sum(1) / 2)


def check(settings: Mapping[str, Any]) -> None:
    """Make each of a user's learners once, so that one which cannot play is refused before any work."""
    for maker in filter(callable, (*settings["learners"], *settings["policy"])):
        label = name_of(maker)
        made = enter(maker, label, settings["qubits"], loss="absolute", horizon=settings["rounds"], seed=0)
        if maker in settings["policy"] and not hasattr(made, "rho"):
            raise InputError(f"An adversary aims at a learner's state, and {label} has no rho. Give it one.")


def figures(results: Results) -> dict[str, Picture]:
    """Draw the paper's eight panels, and the distances."""
    import polars as pl

    policy, table = pl.col("policy"), results.table
    against = pl.when(policy == "stochastic").then(policy).otherwise("against " + policy)
    names = {name: name.upper() for name in PAPERS_ORDER}
    names |= {f"against {name}": f"against {name.upper()}" for name in PAPERS_ORDER}
    names |= {name: f"{name} loss" for name in LOSSES} | {name: f"{name} target" for name in TARGETS}
    names |= {"round": "rounds", "average_regret": "average regret", "trace_distance": "trace distance"}
    draw = partial(curves, x="round", by="learner", rows="target", names=names)
    size = f"{results.settings['qubits']} qubits; means of {results.trials} trials, with 95% bands."
    regrets = table.filter(loss="absolute").with_columns(policy=against)
    pictures = {
        "regret": Picture(
            draw(regrets, y="average_regret", columns="policy", log="xy"),
            f"Average regret under absolute loss, for each data policy. {size}",
        )
    }
    distances = table.filter(pl.col("loss").is_in(results.settings["losses"]), policy="stochastic")
    if distances["trace_distance"].count():
        pictures["distance"] = Picture(
            draw(distances, y="trace_distance", columns="loss", log="x"),
            f"The trace distance to the true state, on the stochastic policy's data. {size}",
        )
    return pictures


def tables(results: Results) -> "dict[str, DataFrame]":
    """Compare the learners at the last round. They play the same games, so the differences are paired."""
    import polars as pl

    last = results.table.filter(round=results.settings["rounds"])
    regrets, cell = last.filter(loss="absolute"), ["target", "policy"]
    summary = means(regrets, "average_regret", [*cell, "learner"]).drop("n")
    if "rftl" in regrets["learner"]:
        rival = pl.col("average_regret").filter(learner="rftl").first().over(*cell, "trial")
        gaps = regrets.with_columns(gap=pl.col("average_regret") - rival).filter(pl.col("learner") != "rftl")
        verdict = (
            pl.when(pl.col("high") < 0)
            .then(pl.lit("better"))
            .when(pl.col("low") > 0)
            .then(pl.lit("worse"))
            .otherwise(pl.lit("no clear difference"))
        )
        verdicts = means(gaps, "gap", [*cell, "learner"]).select(*cell, "learner", against_rftl=verdict)
        summary = summary.join(verdicts, [*cell, "learner"], "left", maintain_order="left")
    shown = {"Average regret at the last round": summary}
    if (random := last.filter(policy="stochastic"))["trace_distance"].count():
        distances = means(random, "trace_distance", ["target", "loss", "learner"]).drop("n")
        shown["Trace distance at the last round, on stochastic data"] = distances
    return shown


STUDY = Study(
    name="online-regret",
    summary="Average regret of OGD, FTPL and RFTL under four data policies (Yang et al., Figure 1).",
    settings={
        "target": Setting(list(TARGETS), "The true state: Haar-random pure, or Ginibre.", choices=TARGETS),
        "policy": Setting(
            list(POLICIES),
            "Random effects, or the learner that an adversary punishes. In Python, also your own.",
            choices=POLICIES,
            callables=True,
        ),
        "learners": LEARNERS_SETTING,
        "qubits": Setting(4, "The qubits of the state.", least=1, most=MAX_QUBITS),
        "rounds": Setting(1000, "The rounds of a game, T.", least=1, most=MAX_ROUNDS),
        "losses": Setting(tuple(LOSSES), "The losses to show the distance for.", choices=tuple(LOSSES)),
        "effects": Setting("general", "The stochastic policy's effects.", choices=EFFECTS),
        "step": Setting("theorem", "The learners' steps.", choices=("theorem", "adaptive")),
        "perturbation": Setting("fresh", "FTPL's noise: new each round, or not.", choices=("fresh", "fixed")),
    },
    trial=play,
    trials=100,
    check=check,
    figures=figures,
    tables=tables,
    notes="""Each round, a policy picks a two-outcome measurement, the true state gives one outcome, and
every learner pays the absolute error of its prediction. Regret is the total, less that of the best fixed
state over the same rounds. All learners play the same games. An adversary runs its own copy of the learner
that it is against, with random numbers of its own, and measures the positive eigenspace of that copy's
state less the truth.

The paper states no number of rounds, no steps for its experiments, and no law for targets or random
effects. By default the steps are those of the theorems, for the whole length of the game; log loss has
none, and adapts.

Low regret is not a learnt state. The distances come from the same learners under each loss, on the same
random measurements. FTPL's state is always pure, so it stays far from a mixed target.""",
)
