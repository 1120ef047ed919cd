"""Judge a cloud's notices for a node. One that its source no longer lists is over."""

from datetime import datetime

from heeler.agents.detect import conditions
from heeler.agents.detect.findings import FindingBuilder
from heeler.events.component import node_component
from heeler.events.facts import Message
from heeler.events.notices import Notices


def judge(builder: FindingBuilder, entry: str, time: datetime, listed: Notices) -> None:
    sensors = set()
    for notice in listed.notices:
        # A notice that is put off is a new one. One that begins has no time, and stays the one that it was.
        earlier = (
            one.sensor for one in builder.memory.findings.values() if one.sensor.startswith(f"{notice.id} ")
        )
        sensor = (
            f"{notice.id} {notice.due.timestamp():.0f}" if notice.due else next(earlier, f"{notice.id} now")
        )
        sensors.add(sensor)
        message = Message(
            kind=f"cloud_{notice.kind}",
            component=node_component(listed.node),
            text=notice.text,
            sensor=sensor,
            due=notice.due or time,
        )
        conditions.set_firing(
            builder, entry, time, message, builder.policy.catalogue.classify(message.kind, None, "")
        )
    for finding in list(builder.memory.findings.values()):
        if finding.due and finding.source == builder.signal.source and finding.sensor not in sensors:
            message = Message(kind=finding.kind, component=finding.component, text="", sensor=finding.sensor)
            conditions.set_resolved(builder, time, message, finding.fault)
