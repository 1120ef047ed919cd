"""The logs of Fabric Manager and IMEX. The log rules read their lines."""

import re

from heeler.sources.input import timestamps

_LINE = re.compile(
    rf"\[(?:{'|'.join(timestamps.MONTHS)}) +\d\d? \d{{4}} \d\d:\d\d:\d\d\] \[[A-Z]+\] \[tid \d+\] "
)


def recognises(text: str) -> bool:
    return "] [tid " in text and _LINE.search(text) is not None
