"""Each limit refuses by name, in a process that would die if the input were taken at its word."""

import bz2
import gzip
import json
import lzma
import os
import tarfile
import zlib
from pathlib import Path

import pytest

from heeler.settings.limits import MIB, Limits
from tests.fuzz import capped
from tests.service.process import Service
from tests.support.needs import until

GIB = 1024 * MIB
XID = b"[ 1.0] NVRM: Xid (PCI:0000:01:00): 13, Graphics Exception\n"
JOB = "JobId=1 JobName=a UserId=u JobState=RUNNING StartTime=2026-03-01T10:00:00 NodeList={}\n"
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


def bomb(start, filler, mib, end=b"", pack=gzip.compress):
    """Packed files can be joined, so a small one that unpacks to gigabytes is quick to make."""
    return pack(start) + pack(filler * (MIB // len(filler))) * mib + pack(end)


def header(size, type=tarfile.REGTYPE):
    member = tarfile.TarInfo("dmesg")
    member.size, member.type = size, type
    return member.tobuf(tarfile.GNU_FORMAT)


def bundle(*contents):
    return b"".join(header(len(one)) + one.ljust(-(-len(one) // 512) * 512, b"\0") for one in contents)


# What the input holds, and what its refusal must say.
PAST_THE_DEFAULTS = {
    "sparse": (XID, "4,294,967,296 bytes (limits.file_bytes)"),
    "json.gz": (bomb(b'{"a": "', b"a", 2000), "268,435,456 bytes (limits.whole_file_bytes)"),
    "line.gz": (bomb(XID, b"a", 600, b"\n" + XID), "1,048,576 bytes (limits.line_bytes)"),
    "deep.json": ("[" * MIB, "64 deep (limits.nesting)"),
    "deep.jsonl": ('{"type": "checkpoint", "a": ' + "[" * 64 + "]" * 64 + "}\n", "64 deep (limits.nesting)"),
    "deep.xml": ("<system>" * MIB, "64 deep (limits.nesting)"),
    "wide.xml.gz": (bomb(b"<system>", b"<a/>", 40), "500,000 elements (limits.xml_elements)"),
    "laughs.xml": (
        f'<!DOCTYPE domain [<!ENTITY e0 "ha">{LAUGHS}]><domain>&e10;</domain>',
        "declares entities",
    ),
    "external.xml": (
        '<!DOCTYPE domain [<!ENTITY e SYSTEM "sparse">]><domain>&e;</domain>',
        "declares entities",
    ),
    "job": (JOB.format("n[0-1000000]"), "1,000,000 (limits.host_list)"),
    "product": (JOB.format("n[1-99999]x[1-99999]y[1-99999]"), "1,000,000 (limits.host_list)"),
    "topology": ("SwitchName=a Nodes=n[1-999999999]\n", "300,000 names (limits.topology_names)"),
    "continued.gz": (bomb(b"SwitchName=a Nodes=\\\n", b"n" * 1022 + b"\\\n", 200), "limits.line_bytes"),
    "large.tar.gz": (bomb(header(5 * GIB), b"a", 5 * 1024), "limits.file_bytes"),
    "name.tar.bz2": (bomb(header(GIB, tarfile.GNUTYPE_LONGNAME), b"a", 1024, pack=bz2.compress), "a header"),
    "pax.tar.xz": (
        bomb(bundle(XID) + header(GIB, tarfile.XHDTYPE), b"1", 1024, pack=lzma.compress),
        "a header",
    ),
    "garbled.tar": (bundle(XID) + b"x" * 512 + bundle(XID) + bytes(1024), "damaged"),
    "backwards.tar": (bundle(XID) + header(-512) + bytes(1024), "damaged"),
}
LOWERED = {"file_bytes": 8 * MIB, "dump_bytes": MIB, "whole_file_bytes": MIB, "line_bytes": 300, "nesting": 3, "xml_elements": 5, "facts": 100, "host_list": 10, "job_nodes": 25, "topology_names": 10}  # fmt: skip
PAST_THE_LOWERED = {
    "file_bytes": bomb(XID, b"[ 2.0] all is well\n", 1024),
    "whole_file_bytes": bomb(b"node,rack\n", b"n1,R1\n", 1024),
    "dump_bytes": bomb(b"\x80\x02}", b"a", 1024),
    "line_bytes": XID + b"a" * 301,
    "nesting": "[[[[]]]]",
    "xml_elements": "<system>" + "<cpu/>" * 5 + "</system>",
    "facts": bomb(XID, XID, 1024),
    "facts.dcgm": "".join(f'DCGM_FI_DEV_GPU_TEMP{{gpu="0"}} 60 {1772359200 + n}\n' for n in range(101)),
    "facts.tar": bundle(*[XID * 60] * 3),
    "host_list": JOB.format("n[1-11]"),
    "job_nodes": JOB.format("n[1-10]") * 3,
    "topology_names": "SwitchName=a Nodes=n[1-11]\n",
}


@pytest.fixture(scope="module")
def by_default(tmp_path_factory):
    folder = tmp_path_factory.mktemp("defaults")
    (folder / "sparse").write_bytes(XID)
    os.truncate(folder / "sparse", 4 * GIB + 1)
    said = capped.triage(
        folder, {name: one for name, (one, _) in PAST_THE_DEFAULTS.items() if name != "sparse"}
    )
    (folder / "sparse").unlink()
    return said


@pytest.fixture(scope="module")
def as_configured(tmp_path_factory):
    config = tmp_path_factory.mktemp("settings") / "heeler.toml"
    config.write_text("[limits]\n" + "".join(f"{key} = {value}\n" for key, value in LOWERED.items()))
    return capped.triage(tmp_path_factory.mktemp("lowered"), PAST_THE_LOWERED, "--config", config)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service("--data-dir", tmp_path_factory.mktemp("capped")) as service:
        capped.cap(service.process.pid)
        yield service


@pytest.mark.parametrize("name", PAST_THE_DEFAULTS)
def test_input_past_a_default_limit_is_refused_with_the_reason(by_default, name):
    assert PAST_THE_DEFAULTS[name][1] in by_default[name]["reasons"]


def test_the_lines_around_an_endless_one_are_read(by_default):
    assert (by_default["line.gz"]["records"], by_default["line.gz"]["skipped"]) == (2, 1)


@pytest.mark.parametrize("name", PAST_THE_LOWERED)
def test_a_limit_can_be_lowered(as_configured, name):
    assert f"(limits.{name.partition('.')[0]})" in as_configured[name]["reasons"]


def test_every_limit_is_tested_and_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    assert {*LOWERED, "request_bytes"} == set(Limits.model_fields)
    assert [key for key in Limits.model_fields if f"| `{key}` |" not in manual] == []


def deflated(mib):
    packer = zlib.compressobj()
    first, later = (packer.compress(b"a" * MIB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + later * (mib - 1)


@pytest.mark.parametrize("route", ["/v1/ingest", "/private/deliveries", "/v1/pause"])
@pytest.mark.parametrize("encoding", ["identity", "chunked", "gzip", "deflate"])
def test_a_request_past_the_limit_is_refused_however_it_is_encoded(service, route, encoding):
    content = {
        "identity": lambda: b"a" * (16 * MIB + 1),
        "chunked": lambda: iter([b"a" * MIB] * 17),
        "gzip": lambda: bomb(b"", b"a", 2000),
        "deflate": lambda: deflated(2000),
    }[encoding]()
    headers = {} if encoding == "chunked" else {"Content-Encoding": encoding}
    response = service.http.post(route, content=content, headers=headers)
    assert (
        service.http.get("/healthz").status_code == 200
    )  # on the same connection, once the rest has been dropped
    assert (response.status_code, response.json()["error"]) == (
        413,
        "the request is over 16,777,216 bytes (limits.request_bytes)",
    )


@pytest.mark.parametrize(
    ("encoding", "content", "status"),
    [
        ("GZIP", gzip.compress(XID), 202),
        ("deflate", zlib.compress(XID), 202),
        ("deflate", zlib.compress(XID, wbits=-15), 202),
        ("deflate", zlib.compress(XID)[:-8], 400),
        ("gzip", gzip.compress(XID)[:-8], 400),
        ("gzip", XID, 400),
        ("br", XID, 400),
    ],
    ids=["gzip", "deflate", "bare", "cut deflate", "cut gzip", "not gzip", "unknown"],
)
def test_a_packed_request_within_the_limit_is_read_if_it_is_whole(service, encoding, content, status):
    response = service.http.post("/v1/ingest", content=content, headers={"Content-Encoding": encoding})
    assert response.status_code == status


def test_a_gzipped_file_in_a_request_may_unpack_to_no_more_than_a_request(service):
    response = service.http.post("/v1/ingest", content=bomb(b"{}", b" ", 4000))
    assert response.status_code == 422
    assert "limits.request_bytes" in response.json()["error"]


def test_an_absurd_host_list_in_a_signal_or_a_command_does_not_reach_the_owner(service):
    now, nodes = "2026-03-01T10:00:00Z", "n[1-99999999999]"
    entry = {"id": "1", "time": now, "fact": {"type": "job", "id": "1", "nodes": nodes, "started": now}}
    signal = {"id": "1", "cluster": "default", "time": now, "received": now, "subject": "fleet", "source": "scheduler", "origin": "test", "entries": [entry]}  # fmt: skip
    assert service.http.post("/private/deliveries", json={"signals": [signal]}).status_code == 202
    until(lambda: "99,999,999,999 names" in json.dumps(service.topic("dead-letters")))
    assert service.http.post("/v1/validations", json={"nodes": nodes}).json()["accepted"] is False


def test_endless_settings_and_exports_are_refused():
    Path("large.toml").touch()
    os.truncate("large.toml", GIB)
    assert "is over 16,777,216 bytes" in capped.heeler("triage", "-", "--config", "large.toml").stderr
    Path("trail.gz").write_bytes(bomb(b"", b"a", 4000))
    assert "is not an audit export" in capped.heeler("audit", "verify", "trail.gz").stderr
