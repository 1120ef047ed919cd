"""A site's own connector, found as an installed package's would be."""

from pathlib import Path

import pytest

from heeler.errors import HeelerError
from tests.connectors.bench import built

SOURCE = """
import os
from heeler.connectors.connector import HeelerError, Report

class Site:
    def __init__(self, options):
        self.kinds, self.way = frozenset(options["kinds"]), options.get("way")

    async def perform(self, task, may_act):
        if self.way == "refuse":
            raise HeelerError("the queue is full")
        if not await may_act():
            return Report("blocked")
        if self.way == "crash":
            raise KeyError(os.environ["SECRET"])
        if self.way == "exit":
            raise SystemExit(1)
        return Report(self.way or "done", f"site did {task.kind}\\non {task.node}")

    async def check(self):
        raise KeyError(os.environ["SECRET"])

    async def close(self):
        pass
"""
COMMAND = '[act.commands]\nreset_gpu.run = ["touch", "reset"]\n'


@pytest.fixture(autouse=True)
def _installed(install):
    install("site = site_hands:Site", SOURCE)


def site(way="", kinds='"reset_gpu", "ticket"'):
    return f'{COMMAND}[act.connectors.site]\nkinds = [{kinds}]\nway = "{way}"'


def test_it_comes_before_heelers_own_unless_it_declines_or_is_not_configured(bench):
    assert bench(site())("reset_gpu")[:2] == ("done", "site did reset_gpu on gpu1")
    assert (bench(COMMAND)("ticket").result, Path("reset").exists()) == ("unsupported", False)
    assert (bench(site("unsupported"))("reset_gpu").result, Path("reset").exists()) == ("done", True)


@pytest.mark.parametrize("way", ["crash", "exit", "no such result"])
def test_its_bug_is_contained_and_a_reset_that_may_have_begun_is_not_repeated(bench, way):
    do = bench(site(way))
    assert [do(kind).result for kind in ("ticket", "reset_gpu")] == ["error", "unknown"]
    assert (do("ticket", unsettled=True).result, Path("reset").exists()) == ("blocked", False)
    assert do.check()["site"] == (False, "site raised KeyError, which is a bug in it: the log has the place")


def test_its_own_error_is_passed_on(bench):
    assert bench(site("refuse"))("reset_gpu")[:2] == ("error", "the queue is full")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("[act.connectors.other]", "act.connectors.other: no installed package"),
        ("[act.connectors.site]", "act.connectors.site raised KeyError"),
        (site(kinds='"tickets"'), "no such kind of task as 'tickets'"),
    ],
)
def test_one_that_cannot_be_loaded_is_named(settings, problem):
    with pytest.raises(HeelerError, match=problem):
        built(settings)
