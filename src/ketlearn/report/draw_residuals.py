"""Draw how well a fit explains each count."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from ketlearn.core.arrays import Reals
from ketlearn.report.residuals import Residual, Residuals
from ketlearn.report.sheet import BLUE, GREY, INK, LEFT, RED, RIGHT, Sheet, amount

_POINTS = 2000  # in the scatter plot
_STEMS = 400
_NAMED = 36  # outcomes that can each have a label
_LISTED = 6


def draw_counts(axes: Axes, residuals: Residuals) -> None:
    """Draw observed against expected counts."""
    observed, expected, shots = residuals.observed, residuals.expected, residuals.counts.has_shots
    places, title = np.arange(min(len(observed), _POINTS)), "Counts" if shots else "Probabilities"
    if len(observed) > _POINTS:
        sample = np.random.default_rng(0).choice(len(observed), _POINTS, replace=False)
        extremes = [observed.argmax(), expected.argmax(), *(outcome.place for outcome in residuals.worst())]
        places, title = np.union1d(sample, np.array(extremes)), f"{title} (a sample)"
    top = 1.05 * max(observed[places].max(), expected[places].max())
    axes.plot([0, top], [0, top], color=GREY, lw=0.6)
    for chosen, colour in _split(residuals, residuals.scores[places]):
        size, alpha = (3.5, 0.9) if len(places) < 100 or colour == RED else (2.2, 0.5)
        axes.plot(
            expected[places[chosen]], observed[places[chosen]], "o", c=colour, ms=size, mew=0, alpha=alpha
        )
    axes.set(title=title, xlabel="Expected", ylabel="Observed", xlim=(-top / 40, top), ylim=(-top / 40, top))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if top > 2000:
            axis.set_major_formatter(EngFormatter(sep=""))


def draw_bases(axes: Axes, residuals: Residuals) -> None:
    """Draw the bases with the largest misfit, against the median of all."""
    assert residuals.by_basis is not None
    worst = residuals.worst_bases(_LISTED)
    axes.barh(range(len(worst)), list(worst.values()), 0.7, color="#b9d1ea")
    for row, name in enumerate(worst):
        axes.text(0.03, row, name, transform=axes.get_yaxis_transform(), va="center", family="monospace")
    axes.axvline(float(np.median(residuals.by_basis)), color=INK, lw=0.8, ls=":")
    axes.set(title=f"Worst of {len(residuals.by_basis):,} bases", yticks=[], ylim=(len(worst) - 0.4, -0.6))
    axes.set_xlabel("RMS residual (dotted: median)")
    if residuals.limit:  # or else the best of fits would fill the panel as the worst does
        axes.set_xlim(0, max(2, 1.05 * max(worst.values())))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def draw_scores(sheet: Sheet, residuals: Residuals) -> None:
    """Draw the residual of every outcome, and list the worst."""
    scores, limit, worst = residuals.scores, residuals.limit, residuals.worst(_LISTED)
    lines = _listing(worst, standard=limit is not None)
    edge = RIGHT - 0.0628 * len(lines[0])
    axes = sheet.axes(LEFT, 0.35, edge - LEFT - 0.25, 1.6)
    # A stem for each run of outcomes, from its least to its greatest, looks the same as a stem for each.
    starts = np.arange(0, len(scores), -(-len(scores) // _STEMS))
    middles = (starts + np.append(starts[1:], len(scores)) - 1) / 2
    width = float(np.clip(220 / len(starts), 1.2, 5))
    for ends in (
        np.maximum.reduceat(scores, starts).clip(0),
        np.minimum.reduceat(scores, starts).clip(None, 0),
    ):
        for chosen, colour in _split(residuals, ends):
            axes.vlines(middles[chosen], 0, ends[chosen], colors=colour, linewidth=width)
    axes.axhline(0, color=GREY, lw=0.6)
    reach = 1.25 * max(abs(worst[0].score), limit or 1e-9)
    if limit:
        axes.axhspan(-limit, limit, color="#eceff3", lw=0, zorder=0)
    _number(axes, worst, len(scores), reach)
    axes.set(xlim=(-0.5 - len(scores) / 80, len(scores) * 1.0125 - 0.5), ylim=(-reach, reach))
    axes.set_title("Residuals (grey: the reach of shot noise)" if limit else "Residuals")
    axes.set_ylabel("Standard deviations" if limit else "Observed − expected")
    axes.yaxis.set_major_locator(MaxNLocator(5, symmetric=True, steps=[1, 2, 5, 10]))
    longest = _label(axes, residuals)
    sheet.text(edge, 0.14, "Worst outcomes", size=9.5)
    for row, line in enumerate(lines):
        colour = GREY if row == 0 else RED if limit and abs(worst[row - 1].score) > limit else INK
        spaced = line.replace(" ", "\N{NO-BREAK SPACE}")  # SVG would close up plain spaces
        sheet.text(edge, 0.4 + 0.2 * row, spaced, family="monospace", size=7.5, color=colour)
    sheet.advance(2.15 + 0.075 * longest)


def _split(residuals: Residuals, scores: Reals) -> list[tuple[np.ndarray, str]]:
    beyond = np.abs(scores) > (residuals.limit or np.inf)
    return [(~beyond, BLUE), (beyond, RED)]


def _listing(worst: list[Residual], *, standard: bool) -> list[str]:
    rows = [("", "seen", "fit", "σ" if standard else "diff.")]
    for rank, outcome in enumerate(worst, 1):
        score = f"{outcome.score:+z.1f}" if standard else f"{outcome.score:+z.4f}"
        rows.append((f"{rank}. {outcome.name}", amount(outcome.observed), amount(outcome.expected), score))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def _number(axes: Axes, worst: list[Residual], size: int, reach: float) -> None:
    """Put each listed outcome's number at its stem, unless a worse one's is in the way."""
    taken: list[Residual] = []
    for rank, outcome in enumerate(worst, 1):
        x, y = outcome.place, outcome.score
        if all(abs(x - other.place) > size / 50 or y * other.score < 0 for other in taken):
            taken.append(outcome)
            axes.text(
                x, y + np.copysign(reach / 11, y), str(rank), ha="center", va="center_baseline", size=7.5
            )


def _label(axes: Axes, residuals: Residuals) -> int:
    """Label every outcome, or every basis, or a few of either. Return the length of the longest label."""
    size = len(residuals.scores)
    group = 1 if residuals.by_basis is None or size <= 6 else size // len(residuals.by_basis)
    count = size // group
    chosen = range(0, count, 1 if count <= (_NAMED if group == 1 else 27) else -(-count // 9))
    labels = [residuals.name(k) if group == 1 else residuals.basis(k) for k in chosen]
    upright = sum(len(label) + 2 for label in labels) < 72
    places = [k * group + (group - 1) / 2 for k in chosen]
    axes.set_xticks(places, labels, rotation=0 if upright else 90, family="monospace", size=7)
    return 2 if upright else max(map(len, labels))
