"""`kubectl describe node`, and the table of `kubectl get nodes`. Both are read as the node's JSON is."""

import re
from collections.abc import Iterable
from typing import Any

from heeler.errors import BadInput
from heeler.sources.host import mixed_log
from heeler.sources.input import columns
from heeler.sources.input.document import Block
from heeler.sources.kubernetes import nodes
from heeler.sources.reading import Reading, lines

DESCRIPTION = re.compile(r"^[ \t]*Name: +\S+[ \t]*\n\s*Roles: ", re.MULTILINE)
TABLE = re.compile(r"^[ \t]*NAME +STATUS +ROLES +AGE +VERSION\b", re.MULTILINE)
_SECTION = re.compile(r"([A-Z][\w -]*):(.*)")
_DATE = r"\w{3}, +\d\d \w{3} \d{4} [\d:]+ [+-]\d{4}"
_CONDITION = re.compile(rf"(\S+) +(True|False|Unknown) +(?:{_DATE} +){{0,2}}\S+ *(.*)")
_TAINT = re.compile(r"([^=:\s]+)(?:=(\S*))?:(\w+)")


def recognises_description(text: str) -> bool:
    return "Roles: " in text and DESCRIPTION.search(text) is not None


def recognises_table(text: str) -> bool:
    return " ROLES " in text and TABLE.search(text) is not None


def read_description(blocks: Iterable[Block], reading: Reading) -> None:
    described: list[tuple[int, dict[str, list[str]]]] = []
    margin, section = None, list[str]()
    for number, line in lines(blocks):
        indent, heading = len(line) - len(line.lstrip()), _SECTION.match(line.strip())
        if heading and heading[1] == "Name" and margin in (None, indent):
            margin = indent
            described.append((number, {}))
        if heading and indent == margin:
            section = described[-1][1].setdefault(heading[1], [])
            line = heading[2]
        section += filter(None, [line.strip()])
    for number, sections in described:
        with reading.record(number, sections["Name"]):
            reading.observe(nodes.node(nodes.KubeNode.model_validate(_as_json(sections))))


def read_table(blocks: Iterable[Block], reading: Reading) -> None:
    for number, _, line in columns.under_headings(mixed_log.rows(blocks, reading), {"ROLES"}):
        with reading.record(number, line):
            row = columns.cells(["name", "status", "rest"], line)
            if row is None or not row["status"].startswith(("Ready", "NotReady", "Unknown")):
                raise BadInput("the row has no node's status")
            ready = {"type": "Ready", "status": str(row["status"].startswith("Ready"))}
            given = {
                "metadata": {"name": row["name"]},
                "spec": {"unschedulable": "SchedulingDisabled" in row["status"]},
                "status": {"conditions": [ready]},
            }
            reading.observe(
                nodes.node(nodes.KubeNode.model_validate(given)).model_copy(update={"brief": True})
            )


def _as_json(sections: dict[str, list[str]]) -> dict[str, Any]:
    def pairs(name: str, between: str) -> dict[str, str]:
        split = (line.partition(between) for line in sections.get(name, ()))
        return {key.strip(): value.strip() for key, found, value in split if found}

    conditions = filter(None, map(_CONDITION.match, sections.get("Conditions", ())))
    taints = filter(None, map(_TAINT.fullmatch, sections.get("Taints", ())))
    return {
        "metadata": {
            "name": "".join(sections["Name"][:1]),
            "labels": pairs("Labels", "="),
            "annotations": pairs("Annotations", ":"),
        },
        "spec": {
            "unschedulable": sections.get("Unschedulable") == ["true"],
            "taints": [{"key": one[1], "value": one[2] or "", "effect": one[3]} for one in taints],
        },
        "status": {
            "capacity": pairs("Capacity", ":"),
            "allocatable": pairs("Allocatable", ":"),
            "conditions": [{"type": one[1], "status": one[2], "message": one[3]} for one in conditions],
            "nodeInfo": {"kernelVersion": pairs("System Info", ":").get("Kernel Version")},
        },
    }
