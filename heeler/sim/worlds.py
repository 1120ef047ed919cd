"""The worlds in which policies are tried, and the seeds. They were fixed before any policy was tuned."""

from dataclasses import dataclass, replace

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
GPUS = 8  # in a node
NODES_A_RACK, NODES_A_LEAF = 4, 32

TUNING_SEEDS = range(1, 1000)
TEST_SEEDS = range(1101, 2000)  # nothing may be tuned on these; those in between have been seen

_MIXED = (1 / 4, *[1 / 8] * 2, *[1 / 16] * 3, *[1 / 32] * 3, *[1 / 64] * 3)


@dataclass(frozen=True)
class World:
    """Times are in seconds. A figure with no source is an assumption."""

    name: str
    about: str
    nodes: int = 512
    days: float = 30

    gpu_hour: float = 3
    labour_hour: float = 150
    parts_usd: float = 0  # for a repair; under warranty

    teams: tuple[float, ...] = _MIXED  # the share of the fleet on which each trains, one job after another
    replicas: float = 1 / 32  # the share that serves inference, a node to a replica
    backlog: bool = True  # one-node jobs wait for whatever is left, so an idle node has a price
    spares: float = 0.02
    job_length: float = 36 * HOUR  # a team's median
    intervals: tuple[float, ...] = (30 * MINUTE, HOUR, HOUR, 2 * HOUR)  # between checkpoints
    restarts: tuple[float, float] = (10 * MINUTE, 20 * MINUTE)
    write: float = MINUTE  # a checkpoint
    hang: float = 10 * MINUTE  # PyTorch's NCCL timeout
    on_request: float = 0.3  # the share of teams that can checkpoint when asked
    hinted: float = 0.7  # that of jobs which describe themselves
    reporting: float = 0.8  # that of teams which report their steps

    failures: float = 1  # these multiply the fault types' rates
    bugs: float = 1
    slow_nodes: float = 1
    transients: float = 1
    false_alarms: float = 1
    evenness: float = 3  # the shape of the gamma distribution of the nodes' own rates
    bursty: float = 0.2  # the share of dead nodes that die with others, as in InfiniteHBD
    warned: float = 0.3  # of the failures that can warn; about a fifth of all, as Lablup found
    lead: float = 12 * HOUR  # the mean time from a first warning to the failure
    transient: float = 24 * MINUTE  # the mean, from Greyhound
    stubbornness: float = 1  # multiplies the odds that a fault needs a repair
    quick_relapse: float = 0.65  # the share of uncured faults that are back within hours, and not days

    technicians: int = 2
    part_wait: float = 55 * HOUR  # the median; the mean is then near InfiniteHBD's 189 h for hardware
    botched: float = 0.2  # the share of repairs that do not cure
    thoroughness: float = 0.6  # the chance that half an hour under load shows up a hidden fault
    on_call: float = HOUR  # the median time for staff to get to a node that the scheduler has drained
    approver: float = 10 * MINUTE  # and to answer a question
    hands_on: float = 2 * HOUR  # the labour of a repair

    added: tuple[str, ...] = ()  # the types of `fleet_fault_types.py` that it has
    progress: bool = False  # a job that reports its steps can be seen to stop, and asks to be restarted then
    in_stacks: float = 0  # the chance that a hung job's stacks set the culprit apart
    in_output: float = 0  # and that its output does, once it has timed out
    reservation: bool = False  # a job gets a spare only once a policy or a person frees one
    loud: bool = False  # the other nodes of a job that dies log errors too
    rented: bool = False


# Each fault is one node's, and the scheduler hands out the spares.
NODE_WORLDS = (
    World("typical", "Llama 3's failures on a busy fleet with jobs of all sizes"),
    World(
        "stubborn",
        "outages and relapses as in the InfiniteHBD trace: a reboot seldom cures",
        failures=0.62,
        evenness=1,
        bursty=0.5,
        stubbornness=6,
        part_wait=64 * HOUR,
        botched=0.34,
        thoroughness=0.3,
    ),
    World(
        "noisy",
        "one warning in twenty is real, and slowdowns take hours to pass",
        false_alarms=4.75,
        transients=2,
        transient=2 * HOUR,
    ),
    World(
        "sudden",
        "most warnings are real and leave an hour; a reset or a reboot nearly always cures",
        failures=1.5,
        warned=0.6,
        lead=HOUR,
        false_alarms=0.25,
        stubbornness=0.3,
    ),
    World(
        "one_big_job",
        "one job holds seven nodes in eight, with few spares and one technician",
        teams=(7 / 8,),
        replicas=0,
        spares=0.01,
        job_length=10 * DAY,
        technicians=1,
    ),
    World(
        "slack",
        "nothing is queued, so an idle node is free; jobs are small and say little",
        teams=(*[1 / 16] * 6, *[1 / 32] * 10),
        backlog=False,
        hinted=0.2,
        reporting=0.4,
        intervals=(HOUR, 2 * HOUR, 4 * HOUR),
        restarts=(5 * MINUTE, 10 * MINUTE),
    ),
    World(
        "no_faults",
        "no hardware ever fails; false alarms, passing slowdowns and jobs' own bugs remain",
        failures=0,
        slow_nodes=0,
    ),
)

_FLEET = World("", "", progress=True, in_stacks=0.7, in_output=0.4, reservation=True)


def _fleet(name: str, about: str, *added: str) -> World:
    return replace(_FLEET, name=name, about=about, added=("pause", *added))


# Each is `typical`, with one more kind of trouble.
FLEET_WORLDS = (
    _fleet("shared", "leaves, racks and the file system fail", "leaf_down", "hot_rack", "storage_outage"),
    replace(_fleet("cascades", "the victims of a fault are louder than its cause", "pause_storm"), loud=True),
    _fleet(
        "no_xid",
        "hosts, drives and NICs fail, and log no Xid",
        *("kernel_panic", "cpu_stuck", "dead_drive", "nic_firmware", "host_memory", "gpu_wont_start"),
    ),
    replace(
        _fleet("hangs", "nodes hang jobs and log nothing, and a timeout takes half an hour", "stuck_node"),
        hang=30 * MINUTE,
    ),
    _fleet("tenant_bugs", "jobs crash by their own fault, again and again on one rank", "exception"),
    _fleet("bad_rollout", "a driver that hangs GPUs is rolled out over four days", "bad_driver"),
    replace(
        _fleet("rented", "a cloud announces maintenance, and replaces bad hosts", "cloud_maintenance"),
        rented=True,
        technicians=64,
        part_wait=HOUR,
        hands_on=10 * MINUTE,
        botched=0.05,
    ),
)
SETS = {"node worlds": NODE_WORLDS, "fleet worlds": FLEET_WORLDS}
WORLDS = {world.name: world for world in (*NODE_WORLDS, *FLEET_WORLDS)}
