import random
from collections import Counter
from math import exp

import pytest

from benchmarks import hazard as benchmark
from heeler.policies.policy import load_policy
from heeler.policies.pricing.probability import more_than, still_coming, still_passing

HAZARD = load_policy().hazard


def test_a_clean_node_has_the_base_rate_and_each_fault_adds_its_echoes():
    assert HAZARD.chance([], 24) == pytest.approx(1 - exp(-0.0028))
    assert HAZARD.excess([0, 0], 1e6) == pytest.approx(2 * (0.20 + 0.25))


def test_one_fault_yesterday_says_more_than_five_last_month():
    assert HAZARD.chance([24], 168) > HAZARD.chance([720] * 5, 168) > HAZARD.chance([], 168)


def test_quiet_time_counts_against_a_chance_but_not_against_a_certainty():
    assert [still_coming(chance, 12, 12) for chance in (0, 0.5, 1)] == pytest.approx([0, 0.269, 1], abs=1e-3)
    assert [still_passing(chance, 12, 12) for chance in (0, 0.5, 1)] == pytest.approx([0, 0.2, 1])
    assert still_passing(1, 0.1, 1e6) == 1


def test_the_tail_of_events_that_come_at_random():
    assert [more_than(0, 0), more_than(2, 2), more_than(10**9, 5), more_than(5, 1e4)] == pytest.approx(
        [0, 1 - 5 * exp(-2), 0, 1], abs=1e-9
    )


def test_the_fit_finds_the_hazard_that_made_a_fleets_faults():
    randomness, fleet = random.Random(1), []
    for _ in range(1500):
        times = [randomness.uniform(0, benchmark.END) for _ in range(4) if randomness.random() < 0.25]
        for time in times:  # which grows: an echo has echoes of its own
            times += [
                time + randomness.expovariate(1 / life) for life in (0.25, 7) if randomness.random() < 0.2
            ]
        fleet.append([(time, time) for time in sorted(times) if time < benchmark.END])
    _, fitted = benchmark.fit(fleet, (0.25, 7))
    assert [fitted.per_day * benchmark.END, fitted.soon.faults, fitted.later.faults] == pytest.approx(
        [1, 0.2, 0.2], rel=0.2
    )


def test_the_auc_counts_a_tie_as_half_a_win():
    rows = [(0.1, False, 0, 1), (0.5, False, 0, 1), (0.5, True, 1, 1)]
    assert benchmark.auc(rows, Counter([0, 1])) == 0.75
