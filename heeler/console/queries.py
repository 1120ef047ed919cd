"""The parameters that routes take. One model both checks them and describes them."""

from typing import Annotated, Literal, TypeVar

from aiohttp import web
from pydantic import BeforeValidator, ConfigDict, Field

from heeler.errors import BadInput
from heeler.events.record import Model, Time
from heeler.policies.rules.rule import Log

Q = TypeVar("Q", bound=Model)


def _within(least: int, most: int) -> BeforeValidator:
    def checked(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise BadInput(f"{text!r:.60} is not a whole number from {least} to {most}")
        return int(text)

    return BeforeValidator(checked)


_Text = Annotated[str, Field(max_length=253)]
_Cursor = Annotated[int, Field(ge=0), _within(0, 2**62 - 1)]
_Limit = Annotated[int, Field(ge=1, le=1000), _within(1, 1000)]


class Query(Model):
    """A filter that is spelled wrongly must not pass for no filter."""

    model_config = ConfigDict(extra="forbid")


class PageQuery(Query):
    start: _Cursor | None = Field(None, alias="from", description="The `next` of the page before.")
    limit: _Limit = 100


class Search(PageQuery):
    order: Literal["oldest", "newest"] = Field("oldest", description="By first publication.")
    status: _Text | None = Field(None, description="By default, all but `merged`.")
    origin: _Text | None = Field(None, description="Jobs' own faults are listed only with this or `q`.")
    node: _Text | None = Field(None, description="A node at fault, in a plan, or used as a spare.")
    asking: bool = Field(False, description="Only those whose plan waits for an answer.")
    state: _Text | None = Field(None, description="Only open ones whose plan is in this state.")
    q: _Text | None = Field(
        None, description="Words to find: codes, nodes, jobs, serial numbers or log text."
    )


class Words(Query):
    q: _Text = Field("", description="What to find.")


class JobSearch(PageQuery):
    q: _Text = Field("", description="A part of a job's id, or of its tenant's name.")


class Since(Query):
    since: Time | None = Field(None, description="By default, 12 hours ago.")
    limit: Annotated[int, Field(ge=1, le=100_000, description="For each list."), _within(1, 100_000)] = 100


class JobSize(Query):
    gpus: Annotated[int, Field(ge=1, le=10_000_000), _within(1, 10_000_000)] = 8
    hours: float = Field(24, gt=0, le=24 * 366, description="For how long it runs.")


class PartQuery(Query):
    part: Annotated[str, Field(max_length=600, description="As `heeler topology blast` takes it.")]


class ModeQuery(Query):
    mode: Literal["observe", "approve", "auto"] | None = Field(None, description="By default, the settings'.")


class DraftQuery(Query):
    line: Annotated[str, Field(max_length=2000, description="A log line, or a template.")]
    log: Log | None = None


class RackSearch(PageQuery):
    name: _Text | None = Field(None, description="Only this rack.")
    nodes: bool = Field(True, description="Whether to list each rack's nodes.")


class InputOwnerQuery(Query):
    node: _Text | None = Field(None, description="The node that the input is from.")
    job: _Text | None = Field(None, description="The job that the input is from.")


class ReportQuery(Query):
    format: Literal["json", "markdown", "html", "paper"] = Field(
        "json", description="`paper` is for the console, and is not stable."
    )


class MonthQuery(Query):
    month: _Text | None = Field(None, description="Such as `2026-03`, in UTC.")


class Monthly(MonthQuery, ReportQuery):
    pass


def parse(request: web.Request, model: type[Q]) -> Q:
    """Raises ValueError, which names the parameter."""
    return model.model_validate(dict(request.query))
