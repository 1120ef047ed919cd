"""The reasons with which Slurm drains a node by itself."""

import re

_SLURMS_OWN = re.compile(
    r"Not responding|Node unexpectedly rebooted|Kill task failed|(Pro|Epi)log error|Low |gres/"
)


def is_slurms_own(reason: str | None) -> bool:
    """Whether Slurm itself wrote the reason.

    Slurm writes these over any other reason. One that replaces Heeler's leaves the node Heeler's.
    """
    return reason is not None and _SLURMS_OWN.match(reason) is not None
