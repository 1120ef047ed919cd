"""A program may log a password, and its lines are kept in the audit trail."""

import re

_SECRET = re.compile(
    r"(?i)((?:passw(?:or)?d|secret|token|credential|signature|(?:api|access|private)[_-]?key)\w*[\"']?\s*[=:]\s*[\"']?"
    r"|\b(?:bearer|basic) |://[^/\s:@]*:(?=[^\s@/]*@))[^\s\"'&@]+"
)


def without_secrets(line: str) -> str:
    return _SECRET.sub(r"\1***", line)
