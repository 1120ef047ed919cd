"""Each cloud's own SDK, against moto or a stand-in. Every request in turn is throttled, or loses its answer."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from tests.collect.rig import Rig, certificate, serving
from tests.connectors.bench import DOSSIER, Bench
from tests.daemons import aws

AWS_THROTTLED = "<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>"
JSON = {"Content-Type": "application/json"}


class Cloud:
    """`trouble` is a request's number, and whether it is `refused`, `throttled` or `lost`."""

    tls = None

    def __init__(self):
        self.trouble, self.requests, self.replaced, self.reports = (None, ""), 0, 0, []

    def __call__(self, request):
        self.requests += 1
        how = self.trouble[1] if self.trouble[0] == self.requests else ""
        if how in ("refused", "throttled"):
            return self.refusal(403 if how == "refused" else 429)
        answer = self.answer(request, urlsplit(request.path))
        return (504, {}, JSON) if how == "lost" else answer

    def refusal(self, status):
        return status, {"code": "No", "message": "no", "error": {"code": status, "message": "no"}}, JSON


class Aws(Cloud):
    def __init__(self, moto):
        super().__init__()
        self.moto, client = moto
        self.ec2 = client("ec2")
        self.instance = self.ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1)["Instances"][0][
            "InstanceId"
        ]

    def settings(self, url):
        return f'[act.aws]\nregion = "us-east-1"\nurl = "{url}"\n'

    def refusal(self, status):
        return (
            (503, AWS_THROTTLED)
            if status == 429
            else (403, AWS_THROTTLED.replace("RequestLimitExceeded", "UnauthorizedOperation"))
        )

    def answer(self, request, _):
        asked = dict(parse_qsl(request.body.decode()))
        if asked["Action"] == "ReportInstanceStatus":  # moto lacks it
            self.reports.append(asked["Description"])
            return 200, "<ReportInstanceStatusResponse/>"
        self.replaced += asked["Action"] == "StartInstances"
        answer = httpx.post(self.moto, content=request.body, headers=dict(request.headers), trust_env=False)
        return answer.status_code, answer.text


class Gcp(Cloud):
    instance, sdk = "gce://lab/zone-a/gpu1", "google"

    def settings(self, url):
        self.operations = []
        return f'[act.gcp]\nurl = "{url}"\ntoken.env = "SECRET"\n'

    def answer(self, request, url):
        query = dict(parse_qsl(url.query))
        if url.path.endswith("/gpu1/reportHostAsFaulty"):
            self.replaced += 1
            self.reports.append(json.loads(request.body)["faultReasons"][0]["description"])
            self.operations.append({"name": "o", "clientOperationId": query["requestId"], "status": "DONE"})
            return 200, {"name": "o"}
        if url.path.endswith("/operations"):  # a page of a filtered list may be empty
            own = [one for one in self.operations if one["clientOperationId"] in query["filter"]]
            return 200, {"items": own} if "pageToken" in query else {"nextPageToken": "2"}
        return 200, {"status": "RUNNING"}


class Azure(Cloud):
    instance, sdk = (
        "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/gpu1",
        "azure",
    )

    def settings(self, url):
        self.tags, self.busy = {"team": "a"}, 0
        return f'[act.azure]\nurl = "{url}"\ntoken.env = "SECRET"\nca_file = "cert.pem"\n'

    @property
    def tls(self):
        return certificate(".")

    def answer(self, request, url):
        if request.command == "GET":
            self.busy -= self.busy > 0
            return (
                200,
                {
                    "tags": self.tags,
                    "properties": {
                        "vmId": "u",
                        "provisioningState": "Updating" if self.busy else "Succeeded",
                    },
                },
                JSON,
            )
        if request.command == "PATCH":
            self.tags |= json.loads(request.body)["properties"]["tags"]
        elif request.command == "PUT":
            self.reports.append(json.loads(request.body)["properties"]["impactDescription"])
        elif url.path == f"{self.instance}/redeploy":
            self.replaced, self.busy = self.replaced + 1, 3
        return 202, ""


class Oracle(Cloud):
    instance, sdk = "ocid1.instance.oc1..a", "oci"

    def access(self, url):
        self.state = {"id": self.instance, "displayName": "gpu1", "shape": "BM.GPU.H100.8", "lifecycleState": "RUNNING", "definedTags": {"Team": {"name": "a"}}}  # fmt: skip
        if not Path("key.pem").exists():
            subprocess.run(["openssl", "genrsa", "-out", "key.pem"], check=True, capture_output=True)
        ids = "".join(f"{name}=ocid1.{name}.oc1..a\n" for name in ("user", "tenancy"))
        Path("oci").write_text(
            f"[DEFAULT]\n{ids}region=us-ashburn-1\nkey_file=key.pem\nfingerprint={':'.join(['aa'] * 16)}\n"
        )
        return f'url = "{url}"\nconfig_file = "oci"\n'

    def settings(self, url):
        return f"[act.oracle]\n{self.access(url)}"

    def answer(self, request, url):
        if url.path.endswith("/instanceMaintenanceEvents"):
            event = {"id": "e", "instanceId": self.instance, "instanceAction": "REBOOT_MIGRATION", "lifecycleState": "SCHEDULED", "timeWindowStart": "2026-03-01T10:00:00Z"}  # fmt: skip
            return (200, [event], JSON) if "page=" in url.query else (200, [], JSON | {"opc-next-page": "2"})
        if url.path.endswith("/instances"):
            return 200, [self.state], JSON
        if request.command == "PUT":
            self.state |= json.loads(request.body)
            assert self.state["definedTags"]["Team"] == {"name": "a"}
            self.reports.append(DOSSIER.cause.title)
        elif request.command == "DELETE":
            self.replaced, self.state["lifecycleState"] = self.replaced + 1, "TERMINATING"
            return 204, ""
        return 200, self.state, JSON | {"etag": "1"}


@pytest.fixture(params=[Aws, Gcp, Azure, Oracle])
def make(request, monkeypatch):
    monkeypatch.setenv("SECRET", "made-up")
    if request.param is Aws:
        with aws.api(monkeypatch) as moto:
            yield lambda: Aws(moto)
    else:
        aws.need_sdk(request.param.sdk)
        yield request.param


@contextmanager
def connected(cloud):
    with serving(cloud, cloud.tls) as url, Bench(cloud.settings(url)) as do:
        yield lambda **more: do(
            "replace", id="replace-1", seconds=120, instance=cloud.instance, dossier=DOSSIER, **more
        )


def test_a_node_is_reported_and_replaced_once_whichever_request_goes_wrong(make):
    clean = make()
    with connected(clean) as replace:
        assert (replace(may=lambda: False).result, clean.replaced, clean.reports) == ("blocked", 0, [])
        clean.requests = 0
        ending, requests = replace().result, clean.requests
        assert (ending in ("done", "given_back"), replace(unsettled=True).result) == (True, ending)
    assert (clean.replaced, DOSSIER.cause.title in clean.reports[0]) == (1, True)
    for number in range(1, requests + 1):
        for how in ("refused", "throttled", "lost"):
            cloud = make()
            cloud.trouble = number, how
            with connected(cloud) as replace:
                result = replace().result
                result = replace().result if result == "error" else result
            assert (result, cloud.replaced) in ((ending, 1), ("unknown", 0), ("unknown", 1)), cloud.trouble
            assert result != "unknown" or isinstance(cloud, Azure)


def test_another_clouds_node_is_left_alone(make):
    cloud = make()
    cloud.instance = None
    with connected(cloud) as replace:
        assert (replace().result, cloud.requests) == ("unsupported", 0)


def test_an_auto_scaling_group_is_told_that_its_instance_is_unhealthy(monkeypatch):
    with aws.api(monkeypatch) as moto:
        cloud, groups = Aws(moto), moto[1]("autoscaling")
        groups.create_auto_scaling_group(AutoScalingGroupName="g", InstanceId=cloud.instance, MinSize=1, MaxSize=1, AvailabilityZones=["us-east-1a"])  # fmt: skip
        cloud.instance = groups.describe_auto_scaling_instances()["AutoScalingInstances"][0]["InstanceId"]
        cloud.settings = lambda url: Aws.settings(cloud, url) + 'method = "auto_scaling"\n'
        with connected(cloud) as replace:
            assert (replace().result, cloud.replaced) == ("given_back", 0)
        assert (
            groups.describe_auto_scaling_instances()["AutoScalingInstances"][0]["HealthStatus"] == "Unhealthy"
        )


def test_oracles_events_are_read_to_their_last_page_or_not_at_all():
    aws.need_sdk("oci")
    cloud = Oracle()
    with (
        serving(cloud) as url,
        Rig(f'[oracle]\ncompartment = "ocid1.compartment.oc1..a"\n{cloud.access(url)}') as rig,
    ):
        (listed,) = rig.poll("notices")
        assert (listed.node, [one.kind for one in listed.notices]) == ("gpu1", ["maintenance"])
        cloud.trouble = cloud.requests + 2, "refused"
        with pytest.raises(Exception, match="403"):
            rig.poll()
        assert rig.take("notices") == []
