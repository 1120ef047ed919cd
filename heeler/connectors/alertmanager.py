"""Keep one Alertmanager alert firing for each open incident."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from pydantic import Field, TypeAdapter, ValidationError

from heeler.clients.http import Endpoint
from heeler.connectors.notifier import Trouble, askers, question
from heeler.connectors.notifier_port import NotifierPort
from heeler.connectors.settings import AlertmanagerSettings
from heeler.errors import HeelerError
from heeler.events.incidents import Incident, is_muted
from heeler.events.record import Model, batches, plain
from heeler.settings.limits import Limits
from heeler.sources.alertmanager import OWN_ALERT
from heeler.wording import named_blast, named_incident

_ALERTS = "/api/v2/alerts"
_LASTS = timedelta(days=30)  # unless Heeler ends it: an alert must not resolve because Heeler has stopped
_SKEW = timedelta(seconds=30)  # an end that is in Alertmanager's future does not replace a later one
_AT_ONCE = 64  # as Prometheus sends them


class _Alert(Model):
    labels: dict[str, str]
    annotations: dict[str, str] = Field(default_factory=dict)
    starts_at: datetime = Field(alias="startsAt")

    @property
    def key(self) -> tuple[str, str]:
        return self.labels.get("incident", ""), self.labels.get("severity", "")

    def until(self, end: datetime) -> dict[str, object]:
        times = {"startsAt": min(self.starts_at, end).isoformat(), "endsAt": end.isoformat()}
        return {"labels": self.labels, "annotations": self.annotations, **times}


def urgency(incident: Incident, asks: bool) -> str | None:
    """Why a person is needed now, if one is."""
    approval = question(incident) if asks else None
    if incident.danger:
        return f"It is a danger to people or to the building. {incident.action_detail}"
    if incident.action_state == "stuck":
        return f"The plan has failed. {incident.action_detail}"
    if approval and approval.about == "budget":
        return f"A budget is spent. {approval.reason}"
    if approval and approval.overdue:
        return f"Nobody has answered. {approval.reason}"
    return "It is a fault of the facility." if incident.cause.origin == "facility" else None


class Pager:
    name = "alertmanager"

    def __init__(
        self, settings: AlertmanagerSettings, limits: Limits, pace: float = 1, resend: float = 60
    ) -> None:
        self._settings, self._limits, self._pace, self._resend = settings, limits, pace, resend
        self._sent: dict[tuple[str, str], _Alert] = {}
        self._resend_due = 0.0

    async def check(self) -> str:
        async with self._connection() as endpoint:
            return f"{self._settings.url} holds {len(await _firing(endpoint)):,} of Heeler's alerts"

    async def run(self, port: NotifierPort) -> None:
        trouble = Trouble(self.name)
        while True:
            with trouble.caught():
                async with self._connection() as endpoint:
                    while True:
                        await self._bring_into_line(port, endpoint)
                        trouble.over()
                        await asyncio.sleep(self._pace)
            self._resend_due = 0  # what failed may have arrived, or it may have restarted empty
            await asyncio.sleep(5 * self._pace)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Endpoint]:
        settings = self._settings
        endpoint = Endpoint(settings.url, settings, settings.tls(), self._limits, settings.token)
        try:
            yield endpoint
        finally:
            await endpoint.close()

    async def _bring_into_line(self, port: NotifierPort, endpoint: Endpoint) -> None:
        if (statuses := await port.incidents()) is None:
            self._sent, self._resend_due = {}, 0
            return
        common = {**self._settings.labels, "alertname": OWN_ALERT, "cluster": port.cluster}
        incidents = [one.incident for one in statuses if one.incident.status == "open"]
        incidents = [one for one in incidents if not (one.own_fault or is_muted(one))]
        asking = set(askers(incidents).values())
        wanted = {a.key: a for a in (_alert(one, one.id in asking, common) for one in incidents)}
        afresh = time.monotonic() >= self._resend_due
        await _post(
            endpoint,
            ended=[alert for key, alert in self._sent.items() if key not in wanted],
            firing=[alert for key, alert in wanted.items() if afresh or alert != self._sent.get(key)],
        )
        self._sent = wanted
        if afresh:  # an earlier owner may have left some firing
            strays = [alert for alert in await _firing(endpoint) if alert.key not in wanted]
            await _post(endpoint, ended=[a for a in strays if a.labels == _labels(common, *a.key)], firing=[])
            self._resend_due = time.monotonic() + self._resend


def _labels(common: dict[str, str], incident: str, severity: str) -> dict[str, str]:
    """An alert's labels.

    Labels are an alert's identity, so whatever else can change, such as the cause, is an annotation.
    """
    return {**common, "incident": incident, "severity": severity}


def _alert(incident: Incident, asks: bool, common: dict[str, str]) -> _Alert:
    urgent = urgency(incident, asks)
    notes = {
        "summary": named_incident(incident),
        "description": f"{urgent or ''} {incident.decision.summary}",
        "cause": incident.cause.kind,
        "blast_radius": named_blast(incident.blast_radius),
        "state": incident.action_state or "",
    }
    return _Alert(
        labels=_labels(common, incident.id, "critical" if urgent else "warning"),
        annotations={name: plain(text, 1000) for name, text in notes.items() if text},
        startsAt=incident.opened_at,
    )


async def _post(endpoint: Endpoint, ended: Sequence[_Alert], firing: Sequence[_Alert]) -> None:
    now = datetime.now(UTC)
    alerts = [
        *(alert.until(now - _SKEW) for alert in ended),
        *(alert.until(now + _LASTS) for alert in firing),
    ]
    for batch in batches(alerts, lambda _: 1, _AT_ONCE):
        (await endpoint.request("POST", endpoint.url.path.rstrip("/") + _ALERTS, json=batch)).checked()


async def _firing(endpoint: Endpoint) -> list[_Alert]:
    answer = await endpoint.get(_ALERTS, {"filter": f'alertname="{OWN_ALERT}"'})
    try:
        return TypeAdapter(list[_Alert]).validate_json(answer.checked().body)
    except ValidationError:
        raise HeelerError(f"{endpoint.url} did not answer as Alertmanager would") from None
