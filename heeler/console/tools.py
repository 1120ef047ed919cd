"""The commands that the console runs for an operator, and the options that it may give each."""

from typing import Literal

from heeler.errors import BadInput
from heeler.events.record import Model


class Option(Model):
    name: str  # as the command spells it, without the dashes
    label: str
    kind: Literal["text", "flag", "argument"] = "text"


class Tool(Model):
    command: str
    title: str
    summary: str
    options: tuple[Option, ...] = ()
    always: tuple[str, ...] = ()  # flags that it is given every time
    reads: Literal["files", "files_if_any", "trail", "export"] | None = None
    writes: Literal["text", "file"] = "text"

    @property
    def name(self) -> str:
        return self.command.replace(" ", "-")

    def words(self, given: dict[str, str]) -> tuple[list[str], list[str]]:
        """Its options and its arguments. A value is never a word of its own that could pass for an option."""
        known = {option.name: option for option in self.options}
        if unknown := given.keys() - known.keys():
            raise BadInput(f"options: {self.command} has no {min(unknown)!r:.60}")
        options, arguments = list(self.always), []
        for name, option in known.items():
            if option.kind == "argument":
                arguments.append(given.get(name, ""))
            elif name in given:
                options.append(f"--{name}" if option.kind == "flag" else f"--{name}={given[name]}")
        return options, arguments


_AT = Option(name="at", label="The moment to judge (by default, the newest in the files)")
_NODE = Option(name="node", label="The node, for files that name none")

_ALL = (
    Tool(
        command="triage",
        title="Triage some logs",
        summary="What broke, and what to do. The service learns nothing from the files.",
        options=(_NODE, _AT, Option(name="details", label="Every option's cost (--details)", kind="flag")),
        reads="files",
    ),
    Tool(
        command="why",
        title="Explain a job from its files",
        summary="Why a job failed or hung, from its output, its dumps and its nodes' logs.",
        options=(Option(name="job", label="The job's id", kind="argument"), _AT),
        reads="files",
    ),
    Tool(
        command="send",
        title="Send files to the service",
        summary="The service keeps what the files say, such as an inventory or the cabling.",
        options=(_NODE, _AT),
        reads="files",
    ),
    Tool(
        command="topology show",
        title="Show the topology in some files",
        summary="The parts that the files describe, and where the files disagree.",
        options=(_NODE,),
        reads="files",
    ),
    Tool(
        command="rules",
        title="List or try the log rules",
        summary="Which rule takes each line of a log. With no log, all the rules.",
        reads="files_if_any",
    ),
    Tool(
        command="spares",
        title="Price a job's spares",
        summary="How many spares a job should have, and how often it should checkpoint.",
        options=(
            Option(name="gpus", label="The job's GPUs (by default, 1,024)"),
            Option(name="domain", label="GPUs in an NVLink domain that keeps its own spares"),
            Option(name="rate", label="Failures in 1,000 node-days"),
            Option(name="outage", label="A failed node's mean time out, such as 5d"),
            Option(name="restart", label="The job's restart, such as 10m"),
            Option(name="write", label="A checkpoint's writing, such as 30s"),
        ),
    ),
    Tool(
        command="backtest",
        title="Backtest the settings",
        summary="What the policy would save on a simulated fleet, beside its rivals. It takes minutes.",
        options=(
            Option(name="world", label="Only this world"),
            Option(name="seeds", label="Seeds (by default, 3)"),
            Option(name="gpus", label="The fleet's GPUs (by default, 4,096)"),
            Option(name="days", label="Days in each run (by default, 7)"),
            Option(name="workers", label="Processes (by default, one a core)"),
        ),
    ),
    Tool(
        command="doctor",
        title="Check the sources and connectors",
        summary="Each is tried from the service's host, and nothing is changed.",
        always=("--skip-service",),
    ),
    Tool(
        command="audit verify",
        title="Verify the audit trail",
        summary="Whether any record has been edited, lost or moved.",
        reads="trail",
    ),
    Tool(
        command="audit export",
        title="Export the audit trail",
        summary="As JSON Lines, which is also the backup, or as CSV.",
        options=(
            Option(name="format", label="jsonl or csv (by default, jsonl)"),
            Option(name="since", label="Since, such as 2026-03-01T00:00Z"),
        ),
        reads="trail",
        writes="file",
    ),
    Tool(
        command="replay",
        title="Replay the audit trail",
        summary="Every decision is made again, and any that differs is shown. Nothing is carried out.",
        reads="export",
    ),
)
TOOLS = {tool.name: tool for tool in _ALL}
