"""Turn a job's pace into findings: a straggler where a few nodes are to blame, and a slow job where not."""

from datetime import datetime, timedelta
from statistics import median

from heeler.agents.detect import conditions
from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.rules.step_baseline import StepBaseline
from heeler.agents.detect.subject_state import LastSent
from heeler.events.component import job_component, node_component
from heeler.events.facts import PACED_EVERY, Message, Paced, Step
from heeler.events.inbox import Dated

_MOST_STRAGGLERS = 64
_NEW_PACE = 0.1  # the change in a job's step time that the owner is told of
_PACE_GAP = timedelta(minutes=1)  # and at most so often
_MILESTONES = (16, 64, 256, 1024)  # it is also told after these many steps
_STEADY = 0.2  # a loss that moves by less than this share of itself is not news


def judge_step(builder: FindingBuilder, entry: str, time: datetime, step: Step) -> None:
    before = builder.memory.paces.get(step.job) or StepBaseline()
    pace = builder.memory.paces[step.job] = before.after(step, time, builder.policy.detection)
    _tell_paced(builder, time, step, pace)
    if pace is before:
        return
    few = not pace.lag.shared and len(pace.lag.lagging) <= _MOST_STRAGGLERS
    for node in sorted({*before.lag.lagging, *pace.lag.lagging} & step.nodes.keys()):
        loss = pace.lag.lagging.get(node, 0) if few else 0
        text = f"It holds up each step of job {step.job} by {loss:.0%}"
        message = Message(kind="straggler", component=node_component(node), text=text, sensor=node)
        _judge(builder, entry, time, message, loss)
    loss = 0 if pace.lag.lagging and few else max([pace.loss, *pace.lag.lagging.values()])
    together = f", and {len(pace.lag.lagging):,} of its nodes slowed together" if pace.lag.lagging else ""
    text = f"Its throughput is down by {loss:.0%}{together}"
    _judge(
        builder,
        entry,
        time,
        Message(kind="slow_job", component=job_component(step.job), text=text, sensor="steps"),
        loss,
    )


def _tell_paced(builder: FindingBuilder, time: datetime, step: Step, pace: StepBaseline) -> None:
    """The owner hears of a job's step time when it changes, so a steady job adds little to the trail."""
    told, seconds = builder.memory.told.get("pace"), median(pace.recent or [max(step.seconds, 0)])
    if told and time - told.last < PACED_EVERY:
        has_changed = abs(seconds - float(told.content)) > _NEW_PACE * float(told.content)
        if pace.steps not in _MILESTONES and not (has_changed and time - told.last >= _PACE_GAP):
            return
    builder.memory.told["pace"] = LastSent(str(seconds), time, time)
    fact = Paced(job=step.job, tenant=builder.signal.tenant, step=step.step, seconds=round(seconds, 4))
    builder.facts.append(Dated(time=time, fact=fact))


def _judge(builder: FindingBuilder, entry: str, time: datetime, message: Message, loss: float) -> None:
    if tenant := builder.signal.tenant:  # what one tenant takes back must leave another's word in place
        message = message.model_copy(update={"sensor": f"{tenant}/{message.sensor}"})
    fault = builder.policy.catalogue.classify(message.kind, None, "")
    before = conditions.severity(builder, fault, message.sensor)
    if loss > 0:
        steady = abs(loss - before) <= before * _STEADY
        conditions.set_firing(
            builder, entry, time, message, fault, before if steady else round(loss, 3) or None
        )
    elif conditions.is_active(builder, fault, message.sensor):
        conditions.set_resolved(builder, time, message, fault)
