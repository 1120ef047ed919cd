"""Following a log file and the kernel's ring, which a file or a pipe stands in for."""

import gzip
import os
import shutil
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest

from heeler.errors import HeelerError
from heeler.sim.demo import formats
from heeler.sources.collectors.targets import logfile
from tests.collect.rig import Rig, append
from tests.service.process import fresh_xid

FILE = 'logs = [{ path = "kern.log" }]'
KMSG = 'kmsg = { path = "kmsg", boot_id = "boot_id" }'
LOG = Path("kern.log")


def log(code, path=LOG):
    append(path, fresh_xid("gpu1", code))


def record(sequence, code, priority=4, micros=1):
    return f"{priority},{sequence},{micros},-;NVRM: Xid (PCI:0000:1b:00): {code}, pid={sequence}, bad\n SUBSYSTEM=pci\n"


def rename():
    LOG.rename("kern.log.1")


def copy_and_truncate():
    shutil.copy(LOG, "kern.log-20260301")
    LOG.write_text("")


def compress():
    Path("kern.log.1.gz").write_bytes(gzip.compress(LOG.read_bytes()))
    LOG.unlink()


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
def test_lines_on_both_sides_of_a_rotation_come_once_though_the_collector_was_away(rotate):
    log(1)
    with Rig(FILE) as rig:
        assert rig.codes() == [1]
    log(2)
    rotate()
    log(3)
    log(4)
    with Rig(FILE) as rig:
        assert (rig.codes(), rig.codes()) == ([2, 3, 4], [])


def test_a_writer_may_go_on_with_the_rotated_file_for_a_while():
    log(1)
    with Rig(FILE) as rig:
        rig.poll()
        rename()
        LOG.touch()
        assert rig.codes() == []
        log(2, "kern.log.1")
        assert rig.codes() == [2]
        log(3)
        assert rig.codes() == [3]
        log(4, "kern.log.1")
        log(5)
        assert (rig.codes(), rig.codes()) == ([4, 5], [])


@pytest.mark.parametrize("seed", range(5))
def test_no_run_of_writes_rotations_and_polls_loses_or_repeats_a_line(seed, monkeypatch):
    monkeypatch.setattr(logfile, "_BATCH_BYTES", 250)
    random, rotations = Random(seed), 0
    log(0)
    with Rig(FILE) as rig:
        read = rig.codes()
        for code in range(1, 80):
            if random.random() < 0.3:
                rotations += 1
                os.utime(LOG.rename(f"kern.log-{rotations}"), (rotations, rotations))
            log(code)
            read += rig.codes() if random.random() < 0.2 else []
        assert read + rig.codes() == list(range(80))


def test_a_file_that_is_truncated_and_outgrows_its_old_self_is_read_from_its_start(caplog):
    log(1)
    with Rig(FILE) as rig:
        rig.poll()
        LOG.write_text(fresh_xid("gpu1", 2) + fresh_xid("gpu1", 3))
        assert rig.codes() == [2, 3]
    assert "truncated or replaced" in caplog.text


def test_half_a_line_waits_for_the_rest_and_ordinary_lines_are_no_dead_letters():
    line = fresh_xid("gpu1", 119)
    cut = line.index("119") + 2
    append(LOG, "nothing of note\n\n" + line[:cut])
    with Rig(FILE) as rig:
        assert (rig.codes(), rig.letters) == ([], [])
        append(LOG, line[cut:])
        assert rig.codes() == [119]
        append(LOG, "\n")
        assert (rig.codes(), rig.letters) == ([], [])


def test_a_storm_is_folded_and_still_adds_up():
    start = datetime.now(UTC) - timedelta(seconds=50)
    text = "pid={0}, name=train{0}, Ch {0:08x}, fault"
    LOG.write_text(
        "".join(
            formats.xid(start + timedelta(milliseconds=n), "gpu1", 0, n % 29, text.format(n))
            for n in range(29_000)
        )
    )
    with Rig(FILE) as rig:
        assert [(m.code, m.count) for m in rig.poll("message")] == [(code, 1000) for code in range(29)]


def test_folding_does_not_reach_across_a_boot_or_over_minutes():
    at = [datetime.now(UTC) - timedelta(seconds=ago) for ago in (300, 299, 298, 297, 10)]
    xids = [formats.xid(time, "gpu1", 0, 79, "gone") for time in at]
    xids[2] = formats.kernel(at[2], "gpu1", "Linux version 6.8.0 (gcc)")
    LOG.write_text("".join(xids))
    with Rig(FILE) as rig:
        assert [getattr(fact, "count", "boot") for fact in rig.poll("message", "boot")] == [2, "boot", 1, 1]


def test_the_ring_is_resumed_after_a_restart_and_begun_again_after_a_reboot():
    Path("boot_id").write_text("first")
    append("kmsg", record(7, 1) + record(8, 99, priority=12))
    with Rig(KMSG) as rig:
        assert rig.codes() == [1]  # a program wrote the other
    append("kmsg", record(9, 2))
    with Rig(KMSG) as rig:
        assert rig.codes() == [2]
    Path("boot_id").write_text("second")
    Path("kmsg").write_text(record(3, 3))
    with Rig(KMSG) as rig:
        boot, message = rig.poll("boot", "message")
        assert (boot.type, boot.node, message.code) == ("boot", "gpu1", 3)


def test_a_new_record_is_new_whatever_its_stamp_and_an_overrun_is_reported(caplog):
    Path("boot_id").write_text("first")
    os.mkfifo("kmsg")
    with open("kmsg", "r+b", buffering=0) as ring, Rig(KMSG) as rig:  # noqa: PTH123
        ring.write(record(1, 1).encode())
        before = datetime.now(UTC) - timedelta(seconds=1)
        assert (rig.codes(), rig.codes()) == ([1], [])
        ring.write((record(5, 2, micros=2) + record(6, 3, micros=10**15)).encode())
        assert rig.codes() == [2, 3]
        assert all(before <= entry.time <= datetime.now(UTC) for entry in rig.entries)
    assert "overwrote 3 records" in caplog.text


def test_records_that_find_the_spool_full_wait_and_are_not_lost():
    Path("boot_id").write_text("first")
    append("kmsg", record(1, 1))
    with Rig(KMSG, spool_bytes=100) as rig:
        rig.spool.add("another", [b"{}"], None, events=True)
        with pytest.raises(HeelerError, match="full of events"):
            rig.poll()
        rig.take()
        assert rig.codes() == [1]


def test_a_log_that_was_empty_when_the_collector_stopped_is_followed_through_a_rotation():
    Path("kern.log").touch()
    with Rig('[[logs]]\npath = "kern.log"') as rig:
        assert rig.codes() == []
    Path("kern.log.1").write_text("[ 1.0] NVRM: Xid (PCI:0000:1b:00): 79, gone\n")
    os.utime("kern.log.1", (time.time() + 1,) * 2)  # a file's clock is coarser than ours
    Path("kern.log").write_text("[ 2.0] NVRM: Xid (PCI:0000:1b:00): 48, bad\n")
    with Rig('[[logs]]\npath = "kern.log"') as rig:
        assert rig.codes() == [79, 48]
