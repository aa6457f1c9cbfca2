"""The qGAN of Zoufal et al. (2019) on three targets of three qubits, from three starts, at depths 1 to 3."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ketlearn import loader
from ketlearn.core.arrays import Reals
from ketlearn.core.extras import require
from ketlearn.loader.distances import Distances
from ketlearn.study.curves import curves, means
from ketlearn.study.definition import Picture, Results, Study
from ketlearn.study.settings import Setting
from ketlearn.study.trials import Outcome, Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from polars import DataFrame

POINTS = 8
STARTS = ("uniform", "normal", "random")
TARGETS: dict[str, Callable[[np.random.Generator, int], Reals]] = {
    "log-normal": lambda rng, n: rng.lognormal(1, 1, n),
    "triangular": lambda rng, n: rng.triangular(0, 2, 7, n),
    "bimodal": lambda rng, n: np.where(rng.random(n) < 0.5, rng.normal(0.5, 1, n), rng.normal(3.5, 0.5, n)),
}
_MARKS = 20


def histogram(target: str, samples: int, rng: np.random.Generator) -> Reals:
    """Return the frequencies of a target's samples, rounded to 0, 1, ..., 7. Those outside are dropped."""
    counts = np.histogram(TARGETS[target](rng, samples), np.arange(POINTS + 1) - 0.5)[0]
    return np.asarray(counts / counts.sum())


def train(trial: Trial) -> Outcome:
    """Train one qGAN, and score the circuit that it holds at some steps, the last among them."""
    data = histogram(trial["target"], trial["samples"], trial.shared("data", trial["target"]))
    due = set(np.linspace(0, trial["steps"], _MARKS + 1).round().astype(int).tolist())
    seen: dict[int, Reals] = {}

    def watch(step: loader.Step) -> None:
        if step.step in due:
            seen[step.step] = step.probabilities

    rates = dict.fromkeys(("generator_rate", "discriminator_rate"), trial["rate"])
    loader.fit_distribution(
        data,
        method="qgan",
        seed=int(trial.rng().integers(2**32)),
        callback=watch,
        init=trial["start"],
        **{name: trial[name] for name in ("preset", "depth", "steps")},
        **(rates if trial["preset"] == "paper" else {}),
    )
    gaps = [Distances.between(data, probabilities, (POINTS,)) for probabilities in seen.values()]
    rows = {"step": list(seen), "ks": [gap.ks for gap in gaps], "kl": [gap.kl for gap in gaps]}
    return Outcome(rows, {"data": data, "learnt": seen[trial["steps"]]})


def check(settings: Mapping[str, Any]) -> None:
    """Refuse to start without torch."""
    require("torch")


def figures(results: Results) -> dict[str, Picture]:
    """Draw both distances through training, and the distributions learnt at the greatest depth."""
    import polars as pl

    plan = results.settings
    names = {start: f"{start} start" for start in STARTS} | {"log_kl": "log10 KL", "ks": "KS distance"}
    draw = partial(curves, by="start", names=names)
    bands = f"Means of {results.trials} seeds, with 95% bands. The circuit is simulated."
    # Seeds differ by orders of magnitude, and a mean of KL itself would show only the worst.
    table = results.table.with_columns(log_kl=pl.col("kl").clip(1e-12).log10())
    depth = max(plan["depth"])
    learnt = pl.concat(
        pl.DataFrame({"outcome": range(POINTS), "probability": p, "target": target, "start": start})
        for target in plan["target"]
        for start in plan["start"]
        for p in results.arrays("learnt", target=target, start=start, depth=depth)
    )

    def bars(axes: "Axes", part: "DataFrame") -> None:
        data = np.mean(results.arrays("data", target=part["target"][0]), axis=0)
        axes.bar(range(POINTS), data, color="#d5d9e0", zorder=0, label="data")

    return {
        "ks": Picture(
            draw(table, "step", "ks", rows="target", columns="depth"),
            f"The Kolmogorov-Smirnov distance to the data, through training. {bands}",
        ),
        "kl": Picture(
            draw(table, "step", "log_kl", rows="target", columns="depth"),
            f"KL(data||model) in nats, through training. {bands}",
        ),
        "distributions": Picture(
            draw(learnt, "outcome", "probability", columns="target", extra=bars),
            f"What the circuits of depth {depth} hold after the last step. {bands}",
        ),
    }


def tables(results: Results) -> "dict[str, DataFrame]":
    """Give both distances after the last step."""
    import polars as pl

    last, cell = results.table.filter(step=results.settings["steps"]), ["target", "start", "depth"]
    ks = means(last, "ks", cell).select(*cell, mean_ks="mean", margin=pl.col("high") - pl.col("mean"))
    kl = last.group_by(cell).agg(median_kl=pl.col("kl").median(), worst_kl=pl.col("kl").max())
    return {"After the last step": ks.join(kl, cell, maintain_order="left")}


STUDY = Study(
    name="qgan-distributions",
    summary="The qGAN on three targets, from three starts, at depths 1 to 3: KS and KL.",
    settings={
        "target": Setting(list(TARGETS), "The distribution to learn.", choices=tuple(TARGETS)),
        "start": Setting(list(STARTS), "The state that the circuit starts from.", choices=STARTS),
        "depth": Setting([1, 2, 3], "The layers of CZ gates.", least=0, most=100),
        "preset": Setting("paper", "The paper's game, or our default one.", choices=("paper", "tuned")),
        "steps": Setting(2000, "The steps of training.", least=1, most=10**7),
        "rate": Setting(1e-3, "Both players' learning rate, in the paper's game.", least=1e-9, most=1),
        "samples": Setting(20_000, "The samples drawn from the target.", least=100, most=10**8),
    },
    trial=train,
    trials=10,
    check=check,
    figures=figures,
    tables=tables,
    notes="""A ring of RY and CZ gates on three simulated qubits plays against a discriminator of 50, 20
and 1 nodes, and both move by AMSGRAD. The targets are a log-normal (mu = sigma = 1), a triangle from 0
over 2 to 7, and an equal mix of N(0.5, 1) and N(3.5, 0.5), rounded to the points 0 to 7. Probabilities are
exact, with no shot noise.

The scores are those of the circuit at that step: no best step is picked. The paper gives a learning rate
only for its images, 1e-4. The default is ten times that, to spare steps. The preset "tuned" sets its own
rates, and follows a restarted copy of a stalled game if that does better, which hides the
effect of the start.""",
)
