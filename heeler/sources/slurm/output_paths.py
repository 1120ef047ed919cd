"""Where a batch job prints. Slurm lists the pattern that `--output` gave, and not always the path."""

import posixpath
import re
from collections.abc import Mapping

_SYMBOL = re.compile(r"%(\d{0,2})([%AaJjNnstux])")
_WIDEST = 10


def output_path(pattern: str, folder: str, values: Mapping[str, str]) -> str:
    """`values` has each symbol's, such as the job's id under `j`."""

    def value(symbol: re.Match[str]) -> str:
        text = {"%": "%", "n": "0", "t": "0", "s": "batch", **values}.get(symbol[2], "")
        return text.zfill(min(int(symbol[1] or 0), _WIDEST)) if text.isdecimal() else text

    name = pattern.replace("\\", "") if "\\" in pattern else _SYMBOL.sub(value, pattern)
    return posixpath.join(folder, name)
