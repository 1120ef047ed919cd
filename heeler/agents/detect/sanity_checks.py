"""Refuse what the owner could not take in. No reader makes it, but a signal may come from anywhere."""

from heeler.errors import BadInput
from heeler.events.facts import Fact, Job, Message
from heeler.events.hardware import Groups
from heeler.topology import hostlist


def vet(fact: Fact) -> None:
    """A failure in detect costs one signal, and one in the owner stops the service."""
    # By exact type, since isinstance is slow on models and every entry passes here.
    if type(fact) is Job:
        if not (count := hostlist.count(fact.nodes)):
            raise BadInput(f"job {fact.id} has no nodes")
        _within_reason(max(count, sum(map(hostlist.count, fact.holds))))
        for asked in fact.constraints:
            _within_reason(sum(map(hostlist.count, (asked.nodes, asked.required, asked.excluded))))
    elif type(fact) is Groups:
        _within_reason(sum(hostlist.count(one.nodes) + hostlist.count(one.switches) for one in fact.groups))
    elif type(fact) is Message and fact.component.type == "switch":
        raise BadInput("only a survey of the fabric can show a switch's fault")


def _within_reason(names: int) -> None:
    if names > hostlist.MOST_NAMES:
        raise BadInput(f"its host lists have {names:,} names, and no limit may pass {hostlist.MOST_NAMES:,}")
