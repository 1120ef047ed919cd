"""What a webhook is sent, and what is saved beside a node's evidence. Both are public."""

from datetime import UTC, datetime
from typing import Literal, Self

from heeler.events.effects import Dossier, Task
from heeler.events.record import Record


class Handoff(Record):
    type: Literal["handoff"] = "handoff"
    id: str
    kind: str  # `ticket`, `notify`, `hold_rollout` or `save_evidence`
    action: str
    node: str | None = None
    job: str | None = None
    gpus: tuple[str, ...] = ()
    reason: str = ""
    dossier: Dossier | None = None

    @classmethod
    def of(cls, task: Task, cluster: str) -> Self:
        said = task.model_dump(include={"id", "kind", "action", "node", "job", "gpus", "reason", "dossier"})
        return cls(cluster=cluster, time=datetime.now(UTC), **said)
