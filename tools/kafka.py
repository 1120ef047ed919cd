"""Real Apache Kafka brokers on loopback, empty each time. Run this file for one on port 9092."""

import atexit
import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

VERSION = os.environ.get("KAFKA_VERSION", "4.0.2")
JARS = Path(__file__).parent.parent / ".tools" / f"kafka-{VERSION}"
NEEDS = "needs Java 17 and Maven: apt-get install openjdk-17-jre-headless maven"


def fetch() -> None:
    if JARS.exists():
        return
    if not shutil.which("java") or not shutil.which("mvn"):
        sys.exit(f"Kafka {NEEDS}")
    partial = JARS.with_name(f"{JARS.name}.partial")
    options = [f"-Dkafka.version={VERSION}", f"-DoutputDirectory={partial.absolute()}"]
    pom = Path(__file__).with_name("pom.xml")
    subprocess.run(["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", *options], check=True)
    partial.rename(JARS)


def free_ports(count: int) -> list[int]:
    """For servers that set SO_REUSEADDR. Linux gives them to no one else while this process runs."""
    holders = [socket.socket() for _ in range(count)]
    for holder in holders:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
    ports = [holder.getsockname()[1] for holder in holders]
    for holder in holders:
        if sys.platform == "linux":
            atexit.register(holder.close)
        else:
            holder.close()
    return ports


class Quorum(NamedTuple):
    """A cluster's id, and the port of each of its controllers."""

    id: str
    ports: list[int]


def quorum(size: int) -> Quorum:
    return Quorum(base64.b64encode(uuid.uuid4().bytes, b"AB").decode().rstrip("="), free_ports(size))


class Broker:
    """`listeners` maps further security protocols to their ports. `scram` has `--add-scram` arguments."""

    def __init__(
        self,
        home: Path,
        port: int,
        listeners: Mapping[str, int] | None = None,
        settings: Mapping[str, object] | None = None,
        scram: Sequence[str] = (),
        member_of: Quorum | None = None,
        id: int = 1,
    ) -> None:
        self.port, self.id = port, id
        self.url = f"kafka://127.0.0.1:{port}"
        self._file = home / "server.properties"
        cluster, controllers = member_of or quorum(1)
        voters = (f"{n}@127.0.0.1:{port}" for n, port in enumerate(controllers, 1))
        ports = {"PLAINTEXT": port, **(listeners or {})}
        advertised = ",".join(f"{protocol}://127.0.0.1:{number}" for protocol, number in ports.items())
        properties = {
            "process.roles": "broker,controller",
            "node.id": id,
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{advertised},CONTROLLER://127.0.0.1:{controllers[id - 1]}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{p}:{p}" for p in ports)]
            ),
            "log.dirs": home / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": len(controllers),
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **(settings or {}),
        }
        self._file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        format = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", str(self._file)]
        subprocess.run(
            _java(*format, *(f"--add-scram={user}" for user in scram)), check=True, capture_output=True
        )

    def start(self) -> None:
        self.process = subprocess.Popen(_java("kafka.Kafka", self._file))
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.1)
        self.kill()
        raise RuntimeError("the broker did not start")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def cluster(home: Path, size: int) -> Iterator[list[Broker]]:
    """Each broker is also a controller."""
    voters, brokers = quorum(size), []
    for id, port in enumerate(free_ports(size), 1):
        (folder := home / f"broker{id}").mkdir()
        brokers.append(Broker(folder, port, member_of=voters, id=id))
    with ExitStack() as stack:
        with ThreadPoolExecutor(size) as pool:  # none listens until most of them run
            started = [pool.submit(broker.start) for broker in brokers]
        for broker in brokers:
            stack.callback(broker.kill)
        for one in started:
            one.result()
        yield brokers


def _java(*arguments: str | Path) -> list[str | Path]:
    # A small, short-lived broker does better without the optimising compiler and the parallel collector.
    small = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    return ["java", *small, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", f"{JARS}/*", *arguments]


def main() -> None:
    fetch()
    if sys.argv[1:] == ["--fetch"]:
        return
    try:
        socket.create_server(("127.0.0.1", 9092)).close()
    except OSError as error:
        sys.exit(f"cannot listen on 127.0.0.1:9092: {os.strerror(error.errno or 0)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as home, suppress(KeyboardInterrupt):
        broker = Broker(Path(home), 9092)
        try:
            broker.start()
            print(f"Kafka {VERSION} is at {broker.url}. Ctrl-C stops it and deletes its data.", flush=True)
            broker.process.wait()
        finally:
            broker.kill()


if __name__ == "__main__":
    main()
