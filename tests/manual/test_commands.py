"""Every command in the manual is run, in its page's order, unless `terminal.NOT_RUN` says why not."""

import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from heeler.sim.demo import formats
from tests.manual.pages import PAGES, blocks, commands, fenced, sections
from tests.manual.terminal import NOT_RUN, Terminal
from tests.support.log_builder import TRAINING
from tests.support.needs import need, until

GUIDE = "docs/going-live.md"
DEPLOY = "docs/deploy.md"
# These speak of a service that is running already, and has had a bad night.
SERVED = [DEPLOY, *(f"docs/{name}.md" for name in ("api", "commands", "diagnosis", "on-call", "operating"))]
# Each page, or each section of the page on deploying, that has no test of its own below.
PARTS = [
    *(
        (page, "")
        for page in PAGES
        if page not in (GUIDE, DEPLOY, "docs/getting-started.md", "docs/contributing.md")
    ),
    *((DEPLOY, section) for section in sections(DEPLOY) if section != "Kafka"),
]


@pytest.fixture
def terminal():
    need(shutil.which("curl"), "needs curl: apt-get install curl")
    with Terminal() as made:
        yield made


@pytest.fixture
def on_kafka(terminal, broker, prefix):
    address = broker.url.removeprefix("kafka://")
    terminal.swaps |= {
        r"(127\.0\.0\.1|broker1):9092(,broker2:9092)?": address,
        r"heeler\.raw": f"{prefix}.raw",
    }
    terminal.configure(f'[kafka]\nprefix = "{prefix}"\npartitions = 2')


def follow(terminal, page, section="", languages=("sh", "toml")):
    """Yields each command once it has been run, with what it printed."""
    for language, text in fenced(page, section):
        if language == "sh":
            yield from ((command, terminal.type(command)) for command in commands(text))
        elif language == "toml" and language in languages:
            terminal.configure(text)


def in_force(terminal):
    """The policy that the owner last read."""
    records = (one["value"]["record"] for one in terminal.get("/v1/topics/audit?limit=1000")["records"])
    return [one["policy"] for one in records if one["type"] == "configuration"][-1]


@pytest.mark.parametrize(
    ("page", "section"), [(page, section) for page, section in PARTS if blocks(page, "sh", section)]
)
def test_a_pages_commands_work(terminal, page, section):
    if page in SERVED:
        terminal.configure('mode = "approve"\n[[collect.logs]]\npath = "kern.log"')
        terminal.type("heeler run")
        Path("running").write_text(
            formats.slurm_job(datetime.now(UTC), "5000", ["gpu012"], 1, 9, TRAINING, "vision")
        )
        terminal.type("heeler send examples/last-night/")
        terminal.type("heeler send running")
        terminal.incident()
    assert list(follow(terminal, page, section, ["sh"]))


@pytest.mark.kafka
@pytest.mark.usefixtures("on_kafka")
def test_getting_started(terminal):
    printed = list(follow(terminal, "docs/getting-started.md"))
    assert "Drain gpu007 now" in dict(printed)["heeler triage examples/last-night/"]
    assert ["fell off the bus" in text for command, text in printed if command == "heeler incidents"] == [
        True
    ] * 2


@pytest.mark.kafka
@pytest.mark.usefixtures("on_kafka")
def test_kafka(terminal):
    need(shutil.which("kcat"), "needs kcat: apt-get install kcat")
    Path("kern.log").write_text(Path("kern.log").read_text().replace("): 48,", "): 79,"))
    assert "fell off the bus" in dict(follow(terminal, DEPLOY, "Kafka", ["sh"]))["heeler incidents"]


def test_a_new_fault_gets_its_remedy(terminal):
    ((_, printed),) = follow(terminal, "docs/contributing.md")
    assert "Drain gpu1 now and reboot it" in printed


@pytest.mark.slurm
def test_going_live_on_slurm(slurm, terminal):
    terminal.environment["SLURM_CONF"] = slurm.environment["SLURM_CONF"]
    for command, _ in follow(terminal, GUIDE, "On Slurm"):
        if not command.startswith(("heeler approve", "heeler preview --mode auto")):
            assert slurm.show("gpu1", "%T") == "idle"
    until(lambda: Path("ssh.log").exists() and "gpu1 sudo reboot" in Path("ssh.log").read_text())
    assert slurm.show("gpu1", "%T %E").startswith("drained heeler:")
    until(lambda: in_force(terminal)["mode"] == "auto")


@pytest.mark.kubernetes
@pytest.mark.kafka
def test_going_live_on_kubernetes(kubernetes_cluster, terminal, on_kafka, dead_port):
    """There is no kubelet, so the test runs what the chart would have, with the settings and tokens that it made."""
    cluster, kafka = kubernetes_cluster, terminal.settings["kafka"]
    cluster.add_node("gpu1")
    terminal.environment |= cluster.helm_environment
    terminal.swaps[r"prometheus\.monitoring:9090"] = f"127.0.0.1:{dead_port}"
    Path("site.yaml").write_text(terminal.swapped(*blocks(GUIDE, "yaml")))

    def play_the_kubelet(name):
        pod = cluster.http.get(f"/apis/apps/v1/namespaces/heeler/deployments/heeler-{name}").json()["spec"][
            "template"
        ]["spec"]
        text = cluster.http.get("/api/v1/namespaces/heeler/configmaps/heeler").json()["data"][f"{name}.toml"]
        if account := pod.get("serviceAccountName"):
            text = re.sub(r'url = "https://kubernetes.*\n.*\n.*\n', cluster.access(account, "heeler"), text)
        ours = f'[kafka]\nprefix = "{kafka["prefix"]}"\npartitions = 2\n'
        Path(f"{name}.toml").write_text(text.replace("[kafka]\n", ours))
        arguments = " ".join(pod["containers"][0]["args"])
        terminal.type("heeler " + arguments.replace("/etc/heeler/", "").replace(" /spool", " spool"))

    modes = []
    for command, _ in follow(terminal, GUIDE, "On Kubernetes"):
        if command.startswith("helm"):
            play_the_kubelet("service")
            play_the_kubelet("central")
            modes.append(in_force(terminal)["mode"])
        elif command.startswith("heeler approve"):
            until(lambda: cluster.node("gpu1")["spec"].get("unschedulable"))
        elif not command.startswith("heeler preview"):
            assert not cluster.node("gpu1")["spec"].get("unschedulable")
    assert modes == ["observe", "approve", "auto"]


def test_each_excuse_is_still_needed():
    typed = [command for page in PAGES for block in blocks(page, "sh") for command in commands(block)]
    assert [pattern for pattern in NOT_RUN if not any(re.match(pattern, one) for one in typed)] == []
