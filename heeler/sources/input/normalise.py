"""Versions, serial numbers and addresses in one spelling, so that two sources' can be compared."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address

from heeler.events.hardware import Gpu
from heeler.events.record import plain

_NOTHING = re.compile(
    r"(?:GPU-)?[0-]*|\[?(?:N/A|Not \w+|Unknown.*|GPU is lost|.*deprecated)\]?|\?+", re.IGNORECASE
)
_INSTANCE = re.compile(
    r"(?:aws://[\w/-]{0,80}/)?(i-[0-9a-f]{8,17})|(gce://[\w.:-]+/[\w-]+/[\w-]+)"
    r"|(?:azure://)?(/subscriptions/[\w./()-]{1,230})|(?:oci://)?(ocid1\.instance\.[\w.-]+)",
    re.ASCII,
)
_MOST_ADDRESSES = 8
_WATTS = re.compile(r"(\d{1,6})(?:\.\d+)?\s*W?", re.IGNORECASE)
_UUID = re.compile(r"(?:GPU-)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.IGNORECASE)


def mark(text: str | None) -> str | None:
    """A UUID, a serial number or a version; None for the ways in which tools say that they have none."""
    text = plain(text or "", 100)
    return None if _NOTHING.fullmatch(text) else text


def uuid(text: str | None) -> str | None:
    known = mark(text)
    return f"GPU-{match[1].lower()}" if known and (match := _UUID.fullmatch(known)) else known


def versions(seen: Mapping[str, Iterable[str | None]]) -> dict[str, str]:
    """Each version that the GPUs show. A node whose GPUs differ has all of their versions."""
    spelled = {
        name: sorted({_spelled(name, value) for value in map(mark, values) if value})
        for name, values in seen.items()
    }
    return {name: plain("+".join(values), 100) for name, values in spelled.items() if values}


def distinct(gpus: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """The GPUs, without the numbers that they share.

    A number that several GPUs share is their board's, or a blank, and tells none of them apart.
    """
    shared = Counter(name for gpu in gpus for name in (gpu.uuid, gpu.serial))
    return tuple(
        replace(
            gpu,
            uuid=gpu.uuid if shared[gpu.uuid] == 1 else None,
            serial=gpu.serial if shared[gpu.serial] == 1 else None,
        )
        for gpu in gpus
    )


def _spelled(name: str, value: str) -> str:
    if name == "power_limit" and (watts := _WATTS.fullmatch(value)):
        return f"{watts[1]} W"
    return value.upper() if name == "vbios" else value


def addresses(texts: Iterable[str]) -> tuple[str, ...]:
    """Those of the texts that are IP addresses by which another node could know this one."""
    found = []
    for text in texts:
        with suppress(ValueError):
            if not (address := ip_address(text.partition("%")[0])).is_loopback:
                found.append(str(address))
    return tuple(found[:_MOST_ADDRESSES])


def instance(text: str) -> str | None:
    """A cloud's id for a rented node, from a Kubernetes `providerID` or as the cloud spells it.

    None for any other, since a site's own machines may have a `providerID` too.
    """
    found = _INSTANCE.fullmatch(text.strip())
    return plain(next(filter(None, found.groups())), 253) if found else None
