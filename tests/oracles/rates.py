"""Checks of a rate that a true claim passes whatever the seed, but for one time in ten thousand."""

from scipy import stats

RISK = 1e-4


def covers(estimate, truth):
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def at_least(events, rate):
    """Whether these events could have come at this rate, or a higher one."""
    events = list(events)
    return stats.binom.cdf(sum(events), len(events), rate) > RISK


def at_most(events, rate):
    return at_least((not event for event in events), 1 - rate)
