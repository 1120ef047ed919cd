"""Judge a log's line by the rules in force. An error that no rule takes is counted under its template."""

from datetime import datetime, timedelta

from heeler.agents.detect import messages
from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.subject_state import TemplateCount
from heeler.events.component import node_component
from heeler.events.facts import Message, UnknownError
from heeler.events.inbox import Dated
from heeler.events.record import digest, plain
from heeler.policies.rules import templates
from heeler.policies.rules.rule import HARMLESS

_MOST_TEMPLATES = 48  # for each log of one node
_RENEW = timedelta(days=1)


def judge(builder: FindingBuilder, entry: str, time: datetime, message: Message) -> None:
    """The collector that sent the line may have had other rules, so it is matched again."""
    catalogue, node = builder.policy.catalogue, message.component.node
    hit = catalogue.rules.hit(message.kind, message.text)
    if hit is None:
        if node and (new := messages.new_lines(builder, entry, message)):
            messages.note_seen(builder, entry, live=False)
            _count_unknown(builder, time, message.model_copy(update={"count": new}), node)
    elif hit.rule.fault != HARMLESS:
        made = hit.message(message.kind, message.text, node_component(node) if node else message.component)
        counted = {"count": max(message.count, made.count), "lasted": message.lasted}
        messages.record(builder, entry, time, made.model_copy(update=counted))


def _count_unknown(builder: FindingBuilder, time: datetime, message: Message, node: str) -> None:
    """The owner hears of a live template when it is new, when its count has doubled, and once a day."""
    counts, last = builder.memory.templates, builder.end_of(time, message)
    template = templates.template_of(message.text)
    if _key(message.kind, template) not in counts and not _make_room(counts, message.kind, last):
        template = templates.OVERFLOW
    before = counts.get(key := _key(message.kind, template))
    is_import = builder.signal.as_of is not None
    total = (before.total if before else 0) + message.count
    first, told, told_at = (
        (min(before.first, time), before.told, before.told_at) if before else (time, 0, last)
    )
    if total > told and (is_import or total >= 2 * told or last - told_at >= _RENEW):
        error = UnknownError(
            node=node,
            log=message.kind,
            template=template,
            sample=plain(message.text),
            first=first,
            count=total,
            added=total - told,
        )
        builder.facts.append(Dated(time=last, fact=error))
        told, told_at = total, last
    counts[key] = TemplateCount(first, total, told, told_at)


def _key(log: str, template: str) -> str:
    return f"{log}/{digest(template)}"


def _make_room(counts: dict[str, TemplateCount], log: str, now: datetime) -> bool:
    """Whether there is room for a new template, once those that have long been silent are forgotten."""
    own = [key for key in counts if key.startswith(f"{log}/")]
    if len(own) < _MOST_TEMPLATES:
        return True
    silent = [key for key in own if now - counts[key].told_at > 2 * _RENEW]
    for key in silent:
        del counts[key]
    return bool(silent)
