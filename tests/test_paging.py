"""One alert an incident, in a real Alertmanager."""

import asyncio
import json
import shutil
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from heeler.connectors.alertmanager import Pager
from heeler.connectors.settings import AlertmanagerSettings
from heeler.errors import HeelerError
from heeler.events.incidents import Silenced
from heeler.settings.limits import Limits
from tests.collect.rig import running, serving
from tests.conftest import QUICK
from tests.plans.site import acting
from tests.support.fake_notifier_port import FakeNotifierPort, asking, in_background, incident
from tests.support.log_builder import at, read
from tests.support.needs import need, until
from tools.kafka import free_ports


class Alertmanager:
    def __init__(self, hook, delivered):
        self.address, self.delivered = f"127.0.0.1:{free_ports(1)[0]}", delivered
        route = {"receiver": "hook", "group_wait": "0s", "group_interval": "1s"}
        receiver = {"name": "hook", "webhook_configs": [{"url": hook}]}
        Path("config").write_text(json.dumps({"route": route, "receivers": [receiver]}))

    @contextmanager
    def up(self):
        flags = f"--config.file=config --storage.path=data --web.listen-address={self.address}"
        with running("prometheus-alertmanager", *flags.split(), "--cluster.listen-address="):
            until(lambda: self.alerts() is not None)
            yield

    def pager(self, resend=60, **settings):
        return Pager(AlertmanagerSettings(url=f"http://{self.address}", **settings), Limits(), 0.02, resend)

    def alerts(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{self.address}/api/v2/alerts", trust_env=False).json()

    def holds(self, *expected):
        until(
            lambda: (
                sorted(f"{a['labels']['incident']} {a['labels']['severity']}" for a in self.alerts())
                == [*expected]
            )
        )


@pytest.fixture
def stopped():
    need(
        shutil.which("prometheus-alertmanager"), "needs Alertmanager: apt-get install prometheus-alertmanager"
    )
    delivered = []
    with serving(lambda request: (200, delivered.append(request.body) or "")) as hook:
        yield Alertmanager(hook, delivered)


@pytest.fixture
def alertmanager(stopped):
    with stopped.up():
        yield stopped


def test_an_alert_is_urgent_only_when_a_person_is_needed(alertmanager):
    answered = asking(about="budget", overdue=True).approval.model_copy(update={"answer": "approved"})
    desk = FakeNotifierPort(
        incident("answered", approval=answered),
        asking("asking"),
        asking("budget", about="budget"),
        incident("closed", status="resolved", action_state="stuck"),
        incident("facility", cause=incident().cause.model_copy(update={"origin": "facility"})),
        asking("overdue", overdue=True, action="shared"),
        asking("overdue-too", overdue=True, action="shared", opened_at=at(9)),
        incident("stuck", action_state="stuck"),
    )
    with in_background(alertmanager.pager().run(desk)):
        alertmanager.holds(
            "answered warning",
            "asking warning",
            "budget critical",
            "facility critical",
            "overdue critical",
            "overdue-too warning",
            "stuck critical",
        )


def test_one_alert_follows_an_incident_through_its_changes_and_ends_with_it(alertmanager):
    desk = FakeNotifierPort(asking("a"), incident("b", opened_at=datetime.now(UTC) + timedelta(days=1)))
    with in_background(alertmanager.pager(labels={"team": "gpu"}).run(desk)):
        alertmanager.holds("a warning", "b warning")
        desk.show(asking("a", overdue=True), incident("b", status="merged", merged_into="a"))
        alertmanager.holds("a critical")
        desk.show(incident("a", cause=incident().cause.model_copy(update={"kind": "other"})))
        alertmanager.holds("a warning")
        (alert,) = alertmanager.alerts()
        assert (alert["labels"]["team"], alert["annotations"]["cause"]) == ("gpu", "other")
        desk.show(incident("a", status="resolved"))
        alertmanager.holds()


def test_a_new_owner_ends_what_the_last_left_firing_and_nothing_of_another_clusters(alertmanager):
    desk, west = FakeNotifierPort(asking("a", overdue=True), incident("b")), FakeNotifierPort(incident("w"))
    west.cluster = "west"
    with in_background(alertmanager.pager().run(desk)), in_background(alertmanager.pager().run(west)):
        alertmanager.holds("a critical", "b warning", "w warning")
        desk.owns = False
        desk.is_looked_at()
        alertmanager.holds("a critical", "b warning", "w warning")
    desk.show(incident("a"), incident("b", status="resolved"))
    desk.owns = True
    with in_background(alertmanager.pager().run(desk)):
        alertmanager.holds("a warning", "w warning")


def test_alerts_are_sent_again_to_an_alertmanager_that_was_down_or_has_forgotten(stopped, caplog):
    desk = FakeNotifierPort(*(incident(f"{number:03}") for number in range(100)))
    with in_background(stopped.pager(resend=0.3).run(desk)):
        desk.is_looked_at(3)
        assert caplog.text.count("alertmanager: cannot reach") == 1
        for _ in range(2):
            with stopped.up():
                stopped.holds(*(f"{id} warning" for id in desk.standing))
                first = stopped.alerts()[0]["endsAt"]
                until(lambda first=first: stopped.alerts()[0]["endsAt"] > first)


def test_its_own_alerts_are_no_evidence_when_they_are_routed_back(alertmanager):
    with in_background(alertmanager.pager(labels={"node": "n03"}).run(FakeNotifierPort(incident()))):
        body = until(lambda: alertmanager.delivered)[0]
    reading = read(body)
    assert (reading.format, reading.problem, reading.skipped, reading.observations) == (
        "alertmanager",
        None,
        0,
        [],
    )
    assert read(body.replace(b"HeelerIncident", b"GpuHot")).observations


def test_the_service_pages_for_a_question_that_has_no_answer_until_the_incident_closes(alertmanager, heeler):
    settings = f'[approval]\nremind_after = "1s"\n[alertmanager]\nurl = "http://{alertmanager.address}"\n'
    with acting(QUICK + settings, mode="approve") as site:
        site.logs_xid("gpu1", 79)
        alertmanager.holds(f"{site.incident(action_state='awaiting_approval')['id']} critical")
        assert heeler("done", "gpu1", "--url", site.service.url).returncode == 0
        alertmanager.holds()


def test_a_check_tells_alertmanager_from_another_server(alertmanager):
    assert "holds 0 of Heeler's alerts" in asyncio.run(alertmanager.pager().check())
    with serving(lambda _: (200, {})) as url, pytest.raises(HeelerError, match="not answer as Alertmanager"):
        asyncio.run(Pager(AlertmanagerSettings(url=url), Limits()).check())


def test_a_site_cannot_set_the_labels_that_identify_an_alert():
    with pytest.raises(ValueError, match="labels may not set"):
        AlertmanagerSettings(url="http://127.0.0.1:9093", labels={"severity": "page"})


def test_an_alert_outlasts_heeler_and_reaches_each_member_of_a_cluster(alertmanager, dead_port):
    settings = AlertmanagerSettings(
        url=f"http://127.0.0.1:{dead_port}", peers=[f"http://{alertmanager.address}"]
    )
    away, up = (Pager(member, Limits(), 0.02) for member in settings.members)
    desk = FakeNotifierPort(incident("leak", danger=True))
    with in_background(away.run(desk)), in_background(up.run(desk)):
        alertmanager.holds("leak critical")
    assert datetime.fromisoformat(alertmanager.alerts()[0]["endsAt"]) > datetime.now(UTC) + timedelta(days=7)


def test_a_silence_ends_an_alert_and_its_end_fires_it_again(alertmanager):
    silences = (Silenced(id="s", by="ada", reason="known", until=datetime.now(UTC), stops="notices"),)
    desk = FakeNotifierPort(incident("a"), incident("b"))
    with in_background(alertmanager.pager().run(desk)):
        alertmanager.holds("a warning", "b warning")
        desk.show(incident("a", silences=silences))
        alertmanager.holds("b warning")
        desk.show(incident("a"))
        alertmanager.holds("a warning", "b warning")
