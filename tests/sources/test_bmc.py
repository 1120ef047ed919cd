import json

import pytest

from heeler.events.facts import Boot
from heeler.sim.demo import formats
from tests.support.log_builder import T0, facts, read


def collection(*entries):
    return json.dumps({"@odata.type": "#LogEntryCollection.LogEntryCollection", "Members": entries})


def test_an_event_that_relays_an_xid_names_the_slot():
    (message,) = facts(read(formats.redfish_xid(T0, 3, 79, "gone"), node="n1"))
    assert (message.kind, message.code, message.component.type, message.component.id) == (
        "xid",
        79,
        "gpu",
        "GPU_SXM_4",
    )


def test_the_drivers_clock_is_trusted_over_the_bmcs():
    entry = {
        "Id": "1",
        "Created": "2020-01-01T00:00:00Z",
        "Message": "NVSwitch_1: [Sun Mar  1 10:00:00 UTC 2026][4][00] SXID 20009 Non-fatal; Link 2",
    }
    (observation,) = read(collection(entry)).observations
    assert (observation.time, observation.fact.kind, observation.fact.component.id) == (
        T0,
        "sxid",
        "NVSwitch_1",
    )


def test_an_entry_from_1970_takes_the_date_of_the_next():
    entries = [
        {"Id": 1, "Created": "1970-01-01T00:00:20+00:00"},
        {"Id": 2, "Created": "2026-03-01T06:00:00-0400"},
    ]
    assert [observation.time for observation in read(collection(*entries)).observations] == [T0, T0]


def test_an_entry_with_no_message_is_told_by_its_id_and_arguments():
    (message,) = facts(
        read(
            json.dumps(
                {"Events": [{"MessageId": "TMP0100", "MessageArgs": ["Inlet"], "Severity": "Warning"}]}
            )
        )
    )
    assert (message.text, message.routine) == ("TMP0100 Inlet", False)


def test_an_entry_that_someone_marked_resolved_raises_nothing():
    (message,) = facts(read(collection({"Id": "1", "Message": "GPU_SXM_1 XID 79", "Resolved": True})))
    assert (message.code, message.withdrawn) == (None, True)


def test_a_bad_entry_does_not_cost_the_others():
    reading = read(collection({"Id": "1", "Created": "soon"}, {"@odata.id": "/entries/2"}, 3, {"Id": "4"}))
    assert (reading.records, reading.skipped) == (1, 3)
    assert [reject.where for reject in reading.rejects] == ["entry 1", "entry 2", "entry 3"]
    assert "$expand" in reading.rejects[1].reason


@pytest.mark.parametrize(
    "row",
    [
        "  1f | 03/01/2026 | 10:00:00 | Critical Interrupt #0x04 | Bus Fatal Error | Asserted",
        "1f,03/01/2026,10:00:00,Critical Interrupt #0x04,Bus Fatal Error,Asserted",
        "  1f | 03/01/26 | 10:00:00 AM UTC | Critical Interrupt #0x04 | Bus Fatal Error",
    ],
)
def test_each_style_of_sel_row_is_read(row):
    reading = read(row + "\n")
    (observation,) = reading.observations
    assert (reading.format, observation.time) == ("ipmi-sel", T0)
    assert observation.fact.text == "Critical Interrupt #0x04: Bus Fatal Error"


def test_a_sel_has_boots_withdrawals_and_rows_with_no_date():
    reading = read(
        "   1 |  Pre-Init  |0000000031| System Boot Initiated #0x01 | Initiated by power up | Asserted\n"
        "   2 | 03/01/2026 | 10:00:00 | Power Supply #0x50 | Failure detected | Deasserted\n"
        "   3 | 13/45/2026 | 10:00:00 | Fan #0x1 | Lower Critical going low\n"
        "   4 | 03/01/20"
    )
    boot, withdrawal = facts(reading)
    assert isinstance(boot, Boot)
    assert (withdrawal.withdrawn, withdrawal.sensor, reading.skipped) == (True, "Power Supply #0x50", 2)
