"""The words by which an incident is found, and those of a search. Both are cut up in the same way."""

import re
from collections.abc import Iterable

from heeler.events.incidents import Incident, Share
from heeler.wording import named_part, named_sign

_MOST_SOUGHT = 8
_APART = re.compile(r"""[\s,;=()\[\]'"]+|[.:]+(?:\s|$)""")
_NUMBERED = re.compile(r"\b(s?xid|afid|job)[ :#]*([0-9][\w+]*)")
_WHOLE = re.compile(r"[0-9]{1,5}|(?:s?xid|afid|job):.*")  # these must match a whole word


def sought(text: str) -> list[str]:
    """What an incident's words must hold. So `79` finds Xid 79, and no id that has those digits."""
    words = filter(None, _APART.split(_NUMBERED.sub(r"\1:\2", text.casefold())))
    return [f" {word} " if _WHOLE.fullmatch(word) else word for word in words][:_MOST_SOUGHT]


def for_operators(incident: Incident) -> str:
    decision, blast, location = incident.decision, incident.blast_radius, incident.location
    symptoms = ((named_sign(one), one.fault, one.text) for one in incident.symptoms)
    texts = [
        *_common(incident, [*blast.jobs, *(one.job for one in incident.jobs)]),
        named_part(incident.cause.component),
        *(share.tenant for share in blast.tenants),
        *((location.rack, location.serial, location.uuid) if location else ()),
        *(text for symptom in symptoms for text in symptom),
        *(line.text for job in incident.jobs for line in job.evidence),
        *(line.sample for line in incident.unexplained),
    ]
    codes = (f"{one.kind}:{one.code}" for one in incident.symptoms if one.code is not None)
    return _joined(texts, [*codes, *decision.nodes, *decision.targets, *decision.spares, *blast.nodes])


def for_a_tenant(incident: Incident, share: Share) -> str:
    """A search must tell a tenant nothing that its own view of the incident lacks."""
    return _joined(_common(incident, share.jobs), ())


def _common(incident: Incident, jobs: Iterable[str]) -> list[str]:
    return [incident.id, incident.cause.title, incident.cause.kind, *(f"{job} job:{job}" for job in jobs)]


def _joined(texts: Iterable[str | None], names: Iterable[str]) -> str:
    words = _APART.split(" ".join(filter(None, texts)))
    return f" {' '.join(dict.fromkeys([*words, *names]))} ".casefold()
