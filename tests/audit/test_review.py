import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from heeler.events.audit import AuditRecord
from heeler.streams.audit import reader
from heeler.streams.audit.verify import ChainVerifier
from heeler.views.past.history import History
from heeler.views.past.lost_time import job_losses
from heeler.views.render import document
from heeler.views.render.html_page import webpage
from heeler.views.render.markdown import markdown
from heeler.views.review import review
from heeler.views.writeups import write_up
from tests.audit.trails import exported, history
from tests.support.fake_cluster import FakeCluster
from tests.support.job_output import iteration, timed_out
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, OwnerDriver, at, cascade, nodes

MARKUP = [
    "<b>bold</b> <!-- &amp;",
    "[a](b) ![c](d) <e:f>",
    "a | b `c` *d* _e_ ~~f~~ \\",
    "```",
    "# h",
    "1. one",
    "- item",
    "---",
    "a\n\n    b\x1b[2J",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def mended():
    """A GPU dies 20 minutes after its job of 128 GPUs has checkpointed. The plan is approved 4 minutes later."""
    cluster = (
        FakeCluster(mode="approve").job("900", nodes(1, 16)).run(HOUR).checkpoint("900").run(20 * MINUTE)
    )
    cluster.xid("n03", text="GPU has fallen off the bus.").run(4 * MINUTE)
    cluster.answer(by="ada", note="go ahead")
    return cluster.run(2 * HOUR)


def test_the_trail_holds_all_that_was_seen_decided_answered_and_done(mended):
    records = [entry.record for entry in mended.said(AuditRecord)]

    def of(type):
        return [record for record in records if record["type"] == type]

    assert of("configuration")[0]["policy"]["mode"] == "approve"
    assert {fact["fact"]["type"] for record in of("snapshot") for fact in record["facts"]} >= {"job", "node"}
    assert "79, GPU has fallen off the bus." in of("finding")[0]["text"]
    assert {"none", "reboot", "repair"} <= {one["remedy"] for one in of("incident")[0]["decision"]["options"]}
    assert [(one["by"], one["via"], one["note"]) for one in of("answer")] == [("ada", "api", "go ahead")]
    assert (
        {one["task"] for one in of("claim")}
        == {one["task"] for one in of("outcome")}
        == {t.id for t in mended.tasks}
    )
    assert {one["id"] for one in of("effect") if one["state"] == "done"} == {t.id for t in mended.tasks}


def test_a_decision_to_do_nothing_is_reviewed_like_any_other():
    cluster = FakeCluster().job("900", nodes(1, 16)).xid("n03", 92).run(MINUTE)
    found = review(history(cluster), cluster.incident.id)
    assert (found.decision.when, found.carried_out, found.actual.total_usd) == ("never", False, 0)
    assert len(found.decision.options) > 2


def test_a_review_gives_the_times_and_the_cost_as_they_were(mended):
    found = review(history(mended), mended.incident.id)
    durations, lost = found.durations, {one.name: one.gpu_hours for one in found.by_kind}
    assert (durations.detect, durations.decide) == (5, 4 * MINUTE - 5)
    assert durations.work_recovered == pytest.approx((4 + 1 + 15) * MINUTE, abs=5)
    back = mended.treatment("n03").time - found.incident.opened_at
    assert durations.nodes_recovered == pytest.approx(back.total_seconds(), abs=15)
    minutes = {"rolled_back": 128 * 20, "hung": 128 * 4, "waiting": 120 * 1, "restarting": 128 * 15}
    minutes["out_of_service"] = 8 * (durations.nodes_recovered / MINUTE - 4)
    assert lost == pytest.approx({kind: amount / 60 for kind, amount in minutes.items()}, rel=0.01)
    assert found.sunk.gpu_hours == pytest.approx(128 * (20 * MINUTE + 5) / HOUR, abs=0.01)
    assert found.actual.total_usd + found.sunk.total_usd == pytest.approx(3 * sum(lost.values()), abs=0.1)
    assert found.predicted.scheduler_usd == found.decision.options[0].scheduler_usd > 0
    assert (found.approval.by, found.carried_out, found.accruing) == ("ada", True, False)


def test_the_timeline_tells_it_in_order(mended):
    told = iter(event.text for event in review(history(mended), mended.incident.id).timeline)
    for words in ("Xid 79", "Incident opened", "Asked for approval", "go ahead", "Move job 900: done"):
        assert any(words in text for text in told), words
    for words in ("started again, with n17", "n03 booted", "Validate n03: done", "n03 to service: done"):
        assert any(words in text for text in told), words


def test_a_prediction_is_in_plain_dollars_whatever_the_weights():
    def predicted(**settings):
        driver = OwnerDriver(**settings).hear(cascade(), 700).wait(800)
        return review(history(driver), driver.incidents[0].id).predicted.scheduler_usd

    assert predicted(weights={"scheduler": 1.5}) == pytest.approx(predicted(), abs=0.02)


def test_an_absorbed_incident_has_the_review_of_the_one_that_absorbed_it():
    driver = (
        OwnerDriver().hear(LogBuilder().xid("n01", 119), 1).hear(LogBuilder().xid("n02", 119, when=20), 21)
    )
    for node in nodes(3, 6):
        driver.hear(LogBuilder().xid(node, 119, when=60), 61)
    (absorbed,) = [one for one in driver.wait(90).incidents if one.merged_into]
    found = review(history(driver), absorbed.id)
    assert (found.incident.id, found.absorbed) == (absorbed.merged_into, (absorbed.id,))


def test_a_review_reads_only_the_days_around_its_incident_and_comes_out_the_same():
    cluster = FakeCluster(correlation={"review": "6h"}).job("900", nodes(1, 4), left=30 * DAY)
    for day in range(12):
        cluster.run(DAY).checkpoint("900").run(MINUTE).xid(f"n{day + 1:02}")
    records, read = cluster.run(HOUR).said(AuditRecord), set()

    def pager(start, most):
        page = list(enumerate(records[start : start + min(most, 20)], start))
        read.update(offset for offset, _ in page if most > 20)
        return reader.Leaf([(n, entry.model_dump(mode="json")) for n, entry in page], start + len(page))

    incident = cluster.incidents[5]
    near = History(
        ChainVerifier(reader.links(pager, reader.seek_state(pager, incident.opened_at))), about=incident.id
    )
    assert len(read) < len(records) / 3
    found, expected = review(near, incident.id), review(History(records), incident.id)
    assert found.actual.total_usd > 0
    assert found.model_dump(exclude={"as_of"}) == expected.model_dump(exclude={"as_of"})


@pytest.mark.parametrize("text", MARKUP)
def test_text_stays_text_in_both_formats(text):
    def written(text):
        blocks = (document.Heading(text=text), document.Text(text=text), document.facts({"name": text}))
        blocks += (document.table("a | b", [[text, text]]), document.Lines(lines=(text,)))
        whole = document.ReportDocument(title=text, blocks=blocks)
        return (
            whole.title,
            Page(webpage(whole)),
            Page(MarkdownIt("js-default", {"html": True}).render(markdown(whole))),
        )

    (shown, *pages), (_, *usual) = written(text), written("words")
    for page, expected in zip(pages, usual, strict=True):
        assert page.tags == expected.tags
        assert page.texts == [shown if one == "words" else one for one in expected.texts]


def test_a_logs_words_reach_the_page_as_they_were():
    driver = OwnerDriver().hear(LogBuilder().xid("n01", 79, text="<img src=x> & ``` **so**"), 1).wait(60)
    written = write_up(review(history(driver), driver.incidents[0].id))
    for html in (webpage(written), MarkdownIt("js-default", {"html": True}).render(markdown(written))):
        assert "img" not in Page(html).tags
        assert any(text.endswith("<img src=x> & ``` **so**") for text in Page(html).texts)


def test_the_command_writes_either_format_and_explains_a_mistake(heeler, mended):
    id, path = mended.incident.id, exported(mended.said(AuditRecord))
    assert heeler("review", id, path).stdout.startswith(f"# {id}: n03")
    assert heeler("review", id, path, "-o", "review.html").returncode == 0
    assert "Approved by ada, through api" in Page(Path("review.html").read_text()).texts
    assert json.loads(heeler("review", id, path, "--json").stdout)["durations"]["detect"] == 5
    unknown = heeler("review", "inc-none", path)
    assert (unknown.returncode, unknown.stderr) == (
        2,
        "heeler: there is no incident 'inc-none' in the audit trail\n",
    )
    path.write_bytes(path.read_bytes()[:-200])
    assert "is cut short" in heeler("review", id, path).stderr


def hours_lost(cluster):
    (job,) = review(history(cluster), cluster.incident.id).jobs
    return job.gpu_hours_lost / job.gpus


def test_a_crash_by_timeout_costs_the_work_since_the_checkpoint_and_the_wait():
    cluster = FakeCluster().job("7", nodes(1, 2)).checkpoint("7").run(30 * MINUTE)
    cluster.see(LogBuilder().add("jobs/7/out", timed_out(range(16), cluster.now))).run(MINUTE).end("7")
    past = history(cluster.run(MINUTE))
    assert {one.kind: round(one.span.hours * 60) for one in job_losses(past)} == {
        "rolled_back": 20,
        "hung": 11,
    }


def test_a_hang_that_someone_ends_costs_all_of_its_time():
    cluster = FakeCluster().job("7", nodes(1, 2)).checkpoint("7").run(20)
    cluster.see(LogBuilder().add("jobs/7/out", "".join(iteration(step, step) for step in range(1, 21))))
    for _ in range(60):
        alive = json.dumps({"type": "alive", "job": "7", "time": at(cluster.run(MINUTE).now).isoformat()})
        cluster.see(LogBuilder().add("jobs/7/out", f"{alive}\n"))
    assert hours_lost(cluster.end("7").run(MINUTE)) == pytest.approx(1, abs=0.02)
