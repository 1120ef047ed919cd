"""A costly plan, answered through Slack's SDK against the stand-in. A site's own connector notes each step."""

import json
from datetime import UTC, datetime

import pytest

from heeler.sim.demo import formats
from tests.daemons.plugins import effects
from tests.plans.site import acting
from tests.slack.workspace import ADA, EVE, SECRETS, controls, form, press, signed, words, workspace
from tests.support.needs import until

pytestmark = [pytest.mark.slack, pytest.mark.usefixtures("stand_in")]

SETTINGS = """[faults.row_remap_failure]
remedy = "diagnose"
[act.connectors.stand]
kinds = ["contain", "free_spare", "move_job", "diagnose", "validate", "keep_spare", "mark", "release"]
"""


def steps():
    return [effect.split()[0] for effect in effects()]


def tell(site, text):
    assert site.service.http.post("/v1/ingest", content=text).status_code == 202


def fall_ill(site):
    """A failed row remap under 1,024 GPUs that still run: to stop them costs more than the default threshold."""
    nodes = [f"gpu{number}" for number in range(1, 129)]
    tell(site, formats.slurm_job(datetime.now(UTC), "4711", nodes, 5, 200, ""))
    site.has_heard_of("4711")
    site.logs_xid("gpu1", 64)
    return site.incident(action_state="awaiting_approval")


@pytest.mark.parametrize("transport", ["socket", "http"])
def test_it_waits_and_runs_once_and_a_forged_stale_or_repeated_click_does_nothing(transport):
    with workspace(transport) as slack, acting(SETTINGS + slack.settings()) as site:

        def told(click):
            before = len(slack.whispers)
            slack.click(click)
            return until(lambda: slack.whispers[before:])[0][1]

        first = fall_ill(site)
        assert first["approval"]["about"] == "cost"
        stale = slack.shows("Waiting costs")
        tell(site, formats.slurm_node("gpu200", "IDLE", "spare"))
        message = slack.shows("gpu200 in its place")

        assert "slack.approvers" in told(press(message, user=EVE))
        assert "slack.team" in told(press(message, team="T0GUEST"))
        assert f"That was revision {first['revision']}" in told(press(stale))
        if forged := transport == "http":
            body = form(press(message))
            assert slack.request(body, signed(body, secret="another")).status_code == 401
            assert slack.request(body, signed(body, age=600)).status_code == 401
        until(lambda: len(site.outcomes("reply")) == 3 + 2 * forged)
        site.incident(action_state="awaiting_approval")
        assert steps() == []

        click = press(message)
        assert told(click).startswith("Approved: ")
        told(click)
        told(press(message, "reject"))
        site.incident(status="resolved")
        told(click)
        final = slack.shows("Resolved.")
        heard = [one for one in site.audited("in") if one["type"] == "answer"]
        replies = [one for one in site.audited("out") if one["type"] == "reply"]
        trail = json.dumps(site.service.topic("audit")) + site.service.log

    assert [one for one in steps() if one in ("contain", "move_job", "diagnose", "release")] == [
        "contain",
        "move_job",
        "diagnose",
        "release",
    ]
    assert (len(heard), len(replies)) == (7 + 2 * forged,) * 2
    assert [one["by"] for one in replies if one["accepted"]] == [f"ada ({ADA})"]
    assert (len(slack.messages), controls(final), f"Approved by ada ({ADA})" in words(final)) == (1, {}, True)
    assert "which cleared the fault" in words(final)
    assert [secret for secret in SECRETS.values() if secret in trail] == []


def test_it_is_approved_by_command_while_slack_is_down_and_the_message_catches_up(heeler):
    with workspace("socket") as slack, acting(SETTINGS + slack.settings()) as site:
        incident = fall_ill(site)
        slack.shows("Waiting costs")
        slack.down = True
        assert heeler("approve", incident["id"], "--url", site.service.url).returncode == 0
        site.incident(status="resolved")
        slack.down = False
        assert controls(slack.shows("Resolved.")) == {}
    assert (steps().count("diagnose"), len(slack.messages)) == (1, 1)
