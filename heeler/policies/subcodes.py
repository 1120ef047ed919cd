"""The sub-codes of Xids 144 to 150, which say how serious an NVLink 5 error is."""

import re
from typing import NamedTuple

# NETIR_LINK_EVT Fatal XC0 i0 Link 00 (0x026001c6 0x00000000 ...: the unit, IntrInfo and the error status.
_LINE = re.compile(
    r"\b([A-Z][A-Z0-9_]{2,30}) +(?:Non-?)?[Ff]atal\b[^(]{0,40}\((0x[0-9a-fA-F]{1,8}) +(0x[0-9a-fA-F]{1,8})\b"
)


class Subcode(NamedTuple):
    unit: str
    status: int
    reason: int  # for which a link went down: bits 25 to 20 of IntrInfo, before and after driver R575


def subcode(text: str) -> Subcode | None:
    found = _LINE.search(text)
    return Subcode(found[1], int(found[3], 16), int(found[2], 16) >> 20 & 0x3F) if found else None
