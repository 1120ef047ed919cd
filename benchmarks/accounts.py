"""Set the month's report beside the simulator's own accounts: python -m benchmarks.accounts --help."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import click

from heeler.events.audit import AuditRecord
from heeler.policies.policy import load_policy
from heeler.sim.adapter.clock import START
from heeler.sim.runner import simulate
from heeler.sim.worlds import WORLDS, World
from heeler.views.fleet_report import fleet_report
from heeler.views.past.history import History

# The simulator's name for each kind of loss, and the report's.
KINDS = {
    "rollback": ("rolled_back",),
    "hang": ("hung",),
    "waiting": ("waiting",),
    "restart": ("restarting",),
    "slowdown": ("slowed", "stayed_slow"),
    "out": ("out_of_service", "maintenance"),
}


class Pair(NamedTuple):
    reported: float
    true: float

    @property
    def error(self) -> float:
        return self.reported / self.true - 1 if self.true else 0


def compare(world: World, seed: int) -> dict[str, Pair]:
    """In dollars, by kind and in `all`. The simulator's charge for outages after the month is left out."""
    outputs = []
    accounts = simulate(world, seed, "heeler", load_policy(), on_output=outputs.append)
    report = fleet_report(History(one for one in outputs if isinstance(one, AuditRecord)), f"{START:%Y-%m}")
    usd = {one.name: one.total_usd for one in report.by_kind}
    pairs = {
        use: Pair(sum(usd.get(kind, 0) for kind in kinds), accounts.gpu_hours[use] * world.gpu_hour)
        for use, kinds in KINDS.items()
    }
    pairs["GPUs"] = _total(pairs.values())
    pairs["labour"] = Pair(report.losses.operator_usd, accounts.by_ledger["operator"])
    return {**pairs, "all": Pair(report.losses.total_usd, pairs["GPUs"].true + pairs["labour"].true)}


@click.command()
@click.option("--world", type=click.Choice(list(WORLDS)), default="typical", show_default=True)
@click.option("--nodes", default=512, show_default=True)
@click.option("--reporting", type=float, help="The share of teams that report their steps.")
@click.argument("seeds", type=int, nargs=-1, required=True)
def main(world: str, nodes: int, reporting: float | None, seeds: tuple[int, ...]) -> None:
    """Print, for each seed and for all, the dollars that the report gives and those that were lost."""
    chosen = replace(WORLDS[world], nodes=nodes)
    chosen = chosen if reporting is None else replace(chosen, reporting=reporting)
    months = []
    for seed in seeds:
        months.append(compare(chosen, seed))
        _show(f"seed {seed}", months[-1])
    _show(
        "in all",
        {kind: _total(one[kind] for one in months) for kind in months[0]},
    )


def _total(pairs: Iterable[Pair]) -> Pair:
    return Pair(*map(sum, zip(*pairs, strict=True)))


def _show(name: str, pairs: dict[str, Pair]) -> None:
    cells = (f"{kind} {pair.reported:,.0f}/{pair.true:,.0f}" for kind, pair in pairs.items())
    click.echo(
        f"{name}: {pairs['GPUs'].error:+.1%}, or {pairs['all'].error:+.1%} with labour  {'  '.join(cells)}"
    )


if __name__ == "__main__":
    main()
