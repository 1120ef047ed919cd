"""The standings, for a person: a table for each world, and plots to go with them on a page."""

from collections.abc import Iterator

from heeler.sim import plots
from heeler.sim.results import BacktestResults, Estimate, WorldResult
from heeler.sim.worlds import TEST_SEEDS
from heeler.views.render.document import Block, Heading, ReportDocument, Text, note, table
from heeler.views.render.html_page import webpage
from heeler.wording import usd

_COLUMNS = (
    "Policy | >Lost | >Job time | >Hardware | >Labour | >Goodput | >Needless drains | >Heeler saves (95%)"
)


def paper(results: BacktestResults) -> ReportDocument:
    seeds = results.seeds
    kind = "test" if seeds[0] in TEST_SEEDS else "tuning"
    runs = f"the mean of {len(seeds)} {kind} seeds" if len(seeds) > 1 else f"one {kind} seed"
    blocks: list[Block] = [Text(text=f"{results.gpus:,} GPUs for {results.days:.3g} days; {runs}.")]
    for world_result in _shown(results):
        blocks += [Heading(text=_heading(world_result)), table(_COLUMNS, _rows(world_result))]
    caveat = (
        "The fleet is simulated. Each policy meets the same faults, so intervals are paired by seed; they "
        "cover chance, and not the simulator's assumptions. The clairvoyant knows each node's future faults."
    )
    return ReportDocument(title="Backtest", blocks=(*blocks, note(caveat)))


def page(results: BacktestResults) -> str:
    return webpage(paper(results), {_heading(one): "\n".join(_plots(one)) for one in _shown(results)})


def _shown(results: BacktestResults) -> list[WorldResult]:
    return [*results.worlds, *results.sets, *([results.overall] if len(results.worlds) > 1 else [])]


def _heading(world_result: WorldResult) -> str:
    return f"{world_result.name}: {world_result.about}"


def _rows(world_result: WorldResult) -> Iterator[list[str]]:
    for name, showing in world_result.policies.items():
        dollars = map(usd, [showing.loss_usd.mean, *showing.by_ledger.values()])
        saved = _share(world_result.saving[name].share) if name in world_result.saving else ""
        yield [name, *dollars, f"{showing.goodput.mean:.2%}", f"{showing.needless_drains.mean:.1f}", saved]


def _share(share: Estimate) -> str:
    if share.low is None or share.high is None:
        return f"{share.mean:.1%}"
    return f"{share.mean:.1%} ({100 * share.low:.1f} to {100 * share.high:.1f})"


def _plots(world_result: WorldResult) -> Iterator[str]:
    ledgers = {name: showing.by_ledger for name, showing in world_result.policies.items()}
    yield plots.stacks("Dollars lost, by ledger", ledgers, _thousands)
    if saving := world_result.saving:
        shares = {name: one.share for name, one in saving.items()}
        yield plots.intervals("Heeler's saving on each", shares, lambda x: f"{100 * x:g}%")
        gains = {name: one.goodput for name, one in saving.items()}
        yield plots.intervals("Heeler's gain in goodput, in points", gains, lambda x: f"{100 * x:g}")
        drains = {name: one.needless_drains for name, one in saving.items()}
        yield plots.intervals("Needless drains that Heeler avoids", drains, lambda x: f"{x:g}")


def _thousands(dollars: float) -> str:
    return (
        f"${dollars / 1e6:g}M"
        if dollars >= 1e6
        else f"${dollars / 1e3:g}k"
        if dollars >= 1e3
        else usd(dollars)
    )
