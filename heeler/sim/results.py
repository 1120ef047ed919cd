"""The trials' results. Policies met the same random draws, so each is compared with Heeler seed by seed."""

from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev

from heeler.events.record import Model
from heeler.sim.accounts import LEDGERS, Accounts
from heeler.sim.runner import HEELER, Result
from heeler.sim.worlds import SETS, World

_FEW = (12.706, 4.303, 3.182, 2.776)  # Student's t for 95%, where the series below is poor


class Estimate(Model):
    """A mean over the seeds, and its 95% interval. One seed gives none."""

    mean: float
    low: float | None
    high: float | None


class PolicyResult(Model):
    """One policy in one world. All are means over the seeds, for the whole run."""

    loss_usd: Estimate
    worst_usd: float
    by_ledger: dict[str, float]
    by_cause: dict[str, float]
    goodput: Estimate
    needless_drains: Estimate
    interruptions: float
    moves: float
    repairs: float
    cpu_seconds: float


class Advantage(Model):
    """How much better Heeler did than a rival."""

    usd: Estimate
    share: Estimate  # of the rival's mean loss
    goodput: Estimate
    needless_drains: Estimate
    worst_usd: float  # on the seed where Heeler did worst against it
    worst_seed: int


class WorldResult(Model):
    name: str
    about: str
    loss_usd: dict[str, float]
    policies: dict[str, PolicyResult]
    saving: dict[str, Advantage]


class BacktestResults(Model):
    gpus: int
    days: float
    seeds: tuple[int, ...]
    worlds: tuple[WorldResult, ...]
    sets: tuple[WorldResult, ...]  # the same sums over each set of worlds, if more than one set was run
    overall: WorldResult  # each seed's sum over the worlds; for goodput, its mean


def estimate(values: Sequence[float], digits: int = 2) -> Estimate:
    mean, freedom = fmean(values), len(values) - 1
    if not freedom:
        return Estimate(mean=round(mean, digits), low=None, high=None)
    z = NormalDist().inv_cdf(0.975)
    series = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    half = (_FEW[freedom - 1] if freedom <= len(_FEW) else series) * stdev(values) / sqrt(len(values))
    return Estimate(mean=round(mean, digits), low=round(mean - half, digits), high=round(mean + half, digits))


def summarise(worlds: Sequence[World], results: Sequence[Result], gpus: int) -> BacktestResults:
    results = sorted(results, key=lambda result: (result.seed, result.world))
    each = (_world_result(w.name, w.about, [one for one in results if one.world == w.name]) for w in worlds)
    overall = _world_result("overall", "all the worlds together", results)
    seeds = tuple(sorted({result.seed for result in results}))
    by_set = {
        name: [one for one in results if one.world in {world.name for world in members}]
        for name, members in SETS.items()
    }
    sets = (_world_result(name, "together", own) for name, own in by_set.items() if all(by_set.values()))
    return BacktestResults(
        gpus=gpus, days=worlds[0].days, seeds=seeds, worlds=tuple(each), sets=tuple(sets), overall=overall
    )


_Runs = Mapping[int, Sequence[Accounts]]  # by seed


def _world_result(name: str, about: str, results: Sequence[Result]) -> WorldResult:
    seeds = sorted({result.seed for result in results})
    runs = {
        policy: {seed: [one.accounts[policy] for one in results if one.seed == seed] for seed in seeds}
        for policy in results[0].accounts
    }
    cpu = {policy: fmean(one.cpu_seconds[policy] for one in results) for policy in runs}
    policies = {policy: _showing(runs[policy], cpu[policy]) for policy in runs}
    rivals = [policy for policy in runs if policy != HEELER and HEELER in runs]
    return WorldResult(
        name=name,
        about=about,
        loss_usd={policy: showing.loss_usd.mean for policy, showing in policies.items()},
        policies=policies,
        saving={rival: _saving(runs[rival], runs[HEELER]) for rival in rivals},
    )


def _series(runs: _Runs, figure: str) -> list[float]:
    fold = fmean if figure == "goodput" else sum
    return [fold([float(getattr(one, figure)) for one in accounts]) for accounts in runs.values()]


def _showing(runs: _Runs, cpu_seconds: float) -> PolicyResult:
    ledgers = [one.by_ledger for accounts in runs.values() for one in accounts]
    causes = [one.by_cause for accounts in runs.values() for one in accounts]

    def mean(tables: list[dict[str, float]], key: str) -> float:
        return round(sum(table.get(key, 0) for table in tables) / len(runs), 2)

    return PolicyResult(
        loss_usd=estimate(_series(runs, "loss")),
        worst_usd=round(max(_series(runs, "loss")), 2),
        by_ledger={ledger: mean(ledgers, ledger) for ledger in LEDGERS},
        by_cause={cause: mean(causes, cause) for cause in sorted({key for one in causes for key in one})},
        goodput=estimate(_series(runs, "goodput"), 5),
        needless_drains=estimate(_series(runs, "needless_drains")),
        interruptions=round(fmean(_series(runs, "interruptions")), 2),
        moves=round(fmean(_series(runs, "moves")), 2),
        repairs=round(fmean(_series(runs, "repairs")), 2),
        cpu_seconds=round(cpu_seconds, 2),
    )


def _saving(rival: _Runs, heeler: _Runs) -> Advantage:
    def less(figure: str) -> list[float]:
        return [a - b for a, b in zip(_series(rival, figure), _series(heeler, figure), strict=True)]

    saved, whole = less("loss"), fmean(_series(rival, "loss")) or 1
    worst, seed = min(zip(saved, rival, strict=True))
    return Advantage(
        usd=estimate(saved),
        share=estimate([usd / whole for usd in saved], 4),
        goodput=estimate([-gap for gap in less("goodput")], 5),
        needless_drains=estimate(less("needless_drains")),
        worst_usd=round(worst, 2),
        worst_seed=seed,
    )
