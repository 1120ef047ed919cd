"""The fault catalogue: what a message means, what it needs, and what may have caused it."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from heeler.errors import explain
from heeler.events.dcgm_fields import usual_name, usual_value
from heeler.events.duration import Duration, Period
from heeler.events.hardware import Plant
from heeler.events.record import Name
from heeler.policies.remedies import NEEDS_EMPTY_NODE, RESTARTS, Remedy, rank
from heeler.policies.rules.engine import RuleSet
from heeler.policies.rules.patterns import Pattern
from heeler.policies.rules.rule import HARMLESS, LOGS, PROGRESS, Rule
from heeler.policies.subcodes import Subcode, subcode
from heeler.settings.section import Section

Origin = Literal["hardware", "firmware", "application", "configuration", "facility", "unknown"]
Scope = Literal["component", "node", "job", "domain", "fabric"]  # nearest first
Effect = Literal["none", "notice", "risk", "crash", "unsafe", "dead"]  # mildest first
Shared = Literal[
    "pcie_switch", "switch", "nvlink_domain", "cooling_loop", "rack", "power_feed"
]  # as they are tried
Service = Literal["file_system", "package"]  # what a log line says that the node shares
Chance = Annotated[float, Field(ge=0, le=1)]

SCOPES: tuple[Scope, ...] = get_args(Scope)
SHARED: tuple[Shared, ...] = get_args(Shared)
SERVICES: tuple[Service, ...] = get_args(Service)
EFFECTS: tuple[Effect, ...] = get_args(Effect)
UNFIT: tuple[Effect, ...] = ("unsafe", "dead")  # the part cannot stay in service
_MEASURED = ("slow_job", "straggler")  # the kinds of finding whose loss is a job's pace, and not a link's
_DCGMI = ("diagnostic", "diagnostic_notice")
# The kinds of finding that readers and detectors make. Log rules may make others.
FINDING_KINDS = (
    *_MEASURED, *_DCGMI, "aer_corrected", "aer_uncorrected", "aer_unrecovered", "afid", "alert", "bandwidth",
    "bmc", "bmc_critical", "cable_unplugged", "cables_lost", "clock_low", "cloud_maintenance", "cloud_pause",
    "cloud_preemption", "cloud_retirement", "complaint", "condition", "corruption", "counter",
    "diagnostic_not_run", "drain", "engine_dead", "flag", "gpu_count", "gpu_missing", "health_watch",
    "init_failed", "job_error", "link_down", "memory_corrected", "memory_uncorrected", "nccl", "nic_failed",
    "nic_module", "no_progress", "not_responding", "nvlinks_down", "off_bus", "paired_test", "pcie_link",
    "pod_refused", "port_down", "port_unused", "sensor", "sxid", "unkillable", "validation", "watchdog",
    "xid",
)  # fmt: skip


class Rate(Section):
    count: Annotated[float, Field(gt=0)]  # so many errors
    within: Period  # in this time
    readings: Annotated[int, Field(ge=1)] = 3  # the readings in which it must have risen


class Repeated(Section):
    count: Annotated[int, Field(ge=2)]  # so many lines
    over: Duration = timedelta()  # that span at least this time
    within: Period = timedelta(days=1)  # with no longer pause between them
    becomes: Name


class Subcodes(Section):
    """Some rows of NVIDIA's table for Xids 144 to 150. A list that is left out allows any value."""

    unit: Name  # the start of its name
    status: tuple[int, ...] = ()
    reason: tuple[int, ...] = ()

    def cover(self, found: Subcode) -> bool:
        return (
            found.unit.startswith(self.unit)
            and (not self.status or found.status in self.status)
            and (not self.reason or found.reason in self.reason)
        )


class Fault(Section):
    title: Name  # what a person reads
    origin: Origin  # `firmware` includes drivers
    # `dead`: it cannot run work. `unsafe`: it may give wrong results. `crash`: it killed a job. `risk`: it
    # may fail. `notice`: someone should know. `none`: it opens no incident.
    effect: Effect
    remedy: Remedy  # the least that answers it
    danger: bool = False  # it endangers people or the building, so the node is powered off at once
    # By scope (`component`, `node`, `job`, `domain` or `fabric`), the faults or effects that it may be a
    # symptom of.
    follows: dict[Scope, tuple[str, ...]] = Field(default_factory=dict)
    siblings: Annotated[int, Field(ge=2)] = 3  # on this many parts of a node at once, the node is the cause
    on_most_gpus: str | None = None  # the fault that it becomes on more than half of a node's GPUs
    on_many_nodes: str | None = None  # the fault that it becomes on three nodes or more at once
    # The fault that it becomes when a shared `pcie_switch`, `switch`, `nvlink_domain`, `cooling_loop`,
    # `rack`, `power_feed`, `file_system` or `package` is the cause.
    wider: dict[Shared | Service, str] = Field(default_factory=dict)
    # The fault that it `becomes` after `count` lines on one node that span `over`, with no pause of `within`.
    repeated: Repeated | None = None
    in_several_jobs: str | None = None  # the fault that it becomes when it fails several jobs on one node
    # Whether a job that it has failed may run again unchanged; by default, unless the fault is the job's.
    retry: bool | None = None
    tested_in_pairs: bool = False  # with no culprit, it is worth a test of the job's nodes in pairs
    advice: str = ""  # for the owner of a job that it failed
    # From a `cooling_loop` or a `power_feed`, it is a fault of all the nodes that the equipment serves.
    plant: Plant | None = None
    stops_within: Period | None = None  # its nodes will stop this soon, whatever Heeler does
    until_due: str | None = None  # the fault that it is while its deadline is far off
    if_in_use: str | None = None  # the fault that it becomes on a port that should be up
    withdraws: tuple[str, ...] = ()  # the faults of the same code on that part that it takes back
    crash_chance: Chance = 0  # the chance that a part with this warning is really sick
    hangs: Chance = 0  # the chance that it has hung a job of several nodes
    slowdown: Chance = 0  # the share of throughput that is lost
    fades: Duration | None = None  # the slowdown's mean life, if it may pass
    passes: Chance = 1  # the chance that the slowdown does pass
    # `pcie`: the slowdown follows from the link. `network`: a job on one node feels none. `measured`: the
    # finding gives it.
    bottleneck: Literal["pcie", "network", "measured"] | None = None
    # What lessens the slowdown, and leaves the node in service.
    eased_by: Literal["restrict", "power_cap"] | None = None
    capped_slowdown: Chance = 0  # the share of throughput that a power cap loses

    xid: tuple[int, ...] = ()  # the Xids that it takes
    sxid: tuple[int, ...] = ()  # the SXids that it takes
    afid: tuple[int, ...] = ()  # the AFIDs of AMD's GPUs that it takes
    vendor: Name | None = None  # whose GPUs a node that has this fault must have
    # The kinds of finding that it takes. A log, such as `kernel`, makes `match` a rule for that log.
    kinds: tuple[str, ...] = ()
    # It also takes the codes of this kind that no row lists.
    unlisted: tuple[Literal["xid", "sxid", "afid"], ...] = ()
    match: Pattern | None = None  # a regular expression that the message must contain
    unless: Pattern | None = None  # a regular expression that the message must not contain
    # For Xids 144 to 150, tables of the `unit`, `status` and `reason` that it takes.
    subcodes: tuple[Subcodes, ...] = ()
    dcgm_error: tuple[int, ...] = ()  # the error ids of `dcgmi diag` that it takes
    dcgm_flag: tuple[str, ...] = ()  # DCGM fields that show it by being set
    dcgm_counter: tuple[str, ...] = ()  # DCGM fields that show it by rising
    # DCGM fields, each with the value above which it holds.
    dcgm_above: dict[str, float] = Field(default_factory=dict)
    # DCGM fields, each with the values that show it.
    dcgm_is: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    # DCGM fields, each with the temperature above which a low clock is heat.
    slows_above: dict[str, float] = Field(default_factory=dict)
    # Kinds of BMC sensor: `fan`, `power_supply`, `inlet`, `temperature`, `leak`, `pcie_device`, `pump`,
    # `cooling_unit` or `circuit`.
    sensors: tuple[str, ...] = ()
    rising: tuple[str, ...] = ()  # counters that show it by rising faster than `rate`
    # `count` errors `within` a time, over at least 3 `readings`; for counters or messages.
    rate: Rate | None = None
    persists: Duration = timedelta()  # how long it must last
    # DCGM fields, each with the bits that show it.
    dcgm_bits: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_be_decided(self) -> Self:
        if self.leaves_unfit and self.remedy not in NEEDS_EMPTY_NODE:
            raise ValueError(
                f"a fault whose effect is {self.effect} needs a remedy among {', '.join(NEEDS_EMPTY_NODE)}"
            )
        if self.danger and (self.effect, self.remedy) != ("dead", "repair"):
            raise ValueError('a danger needs the effect "dead" and the remedy "repair"')
        if self.origin == "application" and self.remedy in NEEDS_EMPTY_NODE:
            raise ValueError("an application's fault cannot be remedied on the hardware")
        if self.logs and self.match is None:
            raise ValueError(f"a row that takes the {self.logs[0]} log needs a match")
        if self.rising and not self.rate:
            raise ValueError("a counter that is listed under rising needs a rate")
        if self.remedy in ("restrict", "power_cap"):
            raise ValueError(f'{self.remedy} mends nothing: give it as eased_by, with the remedy "watch"')
        if self.bottleneck == "pcie" and not set(self.kinds).isdisjoint(_MEASURED):
            raise ValueError(
                "a job's lost pace is not a link's lost bandwidth, so its bottleneck is not pcie"
            )
        return self

    @property
    def logs(self) -> tuple[str, ...]:
        """The logs for which the row is also a rule."""
        return tuple(kind for kind in self.kinds if kind in LOGS)

    @property
    def reads_text(self) -> bool:
        return self.match is not None or bool(self.subcodes)

    def takes(self, text: str) -> bool:
        if self.unless and self.unless.matches(text):
            return False
        if not self.reads_text or (self.match and self.match.matches(text)):
            return True
        found = subcode(text) if self.subcodes else None
        return found is not None and any(some.cover(found) for some in self.subcodes)

    @cached_property
    def dcgm_fields(self) -> tuple[str, ...]:
        tables = (self.dcgm_above, self.dcgm_bits, self.dcgm_is, self.slows_above)
        return *self.dcgm_flag, *self.dcgm_counter, *self.rising, *(name for one in tables for name in one)

    @property
    def severity(self) -> tuple[int, int]:
        return EFFECTS.index(self.effect), rank(self.remedy)

    @property
    def leaves_unfit(self) -> bool:
        return self.effect in UNFIT

    @property
    def lasts(self) -> bool:
        """Whether it stays until something shows that it has gone."""
        return self.remedy in NEEDS_EMPTY_NODE or self.eased_by is not None

    @property
    def cleared_by_boot(self) -> bool:
        return self.remedy in RESTARTS


class Catalogue:
    """The rows, indexed. Among rows for one code, those that read the text come first, then the earlier."""

    def __init__(self, faults: Mapping[str, Fault], rules: Mapping[str, Rule]) -> None:
        self._faults = faults
        self.rules = RuleSet(_rules_of_rows(faults) | dict(rules))
        self._rows: dict[tuple[str, int | None], list[str]] = defaultdict(list)
        for name, fault in sorted(faults.items(), key=lambda row: not row[1].reads_text):
            keys: list[tuple[str, int | None]] = [(kind, None) for kind in (*fault.kinds, *fault.unlisted)]
            keys += [("xid", code) for code in fault.xid] + [("sxid", code) for code in fault.sxid]
            keys += [("afid", code) for code in fault.afid]
            keys += [(kind, code) for kind in _DCGMI for code in fault.dcgm_error]
            for key in keys:
                self._rows[key].append(name)
        last_first = list(reversed([*faults.items()]))
        self.flags = {usual_name(field): name for name, fault in last_first for field in fault.dcgm_flag}
        self.counters = {usual_name(one): name for name, fault in last_first for one in fault.dcgm_counter}
        self.rising = {usual_name(counter): name for name, fault in last_first for counter in fault.rising}
        self.sensors = {kind: name for name, fault in last_first for kind in fault.sensors}
        self.limits = [
            (usual_name(field), usual_value(field, most), name)
            for name, fault in last_first
            for field, most in fault.dcgm_above.items()
        ]
        self.bits = [
            (field, mask, name) for name, fault in faults.items() for field, mask in fault.dcgm_bits.items()
        ]
        self.states = [
            (usual_name(field), values, name)
            for name, fault in faults.items()
            for field, values in fault.dcgm_is.items()
        ]
        self.heat = next((name for name, fault in faults.items() if fault.slows_above), None)
        temperatures = faults[self.heat].slows_above if self.heat else {}
        self.hot_above = {usual_name(field): most for field, most in temperatures.items()}
        self.withdrawable = {other for fault in faults.values() for other in fault.withdraws}
        self.withdrawable.update(rule.fault for rule in rules.values() if rule.ends and rule.fault)
        self._causes = {name: self._expand(name) for name in faults}
        self._check()

    def __getitem__(self, name: str) -> Fault:
        """A fault's row. A finding can outlive the row that classified it."""
        return self._faults.get(name) or self._faults["unknown"]

    def classify(self, kind: str, code: int | None, text: str) -> str:
        if kind in LOGS:
            hit = self.rules.hit(kind, text)
            if hit and hit.rule.finding:
                return self.classify(hit.rule.finding, code, text)
            return (hit and hit.rule.fault) or HARMLESS
        for name in self._rows.get((kind, code), []) + self._rows.get((kind, None), []):
            if self._faults[name].takes(text):
                return name
        return "unknown"

    def needs_text(self, xid: int | None) -> bool:
        rows = [self._faults[name] for name in self._rows.get(("xid", xid), ())]
        return any(row.reads_text or row.unless for row in rows)

    def causes(self, name: str) -> Mapping[Scope, frozenset[str]]:
        """The faults that this one may be a symptom of, nearest scope first."""
        return self._causes.get(name, {})

    def _expand(self, name: str) -> dict[Scope, frozenset[str]]:
        follows = self._faults[name].follows
        return {
            s: frozenset().union(*(self._select(name, term) for term in follows[s]))
            for s in SCOPES
            if s in follows
        }

    def _select(self, name: str, term: str) -> set[str]:
        if term in self._faults:
            return {term}
        if term not in EFFECTS:
            raise ValueError(f"faults.{name}.follows: {term!r} is neither a fault nor an effect")
        # An effect stands for the faults that have it; two of them that follow it do not follow each other.
        peer = self._faults[name].effect == term
        return {
            other
            for other, fault in self._faults.items()
            if fault.effect == term and not (peer and any(term in terms for terms in fault.follows.values()))
        }

    def _check_rules(self) -> None:
        made = {*FINDING_KINDS, *(rule.finding for rule in self.rules.rules.values())}
        for name, fault in self._faults.items():
            if unknown := [kind for kind in fault.kinds if kind not in made and kind not in LOGS]:
                raise ValueError(
                    f"faults.{name}.kinds: no finding has the kind {unknown[0]!r}, "
                    f"so the row could never fire. For a line of a log, give one of {', '.join(LOGS)}"
                )
        taken = {kind for kind, _ in self._rows}
        for name, rule in self.rules.rules.items():
            if rule.fault and rule.fault not in self._faults:
                raise ValueError(f"rules.{name}.fault: there is no fault {rule.fault!r}")
            if rule.finding in LOGS or (
                rule.finding and rule.finding not in {*taken, *FINDING_KINDS, *PROGRESS}
            ):
                raise ValueError(f"rules.{name}.finding: no fault takes the kind {rule.finding!r}")

    def _check(self) -> None:
        self._check_rules()
        for name, fault in self._faults.items():
            named = {"on_most_gpus": fault.on_most_gpus, "if_in_use": fault.if_in_use}
            named["in_several_jobs"] = fault.in_several_jobs
            named["repeated.becomes"] = fault.repeated.becomes if fault.repeated else None
            named |= {"on_many_nodes": fault.on_many_nodes, "until_due": fault.until_due}
            named |= {f"withdraws.{number}": other for number, other in enumerate(fault.withdraws)}
            for key, other in (
                named | {f"wider.{part}": other for part, other in fault.wider.items()}
            ).items():
                if other and other not in self._faults:
                    raise ValueError(f"faults.{name}.{key}: there is no fault {other!r}")
        causes = {name: sorted(set().union(*near.values())) for name, near in self._causes.items()}
        try:
            TopologicalSorter(causes).prepare()
        except CycleError as error:
            circle = error.args[1][:0:-1]
            raise ValueError(
                f"faults.{circle[0]}.follows: goes round in a circle ({', '.join(circle)})"
            ) from None


def _rules_of_rows(faults: Mapping[str, Fault]) -> dict[str, Rule]:
    """A row that gives a log among its `kinds` is short for a rule."""
    rules = {}
    for name, fault in faults.items():
        if fault.logs:
            try:
                rules[f"faults.{name}"] = Rule.model_validate(
                    {"logs": fault.logs, "match": fault.match, "unless": fault.unless, "fault": name}
                )
            except ValueError as error:
                raise ValueError(f"faults.{name}.match: {explain(error)}") from None
    return rules
