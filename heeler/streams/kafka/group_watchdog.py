"""Notice a consumer group that has come to rest with work that no member holds.

A broker that is starting can give a group's leader no partitions to share out. aiokafka then assigns nothing,
and does not think again until the members change.
"""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from heeler.streams.kafka.clients import Broker
from heeler.streams.runtime import Unavailable

_log = logging.getLogger(__name__)
_EVERY = 2  # seconds
_STRIKES = 3  # looks in a row, which leaves a new member time to join
_AT_REST = ("Stable", "Empty", "Dead")


async def until_stranded(broker: Broker, group: str, places: Collection[TopicPartition]) -> None:
    """Returns when the caller should join the group afresh, with new clients."""
    strikes = 0
    while strikes < _STRIKES:
        await asyncio.sleep(_EVERY)
        stranded = False
        with suppress(Unavailable):
            stranded = await _is_stranded(broker, group, places)
        strikes = strikes + 1 if stranded else 0
    _log.warning("the group %s has left some partitions with no worker; joining it again", group)


async def _is_stranded(broker: Broker, group: str, places: Collection[TopicPartition]) -> bool:
    async with broker.admin() as admin:
        (answer,) = await admin.describe_consumer_groups([group])
    error, _, state, _, _, members, *_ = answer.groups[0]
    assignments = (ConsumerProtocolMemberAssignment.decode(member[-1]) for member in members if member[-1])
    held = {place for assignment in assignments for place in assignment.partitions()}
    return not error and state in _AT_REST and not held.issuperset(places)
