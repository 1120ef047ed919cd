from tests.support.log_builder import T0, facts, read

TIMEOUT = "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLGATHER)\n"


def test_a_watchdog_timeout_belongs_to_the_job_and_has_pytorchs_time():
    observation, *_ = read(
        f"loss 2.31\n12: [rank3]:[E301 10:00:00.000000000 ProcessGroupNCCL.cpp:1] {TIMEOUT}", job="7"
    ).observations
    assert (observation.fact.kind, observation.fact.component.id, observation.time) == ("watchdog", "7", T0)


def test_a_warning_with_no_job_belongs_to_the_host_that_it_names():
    (observation,) = read(
        "[2026-03-01 10:00:00] n-4:10:11 [2] net_ib.cc:1 NCCL WARN NET/IB : no device\n"
    ).observations
    assert (observation.fact.kind, observation.fact.component.node, observation.time) == ("nccl", "n-4", T0)


def test_a_healthy_log_is_recognised_and_shows_nothing():
    reading = read("n1:1:2 [0] NCCL INFO Init COMPLETE\n")
    assert (reading.format, facts(reading)) == ("nccl", [])


def test_a_log_may_begin_with_json():
    assert [fact.kind for fact in facts(read('{"lr": 0.1}\n' + TIMEOUT))] == ["watchdog", "timeout"]


def test_a_paste_of_a_kernels_lines_and_a_jobs_gives_both():
    reading = read(TIMEOUT + "NVRM: Xid (PCI:0000:01:00): 79, gone\n")
    assert {(o.source, o.fact.kind) for o in reading.observations} == {
        ("kernel", "xid"),
        ("tenant", "watchdog"),
        ("tenant", "timeout"),
    }
