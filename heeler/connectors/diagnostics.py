"""Tell a test or a probe that found a fault from one that did not, or could not run."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime

from heeler.clients.subprocesses import Finished
from heeler.events.facts import Message
from heeler.events.job_failures import RankEvent
from heeler.policies.policy import packaged_policy
from heeler.policies.remedies import NEEDS_EMPTY_NODE
from heeler.settings.limits import Limits
from heeler.sources import registry
from heeler.sources.reading import Context, Reading

# dcgmi exits with 256 plus DCGM's own code. Only these two are results of a test.
_ISOLATE, _ERROR_REPORTED = 205, 226
_DCGM_CODES = range(190, 255)
_NOT_RUNNABLE = (126, 127)  # a shell's, at the far end of ssh


def could_not_test(command: Sequence[str], finished: Finished, limits: Limits) -> bool:
    """Whether a test that did not exit with 0 failed to run at all."""
    if finished.status in (_ISOLATE, *_NOT_RUNNABLE):
        return finished.status != _ISOLATE
    reading = Reading("its output", Context(datetime.now(UTC), limits=limits))
    registry.read(io.BytesIO(finished.output), reading)
    errors = [one.fact for one in reading.observations if isinstance(one.fact, Message)]
    if reading.source == "dcgmi" and errors:
        catalogue = packaged_policy().catalogue
        faults = (catalogue[catalogue.classify(error.kind, error.code, error.text)] for error in errors)
        return not any(fault.remedy in NEEDS_EMPTY_NODE for fault in faults)
    is_dcgmi = any("dcgmi" in argument for argument in command)
    return is_dcgmi and finished.status in _DCGM_CODES and finished.status != _ERROR_REPORTED


def names_a_culprit(output: bytes, limits: Limits) -> bool:
    reading = Reading("its output", Context(datetime.now(UTC), limits=limits))
    registry.read(io.BytesIO(output), reading)
    return any(isinstance(one.fact, RankEvent) for one in reading.observations)
