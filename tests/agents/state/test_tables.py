"""What is kept up to date piecemeal must be what would be made afresh."""

from datetime import timedelta
from random import Random

import pytest

from heeler.agents.state.rows import Stamp
from heeler.agents.state.table import Index, Table
from heeler.events.hardware import Gpu, Gpus
from heeler.topology.identity import Identities
from heeler.topology.nodes import MachineIndex
from tests.support.log_builder import T0


@pytest.mark.parametrize("seed", range(5))
def test_an_index_groups_the_rows_of_its_table_however_they_came_and_went(seed):
    chance, table = Random(seed), Table(Stamp)
    table["first"] = Stamp(time=T0)
    index = Index(table, lambda row: row.time.second % 3)
    for number in range(200):
        key, row = chance.choice("abcdefgh"), Stamp(time=T0 + timedelta(seconds=number))
        match chance.choice(["set", "load", "drop"]):
            case "set":
                table[key] = row
            case "load":
                table.load(key, row.model_dump_json())
            case "drop":
                table.pop(key, None)
        for group in range(3):
            assert index[group] == [row for row in table.values() if row.time.second % 3 == group]


def test_a_gpu_is_where_it_was_last_seen_of_the_sightings_that_are_left():
    identities, gpu = Identities(MachineIndex()), Gpu(index=0, uuid="GPU-1", serial="165")
    early, late = (
        (Gpus(node=node, source="dcgm", gpus=(gpu,)), T0 + timedelta(days=day))
        for day, node in enumerate(("n01", "n02"))
    )
    identities.learn(*late)
    identities.learn(*early)
    assert identities.whereabouts("GPU-1") == identities.whereabouts("165") == (late[1], "n02", gpu)
    identities.forget(*late)
    assert identities.whereabouts("GPU-1") == (early[1], "n01", gpu)
    identities.forget(*early)
    assert identities.whereabouts("GPU-1") is None
