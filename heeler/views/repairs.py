"""The repairs that are wanted, for a technician's round, and the evidence that a vendor asks for."""

from collections.abc import Iterable, Iterator

from heeler.agents.owner import Owner
from heeler.agents.state.rows import Repair
from heeler.events.incidents import Incident, Location
from heeler.events.record import Model
from heeler.views.render.document import Block, Heading, Lines, ReportDocument, facts, note, table
from heeler.wording import named_incident, named_part, named_sign

_PUT_OFF = ("restrict", "power_cap", "watch")
_VENDORS_ASK = {
    "amd": "`amd-smi static`, `amd-smi metric --ecc-blocks` and `amd-smi ras --cper`",
    "nvidia": "`nvidia-bug-report.sh`, `nvidia-smi -q` and `dcgmi diag -r 3`",
}


class WantedRepair(Model):
    incident: str
    title: str
    nodes: tuple[str, ...]
    location: Location
    deferred: bool  # the node is still at work
    state: str | None
    detail: str


def wanted_repairs(incidents: Iterable[Incident]) -> list[WantedRepair]:
    """Rack by rack."""
    return sorted(filter(None, map(_wanted, incidents)), key=_walking_order)


def _wanted(incident: Incident) -> WantedRepair | None:
    decision, part = incident.decision, incident.cause.component
    mendable = incident.cause.origin == "hardware" and any(
        option.allowed and option.remedy == "repair" for option in decision.options
    )
    if incident.status != "open" or not (
        decision.remedy == "repair" or (decision.remedy in _PUT_OFF and mendable)
    ):
        return None
    return WantedRepair(
        incident=incident.id,
        title=named_incident(incident),
        nodes=decision.nodes or decision.targets or tuple(filter(None, [part.node])),
        location=incident.location or Location(),
        deferred=decision.when != "now" or decision.remedy != "repair",
        state=incident.action_state,
        detail=f"{decision.summary} {incident.action_detail}".strip(),
    )


def _walking_order(repair: WantedRepair) -> tuple[bool, str, bool, tuple[str, ...]]:
    return repair.location.rack is None, repair.location.rack or "", repair.deferred, repair.nodes


def evidence(node: str, incidents: Iterable[Incident], owner: Owner) -> ReportDocument:
    """It is for a vendor, so it has no price, no job and nothing from a job's output."""
    fleet, repair = owner.fleet, next((one for one in owner.repairs() if one.node == node), None)
    machine, gpus = fleet.machines[node], fleet.identities.gpus(node)
    versions = {name.replace("_", " ").capitalize(): value for name, value in fleet.versions(node).items()}
    blocks: list[Block] = [
        facts({"Model": machine.model, "Rack": machine.rack, **versions, **_details(repair)})
    ]
    if gpus:
        rows = ((gpu.id, gpu.slot or "", gpu.serial or "", gpu.uuid or "") for gpu in gpus)
        blocks += [Heading(text="GPUs"), table("Address | Slot | Serial number | UUID", rows)]
    blocks += (block for one in incidents if not one.own_fault for block in _fault(node, one))
    if tried := [one for one in owner.attempts_on(node) if one.result != "released"]:
        rows = (
            (f"{one.ended:%Y-%m-%d %H:%M}", one.remedy.replace("_", " "), one.result, one.detail)
            for one in tried
        )
        blocks += [Heading(text="What has been tried"), table("Ended (UTC) | Remedy | Result | Detail", rows)]
    if asked := _VENDORS_ASK.get(fleet.vendor(node) or "nvidia"):
        blocks.append(note(f"For a GPU, a vendor may also ask for the output of {asked}, from the node."))
    return ReportDocument(title=f"Evidence on {node}", blocks=tuple(blocks))


def _details(repair: Repair | None) -> dict[str, str | None]:
    if repair is None:
        return {}
    return {
        "Ticket": repair.ticket,
        "Part": repair.part,
        "Its serial number": repair.old_serial,
        "The new part's": repair.new_serial,
        "The vendor's state": repair.vendor_state,
    }


def _fault(node: str, incident: Incident) -> Iterator[Block]:
    own = [one for one in incident.symptoms if one.component.node == node and "tenant" not in one.sources]
    if own and incident.status != "dismissed":
        location = incident.location or Location()
        yield Heading(text=f"{incident.opened_at:%Y-%m-%d %H:%M} UTC: {incident.cause.title}")
        yield facts({"Part": named_part(incident.cause.component), "Serial number": location.serial})
        rows = (
            (named_sign(one), named_part(one.component), ", ".join(one.sources), f"{one.count:,}")
            for one in own
        )
        yield table("Symptom | Part | Seen by | >Times", rows)
        yield Lines(lines=tuple(f"{one.time:%Y-%m-%d %H:%M:%S} {one.text}" for one in own))
