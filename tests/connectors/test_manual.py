"""The examples in the connectors' pages work as they are written."""

import hmac
import time
import tomllib
from pathlib import Path

import pytest

from heeler.cli.settings import Site
from tests.collect.rig import serving
from tests.connectors.bench import SECRET
from tests.manual.pages import blocks

RECEIVER, CONNECTOR = blocks("docs/api.md", "python")[1:]


@pytest.mark.parametrize(
    "example", [*blocks("docs/going-live.md", "toml", "Connectors"), *blocks("docs/api.md", "toml")]
)
def test_the_connectors_settings_are_valid(example):
    assert Site.model_validate(tomllib.loads(example)).act != Site().act


def test_slacks_settings_are_valid_either_way():
    socket, listener = blocks("docs/deploy.md", "toml", "Slack")
    (paging,) = blocks("docs/deploy.md", "toml", "Paging")
    assert Site.model_validate(tomllib.loads(socket + paging)).slack.app_token
    assert Site.model_validate(tomllib.loads(socket.replace("app_token", "#") + listener)).slack.listener


def test_the_receiver_takes_what_heeler_signs_and_nothing_else(bench):
    exec(RECEIVER, names := {})
    heard, check, key = [], names["is_from_heeler"], SECRET.encode()
    with serving(lambda request: heard.append(request) or (200, "")) as url:
        bench(f'[act.webhook]\nurl = "{url}"\nsecret.env = "SECRET"')("ticket")
    headers, body, stamp = heard[0].headers, heard[0].body, f"{time.time() - 400:.0f}"
    mac = hmac.new(key, f"{stamp}.".encode() + body, "sha256").hexdigest()
    assert check(headers, body, key)
    assert not check(headers, body + b" ", key)
    assert not check({"Heeler-Timestamp": stamp, "Heeler-Signature": f"v1={mac}"}, body, key)


def test_the_connector_is_loaded_and_given_its_own_nodes(bench, install):
    install("pdu = site_pdu:Pdu", CONNECTOR)
    do = bench('[act.connectors.pdu]\noutlets.gpu1 = 4\n[act.commands]\nreboot.run = ["touch", "{node}"]')
    assert do("reboot").detail.startswith("its outlet was cycled")
    assert (do("reboot", "gpu2").result, Path("gpu1").exists(), Path("gpu2").exists()) == (
        "done",
        False,
        True,
    )
