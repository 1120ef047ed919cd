from urllib.parse import urlsplit

import pytest

from heeler.errors import HeelerError
from tests.collect.rig import Rig, serving
from tests.daemons import aws

VM = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/vm_3"
EVENT = {"EventId": "e", "EventType": "Redeploy", "NotBefore": "Sun, 01 Mar 2026 09:00:00 GMT"}
ANSWERS = {
    "gcp": {"upcoming-maintenance": {"window_start_time": "2026-03-01T09:00:00Z"}, "preempted": "FALSE", "project-id": "lab", "zone": "projects/1/zones/zone-a", "name": "gpu1"},
    "azure": {"compute": {"name": "vm_3", "resourceId": VM}, "scheduledevents": {"Events": [EVENT | {"Resources": [name]} for name in ("vm_3", "vm_4")]}},
}  # fmt: skip


def gist(rig):
    found = {fact.type: fact for fact in rig.poll("node", "notices")}
    return found and (found["node"].instance, [one.kind for one in found["notices"].notices])


@pytest.mark.parametrize(
    ("arguments", "kinds"),
    [
        (["events", "--code", "instance-retirement"], ["retirement"]),
        (["events", "--state", "canceled"], []),
        (["spot", "--time", "2100-01-01T00:00:00Z"], ["preemption"]),  # by default it moves with the clock
    ],
)
def test_awss_own_mock_is_read(arguments, kinds):
    with aws.metadata(*arguments) as url, Rig(f'[cloud]\nprovider = "aws"\nurl = "{url}"\n') as rig:
        assert (gist(rig), gist(rig)) == (("i-1234567890abcdef0", kinds), {})


@pytest.mark.parametrize(
    ("provider", "instance", "header"),
    [("gcp", "gce://lab/zone-a/gpu1", "Metadata-Flavor"), ("azure", VM, "Metadata")],
)
def test_a_nodes_own_notice_is_read_and_a_failure_does_not_end_it(provider, instance, header):
    def answer(request):
        return status if header in request.headers else 403, ANSWERS[provider][
            urlsplit(request.path).path.rpartition("/")[2]
        ]

    status = 200
    with serving(answer) as url, Rig(f'[cloud]\nprovider = "{provider}"\nurl = "{url}"\n') as rig:
        assert gist(rig) == (instance, ["maintenance"])
        status = 429
        with pytest.raises(HeelerError, match="429"):
            rig.poll()
        assert rig.take("notices") == []


def test_no_metadata_address_is_assumed():
    with pytest.raises(ValueError, match="url"):
        Rig('[cloud]\nprovider = "aws"\n')
