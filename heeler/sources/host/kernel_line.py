"""The front of a log line: its stamp, host and tag, in each style that the usual tools write."""

import re
from datetime import datetime
from itertools import islice
from typing import Literal, NamedTuple

from heeler.errors import BadInput
from heeler.sources.host import program_stamps
from heeler.sources.input import timestamps
from heeler.sources.reading import Context

_MONTH = "|".join([*timestamps.MONTHS, *map(str.lower, timestamps.MONTHS)])
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_DAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"

_LINE = re.compile(
    rf"""
    \s*
    (?:(?P<asked>(?!kernel:|NVRM:|nvidia-nvswitch\d+:)[A-Za-z][\w.-]{{0,252}}):[ ]
       (?=[\[<]|\d{{4}}-|kern\b|NVRM:|(?:{_MONTH})[ ]))?                       # pdsh, clush
    (?P<decoded>(?:kern|user|daemon|syslog)\s*:\w+\s*:[ ]|<\d{{1,3}}>(?:1[ ])?)? # dmesg -x, pstore, syslog
    (?:
        \d+,\d+,(?P<micros>\d{{1,16}}),[^;\s]*;                                # /dev/kmsg
      | (?P<own>{program_stamps.STAMP})
      | \[?(?:{_DAY}[ ])?(?P<iso>\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?)
        (?:(?P<utc>[ ]UTC)|[ ][A-Z]{{3,5}}(?=[ ]\S+[ ]kernel:))?\]?
      | (?P<unix>\d{{10}}\.\d+)(?=[ ])                                      # journalctl -o short-unix
      | (?P<ctime>\[)?(?:{_DAY}[ ])?(?P<month>{_MONTH})[ ]+(?P<day>\d\d?)[ ](?P<clock>{_CLOCK})
        (?(ctime)[ ](?P<year>\d{{4}})\])                                       # dmesg -T; syslog
      | \[(?P<short_month>{_MONTH})[ ]?(?P<short_day>\d\d?)[ ](?P<minute>\d\d:\d\d)\]   # dmesg -H
      | \[\s*(?P<uptime>\d{{1,10}}\.\d+)(?:[ ]<[^>]*>)?\]
      | (?P<delta>\[\s*\+\d+\.\d+\])
    )?
    (?:\[\s*[TC]\d+\])?[ ]*
    (?:(?:(?P<host>[\w.-]{{1,253}})[ ])?(?P<kernel>kernel(?:\[\d*\])?:|kernel[ ]-[ ]-[ ]-)[ ]*
       (?:\[\s*(?P<inner_uptime>\d{{1,10}}\.\d+)\][ ]*)?)?
    (?P<message>.*)
    """,
    re.VERBOSE | re.DOTALL,
)
_DRIVER = re.compile(r"NVRM: |(?:nvidia-nvswitch\d*: )?SXid \(")
_STAMP_ANYWHERE = re.compile(rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?|\[\s*\d{{1,10}}\.\d+\]")
_OTHER_PROGRAM = re.compile(r"[\w.-]+ [\w./@()-]+(?:\[\d+\])?: ")
_TAGGED = re.compile(r"(?:(?P<host>[\w.-]{1,253}) )?(?P<program>[\w./@()-]+)(?:\[\d+\])?: +")
_DMESG_ISO = re.compile(r",\d{6}[+-]")  # only dmesg writes a time with a comma and six places

# The fronts of the kernel's lines in the commonest styles. What follows one is the line's message.
# The only group is syslog's stamp, which the host follows.
USUAL_FRONT = re.compile(
    r"(?:\[ *\d+\.\d+\]|\[\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}\]|(?:kern *:\w+ *: )?[\dT:-]{19},\d{6}[+-][\d:]+"
    r"|(\d{4}-[\dT:.+Z-]+|\w{3} [ \d]\d [\d:]{8}) [\w.-]+ kernel:(?: \[ *\d+\.\d+\])?) "
)

Writer = Literal["kernel", "program", "unknown"]


class KernelLine(NamedTuple):
    time: datetime | None
    uptime: float | None
    host: str | None
    message: str


def parse(text: str, context: Context) -> KernelLine:
    """Raises ValueError for a stamp that names no real time, or for the driver's words in another's mouth."""
    match = _match(text)
    driver = _DRIVER.search(match["message"])
    if driver and driver.start():
        return _behind_a_prefix(match, driver.start(), context)
    return _line(match, context)


class Front(NamedTuple):
    """A line that has been split, but whose stamp is not yet read. Most lines turn out not to need it."""

    writer: Writer  # `program` only where syslog or the journal says so
    host: str | None
    message: str  # a program's starts with its name, without the process id
    match: re.Match[str]

    def dated(self, context: Context) -> KernelLine:
        return KernelLine(*_stamp(self.match, context), self.host, self.message)


def split(text: str) -> Front:
    match = _match(text)
    message, host = match["message"].rstrip(), match["host"] or match["asked"]
    if match["kernel"]:
        return Front("kernel", host, message, match)
    iso = match["iso"]
    if match["uptime"] or match["ctime"] or match["micros"] or (iso and _DMESG_ISO.search(iso)):
        return Front("kernel", host, message, match)
    is_syslog = (iso or match["month"] or match["unix"]) and not text.lstrip().startswith("[")
    if is_syslog and (tagged := _TAGGED.match(message)) and (tagged["host"] or match["month"]):
        said = f"{tagged['program'].rpartition('/')[2]}: {message[tagged.end() :]}"
        return Front("program", tagged["host"] or host, said, match)
    if match["decoded"] or match["short_month"] or match["delta"]:
        return Front("kernel", host, message, match)
    return Front("unknown", host, message, match)


def is_stamped(text: str) -> bool:
    return _is_stamped(_match(text))


def _behind_a_prefix(match: re.Match[str], start: int, context: Context) -> KernelLine:
    """The driver's words after something that no style explains, such as the file name that grep adds."""
    text, prefix = match.string, match["message"][:start]
    if (match["month"] or match["iso"]) and _OTHER_PROGRAM.match(prefix):
        raise BadInput("the line quotes the driver, but another program logged it, not the kernel")
    for colon in islice(re.finditer(":", text), 2):
        if _DRIVER.match((rest := _match(text[colon.end() :]))["message"]) and _is_stamped(rest):
            return _line(rest, context)
    stamp = None if _is_stamped(match) else _STAMP_ANYWHERE.search(prefix)
    return _line(_match(stamp[0]) if stamp else match, context)._replace(message=match["message"][start:])


def _is_stamped(match: re.Match[str]) -> bool:
    return any(match[part] for part in ("micros", "unix", "iso", "own", "month", "short_month", "uptime"))


def _line(match: re.Match[str], context: Context) -> KernelLine:
    return KernelLine(*_stamp(match, context), match["host"] or match["asked"], match["message"])


def _stamp(match: re.Match[str], context: Context) -> tuple[datetime | None, float | None]:
    """The line's time, and its seconds since boot."""
    time = None
    if match["own"]:
        time = program_stamps.time_of(match["own"], context)
    elif match["iso"]:
        time = timestamps.iso(
            match["iso"] + ("Z" if match["utc"] and ":" in match["iso"][-3:] else ""), context
        )
    elif match["unix"]:
        time = timestamps.epoch(float(match["unix"]))
    elif month := match["month"] or match["short_month"]:
        year = int(match["year"]) if match["year"] else None
        day, clock = match["day"] or match["short_day"], match["clock"] or match["minute"]
        time = timestamps.dated(year, timestamps.MONTHS.index(month.title()) + 1, int(day), clock, context)
    seconds = match["uptime"] or match["inner_uptime"]
    uptime = int(match["micros"]) / 1e6 if match["micros"] else float(seconds) if seconds else None
    return time, uptime


def is_the_drivers(text: str) -> bool:
    """Whether the driver's words are the line's own, and not quoted in some field of it."""
    return not text[:1].isspace() and _DRIVER.match(_match(text)["message"]) is not None


def looks_like_one(text: str) -> bool:
    """Whether it is a line of dmesg or of syslog. An ISO time alone proves nothing."""
    match = _match(text)
    if any(
        match[part] for part in ("decoded", "micros", "ctime", "short_month", "uptime", "delta", "kernel")
    ):
        return True
    if match["iso"] and _DMESG_ISO.search(match["iso"]):
        return True
    return bool(match["month"] and _OTHER_PROGRAM.match(match["message"]))


def _match(text: str) -> re.Match[str]:
    match = _LINE.match(text)
    assert match, "every part of the pattern is optional"
    return match
