"""Carry an owner through the end of a trail that an earlier release wrote, and may have decided otherwise."""

from heeler.agents.owner import Owner
from heeler.agents.state.store import State
from heeler.agents.state.writers import incident_records, operator_records
from heeler.events.audit import AuditRecord
from heeler.events.commands import Pause
from heeler.events.effects import Effect
from heeler.events.incidents import Incident
from heeler.streams.audit.replay import ReplayStep


class Takeover:
    def __init__(self, owner: Owner, state: State) -> None:
        """`state` is the one that the owner was made with."""
        self._owner, self._state = owner, state
        self._last: AuditRecord | None = None
        self._treatments = 0
        self._differs = False

    def follow(self, step: ReplayStep) -> None:
        """Apply one step of the trail.

        People saw the trail's incidents, and answered those. So they stand in place of this release's.
        """
        outputs = self._owner.apply(step.record())
        written = [entry.record for entry in step.written if entry.direction == "out"]
        theirs = [(record["id"], record["state"]) for record in written if record["type"] == "effect"]
        ours = [(output.id, output.state) for output in outputs if isinstance(output, Effect)]
        self._differs |= not set(theirs) <= set(ours) or (len(ours) > len(theirs) and not step.last)
        for record in written:
            if record["type"] == "incident":
                incident_records.replace(self._state, Incident.model_validate(record))
            elif record["type"] == "treatment" and isinstance(sequence := record["sequence"], int):
                self._treatments = max(self._treatments, sequence)
        self._last = [step.read, *step.written][-1]

    def finish(self) -> bool:
        """Go on from the trail's last record. True if it has had to pause the owner."""
        if (last := self._last) is None:
            return False
        treatments = max(self._state.current_progress.treatments, self._treatments)
        self._state.update_progress(
            sequence=last.sequence, head=last.hash, segment=last.segment, treatments=treatments
        )
        if self._differs:
            stamp = {"cluster": last.cluster, "time": last.time, "id": last.hash}
            operator_records.pause(self._state, Pause(**stamp, by="The restore", via="heeler", paused=True))
        return self._differs
