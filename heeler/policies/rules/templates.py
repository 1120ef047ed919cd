"""Error lines that no rule takes. Those that differ only in numbers, addresses and ids share a template."""

import re
from functools import lru_cache

# A leading space keeps a word from matching inside another, as "fault" would in "default".
ERROR_WORDS = (
    "error", " err ", " err=", " err:", "_err_", "fail", "fatal", " fault", "panic", "timeout", "timed out",
    "time out", "unable to", "cannot ", "can't ", "could not", "couldn't", "corrupt", "critical", " lost",
    " stuck", " hung", " hang ", " abort", "bug:", " oops", "unrecoverable", "uncorrect", "not responding",
    "no response", "unresponsive", " dead ", " dead.", "deadlock", " died", " crash", "exception",
    "unhealthy", "offline", "degraded", "overheat", " broken", "refused", "exhausted", "mismatch",
    "unreachable", "out of memory", "warning: cpu", "giving up", "not ready", "exceeded", "not responded",
    "rejected", "unstable", "_fault",
)  # fmt: skip
OVERFLOW = "(more kinds of error line than Heeler keeps apart)"

_LONGEST = 200
_ERROR = re.compile("|".join(map(re.escape, ERROR_WORDS)))
_VARIABLE = re.compile(
    r"""
      (?P<PCI>\b[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-7])?\b)
    | (?P<ID>\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{2}(?::[0-9a-f]{2}){5,19}\b)
    | (?P<IP>\b\d{1,3}(?:\.\d{1,3}){3}\b)
    | (?P<PATH>(?<![\w/.])/[\w.@+-]+/[\w./@+-]+)
    | (?P<TEXT>(?<==)"[^"]*")
    | (?P<N>\b0x[0-9a-f]+|(?<![a-z])(?=[a-f]{0,12}\d)[0-9a-f]{6,}\b|\d+(?:\.\d+)*(?![\d_]))
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"<(PCI|ID|IP|PATH|TEXT|N)>")
_PATTERNS = {
    "PCI": r"[0-9a-fA-F:.]+",
    "ID": r"\S+",
    "IP": r"[\d.]+",
    "PATH": r"\S+",
    "TEXT": r'"[^"]*"',
    "N": r"[0-9a-fA-Fx.]+",
}


def is_error(line: str) -> bool:
    return holds_error_word(f" {line.lower()} ")


def holds_error_word(phrase: str) -> bool:
    return _ERROR.search(phrase) is not None


@lru_cache(maxsize=4096)
def template_of(line: str) -> str:
    masked = " ".join(_VARIABLE.sub(lambda found: f"<{found.lastgroup}>", line).split())
    return masked if len(masked) <= _LONGEST else masked[:_LONGEST].rsplit(" ", 1)[0]


def pattern_for(template: str) -> str:
    """A regular expression for the template's lines. Its first PCI address names the part."""
    pieces, named = ["^"], False
    for number, piece in enumerate(_PLACEHOLDER.split(template)):
        if number % 2 == 0:
            pieces.append(re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", piece).replace(" ", " +"))
        elif piece == "PCI" and not named:
            pieces.append(f"(?P<address>{_PATTERNS[piece]})")
            named = True
        else:
            pieces.append(_PATTERNS[piece])
    return "".join(pieces)
