"""An incident in Block Kit. Words that are not Heeler's own go only into `plain_text`, and escaped."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from heeler.connectors.notifier import question
from heeler.events.incidents import Approval, Decision, Incident, Option
from heeler.events.record import digest, plain
from heeler.policies.remedies import named_option
from heeler.wording import named_blast, named_incident, named_part, option_prices, usd

Block = dict[str, Any]

SILENCES = {"1h": "an hour", "8h": "8 hours", "1d": "a day", "3d": "3 days", "7d": "a week"}

# Slack's limits, in characters.
_HEADER, _SECTION, _FIELD, _LABEL, _CONFIRM = 150, 3000, 2000, 75, 300
_ROWS = 24  # of the table, which then fits a section
_SAMPLES = 3
_MENTIONS = 20
_STATES = {
    "observed": "Observed: Heeler will not carry this out.",
    "awaiting_approval": "Waiting for approval.",
    "held": "Held.",
    "stuck": "Stuck: a person is needed.",
}


def render(incident: Incident, asker: str | None, answerable: bool) -> dict[str, Any]:
    """An incident's Slack message.

    `asker` is the incident whose message asks about this one's plan, where that awaits an answer.
    """
    title, decision = named_incident(incident), incident.decision
    asks, state = asker == incident.id, _state(incident)
    # Once it is resolved there is nothing to do, and what is worth reading is how it ended.
    gist = (decision.why if incident.status == "resolved" else "") or decision.summary
    blocks = [{"type": "header", "text": _text(title, _HEADER)}, _section(gist, state)]
    if incident.status == "open":
        blocks += _case(incident)
    else:
        blocks.append(_section(f"Blast radius: {named_blast(incident.blast_radius)}"))
    if approval := question(incident):
        elsewhere = f"It shares its plan with {asker}, whose message asks for both."
        blocks.append(_section(*_asking(decision, approval)) if asks else _section(elsewhere))
        if asks:
            command = f"heeler approve {incident.id} --revision {incident.revision}"
            blocks.append(_buttons(incident, approval) if answerable else _section(f"Answer with: {command}"))
    if incident.status == "open":
        blocks += _silences(incident, answerable)
    footer = f"{incident.id}, revision {incident.revision}, cluster {incident.cluster}"
    blocks.append(_context(f"{footer}, since {incident.opened_at:%Y-%m-%d %H:%M} UTC"))
    return {"text": escaped(f"{title}. {state} {gist}", 1000), "blocks": blocks, "parse": "none"}


def reminder(incident: Incident, approvers: Sequence[str]) -> str:
    called = "".join(f"<@{user}> " for user in approvers[:_MENTIONS])
    cost = f"Waiting costs {usd(incident.decision.waiting_usd_per_hour)} an hour."
    return f"{called}The plan for {escaped(incident.id, 253)} still has no answer. {cost}"


def escaped(text: str, most: int) -> str:
    """One line that mentions nobody and links to nothing else, measured after escaping."""
    text = escape(plain(text, most), quote=False)
    return text if len(text) <= most else re.sub(r"&\w*$", "", text[: most - 3]) + "..."


def _state(incident: Incident) -> str:
    if incident.status != "open":
        state = f"Merged into {incident.merged_into}." if incident.merged_into else _word(incident.status)
    else:
        known = _STATES.get(incident.action_state or "") or _word(incident.action_state or "open")
        state = f"{known} {incident.action_detail}".strip()
    approval = incident.approval
    if not approval or not approval.answer:
        return state
    if approval.answer == "expired":
        return f"{state} Nobody answered in time, so an option that needs no approval was taken."
    at = f" at {approval.answered_at:%H:%M} UTC" if approval.answered_at else ""
    return f"{state} {approval.answer.capitalize()} by {approval.by} via {approval.via}{at}."


def _word(state: str) -> str:
    return state.replace("_", " ").capitalize() + "."


def _case(incident: Incident) -> list[Block]:
    cause, decision = incident.cause, incident.decision
    fields = [
        f"Cause: {cause.origin}, {cause.confidence:.0%} sure",
        f"Blast radius: {named_blast(incident.blast_radius)}",
    ]
    samples = [f"{named_part(one.component)}: {one.text}" for one in incident.symptoms[:_SAMPLES]]
    table = {"type": "mrkdwn", "verbatim": True, "text": f"```{_table(decision.options)}```"}
    return [
        {"type": "section", "fields": [_text(field, _FIELD) for field in fields]},
        *([_context(*samples)] if samples else []),
        {"type": "section", "text": table},
        _section(decision.why or decision.summary),
    ]


def _table(options: Sequence[Option]) -> str:
    """The allowed options, and doing nothing even where it is ruled out."""
    rows: list[tuple[str, ...]] = [("Option", "Job time", "Hardware", "Labour", "Total")]
    for index, option in enumerate(options):
        if len(rows) <= _ROWS and (not index or option.allowed or option.remedy == "none"):
            mark = " (the plan)" if not index else "" if option.allowed else " (ruled out)"
            amounts = option_prices(option)
            rows.append((_name(option) + mark, *amounts))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, amounts, widths[1:])]) for name, *amounts in rows
    )[: _SECTION - 6]


def _name(option: Option) -> str:
    return re.sub(r"[^A-Za-z0-9,]+", " ", named_option(option))[:60]


def _asking(decision: Decision, approval: Approval) -> tuple[str, str]:
    late = f" Nobody has answered since {approval.asked_at:%H:%M} UTC." if approval.overdue else ""
    return approval.reason, f"Waiting costs {usd(decision.waiting_usd_per_hour)} an hour.{late}"


def _buttons(incident: Incident, approval: Approval) -> Block:
    """The block's id says which question this is, and `clicks.py` reads it back."""
    plan, *others = incident.decision.options
    approve = _button("approve", "primary")
    approve["confirm"] = _confirm(f"{usd(plan.total_usd)} in all. {incident.decision.summary}")
    choices = [
        {"text": _text(f"{_name(one)}, {usd(one.total_usd)}", _LABEL), "value": f"{one.when} {one.remedy}"}
        for one in others[: _ROWS - 1]
        if one.allowed
    ]
    menu = {
        "type": "static_select",
        "action_id": "choose",
        "placeholder": _text("Choose another option", _LABEL),
        "options": choices,
        "confirm": _confirm("The option that you chose will run in the plan's place."),
    }
    asked = digest(approval.asked_at.timestamp())
    return {
        "type": "actions",
        "block_id": f"v1 {incident.cluster} {incident.id} {incident.revision} {asked}",
        "elements": [approve, *([menu] if choices else []), _button("reject", "danger")],
    }


def _silences(incident: Incident, answerable: bool) -> list[Block]:
    """Who has silenced it, and the controls that silence or dismiss it. `clicks.py` reads their ids back."""
    told = [
        f"Silenced by {one.by} until {one.until:%Y-%m-%d %H:%M} UTC: {one.reason}"
        for one in incident.silences
    ]
    blocks = [_context(*told)] if told else []
    if not answerable or incident.danger:
        return blocks
    menu = {
        "type": "static_select",
        "action_id": "silence",
        "placeholder": _text("Silence", _LABEL),
        "options": [
            {"text": _text(f"For {name}", _LABEL), "value": lasts} for lasts, name in SILENCES.items()
        ],
        "confirm": _confirm("Nobody is told of this fault, and nothing is done about it.", "Silence"),
    }
    dismiss = {
        "type": "button",
        "action_id": "dismiss",
        "text": _text("Dismiss", _LABEL),
        "confirm": _confirm(
            "Heeler is wrong about this. The incident closes, and its plan stops.", "Dismiss"
        ),
    }
    id = f"v1 {incident.cluster} {incident.id} {incident.revision} open"
    return [*blocks, {"type": "actions", "block_id": id, "elements": [menu, dismiss]}]


def _button(action: str, style: str) -> Block:
    return {"type": "button", "action_id": action, "style": style, "text": _text(action.capitalize(), _LABEL)}


def _confirm(text: str, verb: str = "Approve") -> Block:
    title = "Carry it out?" if verb == "Approve" else f"{verb} it?"
    words = {"title": title, "text": text, "confirm": verb, "deny": "Cancel"}
    return {key: _text(value, _CONFIRM) for key, value in words.items()}


def _section(*lines: str) -> Block:
    text = "\n".join(escaped(line, _SECTION // len(lines) - 1) for line in lines)
    return {"type": "section", "text": {"type": "plain_text", "emoji": False, "text": text}}


def _context(*lines: str) -> Block:
    return {"type": "context", "elements": [_text(line, 300) for line in lines]}


def _text(text: str, most: int) -> Block:
    return {"type": "plain_text", "emoji": False, "text": escaped(text, most)}
