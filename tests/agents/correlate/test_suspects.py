from random import Random

from tests.support.job_output import ECC, raised, timed_out, torchrun
from tests.support.log_builder import HOUR, LogBuilder, at, causes, nodes

FLEET = nodes(1, 64)


def failed(*jobs):
    """Each job is its tenant, its nodes and its output. They run an hour apart."""
    logs = LogBuilder().nodes(FLEET)
    for number, (tenant, on, output) in enumerate(jobs):
        start, end = at(number * HOUR - 600), at(number * HOUR + 60)
        logs.add("sacct", "" if number else "JobID|State|NodeList|Start|End|AllocTRES|Account\n")
        logs.add(
            "sacct",
            f"{number}|FAILED|{','.join(on)}|{start:%FT%T}|{end:%FT%T}|gres/gpu={8 * len(on)}|{tenant}\n",
        )
        logs.add(f"jobs/{number}/out", output(number * HOUR))
    return logs.incidents(len(jobs) * HOUR)


def raising(error):
    return lambda when: raised(3, error) + torchrun("n05", {3: 1}, when)


def hung(when):
    return timed_out([0, 1], when)


def test_one_ecc_error_takes_no_node_and_two_jobs_errors_ask_for_a_diagnosis():
    job = ("a", ["n05"], raising(ECC))
    (once,), (twice,) = failed(job), failed(job, job)
    assert (once.cause.kind, once.decision.nodes) == ("job_memory_error", ())
    assert (twice.cause.kind, twice.decision.nodes, twice.decision.needs_approval) == (
        "gpu_fails_jobs",
        ("n05",),
        True,
    )


def test_broken_code_never_makes_a_suspect():
    incidents = failed(*((tenant, ["n05"], raising("KeyError: 'x'")) for tenant in "abcde"))
    assert {(one.cause.kind, one.cause.component.node, one.own_fault) for one in incidents} == {
        ("job_exception", None, True)
    }


def test_a_culprit_is_a_suspect_only_in_the_jobs_of_several_tenants():
    def segfault(when):
        return torchrun("n05", {3: -11}, when)

    assert {one.cause.kind for one in failed(*[("a", ["n05"], segfault)] * 4)} == {"rank_crashed"}
    assert causes(failed(("a", ["n05"], segfault), ("b", ["n05"], segfault))) == [
        ("suspect_node", "node", "n05")
    ]


def test_the_only_node_that_unrelated_hung_jobs_share_is_a_suspect():
    jobs = [["n01", *FLEET[8 * number + 1 : 8 * number + 8]] for number in range(4)]
    assert causes(failed(*zip("abcd", jobs, [hung] * 4, strict=True))) == [("suspect_node", "node", "n01")]
    assert {one.cause.kind for one in failed(*zip("aaaa", jobs, [hung] * 4, strict=True))} == {
        "collective_timeout"
    }


def test_jobs_that_fail_on_nodes_chosen_at_random_seldom_make_a_suspect():
    random = Random(0)
    trials = (failed(*((tenant, random.sample(FLEET, 12), hung) for tenant in "abcde")) for _ in range(30))
    assert sum(any(one.cause.kind == "suspect_node" for one in incidents) for incidents in trials) <= 3
