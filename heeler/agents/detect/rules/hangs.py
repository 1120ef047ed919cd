"""Find a job that has stopped making steps. Only the word of what follows the job can show that."""

from datetime import datetime, timedelta

from heeler.agents.detect import conditions
from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.rules import job_failures, slow_jobs
from heeler.agents.detect.rules.progress import JobProgress
from heeler.events.component import job_component, node_component
from heeler.events.facts import Message, Step
from heeler.events.job_failures import AnnouncedPause, CollectiveCount, Followed
from heeler.events.record import digest

_FAULT = "job_hung"
_UNWATCHED = timedelta(minutes=5)  # with no poll for this long, the counts must stand still afresh
_SAVED_APART = timedelta(minutes=15)  # files that are read together may have been saved this far apart


def judge_step(builder: FindingBuilder, entry: str, time: datetime, step: Step) -> None:
    before = builder.memory.progress.get(step.job) or JobProgress()
    if not 0 < step.of < before.total:  # a shorter counter is an evaluation's, whose steps are quicker
        slow_jobs.judge_step(builder, entry, time, step)
    if step.undated and builder.signal.as_of:
        return
    message = _message(builder, step.job, "")
    was_hung = conditions.is_active(builder, _FAULT, message.sensor)
    builder.memory.progress[step.job] = before.after_step(step, time, was_hung)
    if was_hung:  # the step's own stamp may be by a clock that is behind
        conditions.set_resolved(builder, max(time, before.followed or time), message, _FAULT)
    job_failures.note_step(builder, time, step.job)


def judge_pause(builder: FindingBuilder, _: str, time: datetime, pause: AnnouncedPause) -> None:
    if progress := builder.memory.progress.get(pause.job):
        builder.memory.progress[pause.job] = progress.model_copy(update={"paused": True})


def judge_followed(builder: FindingBuilder, entry: str, time: datetime, followed: Followed) -> None:
    progress = builder.memory.progress.get(followed.job)
    if progress is None:
        return
    if followed.started and followed.started != progress.started:  # a new run starts up as the first did
        progress = JobProgress() if progress.started else progress
        progress = builder.memory.progress[followed.job] = progress.model_copy(
            update={"started": followed.started}
        )
        conditions.set_resolved(builder, time, _message(builder, followed.job, ""), _FAULT)
    failure = builder.memory.failures.get(followed.job)
    patience = progress.patience(builder.policy.detection)
    if patience is None or (failure and not failure.resumed and failure.has_ended):
        return
    progress = builder.memory.progress[followed.job] = progress.after_word(time)
    is_import = builder.signal.as_of is not None
    since = (progress.stepped if is_import else progress.quiet_since) or time
    if time - since > max(patience, _SAVED_APART if is_import else patience):
        usual = f"{progress.usual.total_seconds():,.1f} s"
        text = f"It has made no step since step {progress.step}. Until then it showed one every {usual}."
        message = _message(builder, followed.job, text)
        # The finding begins when the silence did.
        if not conditions.is_active(builder, _FAULT, message.sensor):
            conditions.set_firing(builder, entry, since, message, _FAULT)
        conditions.set_firing(builder, entry, time, message, _FAULT)


def judge_collectives(builder: FindingBuilder, entry: str, time: datetime, news: CollectiveCount) -> None:
    """Counts that have never moved are those of a job that is still starting."""
    readings, run = builder.memory.readings, int(digest(news.communicator)[:12], 16)
    since, count = readings.get("ras/count", (time, None))
    polled = readings.get("ras/polled", (time, 0))[0]
    if time < since:
        return
    text = f"NCCL's RAS has counted no collective since {since:%H:%M} UTC."
    message = Message(kind="no_progress", component=node_component(news.node), text=text, sensor="ras")
    is_same_run = builder.reading("ras/polled") == run
    builder.set_reading("ras/polled", time, run)
    if count != news.count or not is_same_run or time - polled > _UNWATCHED:
        has_moved = is_same_run and bool(count != news.count or builder.reading("ras/moved"))
        builder.set_reading("ras/moved", time, has_moved)
        builder.set_reading("ras/count", time, news.count)
        if count != news.count or not is_same_run:
            conditions.set_resolved(builder, time, message, _FAULT)
    elif builder.reading("ras/moved") and time - since >= builder.policy.detection.stall_after:
        if not conditions.is_active(builder, _FAULT, message.sensor):
            conditions.set_firing(builder, entry, since, message, _FAULT)
        conditions.set_firing(builder, entry, time, message, _FAULT)


def _message(builder: FindingBuilder, job: str, text: str) -> Message:
    sensor = f"{builder.signal.tenant}/progress" if builder.signal.tenant else "progress"
    return Message(kind="no_progress", component=job_component(job), text=text, sensor=sensor)
