"""`dcgmi diag`, as a table or JSON, and the table of `dcgmi health -c`."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import AliasChoices, ConfigDict, Field

from heeler.events.component import Component, gpu_by_index, node_component
from heeler.events.facts import Message
from heeler.events.record import Model, plain
from heeler.sources.document import Block
from heeler.sources.reading import Reading, lines

_SIGN = re.compile(r"\| *(?:Diagnostic +\| Result|Health Monitor Report|(?:Pass|Fail) - (?:GPUs?:|All))")
_ROW = re.compile(r" *\|([^|]*+)\|([^|]*+)\|? *")
# DCGM 3 writes "Fail - GPUs: 0, 2" or "Fail - All"; DCGM 4 has a row "GPU0: Fail" for each.
_FAILED = re.compile(r"Fail - (?:GPUs?: *([\d, ]+)|All)|GPU(\d{1,3}): Fail")
_SECTION = re.compile(r" *\|-+ +(\w+)")
_WATCHED = re.compile(r"-> (?:GPU ID: )?(\d{1,3})")
_TITLES = ("DCGM GPU Diagnostic", "DCGM Diagnostic")
_ENVIRONMENT = "Deployment"  # its tests fail for a missing library or a busy GPU, and not for bad hardware


class _Result(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    status: str
    gpus: str = Field("", validation_alias=AliasChoices("gpu_id", "gpu_ids", "entity_id"))
    entity_group: str = "GPU"


class _Test(Model):
    name: str
    results: tuple[_Result, ...] = ()


class _Category(Model):
    category: str
    tests: tuple[_Test, ...] = ()


class _Diagnostic(Model):
    test_categories: tuple[_Category, ...]


def recognises(text: str) -> bool:
    return _SIGN.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    node, section, test = reading.context.host(), "", ""
    for number, line in lines(blocks):
        if heading := _SECTION.match(line):
            section = heading[1]
        elif row := _ROW.fullmatch(line):
            with reading.record(number, line):
                name, result = row[1].strip(" "), row[2].strip()
                test = plain(name) or test
                if failed := _FAILED.match(result):
                    kind = _kind(section, test)
                    gpus = re.findall(r"\d{1,3}", failed[1] or failed[2] or "")
                    _observe(kind, node, gpus, f"dcgmi diag, {test}: {result}", reading)
                elif name == "Error":
                    gpus = re.findall(r"^GPU (\d{1,3}) ", result)
                    _observe("diagnostic_notice", node, gpus, f"dcgmi diag: {result}", reading)
                elif (watched := _WATCHED.fullmatch(name)) and result in ("Warning", "Failure"):
                    _observe("health_watch", node, [watched[1]], f"dcgmi health: {result}", reading)


def recognises_json(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(_TITLES)


def read_json(value: Any, reading: Reading) -> None:
    diagnostic = _Diagnostic.model_validate(next(value[title] for title in _TITLES if title in value))
    for category in diagnostic.test_categories:
        for test in category.tests:
            reading.records += 1
            for result in (result for result in test.results if result.status == "Fail"):
                gpus = re.findall(r"\d{1,3}", result.gpus) if result.entity_group == "GPU" else []
                kind, text = _kind(category.category, test.name), f"dcgmi diag, {test.name}: Fail"
                _observe(kind, reading.context.host(), gpus, text, reading)


def _kind(section: str, test: str) -> str:
    return "diagnostic_notice" if section == _ENVIRONMENT or test == "software" else "diagnostic"


def _observe(kind: str, node: str, gpus: list[str], text: str, reading: Reading) -> None:
    parts = [Component(type="gpu", node=node, id=gpu_by_index(int(gpu))) for gpu in dict.fromkeys(gpus)]
    text = plain(text)
    for part in parts or [node_component(node)]:
        reading.observe(Message(kind=kind, component=part, text=text))
