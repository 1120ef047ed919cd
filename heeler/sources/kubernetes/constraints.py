"""What a pod's spec asks of its node: selectors, required node affinity and tolerations."""

from collections import defaultdict
from collections.abc import Iterable

from pydantic import AliasPath, Field

from heeler.events.constraints import NODE_NAME, Constraints, Selector, Toleration
from heeler.sources.kubernetes.nodes import DISCOVERED, Part
from heeler.topology import hostlist

_HOSTNAME = "kubernetes.io/hostname"
_TERMS = AliasPath(
    "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"
)
# Every pod has these, and a node with either taint is out of service in any case.
_DEFAULT_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_MOST_PARTS = 32


class _Term(Part):
    match_expressions: tuple[Selector, ...] = ()
    match_fields: tuple[Selector, ...] = ()  # the only field is the node's name


class _Toleration(Part):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Scheduling(Part):
    node_selector: dict[str, str] = Field(default_factory=dict)
    terms: tuple[_Term, ...] = Field((), validation_alias=_TERMS)
    tolerations: tuple[_Toleration, ...] = ()

    @property
    def constraints(self) -> Constraints:
        always = [
            Selector(key=key, operator="In", values=(value,)) for key, value in self.node_selector.items()
        ]
        groups = [(*always, *term.match_expressions, *term.match_fields) for term in self.terms or [_Term()]]
        selectors = tuple(tuple(one for one in group if not DISCOVERED.match(one.key)) for group in groups)
        return Constraints(
            selectors=selectors if all(selectors) else (),
            tolerations=tuple(
                Toleration(
                    key=one.key, value=one.value if one.operator == "Equal" else None, effect=one.effect
                )
                for one in self.tolerations
                if one.key not in _DEFAULT_TOLERATIONS
            ),
        )


def of_job(pods: Iterable[tuple[str, Constraints]]) -> tuple[Constraints, ...]:
    """One entry for each set of a job's pods that ask the same. `pods` give their node and constraints."""
    nodes: dict[Constraints, list[str]] = defaultdict(list)
    for node, asked in pods:
        nodes[asked].append(node)
    if len(nodes) > _MOST_PARTS:  # so many differ only where each pod has been given its own place
        return (Constraints(required=hostlist.compress(node for names in nodes.values() for node in names)),)
    return tuple(
        asked.model_copy(
            update={
                "nodes": hostlist.compress(names) if len(nodes) > 1 else "",
                "required": hostlist.compress(names) if _names_its_node(asked) else "",
            }
        )
        for asked, names in nodes.items()
    )


def _names_its_node(asked: Constraints) -> bool:
    return len(asked.selectors) == 1 and any(
        one.key in (_HOSTNAME, NODE_NAME) and one.operator == "In" and len(one.values) == 1
        for one in asked.selectors[0]
    )
