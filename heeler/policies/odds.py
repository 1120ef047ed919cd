"""How evidence and the passing of time move a chance. Times are in hours."""

from math import exp


def learned(prior: float, weight: float, hits: float, trials: float) -> float:
    """A rate after some outcomes, where the prior counts as `weight` earlier ones."""
    return (prior * weight + hits) / (weight + trials)


def given(chance: float, likelihood_ratio: float) -> float:
    """Bayes's rule. What was certain stays so."""
    if chance in (0, 1):
        return chance
    return chance * likelihood_ratio / (chance * likelihood_ratio + 1 - chance)


def still_passing(chance: float, mean_life: float, age: float) -> float:
    """The chance that something will end by itself, now that it has not for a while.

    It serves for a slowdown that may fade, and for a warning that may end in a crash.
    """
    return given(chance, exp(-max(age, 0) / mean_life))


def more_than(count: int, mean: float) -> float:
    """The chance of more than so many events that come at random."""
    term = below = exp(-mean)
    if not term:
        return float(mean > count)
    for events in range(1, min(count, int(3 * mean) + 20) + 1):
        term *= mean / events
        below += term
    return max(1 - below, 0)
