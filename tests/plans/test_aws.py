"""From a notice at AWS's metadata mock to a new host at moto, through a collector, the service and Slurm."""

import json
from pathlib import Path

import pytest

from tests.daemons import aws
from tests.plans.site import acting

pytestmark = pytest.mark.slurm


def test_a_retirement_requeues_the_job_and_replaces_the_node_once(slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm.environment["SLURM_CONF"])
    job, _ = slurm.submit("-w", "gpu1", "--comment=heeler: kind=inference")
    slurm("scontrol", "update", f"jobid={job}", "reqnodelist=")
    with aws.api(monkeypatch) as (api, client):
        instance = client("ec2").run_instances(ImageId="ami-1", MinCount=1, MaxCount=1)["Instances"][0][
            "InstanceId"
        ]
        Path("mock.json").write_text(json.dumps({"metadata": {"values": {"instance-id": instance}}}))
        with aws.metadata(
            "events", "--code", "instance-retirement", "--config-file", "mock.json"
        ) as metadata:
            settings = (
                f'[collect]\nnode = "gpu1"\n[collect.slurm]\nevery = "1s"\n[collect.cloud]\nprovider = "aws"\nurl = "{metadata}"\n'
                f'[act.slurm]\n[act.aws]\nregion = "us-east-1"\nurl = "{api}"\n[[act.commands.ladder]]\nname = "burn"\nrun = ["true"]\n'
            )
            with acting(settings) as site:
                site.has_done("validate", "gpu1")
                done = [
                    kind for kind, _ in site.effects("done") if kind in ("contain", "move_job", "replace")
                ]
        (found,) = client("ec2").describe_instances(InstanceIds=[instance])["Reservations"][0]["Instances"]
    assert (done, found["State"]["Name"]) == (["contain", "move_job", "replace"], "running")
    assert [tag["Value"].split()[1] for tag in found["Tags"]] == ["stopped"]
