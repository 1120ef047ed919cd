import json
from pathlib import Path

import pytest

from tests.connectors.bench import Bench
from tests.support.log_builder import facts, nodes, read


def blamed(count, script, **more):
    command = json.dumps(["sh", "-c", f'echo "$1 $2" >>pairs; {script}', "test", "{node}", "{peer}"])
    with Bench(f'[act.commands.test_pairs]\nrun = {command}\ntimeout = "2s"\n') as do:
        report = do("test_pairs", None, nodes=nodes(1, count), **more)
    assert report.result == "done"
    return [fact.component.node for output in report.outputs for fact in facts(read(output))]


@pytest.mark.parametrize(("count", "bad"), [(4, "n01"), (4, "n04"), (5, "n05"), (33, "n18")])
def test_one_bad_node_is_found_among_any_number(count, bad):
    assert blamed(count, f'case "$1 $2" in *{bad}*) exit 1;; esac') == [bad]
    assert len(Path("pairs").read_text().splitlines()) == count // 2 + 2


def test_a_test_that_hangs_has_failed():
    assert blamed(4, 'case "$1 $2" in *n02*) sleep 60;; esac') == ["n02"]


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "false",
        'test "$1 $2" != "n01 n02"',
        'case "$1 $2" in *n02*) exit 255;; esac',
        'case "$1 $2" in *n02*) echo "srun: error: Unable to allocate resources" >&2; exit 1;; esac',
    ],
)
def test_no_node_is_blamed_unless_it_fails_twice_where_others_pass(script):
    assert blamed(6, script) == []


def test_nothing_runs_once_heeler_may_not_act():
    assert (blamed(4, "false", may=lambda: False), Path("pairs").exists()) == ([], False)
