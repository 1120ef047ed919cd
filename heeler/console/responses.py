"""What routes answer, where that is not simply a record."""

import json
from collections.abc import Iterable

from aiohttp import web
from pydantic import JsonValue

from heeler.agents.history.avoid import Avoided
from heeler.agents.history.blind_spots import BlindSpot
from heeler.agents.history.unexplained import Unexplained
from heeler.agents.state.rows import Repair
from heeler.console.fleet.overview import FleetSummary
from heeler.console.tools import Tool
from heeler.events.commands import Reply, Silence
from heeler.events.incidents import Incident
from heeler.events.record import Model, Time
from heeler.events.signals import DeadLetter, Receipt
from heeler.views.incident_index import Summary
from heeler.views.jobs import JobSummary
from heeler.views.render.document import ReportDocument
from heeler.views.render.html_page import webpage
from heeler.views.render.markdown import markdown
from heeler.views.repairs import WantedRepair
from heeler.views.timeline import Moment


class Problem(Model):
    error: str


class Tools(Model):
    tools: dict[str, Tool]


class Printed(Model):
    """What a command wrote to its standard output, and to its standard error."""

    succeeded: bool
    output: str
    messages: str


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


class Jobs(Paged):
    jobs: list[JobSummary]


class Silences(Model):
    silences: list[Silence]


class Repairs(Model):
    repairs: list[Repair]  # those under way and the last year's, the latest first
    wanted: list[WantedRepair]  # by rack, with those that are put off
    mean_hours: float | None  # that the latest took, which is what plans count on; None until there are a few


class Avoid(Model):
    exclude: str  # a host list, as `sbatch --exclude` takes it
    nodes: list[Avoided]  # each with its reason; empty for a tenant


class NodeHealth(Model):
    refuse: bool  # it is unfit, and Heeler is neither observing, paused nor told to leave it
    fit: bool  # no open incident says that work on it would fail
    why: str = ""
    incident: str | None = None


class Matches(Model):
    """The first few of each. A tenant gets only incidents and jobs."""

    incidents: list[Summary]
    jobs: list[JobSummary]
    nodes: list[str]
    gpus: list[str]  # serial numbers and UUIDs
    lines: list[Unexplained]


class Handover(Model):
    since: Time
    needing_people: list[Summary]
    repairs: list[Repair]  # those that wait for a technician
    silences: list[Silence]  # those that have yet to end
    opened: list[Summary]
    closed: list[Summary]
    commands: list[Reply]


class DraftedRule(Model):
    toml: str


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


def document(paper: ReportDocument, format: str) -> web.Response:
    """As a file to save, in Markdown or HTML, or else as its blocks."""
    if format not in ("markdown", "html"):
        return answer(paper)
    text, suffix = (webpage(paper), "html") if format == "html" else (markdown(paper), "md")
    saved = {"Content-Disposition": f'attachment; filename="heeler.{suffix}"'}
    return web.Response(text=text, content_type=f"text/{format}", headers=saved)


def listing(name: str, values: Iterable[str], following: int | None) -> web.Response:
    """A page of records. Records are stored as JSON, and are passed on byte for byte."""
    return web.json_response(text=f'{{"{name}":[{",".join(values)}],"next":{json.dumps(following)}}}')


class Unknowns(Model):
    unexplained: tuple[Unexplained, ...]
    blind_spots: tuple[BlindSpot, ...]
