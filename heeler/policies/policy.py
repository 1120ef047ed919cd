"""The policy: the packaged defaults with a site's settings laid over them."""

import tomllib
from collections.abc import Mapping
from datetime import timedelta
from functools import cache, cached_property
from importlib.resources import files
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from heeler.events.duration import Duration, Period
from heeler.events.record import Name
from heeler.policies.catalogue import Catalogue, Chance, Fault
from heeler.policies.execution import Execution, ExternalAutomation, Mode, ModeRule, NodePool, Window
from heeler.policies.hazard import Hazard
from heeler.policies.remedies import Remedy
from heeler.policies.rules.rule import Rule
from heeler.settings.section import Section

# In the order in which their rules are tried.
_RULE_FILES = (
    "nvidia",
    "amd",
    "neuron",
    "network",
    "ethernet",
    "building",
    "clouds",
    "disks",
    "shared_storage",
    "host",
    "daemons",
    "jobs",
    "harmless",
)

Dollars = Annotated[float, Field(ge=0, le=1e12)]
Weight = Annotated[float, Field(ge=0, le=1000)]


class ApprovalSettings(Section):
    threshold_usd: Dollars
    budget: Chance
    drains_per_hour: Annotated[int, Field(ge=0)]
    usd_per_hour: Dollars
    remind_after: Period
    give_up_after: Period
    reservation: Duration
    old_news: Duration


class Prices(Section):
    gpu_hour: Dollars
    labour_hour: Dollars
    models: dict[Name, Dollars] = Field(default_factory=dict)

    def of(self, model: str | None) -> float:
        """The price of a GPU-hour.

        Sources spell a model in many ways, so the longest key that is part of it counts.
        """
        keys = [key for key in self.models if key.lower() in (model or "").lower()]
        return self.models[max(sorted(keys), key=len)] if keys else self.gpu_hour


class Weights(Section):
    scheduler: Weight
    cfo: Weight
    operator: Weight


class Repairs(Section):
    hours_a_week: Annotated[float, Field(ge=1, le=1e6)]


class PairedTests(Section):
    takes: Period
    finds: Chance


class JobDefaults(Section):
    gpus_per_node: Annotated[int, Field(ge=1, le=1024)]
    checkpoint_every: Period
    checkpoint_takes: Duration
    restart: Duration
    notice_crash: Duration
    time_left: Duration
    replacement_wait: Duration
    look_ahead: Duration
    lull: Duration
    pcie_share: Chance
    tolerant_pcie_share: Chance
    avoid_above_usd: Dollars


class Effort(Section):
    takes: Duration = timedelta()
    labour: Duration = timedelta()
    parts_usd: Dollars = 0
    success: Chance = 1


class Risk(Section):
    crash_after: Period
    repeat_odds: Annotated[float, Field(ge=1, le=1e6)]
    warns_again: Annotated[float, Field(ge=0, le=0.99)]
    diagnosis_finds: Chance
    validation_finds: Chance
    prior_trials: Annotated[float, Field(gt=0, le=1e12)]
    lemon_strikes: Annotated[int, Field(ge=2)]
    lemon_jobs: Annotated[int, Field(ge=2)]
    lemon_window: Duration
    slow_lemon_window: Duration
    strike_gap: Duration

    @property
    def longest_lemon_window(self) -> Duration:
        return max(self.lemon_window, self.slow_lemon_window)


class Correlation(Section):
    settle: Duration
    fold: Duration
    lead: Duration
    follow: Duration
    burst: Duration
    burst_nodes: Annotated[int, Field(ge=2)]
    fresh: Period
    cohort_nodes: Annotated[int, Field(ge=2)]
    cohort_chance: Chance
    rewired: Duration
    quiet: Duration
    review: Period
    memory: Period


class Thresholds(Section):
    slow_by: Chance
    slow_steps: Annotated[int, Field(ge=1, le=1000)]
    straggler_by: Chance
    straggler_steps: Annotated[int, Field(ge=1)]
    new_normal: Period
    hang_after: Period
    hang_steps: Annotated[int, Field(ge=2, le=1_000_000)]
    longest_pause: Period
    stall_after: Period
    clock_below: Chance
    bandwidth_below: Chance


class Policy(Section):
    mode: Mode
    modes: tuple[ModeRule, ...] = ()
    pools: dict[str, NodePool] = Field(default_factory=dict)
    maintenance: tuple[Window, ...] = ()
    owners: dict[str, ExternalAutomation]
    approval: ApprovalSettings
    execution: Execution
    prices: Prices
    weights: Weights
    jobs: JobDefaults
    remedies: dict[Remedy, Effort]
    repairs: Repairs
    paired_tests: PairedTests
    risk: Risk
    hazard: Hazard
    detection: Thresholds
    correlation: Correlation
    faults: dict[str, Fault]
    rules: dict[str, Rule]

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.faults, self.rules)

    def automation_for(self, reason: str) -> str | None:
        """The automation that cordons nodes with such a reason. Any other is taken to be a person's."""
        return next((name for name, owner in self.owners.items() if owner.match.matches(reason)), None)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        _ = self.catalogue
        for number, rule in enumerate(self.modes):
            for key, name, known in (("pool", rule.pool, self.pools), ("fault", rule.fault, self.faults)):
                if name and name not in known:
                    raise ValueError(f"modes.{number}.{key}: there is no {key} {name!r}")
        return self


def load_policy(settings: Mapping[str, Any] | None = None) -> Policy:
    """Raises ValueError for settings that make no policy."""
    return Policy.model_validate(_overlay(_defaults(), settings or {}))


@cache
def packaged_policy() -> Policy:
    return load_policy()


@cache
def _defaults() -> dict[str, Any]:
    faults, rules = _packaged("faults.toml"), dict[str, Any]()
    for name in _RULE_FILES:
        tables = _packaged(f"rules/{name}.toml")
        faults |= tables["faults"]
        rules |= tables["rules"]
    return {**_packaged("defaults.toml"), "faults": faults, "rules": rules}


def _packaged(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two tables. Keys that only `over` has come first, so that a site's own faults win."""
    merged = {key: value for key, value in over.items() if key not in under}
    for key, default in under.items():
        value = over.get(key, default)
        both_tables = value is not default and isinstance(value, Mapping) and isinstance(default, Mapping)
        merged[key] = _overlay(default, value) if both_tables else value
    return merged
