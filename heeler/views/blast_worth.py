"""The jobs, GPUs and dollars an hour that would stop if a part did."""

from collections.abc import Collection
from datetime import datetime
from statistics import fmean

from heeler.events.component import Component
from heeler.events.record import Model
from heeler.policies.policy import Policy
from heeler.topology import blast
from heeler.topology.fleet import Fleet


class Worth(Model):
    job: str | None  # None for the GPUs that no known job holds
    gpus: int
    usd_per_hour: float
    nodes: tuple[str, ...]


class BlastWorth(Model):
    component: Component
    effect: str  # `stops`, or `slows` where there is another way round it
    gpus: int
    job_gpus: int
    usd_per_hour: float
    jobs: tuple[str, ...]
    nodes: tuple[str, ...]
    shares: tuple[Worth, ...]  # the largest job first, and last what no job holds


def blast_worth(part: Component, fleet: Fleet, policy: Policy, at: datetime) -> BlastWorth:
    def worth(job: str | None, gpus: int, nodes: Collection[str]) -> Worth:
        prices = [policy.prices.of(fleet.machines[node].model) for node in nodes]
        hourly = gpus * fmean(prices or [policy.prices.gpu_hour])
        return Worth(job=job, gpus=gpus, usd_per_hour=round(hourly, 2), nodes=tuple(nodes))

    assumed = policy.jobs.gpus_per_node
    hit = blast.blast_of(fleet, part, at, assumed)
    runs = sorted(hit.runs, key=lambda run: (-fleet.run_gpus(run, assumed), run.id))
    shares = [worth(run.job.id, fleet.run_gpus(run, assumed), run.nodes) for run in runs]
    working = sum(one.gpus for one in shares)
    if hit.gpus > working:
        shares.append(worth(None, hit.gpus - working, sorted(hit.others)))
    return BlastWorth(
        component=part,
        effect="slows" if blast.is_redundant(fleet, part) else "stops",
        gpus=hit.gpus,
        job_gpus=working,
        usd_per_hour=round(sum(one.usd_per_hour for one in shares), 2),
        jobs=hit.jobs,
        nodes=hit.nodes,
        shares=tuple(shares),
    )
