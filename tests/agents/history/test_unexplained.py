"""Errors that no rule takes, and what Heeler cannot see."""

from itertools import islice, product
from string import ascii_lowercase

from heeler.agents.history.blind_spots import blind_spots
from heeler.agents.state.writers.template_records import MOST_NODES, MOST_TEMPLATES
from heeler.events.inbox import Snapshot
from heeler.policies.rules.templates import OVERFLOW
from heeler.sim.demo.formats import kernel
from tests.support.log_builder import DAY, HOUR, LogBuilder, OwnerDriver, at, nodes

RARE = "foo_core 0000:3b:00.0: command 17 timed out"
COMMON = "bar: cannot read sensor 3"


def log(logs, node, line, when=0):
    return logs.add(f"nodes/{node}/dmesg.log", kernel(at(when), node, line))


def fleet():
    """Every node has logged one error for a day, and n07 has logged another just before its GPU failed."""
    logs = LogBuilder().nodes(nodes(1, 20))
    for node in nodes(1, 20):
        log(log(logs, node, COMMON, -DAY), node, COMMON, -5)
    log(logs, "n03", "baz: link 4 lost", -5)
    return log(log(logs, "n07", RARE, -90), "n07", RARE.replace("17", "18"), -80).xid("n07", 79)


def test_the_error_that_a_failure_followed_comes_first_and_the_common_one_last():
    conclusions = fleet().conclusions()
    ranked = conclusions.owner.unexplained()
    assert [(one.template, one.count, one.node_count, one.like_nodes) for one in ranked] == [
        ("foo_core <PCI>: command <N> timed out", 2, 1, 20),
        ("baz: link <N> lost", 1, 1, 20),
        ("bar: cannot read sensor <N>", 40, 20, 20),
    ]
    assert (ranked[0].incident, ranked[0].seconds_before) == (conclusions.incidents[0].id, 90)


def test_only_the_rare_error_on_its_node_is_evidence_on_an_incident():
    assert [(line.node, line.sample) for line in fleet().incident().unexplained] == [("n07", RARE)]


def test_an_unknown_error_takes_no_node_and_a_sites_row_then_fires_on_it():
    logs = log(LogBuilder(), "n01", RARE)
    row = {"title": "Foo hung", "kinds": ["kernel"], "match": r"^foo_core (?P<address>\S+): command"}
    incident = logs.incident(
        faults={"foo": row | {"origin": "hardware", "effect": "dead", "remedy": "reboot"}}
    )
    assert (logs.incidents(), incident.decision.nodes, incident.cause.component.id) == (
        [],
        ("n01",),
        "0000:3b:00.0",
    )


def test_a_line_that_comes_all_day_reaches_the_owner_a_dozen_times():
    driver, told = OwnerDriver(), 0
    for when in range(0, DAY, 60):
        told += sum(
            isinstance(one, Snapshot) for one in driver.records(log(LogBuilder(), "n01", RARE, when), when)
        )
    assert told == 11


def test_a_log_that_is_sent_again_is_counted_once():
    logs = log(log(LogBuilder(), "n01", RARE), "n01", RARE, 1)
    driver = OwnerDriver().hear(logs, HOUR, imported=True).hear(logs, HOUR, imported=True)
    driver.hear(log(logs, "n01", RARE, 2), HOUR, imported=True)
    assert [one.count for one in driver.owner.unexplained()] == [3]


def test_memory_for_templates_is_bounded_and_says_so():
    words, logs = map("".join, product(ascii_lowercase[6:], repeat=3)), LogBuilder()
    for node in nodes(1, 70):
        for word in islice(words, 60):
            log(logs, node, f"{word}: failed")
    ranked = logs.conclusions().owner.unexplained()
    (overflow,) = (one for one in ranked if one.template == OVERFLOW)
    assert (len(ranked), len(overflow.nodes) <= MOST_NODES) == (MOST_TEMPLATES, True)


def test_a_programs_secret_is_not_kept():
    line = "Mar  1 10:00:00 n01 agent[7]: login failed password=hunter2 at https://ana:hunter2@example.org with Bearer hunter2\n"
    assert "hunter2" not in LogBuilder().add("syslog", line).delivery().model_dump_json()


def test_sources_that_are_missing_or_quiet_and_fields_that_are_not_exported_are_named():
    owner = LogBuilder().nodes(nodes(1, 3)).scrape("n01", GPU_TEMP=40).conclusions().owner
    spots = blind_spots(owner.fleet, owner.policy, at(2 * HOUR), logged=["n01", "n02"])
    assert [(spot.source, spot.nodes) for spot in spots] == [
        ("kernel log", 1),
        ("dcgm-exporter", 2),
        ("scheduler", 3),
        ("dcgm-exporter", 1),
    ]
    assert "pcie link width" in spots[-1].text
