"""The report of NCCL's RAS, in JSON or as `ncclras -v` prints it.

Ranks differ in their counts in a job that runs well, so one report shows a fault only in a job that is known
to have hung. A process that RAS calls dead is a fault in any job.
"""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from heeler.events import rank_ranges
from heeler.events.job_failures import MOST_HOSTS, CollectiveCount, EventKind, EvidenceLine, RankEvent
from heeler.events.record import Model, Name, plain
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines
from heeler.sources.workload.job_lines import job_of
from heeler.wording import named_ranks

_HEADING = re.compile(r"^ *(?:Job summary *\n *=+|#\d+-\d+ \(\w+\) MISMATCH) *$", re.MULTILINE)
_SECTION = re.compile(r" *(?:#\d+-\d+ \(\w+\) )?([A-Z]+) *$")
_LAUNCHED = re.compile(r"(\d{1,6}) ranks? ha(?:s|ve) launched up to operation (\d{1,18})")
_RANK = re.compile(
    r"Rank (\d{1,6}) (?:has launched up to operation (\d{1,18}) )?-- GPU .* on node (\S{1,253})"
)
_DEAD = re.compile(r"Process \d+ on node (\S{1,253}) managing GPU")


class _RasStatus(Model):
    considered_dead: bool = False


class _RasRank(Model):
    rank: int = Field(ge=0, lt=rank_ranges.MOST_RANKS)
    host: Name
    pid: int
    nvml_dev: int = 0
    status: _RasStatus = Field(default_factory=_RasStatus)
    collective_counts: dict[str, int] = Field(default_factory=dict)

    @property
    def place(self) -> tuple[str, int, int]:
        return self.host, self.pid, self.nvml_dev


class _Communicator(Model):
    hash: Name = "0"
    size: int
    ranks: list[_RasRank] = Field(default_factory=list)
    missing_ranks: list[_RasRank] = Field(default_factory=list)


def recognises_json(value: Any) -> bool:
    return isinstance(value, dict) and {"nccl_version", "communicators_count"} <= value.keys()


def read_json(value: Any, reading: Reading) -> None:
    communicators = [_Communicator.model_validate(one) for one in value.get("communicators") or []]
    reading.records += 1
    if not communicators:
        return
    largest = max(communicators, key=lambda one: one.size)
    ranks = {one.place: one.rank for one in (*largest.ranks, *largest.missing_ranks)}
    missing = [rank for one in communicators for rank in one.missing_ranks]
    late, waiting = set(), set()
    for communicator in communicators:
        counts = {one.place: sum(one.collective_counts.values()) for one in communicator.ranks}
        fewest, most = min(counts.values(), default=0), max(counts.values(), default=0)
        late |= {place for place, count in counts.items() if count < most}
        waiting |= {place for place, count in counts.items() if count > fewest}
    if places := {one.place for one in missing} or late - waiting:
        is_dead = any(one.status.considered_dead for one in missing)
        found = {ranks[place] for place in places if place in ranks}
        _observe("missing" if missing else "behind", found, {place[0] for place in places}, is_dead, reading)


def count(value: Any, node: str) -> CollectiveCount | None:
    """None until the job has a communicator."""
    communicators = [_Communicator.model_validate(one) for one in value.get("communicators") or []]
    if not communicators:
        return None
    total = sum(sum(rank.collective_counts.values()) for one in communicators for rank in one.ranks)
    largest = max(communicators, key=lambda one: (one.size, one.hash))
    return CollectiveCount(node=node, communicator=largest.hash, count=total)


def recognises(text: str) -> bool:
    is_the_report = " -- GPU " in text or "NCCL version" in text
    return is_the_report and "NCCL INFO" not in text and _HEADING.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    """The text numbers ranks within each communicator and names only the few, so only a lone case counts."""
    section, launched, dead = "", 0, set[str]()
    mismatches: list[list[tuple[int, int, str]]] = []  # each named rank's count, number and address
    most: list[int] = []
    for _, line in lines(blocks):
        reading.records += 1
        if heading := _SECTION.match(line):
            section = heading[1]
            if section == "MISMATCH":
                mismatches.append([])
                most.append(0)
        elif section == "DEAD" and (process := _DEAD.search(line)):
            dead.add(process[1])
        elif section == "MISMATCH" and (count := _LAUNCHED.search(line)):
            launched = int(count[2])
            most[-1] = max(most[-1], launched)
        elif section == "MISMATCH" and (rank := _RANK.search(line)):
            mismatches[-1].append((int(rank[2] or launched), int(rank[1]), rank[3]))
    late = [one for one in mismatches[0] if one[0] < most[0]] if len(mismatches) == 1 else []
    if dead:
        _observe("missing", set(), dead, True, reading)
    elif late:
        _observe("behind", {one[1] for one in late}, {one[2] for one in late}, False, reading)


def _observe(kind: EventKind, ranks: set[int], addresses: set[str], fatal: bool, reading: Reading) -> None:
    hosts = tuple(plain(address, 253) for address in sorted(addresses)[:MOST_HOSTS])
    who = f"{named_ranks(ranks) if ranks else 'a process'} at {', '.join(hosts[:3])}"
    what = "did not answer" if kind == "missing" else "had launched fewer collectives than the others"
    evidence = EvidenceLine(path=reading.path, text=f"NCCL's RAS says that {who} {what}.")
    job, packed = job_of(reading.context), rank_ranges.pack(ranks)
    reading.observe(RankEvent(job=job, kind=kind, ranks=packed, hosts=hosts, fatal=fatal, evidence=evidence))
