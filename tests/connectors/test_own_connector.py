"""A site's own connector, found as an installed package's would be."""

from pathlib import Path

import pytest

from heeler.errors import HeelerError
from tests.connectors.bench import built

pytestmark = pytest.mark.usefixtures("stand_in")

COMMAND = '[act.commands]\nreset_gpu.run = ["touch", "reset"]\n'


def site(way="", kinds='"reset_gpu", "ticket"'):
    return f'{COMMAND}[act.connectors.stand]\nkinds = [{kinds}]\nway = "{way}"'


def test_it_comes_before_heelers_own_unless_it_declines_or_is_not_configured(bench):
    assert bench(site())("reset_gpu")[:2] == ("done", "it did reset_gpu on gpu1")
    assert (bench(COMMAND)("ticket").result, Path("reset").exists()) == ("unsupported", False)
    assert (bench(site("unsupported"))("reset_gpu").result, Path("reset").exists()) == ("done", True)


@pytest.mark.parametrize("way", ["crash", "exit", "no such result"])
def test_its_bug_is_contained_and_a_reset_that_may_have_begun_is_not_repeated(bench, way):
    do = bench(site(way))
    assert [do(kind).result for kind in ("ticket", "reset_gpu")] == ["error", "unknown"]
    assert (do("ticket", unsettled=True).result, Path("reset").exists()) == ("blocked", False)
    assert do.check()["stand"] == (
        False,
        "stand raised KeyError, which is a bug in it: the log has the place",
    )


def test_its_own_error_is_passed_on(bench):
    assert bench(site("refuse"))("reset_gpu")[:2] == ("error", "the queue is full")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("[act.connectors.other]", "act.connectors.other: no installed package"),
        ("[act.connectors.stand]", "act.connectors.stand raised KeyError"),
        (site(kinds='"tickets"'), "no such kind of task as 'tickets'"),
    ],
)
def test_one_that_cannot_be_loaded_is_named(settings, problem):
    with pytest.raises(HeelerError, match=problem):
        built(settings)
