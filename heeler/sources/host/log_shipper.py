"""One record from a log shipper: a kernel line as text or as JSON, or a tenant's report."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Any

from heeler.clients.json_text import parse_json
from heeler.errors import BadInput
from heeler.sources.host import kernel_log
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Context, Reading
from heeler.sources.workload.tenant_reports import read

# The names that rsyslog, Fluent Bit and Vector give these, from syslog, the journal or /dev/kmsg.
_MESSAGE = ("message", "msg", "log")
_HOST = ("hostname", "_hostname", "host", "fromhost")
_TIME = ("timestamp", "@timestamp", "timereported", "time")
_PROGRAM = ("programname", "appname", "ident", "syslog_identifier")
_HOST_NAME = re.compile(r"[\w.-]{1,253}")


def kernel_lines(value: bytes, key: bytes | None, reading: Reading) -> None:
    """Read a shipper's record. A record's key names its node where the line does not."""
    text = value.decode(errors="replace")
    host = (key or b"").decode(errors="replace")
    if text.lstrip().startswith("{"):
        text = _as_syslog(parse_json(text, reading.context.limits), host, reading.context)
    elif _HOST_NAME.fullmatch(host):
        reading.context = replace(reading.context, fallback_node=host)
    if not text.strip() or "\0" in text or "\N{REPLACEMENT CHARACTER}" in text[:8]:
        raise BadInput("it is empty or binary, not a kernel line")
    reading.format = reading.source = "kernel"
    log = kernel_log.KernelLog(reading)
    log.read(Block(1, text.rstrip("\n") + "\n"))
    log.finish()


def tenant_reports(value: bytes, key: bytes | None, reading: Reading) -> None:
    if not value.strip():
        raise BadInput("it is empty")
    reading.format, reading.source = "tenant-reports", "tenant"
    read([Block(1, value.decode(errors="replace"))], reading)


def _as_syslog(record: dict[str, Any], key: str, context: Context) -> str:
    fields = {name.lower(): value for name, value in record.items()}

    def first(names: tuple[str, ...]) -> Any:
        return next((fields[name] for name in names if fields.get(name)), None)

    message, host = first(_MESSAGE), first(_HOST) or key or context.host()
    if not isinstance(message, str):
        raise BadInput(f"its JSON has no text under {', '.join(_MESSAGE)}")
    if not isinstance(host, str) or not _HOST_NAME.fullmatch(host):
        raise BadInput(f"{host!r:.60} is not a host name")
    program = re.sub(r"[^\w.@-]", "_", str(first(_PROGRAM) or "kernel")[:64])
    front = f"{_time(first(_TIME), context).isoformat()} {host} {program}: "
    return "".join(f"{front}{line.strip()}\n" for line in message.split("\n"))


def _time(stamp: Any, context: Context) -> datetime:
    if isinstance(stamp, int | float):
        return timestamps.epoch(stamp)
    # Fluent Bit's syslog parsers may keep the original stamp, which has no year, beside their own.
    return timestamps.iso(stamp, context) if isinstance(stamp, str) and stamp[:1].isdigit() else context.now
