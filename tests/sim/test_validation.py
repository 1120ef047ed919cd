"""The simulator against published figures. benchmarks/simulator.py does the same on more seeds."""

from statistics import fmean

import pytest

from benchmarks import simulator


@pytest.mark.parametrize(("nodes", "days"), [(128, 60), (256, 60), (2048, 20)])
def test_effective_training_time_is_within_5_percent_of_the_formula(nodes, days):
    simulated = fmean(simulator.effective_time(nodes, days, seed) for seed in (1, 2))
    assert simulated == pytest.approx(simulator.formula(nodes), rel=0.05)


def test_llama_3s_rates_give_about_its_419_interruptions():
    assert fmean(map(simulator.llama_interruptions, (1, 2, 3))) == pytest.approx(419, rel=0.1)


def test_the_stubborn_world_has_infinitehbds_outages_relapses_and_bursts():
    figures = simulator.outage_figures([simulator.stubborn_outages(seed) for seed in range(1, 5)])
    assert figures == pytest.approx(simulator.INFINITEHBD, rel=0.3)
