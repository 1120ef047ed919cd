"""Following a real journal, which systemd's own tool writes into a folder, and globs of files."""

import shutil
import subprocess
import time
from itertools import count
from pathlib import Path

import pytest

from heeler.errors import HeelerError
from tests.collect.rig import Rig, append
from tests.service.process import fresh_xid
from tests.support.needs import need

WRITER = Path("/lib/systemd/systemd-journal-remote")
JOURNAL = 'journal = { command = ["journalctl", "--directory", "journal"] }'
PANIC = "Kernel panic - not syncing: x"
NHC = "Health check failed: check_fs_mount"
_SINCE_BOOT = count(1_000_000, 1000)


def write(message, transport="kernel", program="kernel", uid=0, boot="a"):
    need(WRITER.exists() and shutil.which("journalctl"), "apt-get install systemd-journal-remote")
    Path("journal").mkdir(exist_ok=True)
    data = message.encode()
    fields = (
        f"__REALTIME_TIMESTAMP={time.time_ns() // 1000}\n__MONOTONIC_TIMESTAMP={next(_SINCE_BOOT)}\n_BOOT_ID={boot * 32}\n"
        f"_TRANSPORT={transport}\nSYSLOG_IDENTIFIER={program}\n_UID={uid}\nMESSAGE\n"
    )
    entry = fields.encode() + len(data).to_bytes(8, "little") + data + b"\n\n"
    subprocess.run(
        [WRITER, "--output=journal/test.journal", "-"], input=entry, check=True, capture_output=True
    )


def texts(rig):
    return [(message.kind, message.text) for message in rig.poll("message")]


def test_each_entry_comes_once_across_a_restart_and_a_boot_is_seen():
    write(PANIC)
    write("all is well")
    with Rig(JOURNAL) as rig:
        assert [fact.type for fact in rig.poll("message", "heartbeat")] == ["message", "heartbeat"]
        assert texts(rig) == []
    write(NHC, "syslog", "nhc")
    with Rig(JOURNAL) as rig:
        assert texts(rig) == [("program", f"nhc: {NHC}")]
        write("all is well", boot="b")
        assert len(rig.poll("boot")) == 1


def test_no_program_passes_for_the_kernel_and_no_persons_line_is_read():
    write(f"hello\n{PANIC}\nNVRM: Xid (PCI:0000:3b:00): 79, gone", "syslog", "kernel")
    write(NHC, "syslog", "nhc", uid=2001)
    with Rig(JOURNAL) as rig:
        assert texts(rig) == [("program", f"unnamed: {PANIC}")]


def test_a_journal_that_shows_nothing_is_a_failure():
    with Rig('journal = { command = ["true"] }') as rig, pytest.raises(HeelerError, match="systemd-journal"):
        rig.poll()


def test_a_glob_takes_up_new_files_and_reads_a_rotated_one_once():
    Path("a").mkdir()
    append(Path("a/kern.log"), fresh_xid("gpu1", 1))
    with Rig('logs = [{ path = "*/kern.log*" }]') as rig:
        assert rig.codes() == [1]
        append(Path("a/kern.log"), fresh_xid("gpu1", 2))
        Path("a/kern.log").rename("a/kern.log.1")
        Path("b").mkdir()
        append(Path("a/kern.log"), fresh_xid("gpu1", 3))
        append(Path("b/kern.log"), fresh_xid("gpu2", 4))
        assert (rig.codes(), rig.codes()) == ([2, 3, 4], [])
