"""Write this release's folder under releases/: what it stores, and its public surface. `make release` runs it.

Everything is written by the real commands, with their clocks set back two years. So the tests show at once
that what a release leaves still opens when it is old.
"""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import time_machine

from heeler import __version__
from tests.collect.rig import PAGE, serving
from tests.compat import story, surface, topics
from tests.daemons import plugins
from tests.kafka.wire import produce
from tests.service.process import Service, fresh_xid
from tests.support.needs import until
from tools import kafka

RELEASES = Path(__file__).parent / "releases"
_AGE = 730 * 86400
_ELSEWHEN = f"""
import socket, time, time_machine
time_machine.travel(time.time() - {_AGE}).start()
socket.gethostname = lambda: "example"  # a worker signs its claims with it
"""


def heeler(*arguments, status=0):
    done = subprocess.run([sys.executable, "-m", "heeler", *map(str, arguments)], check=False, timeout=300)
    assert done.returncode == status, arguments


def pack(folder, into):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(into / f"{folder}.tar.xz", "w:xz") as archive:
        archive.add(folder, filter=anonymous)


def unpack(path):
    with tarfile.open(path) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall()


def settings(into):
    """The story's, and all that `heeler init` offers with each scheduler."""
    (into / "story.toml").write_text(story.SETTINGS)
    paragraphs = files("heeler.cli").joinpath("example.toml").read_text().split("\n\n")
    for ours, other in (("slurm", "kubernetes"), ("kubernetes", "slurm")):
        text = "\n".join(one for one in paragraphs if f"[act.{other}]" not in one)
        lines = re.findall(r"^#?([^#\s].*\n)", text + "\n", re.MULTILINE)
        (into / f"{ours}.toml").write_text("".join(lines))


def data_directory(into):
    Path("heeler.toml").write_text(story.SETTINGS)
    with Service() as service:
        story.begin(service)
    pack("heeler-data", into)
    heeler("audit", "export", "--data-dir", "heeler-data", "-o", into / "audit.jsonl.gz")


def spool(into):
    """An event and a scrape that could not be delivered, and the log's cursor."""
    Path("kern.log").write_text(fresh_xid("n01"))
    shutil.copy("kern.log", into)
    page = PAGE.format(node="n02", xid=48)
    with serving(
        lambda request: (200, page) if request.command == "GET" else (503, {"error": "away"})
    ) as url:
        Path("heeler.toml").write_text(f'{story.LOG}[[collect.dcgm]]\nurl = "{url}/metrics"\n')
        heeler("collect", "--once", "--node", "n02", "--url", url, status=2)
    pack("heeler-spool", into)


def broker_topics(into):
    broker = kafka.Broker(Path.cwd(), *kafka.free_ports(1))
    broker.start()
    try:
        Path("heeler.toml").write_text(story.SETTINGS + story.on_kafka(broker, "kept"))
        with Service() as service:
            report = {"type": "checkpoint", "time": datetime.now(UTC).isoformat(), "job": "900"}
            produce(broker, "kept.raw.reports.default", json.dumps(report).encode())
            produce(broker, "kept.raw.kernel.default", fresh_xid("n02", 45).encode(), key=b"n02")
            story.begin(service)
            until(lambda: not service.metric("heeler_lag_records"))
        topics.save(broker, "kept", into / "topics.json.gz")
    finally:
        broker.kill()


def public_surface(into):
    (into / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(surface.lines())))


def main():
    kafka.fetch()
    with tempfile.TemporaryDirectory() as scratch, time_machine.travel(time.time() - _AGE):
        Path(scratch, "sitecustomize.py").write_text(_ELSEWHEN)
        os.environ["PYTHONPATH"] = os.pathsep.join([scratch, ".", str(RELEASES.parents[2])])
        os.environ["XDG_STATE_HOME"] = scratch
        socket.gethostname = lambda: "example"  # the service's token is found by it
        (made := Path(scratch, __version__)).mkdir()
        for write in (settings, data_directory, spool, broker_topics, public_surface):
            with contextlib.chdir(tempfile.mkdtemp(dir=scratch)):
                plugins.install(*plugins.STAND_IN)
                write(made)
        shutil.copytree(made, RELEASES / __version__)
    print(f"Wrote {RELEASES / __version__}")


if __name__ == "__main__":
    if (RELEASES / __version__).exists():
        sys.exit(f"{RELEASES / __version__} is there. A release's folder never changes: raise the version.")
    main()
