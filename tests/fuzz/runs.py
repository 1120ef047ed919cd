"""How long the fuzzers run. `FUZZ=100 pytest tests/fuzz` tries a hundred times as many inputs, and new ones."""

import os

from hypothesis import HealthCheck, Phase, settings

_TIMES = int(os.environ.get("FUZZ", "0"))


def fuzzed(examples):
    return settings(
        max_examples=examples * (_TIMES or 1),
        derandomize=not _TIMES,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],  # an input is at most three edits from its seed as it is
        suppress_health_check=list(HealthCheck),
    )
