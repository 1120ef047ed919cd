"""sysfs, exporters and Slurm."""

import json
import os
import re
from pathlib import Path

import pytest

from heeler.errors import HeelerError
from tests.collect.rig import PAGE, Rig, serving
from tests.sources.test_slurm_live import slurm  # noqa: F401 - a fixture


def write(files):
    for path, value in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(f"{value}\n")


def test_sysfs_gives_the_pci_tree_and_each_ports_counters():
    gpu, port = "sys/bus/pci/devices/0000:1b:00.0", "class/infiniband/mlx5_0/ports/1"
    counters = {"state": "4: ACTIVE", "counters/symbol_error": 3, "hw_counters/np_cnp_sent": 9}
    write({f"{gpu}/class": "0x030200", f"{gpu}/vendor": "0x10de", f"sys/{port}/gids/0": "fe80"})
    write({f"sys/{port}/{name}": value for name, value in counters.items()})
    Path(f"sys/{port}/counters/unreadable").mkdir()
    with Rig('sysfs = { path = "sys" }') as rig:
        facts = {fact.type: fact for fact in rig.poll("layout", "ports", "counters")}
        assert (facts["layout"].node, facts["ports"].ports[0].up, rig.letters) == ("gpu1", True, [])
        assert sorted(facts["counters"].values.values()) == [3, 9]
        assert rig.bodies[1].splitlines() == [
            f"/sys/{port}/{name}:{value}" for name, value in counters.items()
        ]


def test_each_node_is_scraped_and_a_bad_line_is_reported_once():
    def exporter(request):
        return 200, PAGE.format(node="a-pod", xid=request.path[-1]) + "DCGM_FI_DEV_GPU_TEMP{gpu\n"

    with serving(exporter) as url, Rig(f'dcgm = [{{ nodes = "gpu[1-2]", url = "{url}/{{node}}" }}]') as rig:
        scrapes = [(scrape.node, scrape.fields["DCGM_FI_DEV_XID_ERRORS"]) for scrape in rig.poll("scrape")]
        assert (scrapes, len(rig.letters)) == ([("gpu1", (1,)), ("gpu2", (2,))], 2)
        assert (len(rig.poll("scrape")), rig.letters) == (2, [])


def test_an_exporter_is_followed_as_its_values_and_its_labels_change():
    page = PAGE + PAGE.replace("XID_ERRORS", "GPU_TEMP").replace("{xid}", "40")
    pages = [page.format(node="n", xid=xid) for xid in (0, 31, 79)]
    pages[2] = pages[2].replace('gpu="0"', 'gpu="1"')

    def exporter(request):
        return (200, pages.pop(0)) if request.path == "/metrics/" else (301, "", {"Location": "/metrics/"})

    with serving(exporter) as url, Rig(f'dcgm = [{{ url = "{url}/metrics" }}]') as rig:
        seen = [
            (one.gpus[0].index, one.fields["DCGM_FI_DEV_XID_ERRORS"], len(rig.bodies))
            for _ in "123"
            for one in rig.poll("scrape")
        ]
    assert seen == [(0, (0,), 1), (0, (31,), 0), (1, (79,), 1)]


def test_an_exporters_certificate_is_checked(tls):
    with serving(lambda _: (200, PAGE.format(node="n", xid=0)), tls) as url:
        with Rig(f'dcgm = [{{ url = "{url}" }}]') as rig, pytest.raises(HeelerError, match="ca_file"):
            rig.poll()
        with Rig(f'dcgm = [{{ url = "{url}", ca_file = "{tls[0]}" }}]') as rig:
            assert rig.poll("scrape")


def test_a_server_that_never_answers_is_given_up_on(silent_port):
    with (
        Rig(f'dcgm = [{{ url = "http://127.0.0.1:{silent_port}", timeout = "0.1s" }}]') as rig,
        pytest.raises(HeelerError, match="did not answer in"),
    ):
        rig.poll()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ('["./no-such-squeue"]', "cannot run ./no-such-squeue"),
        ('["sh", "-c", "echo denied >&2; exit 1"]', "exited with 1: denied"),
        ('["sh", "-c", "sleep 600"]', "did not finish"),
        ('["true"]', "it is empty"),
    ],
)
def test_a_failing_command_says_nothing_of_the_queue(command, message):
    Path("nodes").write_text("NodeName=gpu1 Arch=x86_64 Gres=gpu:8 State=ALLOCATED\n")
    timeout = "1s" if "sleep" in command else "1m"
    with Rig(
        f'[slurm]\nnodes_command = ["cat", "nodes"]\njobs_command = {command}\ntimeout = "{timeout}"'
    ) as rig:
        with pytest.raises(HeelerError, match=re.escape(message)):
            rig.poll()
        assert rig.take("node") == []


def test_only_what_has_changed_is_sent_until_a_repeat_falls_due():
    line = "NodeName=gpu{} Arch=x86_64 Gres=gpu:8 State={}\n".format
    Path("jobs").write_text('{"meta": {}, "jobs": []}')
    commands = '[slurm]\nnodes_command = ["cat", "nodes"]\njobs_command = ["cat", "jobs"]\nrepeat_every = '
    for repeat, expected in (('"1h"', ["gpu2"]), ('"0.000001s"', ["gpu1", "gpu2"])):
        with Rig(commands + repeat) as rig:
            for state in ("IDLE", "DOWN", "IDLE"):
                Path("nodes").write_text(line(1, "IDLE") + line(2, state))
                names = [node.name for node in rig.poll("node")]
            assert names == expected


def test_jobs_are_read_as_text_when_slurm_23_02_cuts_its_json_short(monkeypatch):
    pending = {"job_id": 1, "job_state": "PENDING"}
    cut_short = {"meta": {"Slurm": {"release": "23.02.8"}}, "errors": [{"source": "qos"}], "jobs": [pending]}
    whole = "JobId=2 JobName=a UserId=u JobState=RUNNING StartTime=2026-03-01T10:00:00 NodeList=gpu1"
    in_its_comment = f"{whole.replace('JobId=2', 'JobId=3')}\nNodeName=gpu9 Arch=x86_64 State=DOWN"
    scripts = {
        "squeue": f"case $* in *--json*) echo '{json.dumps(cut_short)}';; *) echo 2;; esac",
        "scontrol": f"echo '{whole} Comment=\n{in_its_comment}'",
    }
    for program, script in scripts.items():
        write({f"bin/{program}": f"#!/bin/sh\n{script}"})
        Path("bin", program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    Path("nodes").write_text("NodeName=gpu1 Arch=x86_64 Gres=gpu:8 State=ALLOCATED\n")
    with Rig('[slurm]\nnodes_command = ["cat", "nodes"]') as rig:
        assert [job.id for job in rig.poll("job")] == ["2"]


@pytest.mark.slurm
def test_a_real_slurm_gives_its_jobs_and_its_outage_is_no_empty_queue(slurm, monkeypatch, dead_port):  # noqa: F811
    driver = Path(slurm("printenv", "SLURM_CONF").strip())
    monkeypatch.setenv("SLURM_CONF", str(driver))
    with Rig("[slurm]") as rig:
        *nodes, job = sorted(rig.poll("node", "job"), key=lambda fact: fact.type == "job")
        assert (len(nodes), job.nodes, job.gpus) == (3, "gpu[1-2]", 16)
        away = re.sub(
            r"SlurmctldPort=\d+", f"SlurmctldPort={dead_port}\nMessageTimeout=1", driver.read_text()
        )
        Path("away.conf").write_text(away)
        monkeypatch.setenv("SLURM_CONF", str(Path("away.conf").absolute()))
        with pytest.raises(HeelerError, match="an error, not with an empty list"):
            rig.poll()
        assert (rig.take("node", "job"), rig.letters) == ([], [])
