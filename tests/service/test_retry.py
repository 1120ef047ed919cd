import asyncio
from contextlib import closing

from heeler.agents.detect import detector
from heeler.console.dead_letter_retry import retry
from heeler.events.signals import DeadLetter
from heeler.policies.policy import load_policy
from heeler.sources.reading import Context
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.loop import EmbeddedLoop
from heeler.streams.embedded.runtime import Embedded
from heeler.streams.topics import Topic
from tests.support.log_builder import T0, LogBuilder


def test_a_signal_that_tripped_a_bug_is_not_taken_for_a_repeat_when_it_is_retried(tmp_path, monkeypatch):
    with closing(SqliteLog(tmp_path)) as log:
        runtime = Embedded(log, "default", load_policy(), T0)
        runtime.accept(LogBuilder().xid("n1", 79).delivery(), T0)
        with monkeypatch.context() as patch:
            patch.setattr(detector, "detect", lambda *_: 1 / 0)
            runtime.step(T0)
        (stored,) = log.read(Topic.DEAD_LETTERS, 0, 10)
        with closing(EmbeddedLoop(runtime)) as pump:
            asyncio.run(retry(DeadLetter.model_validate_json(stored.value), pump, Context(T0)))
        runtime.step(T0)
        assert sum('"fault":"gpu_off_bus"' in record.value for record in log.read(Topic.INBOX, 0, 10)) == 1
