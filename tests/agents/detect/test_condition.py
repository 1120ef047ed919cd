import pytest

from heeler.agents.detect.condition_state import Condition
from tests.support.log_builder import at


@pytest.mark.parametrize(
    ("number", "condition"),
    [
        (0.0, Condition.resolved(at(0))),
        (-3.0, Condition.pending(at(0), polls=3)),
        (0.25, Condition.firing(at(0), severity=0.25)),
    ],
)
def test_a_condition_is_stored_as_version_1_stored_it(number, condition):
    assert Condition.from_stored(at(0), number) == condition
    assert condition.to_stored() == (at(0), number)


def test_a_pending_condition_with_no_poll_left_in_its_favour_is_resolved():
    assert Condition.pending(at(0), polls=0) == Condition.resolved(at(0))
