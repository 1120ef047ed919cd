"""Answers, over Socket Mode and over signed HTTP."""

import shutil
import socket
import ssl
from pathlib import Path

import pytest

from heeler.connectors.slack import clicks
from heeler.events.incidents import Silenced
from tests.collect.rig import certificate
from tests.slack.workspace import ADA, EVE, form, press, refusal, signed
from tests.support.fake_notifier_port import FakeNotifierPort, asking, incident
from tests.support.log_builder import at
from tests.support.needs import need, until

pytestmark = pytest.mark.slack
either_way = pytest.mark.parametrize("slack", ["socket", "http"], indirect=True)
over_http = pytest.mark.parametrize("slack", ["http"], indirect=True)


@pytest.fixture
def desk(running):
    with running(FakeNotifierPort(asking(revision=3))) as desk:
        yield desk


@pytest.fixture
def message(slack, desk):
    return slack.shows("inc-1")


@either_way
def test_each_control_answers_for_the_revision_shown_and_the_reply_goes_to_the_clicker(slack, desk, message):
    for action in ("approve", "choose", "reject"):
        slack.click(press(message, action))
    until(lambda: len(slack.whispers) == 3)
    other = asking().decision.options[1]
    assert [(one.approve, one.when, one.remedy) for one in desk.answers] == [
        (True, None, None),
        (True, other.when, other.remedy),
        (False, None, None),
    ]
    assert {(one.incident, one.revision, one.by, one.via, one.refusal) for one in desk.answers} == {
        ("inc-1", 3, f"ada ({ADA})", "slack", None)
    }
    assert len({one.id for one in desk.answers}) == 3
    assert set(slack.whispers) == {(ADA, "The owner's &lt;reply&gt;.")}


@either_way
def test_a_second_click_is_a_repeat_unless_the_question_has_been_put_again(slack, desk, message):
    first = press(message)
    desk.show(asking(revision=3, asked=600, action_detail="It now costs more."))
    for payload in (first, first, press(message), press(slack.shows("It now costs more."))):
        slack.click(payload)
    until(lambda: len(desk.answers) == 4)
    assert [one.id == desk.answers[0].id for one in desk.answers] == [True, True, True, False]


@either_way
def test_a_click_is_acknowledged_before_the_owner_replies(slack, desk, message):
    desk.replies.clear()
    slack.click(press(message))
    assert not slack.whispers
    desk.replies.set()
    until(lambda: slack.whispers)


@either_way
@pytest.mark.parametrize(
    ("who", "told"), [({"user": EVE}, "slack.approvers"), ({"team": "T0GUEST"}, "slack.team")]
)
def test_someone_who_is_not_listed_is_refused_told_and_audited(slack, desk, message, who, told):
    slack.click(press(message, **who))
    ((user, text),) = until(lambda: slack.whispers)
    (answer,) = desk.answers
    assert (user, answer.incident, answer.refusal) == (who.get("user", ADA), "inc-1", text)
    assert told in text


def test_a_click_that_reaches_another_clusters_service_is_refused(slack, desk, message):
    desk.cluster = "west"
    slack.click(press(message))
    assert "its own Slack app" in until(lambda: desk.answers)[0].refusal


@either_way
def test_what_is_not_a_click_on_heelers_controls_is_audited_and_answers_nothing(slack, desk, message):
    good = press(message, "choose")
    odd = [{"block_id": "v1 default inc-1 three x"}, {"selected_option": None}, {"action_id": "delete"}]
    payloads = [{}, good | {"actions": []}, *(good | {"actions": [good["actions"][0] | one]} for one in odd)]
    for payload in payloads:
        slack.click(payload)
    until(lambda: len(desk.answers) == len(payloads))
    assert {(one.incident, one.approve, bool(one.refusal)) for one in desk.answers} == {
        ("unknown", False, True)
    }


def test_the_clicker_is_told_when_an_answer_may_not_have_been_stored(slack, desk, message):
    desk.failing = {"answer"}
    slack.mishaps["chat.postEphemeral"].append(refusal("ratelimited", 429, **{"Retry-After": "0"}))
    slack.click(press(message))
    assert "Click again" in until(lambda: slack.whispers)[0][1]


@over_http
def test_a_forged_or_stale_request_is_audited_with_nothing_that_it_says(slack, desk, message):
    body = form(press(message))
    requests = [
        (body, {}),
        (body, signed(body, secret="another")),
        (body, signed(body, age=400)),
        (body, signed(body, age=-400)),
        (body.replace(b"inc-1", b"inc-2"), signed(body)),
        (body, signed(body) | {"X-Slack-Request-Timestamp": "soon"}),
        (b"\xff", signed(b"\xff")),
    ]
    assert [slack.request(*request).status_code for request in requests] == [401] * len(requests)
    assert slack.request(body + b" " * 300_000, {}).status_code == 413
    until(lambda: len(desk.answers) == len(requests) + 1)
    assert {(one.by, one.incident, one.approve, bool(one.refusal)) for one in desk.answers} == {
        ("unknown", "unknown", False, True)
    }
    assert not slack.whispers


@over_http
def test_a_flood_of_forgeries_is_counted_and_does_not_shut_out_a_real_click(
    slack, desk, message, monkeypatch
):
    for _ in range(13):
        slack.request(b"", {})
    slack.click(press(message))
    until(lambda: slack.whispers)
    assert [bool(one.refusal) for one in desk.answers] == [True] * 10 + [False]
    monkeypatch.setattr(clicks, "_MINUTE", 0)
    slack.request(b"", {})
    assert until(lambda: desk.answers[11:])[0].note.startswith("3 more")


@over_http
def test_the_listener_waits_for_its_port_speaks_tls_and_follows_a_new_secret(slack, running, caplog):
    need(shutil.which("openssl"), "needs openssl: apt-get install openssl")
    cert, key = certificate(".")
    listener = {"port": slack.listener_port, "signing_secret": {"file": "signing"}}
    taken = socket.create_server(("127.0.0.1", slack.listener_port))
    with running(
        FakeNotifierPort(asking()), listener=listener | {"cert_file": cert, "key_file": key}
    ) as desk:
        with taken:
            until(lambda: "Address already in use" in caplog.text)
        Path("signing").write_text("rotated")
        body, trust = form(press(slack.shows("inc-1"))), ssl.create_default_context(cafile=cert)
        assert slack.request(body, signed(body, "rotated"), trust).status_code == 200
        assert until(lambda: desk.answers)[0].approve


@pytest.mark.parametrize(
    "end",
    [lambda link: link.close(), lambda link: link.send_json({"type": "disconnect", "reason": "warning"})],
)
def test_a_socket_that_ends_is_opened_again_whatever_slack_says_meanwhile(slack, desk, message, end):
    until(lambda: slack.sockets)
    slack.mishaps["apps.connections.open"] += [
        refusal("internal_error"),
        refusal("ratelimited", 429, **{"Retry-After": "0"}),
    ]
    slack.on_socket(end)
    until(lambda: not slack.mishaps["apps.connections.open"])
    slack.click(press(message))
    assert until(lambda: desk.answers)[0].approve
    assert len(slack.sockets) > 1


@either_way
def test_an_approver_silences_or_dismisses_and_anyone_else_is_refused(slack, desk, message):
    for click in (
        press(message, "silence", choice=2),
        press(message, "dismiss"),
        press(message, "silence", user=EVE),
    ):
        slack.click(click)
    until(lambda: len(slack.whispers) == 3)
    silence, dismissal, refused = desk.answers
    assert (silence.incident, (silence.end - silence.time).days, silence.by) == ("inc-1", 1, f"ada ({ADA})")
    assert (dismissal.type, dismissal.incident, dismissal.right) == ("opinion", "inc-1", False)
    assert "slack.approvers" in refused.refusal


def test_a_silenced_incident_is_posted_only_once_its_silence_ends_and_a_jobs_own_fault_never(slack, running):
    silences = (Silenced(id="s", by="ada", reason="known", until=at(600), stops="both"),)
    with running(
        FakeNotifierPort(asking("inc-1", silences=silences), incident("inc-2", own_fault=True))
    ) as desk:
        desk.is_looked_at()
        assert not slack.messages
        desk.show(asking("inc-1"))
        slack.shows("inc-1")
