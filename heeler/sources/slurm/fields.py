"""What the fields of Slurm's nodes mean, whether they came as text or as JSON."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from heeler.errors import BadInput
from heeler.events.facts import MARKS, OUR_REASON, Node
from heeler.events.record import plain
from heeler.sources.input import normalise

_OUT = re.compile(r"(?<!_)DOWN|DRAIN|FAIL|MAINT|REBOOT_ISSUED|INVALID_REG")
_SILENT = re.compile(r"NOT_RESPONDING|\*")
_SAVING_POWER = {"POWER_DOWN", "POWERING_DOWN", "POWERED_DOWN", "POWER_UP", "POWERING_UP"}
_CORDONED = {"DOWN", "DRAIN", "DRAINED", "DRAINING", "FAIL", "FAILING"}
_REBOOT_ISSUED = " : reboot issued"  # Slurm adds it to the reason of whoever asked
_TRES_GPUS = re.compile(r"gres/gpu=(\d+)")
_GRES_GPUS = re.compile(r"(?<![\w:])(?:gres[:/])?gpu(?::(?!\d+(?:$|[,(]))([^:,()]+|\(null\)))?[:=](\d+)")


def node(
    name: str,
    state: str,
    gres: str,
    tres: str,
    features: Iterable[str],
    system: str = "",
    reason: str = "",
    *,
    reason_time: datetime | None = None,
    partitions: Iterable[str] = (),
    reservation: str = "",
    address: str = "",
    instance: str = "",
) -> Node:
    if not state:
        raise BadInput("the node has no state: the record may be cut short")
    flags = set(re.findall(r"[A-Z_]+", state.upper()))
    features = set(map(feature_name, features)) - {""}
    marks = [mark for mark in MARKS if f"heeler_{mark}" in features]
    spare = "spare" in features
    if spare or reservation:  # a reservation is how a site keeps other work off its spares
        flags.discard("RESERVED")
    condition: Literal["idle", "busy", "out"] = "busy"
    saves_power = bool(flags & _SAVING_POWER)
    if _OUT.search(state.upper()) or (_SILENT.search(state.upper()) and not saves_power):
        condition = "out"
    elif flags - {"CLOUD", "DYNAMIC", "DYNAMIC_NORM", "NOT_RESPONDING", *_SAVING_POWER} == {"IDLE"}:
        condition = "idle"
    models = sorted({model for model, _ in _GRES_GPUS.findall(gres)} - {"", "(null)"})
    return Node(
        source="scheduler",
        name=plain(name),
        state=condition,
        gpus=count_gpus(gres) or count_gpus(tres) or 0,
        model=plain("+".join(models), 253) or None,
        cordon_reason=_reason(reason, flags) if flags & _CORDONED else None,
        cordoned_since=reason_time if flags & _CORDONED else None,
        marks=(*marks, "maintenance") if flags & {"MAINT", "MAINTENANCE"} else tuple(marks),
        spare=spare,
        powered_down=saves_power and condition == "idle",
        partitions=names(partitions),
        reservation=plain(reservation, 253) or None,
        addresses=normalise.addresses([address]),
        instance=normalise.instance(instance),
        labels=dict.fromkeys(sorted(features), ""),
        versions=tuple(normalise.versions({"kernel": re.findall(r"^Linux (\S+)", system)}).items()),
    )


def _reason(reason: str, flags: set[str]) -> str:
    """A drained node's reason.

    With no accounting database, Slurm keeps a reason after a resume. Heeler only ever drains a node.
    """
    reason = plain(" ".join(reason.replace(_REBOOT_ISSUED, "").split()))
    if reason.startswith(OUR_REASON) and not any(flag.startswith(("DRAIN", "REBOOT")) for flag in flags):
        return reason.rpartition(" : ")[2] if " : " in reason else "Not responding"
    return reason


def feature_name(feature: str) -> str:
    return plain(feature, 253).lower().replace("-", "_")


def names(listed: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({plain(name, 253) for name in listed} - {""}))


def count_gpus(text: str) -> int | None:
    """The GPUs in a GRES or TRES string. TRES gives the total and then each type again."""
    if total := _TRES_GPUS.search(text):
        return int(total[1])
    counts = [int(count) for _, count in _GRES_GPUS.findall(text)]
    return sum(counts) if counts else None
