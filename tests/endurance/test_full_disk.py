"""On a small file system of the test's own, which only root may mount."""

import os
import shutil
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from tests.conftest import QUICK
from tests.service.process import Service, fresh_xid
from tests.support.needs import until

MIB = 2**20


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", folder], check=True)


def fill(disk, but=0):
    with suppress(OSError), (disk / "filler").open("ab", 0) as file:
        while True:
            file.write(bytes(MIB))
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - but)


def serve(disk, reserve):
    Path("heeler.toml").write_text(f"{QUICK}[service]\nreserve_bytes = {reserve}\n")
    return Service("--data-dir", disk / "data")


def post(service, node):
    return service.http.post("/v1/ingest", content=fresh_xid(node, 119))


def unready(service):
    return until(lambda: service.http.get("/readyz").json().get("error"))


def named(service):
    return {finding["component"]["node"] for finding in service.topic("findings")}


def test_input_stops_short_of_the_last_room_which_is_left_for_commands(disk):
    with serve(disk, 4 * MIB) as service:
        assert post(service, "before").status_code == 202
        fill(disk, but=3 * MIB)
        refused = post(service, "during")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
        assert "is full" in refused.json()["error"]
        assert "service.reserve_bytes" in unready(service)
        assert service.http.post("/v1/pause").json()["accepted"]
        until(service.incidents)
        (disk / "filler").unlink()
        service.wait_until_ready()
        assert post(service, "after").status_code == 202
        until(lambda: named(service) == {"before", "after"})
        assert service.log.count("is full") == service.log.count("there is room") == 1


def test_a_disk_with_no_byte_left_loses_nothing_acknowledged_even_to_a_kill(disk, heeler):
    with serve(disk, 0) as service:
        fill(disk, but=200_000)
        nodes = (f"n{number}" for number in count())
        stored = set(iter(lambda: (node := next(nodes)) and post(service, node).is_success and node, False))
        assert stored
        assert "disk is full" in unready(service)
        assert service.metric("heeler_ready") == 0
        service.process.kill()
    (disk / "filler").unlink()
    with serve(disk, 0) as service:
        until(lambda: named(service) == stored)
    assert heeler("replay", disk / "data").stdout.startswith("No difference")


def test_it_goes_on_by_itself_after_the_log_and_then_the_views_have_found_no_room(disk):
    with serve(disk, 0) as service:
        assert post(service, "n1").status_code == 202
        fill(disk)
        assert "disk is full" in unready(service)  # the tick cannot be stored
        assert post(service, "n2").status_code == 503
        (disk / "filler").unlink()
        service.wait_until_ready()
        (incident,) = until(service.incidents)
        assert (incident["cause"]["component"]["node"], incident["sequence"]) == ("n1", 1)


def test_views_that_cannot_be_written_say_so_and_catch_up(disk, tmp_path):
    Path("heeler.toml").write_text(QUICK)
    with Service("--data-dir", "data"):
        pass
    shutil.move("data/views.sqlite", disk)
    Path("data/views.sqlite").symlink_to(disk / "views.sqlite")
    with Service("--data-dir", "data") as service:
        fill(disk)
        assert post(service, "n1").status_code == 202
        assert "cannot update the views: database or disk is full" in unready(service)
        assert service.http.get("/v1/incidents").status_code == 503
        (disk / "filler").unlink()
        service.wait_until_ready()
        assert len(service.incidents()) == 1


def test_a_first_start_on_a_full_disk_says_why_it_cannot(disk, heeler):
    fill(disk)
    result = heeler("run", "--data-dir", disk / "data", "--listen", "127.0.0.1:0")
    assert (result.returncode, str(disk) in result.stderr) == (2, True)
