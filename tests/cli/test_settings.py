import json
from pathlib import Path

import pytest

from heeler.cli import settings
from heeler.errors import HeelerError
from tests.support.log_builder import LogBuilder


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[prices]\ngpu_hours = 3", "prices.gpu_hours: no such key"),
        ("colour = 1", "colour: no such key"),
        ("[prices]\ngpu_hour = -1", "prices.gpu_hour: Input should be greater than or equal to 0, not -1"),
        ("[prices]\ngpu_hour = nan", "prices.gpu_hour: "),
        ("prices = 3", "prices: "),
        ('mode = "yolo"', "mode: Input should be 'observe', 'approve' or 'auto', not 'yolo'"),
        ("[correlation]\nsettle = 5", 'correlation.settle: 5 is not a duration such as "90s"'),
        ('[correlation]\nreview = "0s"', "correlation.review: must be longer than zero"),
        ('timezone = "Mars/Olympus"', "timezone: 'Mars/Olympus' is not a time zone"),
        ('cluster = "a/b"', "cluster: "),
        ('[kafka]\nbroker = "localhost:9092"', "kafka.broker: the broker must be given as kafka://HOST:PORT"),
        ('[kafka]\nsasl = "PLAIN"\nusername = "u"', "in the clear"),
        ('[kafka]\nca_file = "ca.pem"', "need tls = true"),
        ('[kafka]\npassword = "p"', "kafka.password: no such key"),
        ("version = 2", "version: "),
        ("[limits]\nline_bytes = 0", "limits.line_bytes: "),
        ("[faults.new]\nxid = [1]", "faults.new.title: missing"),
        ('[faults.page_fault]\nmatch = "("', "faults.page_fault.match: "),
        (
            '[faults.gpu_off_bus]\nremedy = "watch"',
            "faults.gpu_off_bus: a fault whose effect is dead needs a remedy",
        ),
        ('[faults.gpu_off_bus]\nfollows.node = ["ghost"]', "faults.gpu_off_bus.follows: 'ghost' is neither"),
        ('[faults.gpu_off_bus]\nfollows.node = ["nvlink_error"]', ".follows: goes round in a circle"),
        ("[prices", "is not valid TOML"),
    ],
)
def test_a_mistake_names_its_key(text, message):
    Path("heeler.toml").write_text(text)
    with pytest.raises(HeelerError, match=r"^heeler\.toml") as raised:
        settings.load(None)
    assert message in str(raised.value)


def test_a_file_that_was_asked_for_must_be_there(heeler):
    result = heeler("triage", "-", "--config", "gone.toml", input="")
    assert (result.returncode, result.stderr) == (
        2,
        "heeler: cannot read gone.toml: No such file or directory\n",
    )


def test_settings_reach_the_decision(heeler, tmp_path):
    Path("heeler.toml").write_text(
        'cluster = "east"\n[prices]\ngpu_hour = 6\n[faults.gpu_off_bus]\nremedy = "repair"\n', "utf-8-sig"
    )
    folder = LogBuilder().nodes(["n1"]).xid("n1", 79).write(tmp_path / "night")
    (incident,) = json.loads(heeler("triage", folder, "--json").stdout)["incidents"]
    assert (incident["cluster"], incident["decision"]["options"][0]["cfo_usd"]) == ("east", 8 * 6 * 189)
