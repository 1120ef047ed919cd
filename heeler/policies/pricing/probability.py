"""How evidence and the passing of time move a chance. Times are in hours."""

from functools import lru_cache
from math import exp


def learned(prior: float, weight: float, hits: float, trials: float) -> float:
    """A rate after some outcomes, where the prior counts as `weight` earlier ones."""
    return (prior * weight + hits) / (weight + trials)


def given(chance: float, likelihood_ratio: float) -> float:
    """The chance after some evidence, by Bayes's rule. What was certain stays so."""
    if chance in (0, 1):
        return chance
    return chance * likelihood_ratio / (chance * likelihood_ratio + 1 - chance)


def still_passing(chance: float, mean_life: float, age: float) -> float:
    """The chance that a slowdown will end by itself, now that it has not for a while.

    Their lives have a long tail (Lomax, of shape 2): one that does pass has `mean_life + age` left.
    """
    return given(chance, (1 + max(age, 0) / mean_life) ** -2)


def still_coming(chance: float, mean_wait: float, age: float) -> float:
    """The chance that a warning will end in a crash, now that it has not for a while."""
    return given(chance, exp(-max(age, 0) / mean_wait))


@lru_cache(maxsize=256)  # each option of each plan asks, of the same few spares
def more_than(count: int, mean: float) -> float:
    """The chance of more than so many events that come at random."""
    term = below = exp(-mean)
    if count < 0 or not term:
        return float(mean > count)
    for events in range(1, min(count, int(3 * mean) + 20) + 1):
        term *= mean / events
        below += term
    return max(1 - below, 0)
