"""No kubelet runs in the tests, so the API server here is a stand-in."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from heeler.errors import HeelerError
from tests.collect.rig import Rig, serving
from tests.support.job_output import iteration, raised


def pod(number):
    return {
        "metadata": {
            "name": f"fit-{number}",
            "namespace": "lab",
            "uid": str(number),
            "creationTimestamp": "2026-03-01T09:00:00Z",
            "labels": {"batch.kubernetes.io/job-name": "fit"},
        },
        "spec": {
            "nodeName": f"n{number}",
            "containers": [
                {"name": "proxy"},
                {"name": "train", "resources": {"limits": {"nvidia.com/gpu": "8"}}},
            ],
        },
        "status": {"phase": "Running"},
    }


@pytest.fixture
def api(monkeypatch):
    def answer(request):
        url = urlsplit(request.path)
        query, parts = dict(parse_qsl(url.query)), url.path.split("/")
        if parts[-1] == "log":
            answer.asked.add((parts[-2], query["container"]))
            lines = answer.logs.get(parts[-2], [])
            return answer.status, "".join(one for one in lines if one >= query.get("sinceTime", "")[:19])
        items = list(map(pod, range(12))) if parts[-1] == "pods" else []
        listed = {
            "kind": f"{parts[-1][:-1].title()}List",
            "metadata": {"resourceVersion": "1"},
            "items": items,
        }
        return 200, "" if "watch" in query else listed

    monkeypatch.setenv("TOKEN", "made-up")
    answer.logs, answer.asked, answer.status = {}, set(), 200
    with serving(answer) as url:
        answer.settings = f'[kubernetes]\nurl = "{url}"\ntoken.env = "TOKEN"\njob_output = true\n'
        yield answer


def stamped(fraction, text):
    return [f"2026-03-01T10:00:00.{fraction + n:09}Z {line}" for n, line in enumerate(text.splitlines(True))]


def kinds(rig):
    return sorted((fact.type, fact.job) for fact in rig.poll("step", "followed", "rank_event"))


def test_the_first_and_last_pods_lines_are_read_once_through_a_restart(api):
    api.logs["fit-11"] = stamped(5, iteration(1, 0))
    with Rig(api.settings) as rig:
        assert kinds(rig) == [("followed", "lab/fit"), ("step", "lab/fit")]
    api.logs["fit-11"] += stamped(9, raised(95, "KeyError: 'x'"))
    with Rig(api.settings) as rig:
        assert kinds(rig) == [("followed", "lab/fit"), ("rank_event", "lab/fit")]
    assert api.asked == {("fit-0", "train"), ("fit-11", "train")}


def test_a_job_whose_kubelet_does_not_answer_is_not_silent_and_a_refusal_is_told(api):
    api.logs["fit-0"] = stamped(5, iteration(1, 0))
    with Rig(api.settings) as rig:
        rig.poll()
        api.status = 500
        assert kinds(rig) == []
        api.status = 403
        with pytest.raises(HeelerError, match="403"):
            rig.poll()
