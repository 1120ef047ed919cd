import pytest

from heeler.events.plan_state import TRANSITIONS, PlanEvent, PlanState


def test_every_state_has_a_row_and_every_event_leads_somewhere():
    assert TRANSITIONS.keys() == set(PlanState)
    assert {event for row in TRANSITIONS.values() for event in row} == set(PlanEvent)


def test_only_a_plan_that_is_ready_can_run():
    assert [state for state, row in TRANSITIONS.items() if PlanState.RUNNING in row.values()] == ["ready"]


@pytest.mark.parametrize("event", PlanEvent)
def test_no_event_makes_a_plan_ready_since_only_approval_may(event):
    assert PlanState.READY not in [row.get(event) for row in TRANSITIONS.values()]
