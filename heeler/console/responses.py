"""What routes answer, where that is not simply a record."""

import json
from collections.abc import Iterable

from aiohttp import web
from pydantic import JsonValue

from heeler.agents.history.blind_spots import BlindSpot
from heeler.agents.history.unexplained import Unexplained
from heeler.console.fleet.overview import FleetSummary
from heeler.events.incidents import Incident
from heeler.events.record import Model
from heeler.events.signals import DeadLetter, Receipt
from heeler.views.incident_index import Summary
from heeler.views.timeline import Moment


class Problem(Model):
    error: str


class Health(Model):
    status: str


class Session(Model):
    cluster: str
    release: str
    name: str
    role: str | None  # None where the service has no `[[tokens]]`
    anonymous: bool = False  # the request came with no token


class Ingested(Receipt):
    format: str
    records: int
    skipped: int


class Paged(Model):
    next: int | None  # the `from` of the next page, or None on the last


class Incidents(Paged):
    incidents: list[Incident]


class Summaries(Paged):
    summaries: list[Summary]


class Moments(Paged):
    moments: list[Moment]


class DeadLetters(Paged):
    dead_letters: list[DeadLetter]


class FleetResponse(Model):
    open: int  # incidents
    asking: int  # plans that wait for an answer
    stuck: int  # plans that wait for a person's hands
    usd_per_hour: float  # what the open incidents cost while nothing is done
    dearest: list[Summary]  # a few of them
    quarantined: tuple[Summary, ...] = ()  # the newest few of the open incidents that the owner failed on
    standing: FleetSummary | None  # None on a worker that does not own the cluster


class Rack(Model):
    name: str
    health: str  # that of its worst node
    counts: dict[str, int]  # of nodes, by health
    nodes: dict[str, str] | None


class Racks(Paged):
    racks: list[Rack]


class TopicRecord(Model):
    offset: int
    key: str
    value: JsonValue


class Entries(Model):
    records: list[TopicRecord]
    next: int


def answer(body: Model, status: int = 200) -> web.Response:
    return web.json_response(text=body.model_dump_json(), status=status)


def listing(name: str, values: Iterable[str], following: int | None) -> web.Response:
    """A page of records. Records are stored as JSON, and are passed on byte for byte."""
    return web.json_response(text=f'{{"{name}":[{",".join(values)}],"next":{json.dumps(following)}}}')


class Unknowns(Model):
    unexplained: tuple[Unexplained, ...]
    blind_spots: tuple[BlindSpot, ...]
