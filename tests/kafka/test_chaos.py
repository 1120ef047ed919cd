from pathlib import Path

import pytest

from tests.kafka.chaos import Chaos
from tools import kafka

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("kafka_is_here")]


def test_kills_a_pause_a_rebalance_and_a_broker_restart_lose_and_contradict_nothing():
    with kafka.cluster(Path.cwd(), 1) as brokers:
        figures = Chaos(brokers, incidents=200, kills=3).run()
    print(figures)
    assert (figures["incidents"], len(figures["blows"])) == (200, 4)
