import json

import pytest

from heeler.errors import BadInput
from heeler.sources.reading import Context
from heeler.streams import raw
from heeler.streams.topics import Topic
from tests.support.log_builder import T0, at

XID = "NVRM: Xid (PCI:0000:9b:00): 79, gone"


def entries(value, key=None, topic=Topic.RAW_KERNEL):
    value = value if isinstance(value, bytes) else json.dumps(value).encode()
    delivery, problem = raw.read(topic, key, value, at(60), "default", Context(at(999)))
    if problem:
        raise problem
    return [entry for signal in delivery.signals for entry in signal.entries]


@pytest.mark.parametrize(
    "value",
    [
        f"2026-03-01T10:00:00.000000+00:00 n1 kernel: [77.5] {XID}\n".encode(),
        {"timereported": "2026-03-01T10:00:00Z", "hostname": "n1", "programname": "kernel", "msg": f" {XID}"},
        {"@timestamp": T0.timestamp(), "_HOSTNAME": "n1", "SYSLOG_IDENTIFIER": "kernel", "MESSAGE": XID},
        {"timestamp": "2026-03-01T10:00:00.000Z", "host": "n1", "message": f"[ 77.5] {XID}"},
    ],
    ids=["rsyslog", "rsyslog-json", "fluent-bit", "vector"],
)
def test_each_shippers_record_gives_the_host_the_time_and_the_code(value):
    (entry,) = entries(value)
    assert (entry.fact.component.node, entry.time, entry.fact.code) == ("n1", T0, 79)


@pytest.mark.parametrize("value", [XID.encode(), f"4,1,5000000,-;{XID}".encode(), {"msg": XID}])
def test_the_records_key_and_time_stand_in_for_what_a_line_lacks(value):
    (entry,) = entries(value, key=b"n2")
    assert (entry.fact.component.node, entry.time) == ("n2", at(60))


def test_an_ordinary_line_is_no_signal_and_no_dead_letter():
    assert entries(b"Mar  1 10:00:00 n1 kernel: eth0: link is up") == []


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"", "empty"),
        (b"\xff\xfe\x00", "binary"),
        (b'{"msg": "cut', "cut short"),
        ({"level": 3}, "no text under"),
        ({"msg": XID, "host": "two words"}, "not a host name"),
        ({"msg": XID, "ident": "mallory"}, "another program"),
        (b"x" * 600_000, "the limit is 524,288"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_says_why(value, reason):
    with pytest.raises(BadInput, match=reason):
        entries(value)
