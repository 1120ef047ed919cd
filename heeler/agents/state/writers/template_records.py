"""Write the templates of the error lines that no rule takes. The table is bounded."""

from datetime import datetime

from heeler.agents.state.rows import TemplateRecord, TemplateSighting
from heeler.agents.state.store import State
from heeler.events.facts import UnknownError
from heeler.events.record import digest

MOST_TEMPLATES = 512
MOST_NODES = 64  # that are named for one template


def add(state: State, error: UnknownError, node: str, time: datetime) -> None:
    id = digest(error.log, error.template)
    old = state.templates.get(id)
    if old is None:
        if len(state.templates) >= MOST_TEMPLATES:
            del state.templates[min(state.templates.items(), key=lambda row: (row[1].last, row[0]))[0]]
        old = TemplateRecord(log=error.log, template=error.template, sample=error.sample, last=time)
    sighting = TemplateSighting(first=error.first, last=time, count=error.count)
    if old.nodes.get(node) == sighting:  # input arrives at least once
        return
    nodes = {**old.nodes, node: sighting}
    if len(nodes) > MOST_NODES:
        del nodes[min(nodes, key=lambda name: (nodes[name].last, name))]
    is_new_node = error.added == error.count and node not in old.nodes
    counts = {"count": old.count + error.added, "node_count": old.node_count + is_new_node}
    state.templates[id] = old.model_copy(update={**counts, "nodes": nodes, "last": max(old.last, time)})
