"""`dcgmi diag`, as a table or JSON, and the table of `dcgmi health -c`.

A failure is reported by its error id, which the catalogue judges. The table has no ids, only words.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import AliasChoices, ConfigDict, Field, field_validator

from heeler.errors import BadInput
from heeler.events.component import Component, gpu_by_index, node_component
from heeler.events.facts import Message
from heeler.events.record import Model, plain
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_SIGN = re.compile(r"\| *(?:Diagnostic +\| Result|Health Monitor Report|(?:Pass|Fail) - (?:GPUs?:|All))")
_ROW = re.compile(r" *\|([^|]*+)\|([^|]*+)\|? *")
# DCGM 3 writes "Fail - GPUs: 0, 2" or "Fail - All"; DCGM 4 has a row "GPU0: Fail" for each.
_FAILED = re.compile(r"Fail - (?:GPUs?: *([\d, ]+)|All)|GPU(\d{1,3}): Fail")
_RESULT = re.compile(r"(?:\w+: )?(?:Pass|Fail|Skip|Warn|Not Run)(?: - .*)?")
_REMARK = re.compile(r"(Warning|Error|Info)(?:: *(?:GPU(\d{1,3}))?.*)?")
_SECTION = re.compile(r" *[|+]-+ +(\w+)")
_WATCHED = re.compile(r"-> (?:GPU ID: )?(\d{1,3})")
_NAMED_GPU = re.compile(r"GPU ?(\d{1,3})")
_TITLES = ("DCGM GPU Diagnostic", "DCGM Diagnostic")
_ENVIRONMENT = "Deployment"  # its tests also fail for a missing library or a busy GPU
_MOST_TEXT = 1000

_INTERNAL, _XID = 44, 101  # error ids, from dcgm_errors.h
_ISOLATE, _CONFIGURE, _RESET = 2, 5, 6  # severities
# The table wraps in mid-word, so these are looked for with the spaces taken out.
_DETECTED_XID = re.compile(r"detectedxid(\d{1,4})")
# nvbandwidth refuses to start while the last test's copies still count as load, even on an idle GPU.
_OWN_FAULT = re.compile(r"mcutil|memorycopyutilization")
_PHRASES = {
    "rowremappingfailed": 80,
    "remappingsarepending": 85,
    "pendingretiredpage": 6,
    "pendingpageretirements": 83,
    "ormoreretiredpages": 7,
    "retiredpagesduetodbes": 8,
    "corruptinforom": 9,
    "faultymemoryelements": 52,
    "sramthreshold": 118,
    "volatiledouble-bit": 4,
    "uncontainederror": 81,
    "cannotopenlibrary": 22,
    "persistencemode": 29,
    "couldnotqueryfield": 27,
    "internalerrorduringthetest": _INTERNAL,
    "abortedearly": 47,
    "unabletogenerate/collectstat": 49,
    "couldn'tallocateatleast": 56,
    "errorusingdcgmapi": 67,
    "toolowtoattempt": 72,
    "bytesonthehost": 73,
    "permissionstocreateafile": 96,
}


class _Error(Model):
    warning: str = ""
    error_id: int | None = None
    error_severity: int | None = None


class _Result(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    status: str
    gpus: str = Field("", validation_alias=AliasChoices("gpu_id", "gpu_ids", "entity_id"))
    entity_group: str = "GPU"
    warnings: tuple[_Error, ...] = ()

    @field_validator("warnings", mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        """Convert a remark to the present form. Older releases give text, alone or in a list."""
        listed = value if isinstance(value, list) else [value] if value else []
        return [{"warning": one} if isinstance(one, str) else one for one in listed]


class _Test(Model):
    name: str
    results: tuple[_Result, ...] = ()


class _Category(Model):
    category: str
    tests: tuple[_Test, ...] = ()


class _Diagnostic(Model):
    test_categories: tuple[_Category, ...] | None = None
    runtime_error: str | None = None


@dataclass
class _Remark:
    level: str
    gpu: str | None  # as its row names it
    text: str


@dataclass
class _Rows:
    """One test's part of the table."""

    section: str = ""
    name: str = ""
    failed: list[str | None] = field(default_factory=list)  # GPUs, or None for the node
    remarks: list[_Remark] = field(default_factory=list)


def recognises(text: str) -> bool:
    return _SIGN.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    test, remark = _Rows(), None
    for number, line in lines(blocks):
        if heading := _SECTION.match(line):
            _read_test(test, reading)
            test, remark = _Rows(heading[1]), None
        elif row := _ROW.fullmatch(line):
            with reading.record(number, line):
                name, result = row[1].strip(" "), row[2].strip()
                if (watched := _WATCHED.fullmatch(name)) and result in ("Warning", "Failure"):
                    part = _part(watched[1], reading)
                    reading.observe(
                        Message(kind="health_watch", component=part, text=f"dcgmi health: {result}")
                    )
                elif begun := _REMARK.fullmatch(name):
                    test.remarks.append(remark := _Remark(begun[1], begun[2], result))
                elif remark and not name and not _RESULT.fullmatch(result):
                    remark.text = (remark.text + row[2][1:].removesuffix("  "))[:_MOST_TEXT]
                else:
                    if name:
                        _read_test(test, reading)
                        test = _Rows(test.section, plain(name))
                    if failed := _FAILED.match(result):
                        test.failed += re.findall(r"\d{1,3}", failed[1] or failed[2] or "") or [None]
                    remark = None
    _read_test(test, reading)


def _read_test(test: _Rows, reading: Reading) -> None:
    errors: dict[str | None, list[_Error]] = {gpu: [] for gpu in test.failed}
    general: list[_Error] = []
    for remark in (remark for remark in test.remarks if remark.level != "Info"):
        named = _NAMED_GPU.search(remark.text)
        gpu, error = remark.gpu or (named[1] if named else None), _Error(warning=remark.text)
        if gpu is None and test.failed:
            general.append(error)
        elif gpu in errors or None in test.failed:
            errors.setdefault(gpu, []).append(error)
        elif remark.level == "Error":
            _report(_ENVIRONMENT, test.name, gpu, [error], reading)
    if None in errors and len(errors) > 1 and not general:
        # All failed, and the remarks say which were to blame.
        del errors[None]
    for gpu, own in errors.items():
        _report(test.section, test.name, gpu, own or general, reading)


def recognises_json(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(_TITLES)


def read_json(value: Any, reading: Reading) -> None:
    diagnostic = _Diagnostic.model_validate(next(value[title] for title in _TITLES if title in value))
    if diagnostic.runtime_error:
        reading.records += 1
        text = plain(f"dcgmi diag did not run: {diagnostic.runtime_error}")
        reading.observe(Message(kind="diagnostic_not_run", component=_part(None, reading), text=text))
    elif diagnostic.test_categories is None:
        raise BadInput("it has neither test_categories nor a runtime_error")
    for category in diagnostic.test_categories or ():
        for test in category.tests:
            reading.records += 1
            for result in (result for result in test.results if result.status == "Fail"):
                gpus = re.findall(r"\d{1,3}", result.gpus) if result.entity_group == "GPU" else []
                for gpu in dict.fromkeys(gpus or [None]):
                    _report(category.category, test.name, gpu, result.warnings, reading)


def _report(section: str, test: str, gpu: str | None, errors: Iterable[_Error], reading: Reading) -> None:
    part, title = _part(gpu, reading), ", ".join(filter(None, ("dcgmi diag", test)))
    for error in [*errors] or [_Error(warning="Fail")]:
        text, words = plain(f"{title}: {error.warning}"), "".join(error.warning.lower().split())
        code = error.error_id or next((id for phrase, id in _PHRASES.items() if phrase in words), None)
        if _OWN_FAULT.search(words):
            code = _INTERNAL
        if code in (None, _XID) and (xid := _DETECTED_XID.search(words)):
            # Any Xid that is logged during a test fails it, however harmless.
            reading.observe(Message(kind="xid", code=int(xid[1]), component=part, text=text))
            continue
        environment = section == _ENVIRONMENT or test == "software" or error.error_severity == _CONFIGURE
        is_serious = not environment or error.error_severity in (_ISOLATE, _RESET)
        kind = "diagnostic" if is_serious else "diagnostic_notice"
        reading.observe(Message(kind=kind, code=code, component=part, text=text))


def _part(gpu: str | None, reading: Reading) -> Component:
    node = reading.context.host()
    return (
        node_component(node) if gpu is None else Component(type="gpu", node=node, id=gpu_by_index(int(gpu)))
    )
