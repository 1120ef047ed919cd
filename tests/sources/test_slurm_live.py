"""The Slurm readers against a real controller on loopback, whose GPUs are links to /dev/null."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.log_builder import facts, read

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def slurm(slurm_daemons):
    comment = "--comment=heeler: kind=training checkpoint_every=30m restart=30m"
    slurm_daemons.submit("-N2", "-t", "120", "-J", "a NodeList=gpu3", comment)
    return slurm_daemons


@pytest.mark.parametrize(
    ("jobs", "nodes"),
    [
        ("scontrol show job", "scontrol show node"),
        ("scontrol -d -o show job", "scontrol -o show node"),
        ("squeue --json", "sinfo --json"),
    ],
)
def test_what_slurm_prints_gives_the_job_its_price_and_its_spare(slurm, heeler, jobs, nodes):
    Path("jobs").write_text(slurm(*jobs.split()) + "\n")
    Path("nodes").write_text(slurm(*nodes.split()) + "\n")
    Path("dmesg").write_text(
        f"{datetime.now(UTC).isoformat()} gpu2 kernel: NVRM: Xid (PCI:0000:1b:00): 79, gone\n"
    )
    result = json.loads(heeler("triage", "jobs", "nodes", "dmesg", "--json").stdout)
    (incident,) = result["incidents"]
    assert [(entry["problem"], entry["skipped"]) for entry in result["inputs"]] == [(None, 0)] * 3
    share = {"gpus": 16, "jobs": ["1"], "node_count": 2}
    assert incident["blast_radius"] == share | {
        "nodes": ["gpu1", "gpu2"],
        "tenants": [share | {"tenant": "root"}],
    }
    assert (incident["decision"]["nodes"], incident["decision"]["spares"]) == (["gpu2"], ["gpu3"])
    if jobs != "scontrol show job":  # only the details say which GPUs
        (job,) = json.loads(heeler("topology", "show", "jobs", "--json").stdout)["jobs"]
        assert job["holds"] == {"gpu[1-2]": list(range(8))}
    restart = 16 * 3 * 0.5  # by the job's comment; the default would cost half as much
    assert restart <= incident["decision"]["options"][0]["scheduler_usd"] < 2 * restart


def test_a_drains_reason_and_a_jobs_tenant_are_the_same_in_every_form(slurm):
    slurm("scontrol", "update", "nodename=gpu1", "state=drain", "reason=NHC: [ib0] down\nState=IDLE")
    slurm("scontrol", "update", "nodename=gpu1", "comment=Reason=no", "extra=x")
    try:
        for command in ("scontrol show node", "scontrol -o show node", "sinfo --json"):
            closed = [node.cordon_reason for node in facts(read(slurm(*command.split())))]
            assert closed == ["NHC: [ib0] down State=IDLE", None, None]
    finally:
        slurm("scontrol", "update", "nodename=gpu1", "state=resume")
    for command in ("scontrol show job", "scontrol -o show job", "squeue --json"):
        assert [job.tenant for job in facts(read(slurm(*command.split())))] == ["root"]


@pytest.mark.parametrize("command", ["sinfo", "sinfo -l", "sinfo -N -l", "sinfo -R", "sinfo -R -l"])
def test_each_of_sinfos_tables_shows_a_drained_node(slurm, command):
    slurm("scontrol", "update", "nodename=gpu3", "state=drain", "reason=bad fan")
    try:
        reading = read(slurm(*command.split()))
    finally:
        slurm("scontrol", "update", "nodename=gpu3", "state=resume")
    out = [(node.name, node.cordon_reason) for node in facts(reading) if node.cordon_reason is not None]
    assert (out, reading.skipped) == ([("gpu3", "bad fan" if "-N" in command or "-R" in command else "")], 0)


@pytest.mark.parametrize("command", ["squeue", "squeue -l"])
def test_squeues_table_shows_the_running_job(slurm, command):
    assert [(job.id, job.nodes) for job in facts(read(slurm(*command.split())))] == [("1", "gpu[1-2]")]
