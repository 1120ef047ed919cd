"""Every route: who may use it, what it takes and what it gives. `auth` and OpenAPI both read this table."""

from typing import NamedTuple

from pydantic import BaseModel

from heeler.agents.history.risk_ranking import Ranking
from heeler.console import queries, requests, responses
from heeler.console.fleet.profile import NodeProfile
from heeler.console.fleet.radius import Radius
from heeler.events.incidents import Incident
from heeler.views.blast_worth import BlastWorth
from heeler.views.fleet_report import FleetReport
from heeler.views.gpu_history import GpuHistory
from heeler.views.jobs import JobPage
from heeler.views.preview import Preview
from heeler.views.render.document import ReportDocument
from heeler.views.review import Review
from heeler.views.shadow import Shadow
from heeler.views.tenant_report import TenantReport
from heeler.views.trends import Trends
from heeler.views.why import Why

ANYONE: frozenset[str] = frozenset()  # no token is asked for
OPERATORS = frozenset({"operator"})
VIEWERS = OPERATORS | {"viewer"}
FEEDERS = OPERATORS | {"collector"}
TENANTS = frozenset({"tenant"})
TECHNICIANS = frozenset({"technician"})


class Operation(NamedTuple):
    route: str
    roles: frozenset[str]
    summary: str | None  # None leaves it out of the public API
    answer: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    body: type[BaseModel] | str | None = None  # a model, or a media type
    is_question: bool = False  # it is a POST that is answered with 200, and not with 202


# A route that admits tenants must itself keep each to what is theirs: see `caller(request).tenant`.
# fmt: off
OPERATIONS = (
    Operation("GET /", ANYONE, None),
    Operation("GET /static/{name}", ANYONE, None),
    Operation("GET /healthz", ANYONE, "Whether it runs", responses.Health),
    Operation("GET /readyz", ANYONE, "Whether it is ready; if not, 503 with the reason", responses.Health),
    Operation("GET /openapi.json", ANYONE, "This description"),
    Operation("GET /metrics", VIEWERS, "Metrics, for Prometheus"),
    Operation("GET /v1/session", VIEWERS | FEEDERS | TENANTS | TECHNICIANS, "Whose token this is",
              responses.Session),

    Operation("POST /v1/ingest", FEEDERS, "Store live input, in any format that triage reads",
              responses.Ingested, queries.InputOwnerQuery, "text/plain"),
    Operation("POST /v1/reports", TENANTS, "Store a tenant's reports on its own jobs",
              responses.Ingested, body="application/jsonl"),
    Operation("POST /private/deliveries", FEEDERS, None),
    Operation("GET /v1/dead-letters", VIEWERS, "Input that could not be used",
              responses.DeadLetters, queries.PageQuery),
    Operation("POST /v1/dead-letters/{id}/retry", OPERATORS, "Send a dead letter through again"),
    Operation("GET /v1/topics/{topic}", VIEWERS, "An output topic's records",
              responses.Entries, queries.PageQuery),

    Operation("GET /v1/incidents", VIEWERS | TENANTS, "Incidents", responses.Incidents, queries.Search),
    Operation("GET /v1/summaries", VIEWERS | TENANTS, "The same incidents, in a line each",
              responses.Summaries, queries.Search),
    Operation("GET /v1/incidents/{id}", VIEWERS | TENANTS, "An incident, even if it was absorbed", Incident),
    Operation("GET /v1/incidents/{id}/timeline", VIEWERS, "How an incident has changed",
              responses.Moments, queries.PageQuery),
    Operation("GET /v1/incidents/{id}/radius", VIEWERS, "Its blast radius, on today's topology", Radius),
    Operation("GET /v1/jobs", VIEWERS | TENANTS, "Jobs, those in trouble first",
              responses.Jobs, queries.JobSearch),
    Operation("GET /v1/jobs/{job}", VIEWERS | TENANTS, "Why a job failed or hung", Why),
    Operation("GET /v1/jobs/{job}/page", VIEWERS | TENANTS, "The same, with step times and ranks", JobPage),
    Operation("GET /v1/search", VIEWERS | TENANTS, "Incidents, jobs, nodes, GPUs and log lines, by words",
              responses.Matches, queries.Words),
    Operation("GET /v1/handover", VIEWERS, "What has happened since a time, and what needs a person",
              responses.Handover, queries.Since),
    Operation("GET /v1/fleet", VIEWERS, "The fleet at a glance", responses.FleetResponse),
    Operation("GET /v1/racks", VIEWERS, "Racks and their health", responses.Racks, queries.RackSearch),
    Operation("GET /v1/nodes/{node}", VIEWERS, "A node", NodeProfile),
    Operation("GET /v1/unexplained", VIEWERS, "The week's errors that no rule takes, and what is not seen",
              responses.Unknowns),
    Operation("GET /v1/rules/draft", VIEWERS, "A log rule for a line, to edit",
              responses.DraftedRule, queries.DraftQuery),
    Operation("GET /v1/gpus/{gpu}", VIEWERS | TECHNICIANS, "A GPU's nodes, faults and repairs", GpuHistory),

    Operation("GET /v1/avoid", VIEWERS | TENANTS, "The nodes that a job of a given size should stay off",
              responses.Avoid, queries.JobSize),
    Operation("GET /v1/nodes/{node}/health", VIEWERS | FEEDERS, "Whether a node is fit, for a prolog",
              responses.NodeHealth),
    Operation("GET /v1/lemons", VIEWERS, "The nodes and GPUs that are likeliest to fail again", Ranking),
    Operation("GET /v1/blast", VIEWERS, "What would stop if a part did", BlastWorth, queries.PartQuery),
    Operation("GET /v1/preview", VIEWERS, "What would run now in another mode", Preview, queries.ModeQuery),
    Operation("POST /v1/preview", OPERATORS, "What would run now under the given heeler.toml",
              Preview, queries.ModeQuery, "application/toml", is_question=True),
    Operation("GET /v1/tools", VIEWERS, "The commands that the console can run", responses.Tools),
    Operation("POST /v1/tools/{tool}", OPERATORS, "Run one of them on the service's host",
              responses.Printed, body=requests.ToolRequest, is_question=True),

    Operation("GET /v1/silences", VIEWERS, "Silences and maintenance windows", responses.Silences),
    Operation("POST /v1/silences", OPERATORS, "Make a silence or a maintenance window",
              requests.CommandReceipt, body=requests.SilenceRequest),
    Operation("POST /v1/silences/{silence}/end", OPERATORS, "End one early",
              requests.CommandReceipt, body=requests.Request),

    Operation("GET /v1/repairs", VIEWERS | TECHNICIANS, "Repairs, and those that are wanted",
              responses.Repairs),
    Operation("GET /v1/nodes/{node}/evidence", VIEWERS | TECHNICIANS, "What a vendor asks to know of a node",
              ReportDocument, queries.ReportQuery),
    Operation("POST /v1/nodes/{node}/repair", OPERATORS, "Send a node for repair",
              requests.CommandReceipt, body=requests.RepairRequest),
    Operation("POST /v1/nodes/{node}/repair/details", OPERATORS | TECHNICIANS,
              "Record a repair's ticket, part, serial numbers or vendor's state",
              requests.CommandReceipt, body=requests.RepairDetails),
    Operation("POST /v1/nodes/{node}/repair/done", OPERATORS | TECHNICIANS, "Say that a repair is done",
              requests.CommandReceipt, body=requests.Request),

    Operation("GET /v1/incidents/{id}/review", VIEWERS, "An incident's review", Review, queries.ReportQuery),
    Operation("GET /v1/report", VIEWERS, "A month's GPU-hours and losses; by default, the latest month's",
              FleetReport, queries.Monthly),
    Operation("GET /v1/report/tenants/{tenant}", VIEWERS | TENANTS, "One tenant's month",
              TenantReport, queries.Monthly),
    Operation("GET /v1/shadow", VIEWERS, "Observed plans beside what others did; by default, all of them",
              Shadow, queries.Monthly),
    Operation("GET /v1/trends", VIEWERS, "A month day by day, and its failure rates",
              Trends, queries.MonthQuery),
    Operation("POST /v1/incidents/{id}/dismiss", OPERATORS, "Close a wrong incident, and stop its plan",
              requests.CommandReceipt, body=requests.Request),
    Operation("POST /v1/incidents/{id}/verdict", OPERATORS, "Mark an incident's cause right or wrong",
              requests.CommandReceipt, body=requests.Verdict),
    Operation("POST /v1/incidents/{id}/approve", OPERATORS, "Let a revision of a plan run, or another option",
              requests.CommandReceipt, body=requests.ApprovalRequest),
    Operation("POST /v1/incidents/{id}/reject", OPERATORS, "Keep a revision of a plan from running",
              requests.CommandReceipt, body=requests.Rejection),
    Operation("POST /v1/pause", OPERATORS, "Stop all tasks", requests.CommandReceipt, body=requests.Request),
    Operation("POST /v1/resume", OPERATORS, "End a pause", requests.CommandReceipt, body=requests.Request),
    Operation("POST /v1/nodes/{node}/done", OPERATORS, "Say that a repair, or a stuck step, is done",
              requests.CommandReceipt, body=requests.Request),
    Operation("POST /v1/nodes/{node}/retry", OPERATORS, "Try a stuck step again",
              requests.CommandReceipt, body=requests.Request),
    Operation("POST /v1/validations", OPERATORS, "Run the validation ladder on some nodes",
              requests.CommandReceipt, body=requests.Validation),
    Operation("POST /v1/removals", OPERATORS, "Say that some nodes have left the cluster",
              requests.CommandReceipt, body=requests.RemovalRequest),
)
# fmt: on

# These are shaped for the console's pages, and may change with them.
PROVISIONAL = (
    "GET /v1/summaries",
    "GET /v1/incidents/{id}/timeline",
    "GET /v1/incidents/{id}/radius",
    "GET /v1/fleet",
    "GET /v1/racks",
    "GET /v1/nodes/{node}",
    "GET /v1/jobs/{job}/page",
    "GET /v1/search",
    "GET /v1/handover",
    "GET /v1/trends",
    "GET /v1/tools",
    "POST /v1/tools/{tool}",
)

_BY_ROUTE = {one.route: one for one in OPERATIONS}


def operation(method: str, path: str) -> Operation | None:
    return _BY_ROUTE.get(f"{'GET' if method == 'HEAD' else method} {path}")
