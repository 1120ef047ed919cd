import asyncio
import os
import resource
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from heeler.errors import HeelerError
from heeler.sources.collectors.forwarder import Forwarder, Refused
from heeler.sources.collectors.spool import Spool
from tests.support.log_builder import cascade


def opened(most=3500):
    return closing(Spool(Path("spool"), most))


def add(spool, name, events, cursor=None):
    spool.add("target", [name.encode() + os.urandom(1000)], cursor, events)


def names(spool):
    return "".join(parcel.body[:1].decode() for parcel in spool.due(2**30))


def test_a_full_spool_drops_the_oldest_telemetry_and_never_an_event():
    with opened() as spool:
        for name in "AbcdE":
            add(spool, name, events=name.isupper())
        assert (names(spool), spool.dropped) == ("AEd", 2)
        add(spool, "F", events=True, cursor="after F")
    with opened() as spool:
        add(spool, "g", events=False)
        with pytest.raises(HeelerError, match="full of events"):
            add(spool, "H", events=True, cursor="after H")
        assert (names(spool), spool.dropped, spool.cursor("target")) == ("AEF", 1, "after F")


def test_a_write_that_fails_moves_no_cursor_and_drops_nothing():
    with opened() as spool:
        for name in "abc":
            add(spool, name, events=False, cursor=name)
        with closing(sqlite3.connect("spool/spool.sqlite")) as other:
            other.execute(
                "CREATE TRIGGER full BEFORE INSERT ON cursors BEGIN SELECT RAISE(ABORT, 'no room'); END"
            )
        with pytest.raises(HeelerError, match="no room"):
            add(spool, "D", events=True, cursor="D")
        assert (names(spool), spool.dropped, spool.cursor("target")) == ("abc", 0, "c")


def test_a_spool_that_is_in_use_later_or_damaged_is_refused_and_left_alone():
    with opened(), pytest.raises(HeelerError, match="another collector"):
        opened()
    with closing(sqlite3.connect("spool/spool.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(HeelerError, match="format 2, from a later release"):
        opened()
    Path("spool/spool.sqlite").write_text("not a database" * 99)
    with pytest.raises(HeelerError, match="cannot open the spool in spool"):
        opened()


def test_a_parcel_that_is_refused_or_damaged_is_kept_and_holds_up_no_other():
    good, taken = cascade().delivery(700), []

    class Outlet:
        async def deliver(self, delivery):
            if any(signal.origin == "too new" for signal in delivery.signals):
                raise Refused("no")
            taken.extend(delivery.signals)

    bad = good.model_copy(update={"signals": (good.signals[0].model_copy(update={"origin": "too new"}),)})
    bodies = [b"{", bad.model_dump_json().encode(), good.model_dump_json().encode()]
    with opened(2**20) as spool:
        spool.add("target", bodies, None, events=True)
        asyncio.run(Forwarder(spool, Outlet(), 2**22).drain())
        assert (tuple(taken), [parcel.body for parcel in spool.due(2**22)]) == (
            good.signals,
            bodies[:2],
        )


@contextmanager
def a_full_disk():
    """No file of the spool can grow."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("spool/spool.sqlite").stat().st_size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_on_a_full_disk_telemetry_gives_way_and_what_was_acknowledged_is_kept():
    def add(name, events):
        spool.add("target", [name.encode() + os.urandom(1_000_000)], name, events)

    with opened(2**30) as spool, a_full_disk():
        for name in "aBcdeFGH":
            add(name, events=name.isupper())
        assert (names(spool), spool.dropped, spool.full) == ("BFGH", 4, "the disk of spool is full")
        add("i", events=False)
        with pytest.raises(HeelerError, match="these must wait"):
            add("J", events=True)
        assert (spool.dropped, spool.cursor("target")) == (5, "i")
    with a_full_disk(), opened(2**30) as spool:
        assert names(spool) == "BFGH"
        spool.remove([parcel.id for parcel in spool.due(2**30)])
        add("J", events=True)
        assert (names(spool), spool.cursor("target")) == ("J", "J")
