import json
from datetime import timedelta

import pytest

from heeler.settings.limits import Limits
from heeler.sources.slurm import fields
from tests.support.log_builder import HOUR, T0, at, facts, read

JOB = """JobId=31 JobName={name}
   UserId=a(1) GroupId=a(1)
   JobState={state} Reason=None
   RunTime=1-02:00:00 TimeLimit=2-00:00:00
   StartTime=2026-02-28T08:00:00 EndTime=2026-03-02T08:00:00
   ReqNodeList=(null)
   NodeList={nodes}
   AllocTRES=cpu=8,node=2,gres/gpu=16,gres/gpu:h100=16
   Comment={comment}
"""


def job(name="train", state="RUNNING", nodes="g[01-02]", comment="heeler: kind=inference restart=1h30m"):
    return JOB.format(name=name, state=state, nodes=nodes, comment=comment)


@pytest.mark.parametrize("one_line", [False, True])
def test_a_job_gives_its_nodes_gpus_hints_and_the_time_of_the_report(one_line):
    (observation,) = read(" ".join(job().split()) if one_line else job()).observations
    fact = observation.fact
    assert (fact.id, fact.nodes, fact.gpus, fact.deadline, fact.ended) == (
        "31",
        "g[01-02]",
        16,
        at(22 * HOUR),
        None,
    )
    assert (fact.hints.kind, fact.hints.restart, observation.time) == ("inference", timedelta(minutes=90), T0)


@pytest.mark.parametrize("one_line", [False, True])
def test_a_name_or_a_comment_cannot_imitate_a_field(one_line):
    text = job(name="x NodeList=victim JobState=FAILED", comment="NodeList=victim")
    (fact,) = facts(read(" ".join(text.split()) if one_line else text))
    assert (fact.nodes, fact.ended) == ("g[01-02]", None)


def test_a_name_that_makes_one_line_ambiguous_is_refused():
    text = job(name="x UserId=b NodeList=victim")
    assert facts(read(text))[0].nodes == "g[01-02]"
    assert "imitates" in read(" ".join(text.split())).problem


def test_a_reason_cannot_imitate_a_node():
    text = "NodeName=g1 Arch=x86_64\n   State=IDLE+DRAIN\n   Reason=bad\n          NodeName=g2 Arch=x State=IDLE\n"
    assert [(node.name, node.state) for node in facts(read(text))] == [("g1", "out")]


def test_a_bad_hint_is_named_and_costs_only_itself():
    reading = read(job(comment="heeler: kind=inference restart=soon"))
    assert (facts(reading)[0].hints.kind, facts(reading)[0].hints.restart) == ("inference", None)
    assert "restart: 'soon' is not a duration" in reading.rejects[0].reason


def test_a_waiting_job_holds_no_nodes_and_a_cut_one_is_set_aside():
    reading = read(job(state="PENDING", nodes="") + job()[:95])
    assert ([fact.type for fact in facts(reading)], reading.records, reading.skipped) == (["queue"], 1, 1)


def test_a_host_list_over_the_limit_is_refused():
    assert "limits.host_list" in read(job(nodes="g[1-99999999999]")).problem
    assert "limits.host_list" in read(job(), limits=Limits(host_list=1)).problem


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("gpu:4", 4),
        ("gpu:h100:2,gpu:h200:4", 6),
        ("gpu:2080ti:8(S:0-1),shard:16", 8),
        ("gpu:(null):2(IDX:0-1)", 2),
        ("gres:gpu:8", 8),
        ("gres/gpu:h100=4", 4),
        ("cpu=4,gres/gpumem=80,gres/gpu=3,gres/gpu:a=3", 3),
        ("cpu=4", None),
    ],
)
def test_gpus_are_counted_in_each_spelling(text, count):
    assert fields.count_gpus(text) == count


@pytest.mark.parametrize(
    ("state", "meaning"),
    [
        ("IDLE", "idle"),
        ("MIXED", "busy"),
        ("IDLE+RESERVED", "busy"),
        ("IDLE*", "out"),
        ("DOWN+NOT_RESPONDING", "out"),
    ],
)
def test_only_a_plainly_idle_node_is_idle(state, meaning):
    assert fields.node("g1", state, "gpu:8", "", []).state == meaning


@pytest.mark.parametrize("recent", [False, True])
def test_json_is_read_in_the_old_shape_and_the_new(recent):
    def number(value):
        return {"set": True, "infinite": False, "number": value} if recent else value

    states = {"state": ["IDLE", "DRAIN"]} if recent else {"state": "idle", "state_flags": ["DRAIN"]}
    page = {
        "meta": {},
        "nodes": [
            {"name": "g1", "gres": "gpu:h100:8", "features": ["spare"] if recent else "spare", **states}
        ],
        "jobs": [
            {
                "job_id": 5,
                "job_state": ["RUNNING"] if recent else "RUNNING",
                "nodes": "g[1-2]",
                "gres_detail": ["gpu:h100:4(IDX:0-3)", "gpu:h100:4(IDX:0,2,4,6)"],
                "start_time": number(int(T0.timestamp())),
                "end_time": number(0),
            }
        ],
    }
    node, running = facts(read(json.dumps(page)))
    assert (node.state, node.gpus, node.model, node.spare) == ("out", 8, "h100", True)
    assert (running.id, running.gpus, running.started, running.deadline) == ("5", 8, T0, None)


def test_a_controller_that_is_down_is_not_an_empty_queue():
    reading = read(json.dumps({"meta": {}, "errors": [{"error": "Unable to contact"}], "jobs": []}))
    assert reading.format is None
    assert "Unable to contact" in reading.problem
