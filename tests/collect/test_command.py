"""`heeler collect` as its user runs it, against the real service."""

import json
import re
import sys
from pathlib import Path

import pytest

from heeler.cli import settings
from heeler.errors import HeelerError
from tests.collect.rig import PAGE, append, running, serving
from tests.manual.pages import blocks
from tests.service.process import Service, fresh_xid
from tests.support.needs import until

LOG = '[[collect.logs]]\npath = "kern.log"\nevery = "0.1s"\n'


def collecting(*arguments):
    return running(sys.executable, "-m", "heeler", "collect", *arguments, log="collect.log")


def counts(service):
    return {finding["component"]["node"]: finding["count"] for finding in service.topic("findings")}


def test_a_dead_target_delays_no_other_and_sigterm_is_a_clean_stop(runtime, silent_port, dead_port):
    Path("kern.log").touch()
    with Service() as service, serving(lambda _: (200, PAGE.format(node="pod", xid=48))) as exporter:
        urls = {
            "hung": f"http://127.0.0.1:{silent_port}",
            "off": f"http://127.0.0.1:{dead_port}",
            "gpu2": exporter,
        }
        for node, url in urls.items():
            append("heeler.toml", f'[[collect.dcgm]]\nnodes = "{node}"\nurl = "{url}"\ntimeout = "1h"\n')
        append("heeler.toml", LOG)
        with collecting(*(["--url", service.url] if runtime == "embedded" else [])) as collector:
            append("kern.log", fresh_xid("gpu1") * 3)
            until(lambda: counts(service) == {"gpu1": 3, "gpu2": 1})
            collector.terminate()
            assert collector.wait(60) == 0
    log = Path("collect.log").read_text()
    assert (log.count("dcgm off: cannot reach"), "Traceback" in log, "bug" in log) == (1, False, False)


def test_what_is_read_while_the_service_is_away_survives_kill_9_and_arrives_once(heeler, dead_port):
    Path("heeler.toml").write_text(f'[correlation]\nsettle = "1s"\n{LOG}')
    append("kern.log", fresh_xid("gpu1") * 2)
    with collecting("--url", f"127.0.0.1:{dead_port}"):
        until(lambda: "cannot reach it" in Path("collect.log").read_text())
    Path("kern.log").write_text(fresh_xid("gpu2"))
    with Service() as service:
        assert [heeler("collect", "--once", "--url", service.url).returncode for _ in range(2)] == [0, 0]
        service.settled()
        assert counts(service) == {"gpu1": 2, "gpu2": 1}
        assert all(finding["live"] for finding in service.topic("findings"))


def test_delivery_is_tried_until_it_is_acknowledged():
    answers, bodies = [503, 200, 202], []

    def service(request):
        bodies.append(json.loads(request.body)["signals"])
        return answers.pop(0), ""

    Path("heeler.toml").write_text(LOG)
    append("kern.log", fresh_xid("gpu1"))
    with serving(service) as url, collecting("--url", url):
        until(lambda: "working again" in Path("collect.log").read_text())
    assert bodies == bodies[:1] * 3


def test_once_names_what_failed(heeler, dead_port):
    with serving(lambda _: (200, "<html>Welcome</html>")) as url:
        Path("heeler.toml").write_text(f'{LOG}[[collect.dcgm]]\nurl = "{url}"\n')
        result = heeler("collect", "--once", "--node", "gpu1", "--url", f"127.0.0.1:{dead_port}")
    assert result.returncode == 2
    assert "gave nothing usable" in result.stderr
    assert "these failed: dcgm gpu1, log " in result.stderr


@pytest.mark.kafka
def test_it_waits_for_the_service_to_create_the_topics(heeler, prefix):
    append("heeler.toml", LOG)
    append("kern.log", fresh_xid("gpu1"))
    assert f"there is no topic {prefix}.signals yet" in heeler("collect", "--once").stderr


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('url = "https://admin:hunter2@bmc.invalid"', "may not hold a user or a password"),
        ('url = "hunter2"', "must be a URL"),
        ('url = "https://bmc.invalid"\ntoken = "hunter2"', "token: say where it is"),
        ('url = "http://bmc.invalid"\ntoken = { env = "T" }', "sent in the clear"),
        ('url = "https://bmc.invalid"\nnodes = "gpu[1-2]"', "must hold {node}"),
        ('url = "https://{node}.invalid"\nnodes = "a/b"', "must be a host list"),
        ('url = "https://bmc.invalid"\nevery = 5', "every: 5 is not a duration"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_repeated(table, message):
    Path("heeler.toml").write_text(f"[[collect.dcgm]]\n{table}")
    with pytest.raises(HeelerError, match=re.escape(message)) as raised:
        settings.load(None)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is nothing to collect"),
        (LOG * 2, "is named 2 times"),
        ('[[collect.dcgm]]\nurl = "{url}"\ntoken = {{ file = "none" }}', "cannot read the secret in none"),
        ('[[collect.dcgm]]\nurl = "{url}"\nca_file = "none"', "cannot use the ca_file none"),
    ],
)
def test_what_cannot_work_stops_it_at_the_start(heeler, dead_port, text, message):
    url = f"http://127.0.0.1:{dead_port}"
    Path("heeler.toml").write_text(text.format(url=url))
    result = heeler("collect", "--url", url)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_the_manuals_settings_are_valid():
    for example in blocks("docs/deploy.md", "toml", "Collectors"):
        Path("heeler.toml").write_text(example)
        assert settings.load(None).site.collect.model_fields_set
