"""`heeler validate`, against a stand-in for a service whose owner is slow to reply."""

import pytest

from heeler.events.commands import Reply
from heeler.events.effects import Treatment
from tests.collect.rig import serving
from tests.support.log_builder import T0

STAMP = {"cluster": "default", "time": T0}


@pytest.mark.parametrize(
    ("accepted", "state", "status", "said"),
    [
        (True, "done", 0, "n1  passed"),
        (True, "failed", 2, "did not pass: n1"),
        (False, None, 2, "It is paused."),
    ],
)
def test_it_waits_for_a_late_reply_and_never_takes_silence_for_a_pass(heeler, accepted, state, status, said):
    reply = Reply(
        **STAMP, id="a", command="inspection", by="b", via="api", accepted=accepted, text="It is paused."
    )
    result = state and Treatment(
        **STAMP, node="n1", sequence=1, action="a", remedy="validate", state=state, started=T0
    )
    pages = [[], [reply], [], [result] * bool(result)]

    def answer(request):
        if request.command == "POST":
            return 202, {"id": "a", "accepted": None, "text": "It is stored.", "outcomes_from": 0}
        records = [{"value": one.model_dump(mode="json")} for one in (pages.pop(0) if pages else ())]
        return 200, {"records": records, "next": 0}

    with serving(answer) as url:
        done = heeler("validate", "n1", "--url", url)
    assert (done.returncode, said in done.stdout + done.stderr) == (status, True)
