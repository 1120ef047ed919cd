"""Collect what a job's output says of where its ranks run."""

import re
from collections import defaultdict

from heeler.events import rank_ranges
from heeler.events.job_failures import RankHosts

_INIT = re.compile(r" rank (\d{1,6}) nranks (\d{1,6}) ", re.IGNORECASE | re.ASCII)
_BUS = re.compile(r" busId ([0-9a-f]{4,13})\b")
_OWN_ADDRESS = re.compile(r"(?:localGid (?:::ffff:)?|(?:OOB|Bootstrap ?: Using) [\w.-]+:)([0-9a-f.:]{7,45})")
_MOST_HOSTS = 8192
_MOST_ADDRESSES = 4096
_MOST_GPUS = 64  # different addresses
_MOST_RANKS_ON_GPUS = 32_768  # so that the fact fits in a record


class HostCollector:
    def __init__(self) -> None:
        self.launched = False
        self._size = self._per_host = 0
        self._ranks: dict[str, set[int]] = defaultdict(set)
        self._in_largest: dict[str, set[int]] = defaultdict(set)
        self._on_gpu: dict[str, set[int]] = defaultdict(set)
        self._tasks: dict[str, set[int]] = defaultdict(set)
        self._addresses: dict[str, str] = {}

    def read_nccl(self, host: str, task: int | None, message: str) -> None:
        """A communicator numbers its own ranks. Only the largest is taken to number them as the job does."""
        if task is not None:
            self.place_tasks(host, {task})
        if (address := _OWN_ADDRESS.search(message)) and len(self._addresses) < _MOST_ADDRESSES:
            self._addresses[address[1]] = host
        if (init := _INIT.search(message)) and (size := int(init[2])) >= self._size:
            if size > self._size:
                self._size = size
                self._in_largest.clear()
                self._on_gpu.clear()
            self._in_largest[host].add(int(init[1]))
            if (bus := _BUS.search(message)) and size <= _MOST_RANKS_ON_GPUS:
                self._on_gpu[_pci_address(int(bus[1], 16))].add(int(init[1]))

    def place_rank(self, host: str, rank: int, local_rank: int) -> None:
        self._ranks[host].add(rank)
        self._per_host = max(self._per_host, local_rank + 1)

    def place_tasks(self, host: str, tasks: set[int]) -> None:
        self._tasks[host] |= tasks

    def fact(self, job: str) -> RankHosts | None:
        """None if nothing was said. Where two hosts have one rank, no communicator was the whole job's."""
        if not (self.launched or self._size or self._ranks or self._tasks or self._addresses):
            return None
        if sum(map(len, self._in_largest.values())) > len(set().union(*self._in_largest.values())):
            self._size = 0
            self._in_largest.clear()
        ranks = {
            host: self._ranks[host] | self._in_largest[host] for host in {*self._ranks, *self._in_largest}
        }
        return RankHosts(
            job=job,
            size=self._size,
            per_host=self._per_host,
            launched=self.launched,
            ranks=_packed(ranks),
            tasks=_packed(self._tasks),
            gpus=_packed(self._on_gpu) if self._size and len(self._on_gpu) <= _MOST_GPUS else {},
            addresses=self._addresses,
        )


def _pci_address(bus: int) -> str:
    """NCCL prints an address's digits as one number."""
    return f"{bus >> 20:04x}:{bus >> 12 & 0xFF:02x}:{bus >> 4 & 0xFF:02x}.{bus & 7}"


def _packed(by_host: dict[str, set[int]]) -> dict[str, str]:
    return {host: rank_ranges.pack(by_host[host]) for host in sorted(by_host)[:_MOST_HOSTS]}
