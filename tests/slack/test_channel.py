"""One message an incident, through the real SDK."""

import asyncio

import pytest
from aiohttp import web

from heeler.wording import option_prices
from tests.slack.workspace import ADA, controls, refusal, words
from tests.support.fake_notifier_port import FakeNotifierPort, asking, incident
from tests.support.log_builder import at
from tests.support.needs import until

pytestmark = pytest.mark.slack


def chat(slack):
    return [method for method, _ in slack.calls if method.startswith("chat.")]


def test_a_question_shows_the_cause_the_blast_the_ledgers_and_the_cost_of_waiting(slack, running):
    with running(FakeNotifierPort(asking())):
        message = slack.shows("inc-1")
    for text in ("GPU fell off the bus", "128 GPUs, job 900", "It costs over $1,000.", "costs $384 an hour"):
        assert text in words(message)
    allowed = [option for option in incident().decision.options if option.allowed]
    table = next(b["text"]["text"] for b in message["blocks"] if b.get("text", {}).get("type") == "mrkdwn")
    assert [row.split()[-4:] for row in table.strip("`").splitlines()[1 : len(allowed) + 1]] == [
        option_prices(one) for one in allowed
    ]
    assert list(controls(message)) == ["approve", "choose", "reject"]
    assert [choice["value"] for choice in controls(message)["choose"]["options"]] == [
        f"{one.when} {one.remedy}" for one in allowed[1:]
    ]


def test_the_message_is_updated_in_place_from_question_to_close_and_across_a_restart(slack, running):
    answer = {"answer": "approved", "by": "ada", "via": "api", "answered_at": at(60)}
    with running(FakeNotifierPort(asking())) as desk:
        until(lambda: desk.memos["inc-1"])
        desk.show(
            incident(approval=asking().approval.model_copy(update=answer), action_detail="Rebooting n03.")
        )
        assert not controls(slack.shows("Running. Rebooting n03. Approved by ada via api at 10:01 UTC."))
    desk.show(incident(status="merged", merged_into="inc-2"))
    with running(desk):
        slack.shows("Merged into inc-2.")
    assert chat(slack) == ["chat.postMessage", "chat.update", "chat.update"]


def test_nothing_is_sent_by_a_worker_that_is_not_the_owner_or_for_what_looks_the_same(slack, running):
    desk = FakeNotifierPort(incident(), incident("inc-old", status="resolved"))
    desk.owns = False
    with running(desk):
        desk.is_looked_at()
        assert not chat(slack)
        desk.owns = True
        slack.shows("inc-1")
        desk.show(incident(time=at(600)))
        desk.is_looked_at()
    assert chat(slack) == ["chat.postMessage"]


def test_with_no_approvers_a_question_gives_the_command_in_place_of_buttons(slack, running):
    with running(FakeNotifierPort(asking()), approvers=[], app_token=None):
        assert not controls(slack.shows("heeler approve inc-1 --revision 1"))


def test_incidents_that_share_a_plan_ask_once_and_are_reminded_once(slack, running):
    shared = {"action": "plan", "overdue": True}
    with running(
        FakeNotifierPort(asking("inc-1", opened_at=at(9), **shared), asking("inc-2", **shared))
    ) as desk:
        assert not controls(slack.shows("shares its plan with inc-2"))
        assert controls(slack.shows("inc-2, revision"))
        desk.show(incident("inc-2", status="resolved", action=None))
        slack.shows("Resolved.")
        assert controls(slack.shows("inc-1, revision"))
        desk.is_looked_at()
    assert len(slack.thread) == 1


def test_each_overdue_question_gets_one_reminder_in_its_thread_even_across_a_restart(slack, running):
    with running(FakeNotifierPort(asking())) as desk:
        ts = slack.shows("inc-1")["ts"]
        desk.is_looked_at()
        assert not slack.thread
        desk.show(asking(overdue=True))
        (reminder,) = until(lambda: slack.thread)
        desk.is_looked_at()
    assert reminder["thread_ts"] == ts
    assert f"<@{ADA}>" in reminder["text"]
    with running(desk):
        desk.is_looked_at()
        assert len(slack.thread) == 1
        desk.show(asking(overdue=True, asked=3600, revision=2))
        until(lambda: len(slack.thread) == 2)


@pytest.mark.parametrize("filler", ["", "&" * 5000, "```\n*x* " * 900])
def test_other_peoples_words_stay_text_and_fit(slack, running, filler):
    text, usual = "<!channel> <https://example.com|here> \x1b[2J" + filler, asking()
    one = asking(
        action_detail=text,
        cause=usual.cause.model_copy(update={"title": text}),
        approval=usual.approval.model_copy(update={"reason": text}),
        blast_radius=usual.blast_radius.model_copy(update={"jobs": (text,)}),
        symptoms=(usual.symptoms[0].model_copy(update={"text": text}),) * 20,
        decision=usual.decision.model_copy(
            update={"summary": text, "why": text, "options": usual.decision.options * 50}
        ),
    )
    with running(FakeNotifierPort(one)):
        message = slack.shows("&lt;!channel&gt;")  # the stand-in refuses what is too long
    assert not {"<", ">"} & {*words(message), *message["text"]}
    assert (message["mrkdwn"], message["unfurl_links"], len(message["text"]) < 4000) == (False, False, True)
    (marked_up,) = (b["text"] for b in message["blocks"] if b.get("text", {}).get("type") == "mrkdwn")
    assert "channel" not in marked_up["text"]


def test_a_question_does_not_queue_behind_a_storm(slack, running):
    with running(FakeNotifierPort(*(incident(f"inc-{number}") for number in range(500)))) as desk:
        until(lambda: slack.messages)
        desk.show(asking("inc-question"))
        before = len(slack.messages)
        message = slack.shows("inc-question")
    assert list(slack.messages).index(message["ts"]) <= before + 1


def test_nothing_is_sent_for_as_long_as_slack_asks(slack, running):
    slack.mishaps["chat.postMessage"].append(refusal("ratelimited", 429, **{"Retry-After": "1"}))
    with running(FakeNotifierPort(incident("inc-1"), incident("inc-2"))):
        until(lambda: len(slack.messages) == 2)
    refused, following, _ = (time for method, time in slack.calls if method == "chat.postMessage")
    assert following - refused >= 1


async def hang(_):
    await asyncio.sleep(30)


async def drop(request):
    request.transport.abort()
    return web.Response()


def body(text, type="application/json", status=200):
    async def answer(request):
        text_with_token = text.replace("TOKEN", request.headers["Authorization"])
        return web.Response(text=text_with_token, content_type=type, status=status)

    return answer


@pytest.mark.parametrize(
    ("mishaps", "logged"),
    [
        ([refusal("not_in_channel")] * 3, "Slack said not_in_channel: invite the app"),
        ([hang], "did not answer in 1 s"),
        ([drop] * 3, "cannot reach"),
        ([body("<p>TOKEN", "text/html", 502)] * 3, "answered 502"),
        ([body("{TOKEN")], "answered 200, and not as Slack would"),
        ([body("TOKEN", "text/plain")], "did not answer as Slack would"),
        ([body('{"ok": true}')], "did not say where it is"),
    ],
)
def test_trouble_is_logged_once_and_the_message_follows(slack, running, caplog, mishaps, logged):
    slack.mishaps["chat.postMessage"] += mishaps
    with running(FakeNotifierPort(asking()), timeout="1s" if hang in mishaps else "30s"):
        slack.shows("inc-1")
        until(lambda: "working again" in caplog.text)
    assert caplog.text.count(logged) == 1


def test_a_message_that_slack_will_not_take_holds_up_no_other(slack, running):
    async def refuse_questions(request):
        slack.mishaps["chat.postMessage"].append(refuse_questions)
        sent = await request.json()
        taken.append(not controls(sent))
        return web.json_response({"ok": taken[-1], "ts": "1.1", "error": "invalid_blocks"})

    taken = []
    slack.mishaps["chat.postMessage"].append(refuse_questions)
    with running(FakeNotifierPort(asking("inc-1"), incident("inc-2"))) as desk:
        until(lambda: desk.memos["inc-2"])
    assert taken[0] is False


def test_a_deleted_message_is_posted_again_only_while_its_incident_is_open(slack, running):
    with running(FakeNotifierPort(incident())) as desk:
        slack.messages.pop(slack.shows("inc-1")["ts"])
        desk.show(asking())
        ts = slack.shows("Waiting for approval")["ts"]
        until(lambda: ts in desk.memos["inc-1"]["slack"])
        slack.messages.clear()
        desk.show(incident(status="resolved"))
        desk.is_looked_at(10)
    assert not slack.messages


@pytest.mark.parametrize("call", ["incidents", "remember"])
def test_nothing_is_posted_twice_while_the_desk_is_away(slack, running, call):
    with running(FakeNotifierPort()) as desk:
        desk.failing = {call}
        desk.show(incident("inc-1"), incident("inc-2"))
        desk.is_looked_at(10)
        assert len(slack.messages) <= 1
        desk.failing = set()
        until(lambda: desk.memos["inc-1"] and desk.memos["inc-2"])
    assert chat(slack) == ["chat.postMessage"] * 2
