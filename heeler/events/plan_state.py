"""A plan's states, and the one table of what moves a plan from one to another.

Each tick derives a plan's state afresh. Approval gives it one of the first seven states, and execution and
publishing then apply events to that. So from one tick to the next any state can follow any other: a pause,
an answer or a change of mode takes effect at once.
"""

from enum import StrEnum, auto


class PlanState(StrEnum):
    """The values are published, as `Action.state` and `Incident.action_state`."""

    OBSERVED = auto()
    PAUSED = auto()
    HELD = auto()
    AWAITING_APPROVAL = auto()
    REJECTED = auto()
    CANCELLED = auto()
    READY = auto()
    RUNNING = auto()
    STUCK = auto()
    DONE = auto()
    SKIPPED = auto()
    WITHDRAWN = auto()


class PlanEvent(StrEnum):
    SILENCED = auto()  # its faults began in maintenance that still goes on
    STEP_BEGAN = auto()
    STEP_STUCK = auto()
    OVERRULED = auto()  # someone else has cordoned or uncordoned one of its nodes
    STEPS_DONE = auto()  # it takes no node, and its notices and labels are done
    NO_CONNECTOR = auto()  # it takes no node, and no connector did any of its steps
    CURED = auto()  # its incident has closed, after one of its remedies worked
    NOT_NEEDED = auto()  # its incident has closed in any other way, or has joined another plan


_ON_A_NODE = {PlanEvent.STEP_STUCK: PlanState.STUCK, PlanEvent.OVERRULED: PlanState.CANCELLED}
_WITH_NO_NODE = {PlanEvent.STEPS_DONE: PlanState.DONE, PlanEvent.NO_CONNECTOR: PlanState.SKIPPED}
_AT_THE_END = {PlanEvent.CURED: PlanState.DONE, PlanEvent.NOT_NEEDED: PlanState.WITHDRAWN}

# An event that a state's row lacks leaves the plan in that state. A plan that may not run can still have
# a node that an earlier revision cordoned, so the events on a node apply to it too.
TRANSITIONS: dict[PlanState, dict[PlanEvent, PlanState]] = {
    PlanState.OBSERVED: _ON_A_NODE | _AT_THE_END,
    PlanState.PAUSED: _WITH_NO_NODE | _AT_THE_END,
    PlanState.HELD: _ON_A_NODE | _AT_THE_END,
    PlanState.AWAITING_APPROVAL: _ON_A_NODE | _AT_THE_END,
    PlanState.REJECTED: _ON_A_NODE | _AT_THE_END,
    PlanState.CANCELLED: _ON_A_NODE | _AT_THE_END,
    PlanState.READY: {
        PlanEvent.SILENCED: PlanState.HELD,
        PlanEvent.STEP_BEGAN: PlanState.RUNNING,
        **_ON_A_NODE,
        **_WITH_NO_NODE,
        **_AT_THE_END,
    },
    PlanState.RUNNING: _AT_THE_END,
    PlanState.STUCK: _AT_THE_END,
    PlanState.DONE: _ON_A_NODE,
    PlanState.SKIPPED: _ON_A_NODE,
    PlanState.WITHDRAWN: {},
}

IDLE = (PlanState.OBSERVED, PlanState.PAUSED)  # Heeler as a whole is not acting
FINISHED = (PlanState.DONE, PlanState.SKIPPED)
