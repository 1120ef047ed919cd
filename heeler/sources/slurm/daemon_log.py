"""The logs of slurmctld and slurmd. The log rules read their lines."""

import re

_SIGN = re.compile(
    r"^[ \t]*\[\d{4}-\d\d-\d\dT[\d:.+-]+\] .*"
    r"(?:JobId=|slurm|launch task|done with job|STEP \d|Nodes? \S+ no)",
    re.MULTILINE,
)


def recognises(text: str) -> bool:
    return _SIGN.search(text) is not None
