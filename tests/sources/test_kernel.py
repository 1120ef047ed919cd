from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from heeler.events.facts import Boot
from tests.support.log_builder import T0, facts, read

XID = "NVRM: Xid (PCI:0000:9B:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."


@pytest.mark.parametrize(
    ("front", "host"),
    [
        ("[Sun Mar  1 10:00:00 2026] ", "unknown"),
        ("2026-03-01T11:00:00,000000+01:00 ", "unknown"),
        ("kern  :warn  : 2026-03-01T10:00:00,000000+00:00 ", "unknown"),
        ("kern  :warn  : [Sun Mar  1 10:00:00 2026] ", "unknown"),
        ("[Mar 1 10:00] ", "unknown"),
        ("Mar 01 10:00:00 gpu7 kernel: ", "gpu7"),
        ("Mar  1 10:00:00 gpu7 kernel: [1234.567890] ", "gpu7"),
        ("<4>Mar  1 10:00:00 gpu7.example.org kernel: ", "gpu7.example.org"),
        ("<4>1 2026-03-01T10:00:00Z gpu7 kernel - - - ", "gpu7"),
        ("2026-03-01T10:00:00+0000 gpu7 kernel: ", "gpu7"),
        ("Sun 2026-03-01 10:00:00 UTC gpu7 kernel: ", "gpu7"),
        ("gpu7: [Sun Mar  1 10:00:00 2026] ", "gpu7"),
        ("Sun 2026-03-01 10:00:00 WET gpu7 kernel: ", "gpu7"),
        ("1772359200.000000 gpu7 kernel: ", "gpu7"),
        ("/var/log/kern.log:Mar  1 10:00:00 gpu7 kernel: ", "gpu7"),
        ("\x1b[32m[Sun Mar  1 10:00:00 2026] \x1b[0m", "unknown"),
        ("Mar\N{NO-BREAK SPACE}01 10:00:00 gpu7 kernel: ", "gpu7"),
        ("kern: warning: [2026-03-01T10:00:00Z]: ", "unknown"),
    ],
)
def test_each_style_of_date_is_read(front, host):
    reading = read(front + XID + "\n")
    ((message,), (observation,)) = facts(reading), reading.observations
    assert (reading.format, observation.time) == ("kernel", T0)
    assert (message.code, message.component.node, message.component.id) == (79, host, "0000:9b:00.0")


@pytest.mark.parametrize(
    "stamp", ["[{:12.6f}] ", "<4>[{:12.6f}] ", "[{:12.6f}] gpu7 kernel: ", "4,17,{:.0f}000000,-;"]
)
def test_a_stamp_since_boot_counts_back_from_the_last_line(stamp):
    (observation,) = read(f"{stamp.format(100)}{XID}\n{stamp.format(160)}eth0: link is up").observations
    assert (observation.time, observation.age) == (None, 60)


@pytest.mark.parametrize("front", ["", "kernel: ", "[  +0.000123] ", "    "])
def test_a_line_with_no_stamp_is_still_read(front):
    (observation,) = read(front + XID).observations
    assert (observation.fact.code, observation.time, observation.age) == (79, None, 0)


def test_a_second_boot_restarts_the_clock_without_reordering_the_log():
    reading = read(
        f"[ 5000.0] {XID}\n[ 5010.0] usb 1-1: new device\n[ 0.0] Linux version 6.8.0\n[ 30.0] eth0: up\n"
    )
    fault, boot = reading.observations
    assert isinstance(boot.fact, Boot)
    assert fault.age > boot.age == 30


def test_a_clock_set_back_during_boot_leaves_the_boot_before_the_fault():
    boot, fault = read(
        f"Feb 28 20:00:00 n1 kernel: Linux version 6.8.0\nFeb 28 10:05:00 n1 kernel: {XID}\n"
    ).observations
    assert boot.time < fault.time


def test_the_journals_boot_marker_is_a_boot():
    text = f"Feb 27 10:00:00 n1 kernel: {XID}\n-- Boot 0a1b2c --\nFeb 28 10:00:00 n1 kernel: eth0: up\n"
    assert facts(read(text))[1] == Boot(node="n1")


def test_a_missing_year_is_the_latest_that_is_not_in_the_future():
    now = datetime(2027, 1, 2, tzinfo=UTC)
    text = "".join(f"{day} 10:00:00 n1 kernel: {XID}\n" for day in ("Feb 29", "Dec 31", "Jan 01"))
    assert [observation.time.year for observation in read(text, now=now).observations] == [2024, 2026, 2027]


def test_a_time_with_no_zone_is_in_the_configured_one():
    (observation,) = read(f"[Sun Mar  1 10:00:00 2026] {XID}\n", zone=ZoneInfo("Asia/Tokyo")).observations
    assert observation.time == T0 - timedelta(hours=9)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("NVRM: Xid (0000:01:00): 13, 0003 00000000", [("xid", 13, "0000:01:00.0")]),
        ("NVRM: Xid (PCI:0000:4f:00 GPU-I:03): 94, Contained", [("xid", 94, "0000:4f:00.0")]),
        ("NVRM: Xid (PCI:000b:00:00): 45, Ch 1 caused by previous Xid 149", [("xid", 45, "000b:00:00.0"), ("xid", 149, "000b:00:00.0")]),
        ("nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 3", [("sxid", 20034, "0000:07:00.0")]),
        ("NVRM: GPU 0000:10:1c.0: GPU has fallen off the bus.", [("off_bus", None, "0000:10:1c.0")]),
        ("NVRM: GPU at 0000:02:00.0 has fallen off the bus.", [("off_bus", None, "0000:02:00.0")]),
        ("NVRM: GPU Board Serial Number: 1652922000000", []),
        ("pcieport 0000:00:0c.0: AER: enabled with IRQ 99", []),
    ],
)  # fmt: skip
def test_the_drivers_messages_give_their_code_and_address(line, expected):
    assert [(m.kind, m.code, m.component.id) for m in facts(read(f"[ 1.0] {line}\n"))] == expected


def test_a_message_of_three_lines_names_its_gpu():
    text = (
        "[Sun Mar  1 10:00:00 2026] NVRM: The NVIDIA GPU 0000:3d:00.0\n"
        "     NVRM: (PCI ID: 10de:2330) installed in this system has\n"
        "     NVRM: fallen off the bus and is not responding to commands.\n"
    )
    (observation,) = read(text).observations
    assert (observation.fact.component.id, observation.time) == ("0000:3d:00.0", T0)


def test_a_line_cut_inside_its_code_is_not_read_as_another_code():
    reading = read(f"[ 1.0] {XID}\n[ 2.0] NVRM: Xid (PCI:0000:9b:00): 11")
    assert [message.code for message in facts(reading)] == [79]
    assert (reading.records, reading.skipped, reading.rejects[0].where) == (1, 1, "line 2")


def test_another_program_cannot_report_a_fault_in_the_kernels_name():
    reading = read(f"Mar  1 10:00:00 n1 systemd[1]: Started.\nMar  1 10:00:00 n1 mallory[77]: {XID}\n")
    assert facts(reading) == []
    assert "another program" in reading.rejects[0].reason


def test_the_path_names_the_node_before_the_content_and_the_content_before_the_flag():
    line = f"Mar  1 10:00:00 named kernel: {XID}\n"
    assert facts(read(line, node="path", fallback_node="flag"))[0].component.node == "path"
    assert facts(read(line, fallback_node="flag"))[0].component.node == "named"
    assert facts(read(XID, fallback_node="flag"))[0].component.node == "flag"


def test_a_fault_deep_in_a_long_log_keeps_its_line_number():
    reading = read("chatter with no stamp\n" * 100_000 + "NVRM: Xid (PCI:zz): 79, x\n" + XID + "\n")
    assert [message.code for message in facts(reading)] == [79]
    assert reading.rejects[0].where == "line 100001"
