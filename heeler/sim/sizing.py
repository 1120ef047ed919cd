"""How many spares a job should have, and how often it should checkpoint. Times are in hours."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import ceil, exp, expm1, lgamma, log, log1p

from heeler.events.record import Model

_USUAL = (0.25, 0.5, 1, 2, 4)  # intervals to show beside the best
_ENOUGH = 1e-4  # a chance of finding no spare that is not worth lowering


@dataclass(frozen=True)
class JobToSize:
    gpus: int
    node_gpus: int
    domain_gpus: int | None  # where a spare serves only its own NVLink domain
    gpu_hour: float
    rate: float  # failures in 1,000 node-days
    spread: float  # how far that strays from its mean over time, as a share of it
    outage: float  # the mean time for which a failed node is out
    wait: float  # for a node, when there is no spare
    restart: float  # from a failure to the first step after it
    write: float

    @property
    def nodes(self) -> int:
        return ceil(self.gpus / self.node_gpus)

    @property
    def failures(self) -> float:
        """The job's failures in an hour."""
        return self.nodes * self.rate / 24_000

    @property
    def usd_a_day(self) -> float:
        return self.gpus * self.gpu_hour * 24


class Reserve(Model):
    spare_nodes: int  # in each domain, if there are domains
    domains: int
    spare_gpus: int  # in all
    no_spare: float  # the chance that a failure finds none
    idle_usd_per_day: float
    waiting_usd_per_day: float
    total_usd_per_day: float


class Interval(Model):
    minutes: float
    effective: float  # the share of the job's time that makes lasting progress
    usd_per_day: float  # what writing, rolling back and restarting cost


def reserves(job: JobToSize) -> list[Reserve]:
    """The price of each number of spares, from none up to more than can pay."""
    size = job.domain_gpus // job.node_gpus if job.domain_gpus else None
    found: list[Reserve] = []
    for spares, short in zip(range(size) if size else count(), _shortages(job, size), strict=False):
        domains = ceil(job.nodes / (size - spares)) if size else 1
        # The job stands still for `wait` after each such failure, and no failure comes meanwhile.
        stalls = job.failures * short * job.wait
        waiting, gpus = job.usd_a_day * stalls / (1 + stalls), spares * domains * job.node_gpus
        idle = gpus * job.gpu_hour * 24
        found.append(
            Reserve(
                spare_nodes=spares,
                domains=domains,
                spare_gpus=gpus,
                no_spare=round(short, 6),
                idle_usd_per_day=round(idle, 2),
                waiting_usd_per_day=round(waiting, 2),
                total_usd_per_day=round(idle + waiting, 2),
            )
        )
        if spares >= 4 and (short < _ENOUGH or idle > found[0].total_usd_per_day):
            break
    return found


def intervals(job: JobToSize) -> list[Interval]:
    """The best, and then some usual ones."""
    low, high = 1 / 3600, 24 * 365.0
    while high / low > 1.001:  # it has one peak
        a, b = low * (high / low) ** (1 / 3), low * (high / low) ** (2 / 3)
        low, high = (low, b) if effective(job, a) >= effective(job, b) else (a, high)
    shares = ((hours, effective(job, hours)) for hours in (low, *_USUAL))
    return [
        Interval(
            minutes=round(60 * h, 1), effective=round(e, 5), usd_per_day=round(job.usd_a_day * (1 - e), 2)
        )
        for h, e in shares
    ]


def effective(job: JobToSize, interval: float) -> float:
    """Daly's expected time for a stretch of work, with failures during writes and restarts too."""
    rate = job.failures
    return interval * rate * exp(-rate * job.restart) / expm1(min(rate * (interval + job.write), 700))


def _shortages(job: JobToSize, size: int | None) -> Iterator[float]:
    """For 0, 1, 2... spares, the chance that a failure finds them all in use.

    The nodes that are out number as Poisson would have it, at a rate that itself has a gamma distribution.
    Failures come mostly when that rate is high, which adds one to its shape.
    """
    per_node = job.rate / 24_000 * job.outage
    for spares in count():
        mean = per_node * (size - spares if size else job.nodes)
        if size or not spares:
            short = 1 - sum(_chance(out, mean, job.spread) for out in range(spares))
        else:
            short -= _chance(spares - 1, mean, job.spread)
        yield max(short, 0)


def _chance(out: int, mean: float, spread: float) -> float:
    if spread < 1e-3:
        return exp(out * log(mean) - mean - lgamma(out + 1))
    shape, scale = 1 / spread**2 + 1, mean * spread**2
    ways = lgamma(out + shape) - lgamma(shape) - lgamma(out + 1)
    return exp(ways + out * log(scale) - (out + shape) * log1p(scale))
