"""Draft a log rule from a line, or from a template."""

import json
import re

from heeler.errors import BadInput
from heeler.events.record import plain
from heeler.policies.rules import templates
from heeler.policies.rules.engine import LONGEST_LINE
from heeler.sources.host import kernel_line

_DRAFT = """\
[faults.{name}]
title = {title}
origin = "unknown"  # or hardware, firmware, application, configuration, facility
effect = "notice"   # or none, risk, crash, unsafe, dead
remedy = "notify"   # or none, watch, reset_gpu, reboot, diagnose, repair

[rules.{name}]
logs = ["{log}"]
match = {match}
fault = "{name}"  # or "harmless", with no row above, for a line that healthy nodes log
"""


def drafted_rule(given: str, log: str | None) -> str:
    front = kernel_line.split(plain(given, LONGEST_LINE))
    template = templates.template_of(front.message)
    words = re.findall(r"[a-z]{2}[a-z0-9_]*", re.sub(r"<[A-Z]+>", "", template).lower())
    if not words:
        raise BadInput("the line has no words to match")
    drafted = _DRAFT.format(
        name="_".join(words[:5]),
        title=_quoted(" ".join(re.sub(r"<[A-Z]+>:?", "", template).split())),
        log=log or ("program" if front.writer == "program" else "kernel"),
        match=_quoted(templates.pattern_for(template)),
    )
    is_template = re.search(r"<(?:PCI|ID|IP|PATH|TEXT|N)>", front.message)
    return drafted if is_template else f"{drafted}examples = [{_quoted(front.message)}]\n"


def _quoted(text: str) -> str:
    """As a string of TOML."""
    return json.dumps(text, ensure_ascii=False) if "'" in text else f"'{text}'"
