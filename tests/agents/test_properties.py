"""Seeded properties of the owner's step, on fleets with several faults at once."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from heeler.agents.owner import Owner
from heeler.agents.state.store import State
from heeler.events.inbox import Finding, Tick
from heeler.sim.demo import formats
from tests.support.log_builder import HOUR, LogBuilder, OwnerDriver, at, nodes

CODES = [13, 31, 43, 45, 48, 63, 64, 74, 79, 92, 94, 95, 119, 145, 149, 154, 777]
SEEDS = range(30)


def bad_night(random):
    logs = LogBuilder().job("1", nodes(1, 8)).job("2", nodes(9, 12), "kind=inference").nodes(nodes(13, 16))
    for _ in range(random.randint(3, 40)):
        node, when = random.choice(nodes(1, 14)), random.choice([0, 0, 0.5, 1, 3, 200, 700])
        match random.randrange(12):
            case 0:
                logs.sxid(node, random.choice([20034, 22013]), random.randrange(4), when)
            case 1:
                logs.watchdog(random.choice("123"), when)
            case 2:
                logs.files[f"nodes/{node}/bmc"] = formats.redfish_xid(
                    at(when), random.randrange(8), 79, "gone"
                )
            case 3:
                logs.add(f"nodes/{node}/boots", formats.kernel(at(when + 50), node, "Linux version 6.8.0"))
            case 4:
                for other in random.sample(nodes(1, 14), 5):
                    logs.add(f"nodes/{other}/burst", formats.xid(at(when), other, 0, 119, "timeout"))
            case _:
                logs.xid(node, random.choice(CODES), random.randrange(3), when)
    return logs


def inbox(random):
    """Imported evidence is priced at one moment, so prices do not drift with the time of the tick."""
    return OwnerDriver().records(bad_night(random), 800, imported=True)


def settled(records):
    driver = OwnerDriver()
    for record in records:
        driver.step(record)
    return driver.wait(810)


@pytest.mark.parametrize("seed", SEEDS)
def test_reordering_and_duplicating_within_the_settle_time_changes_no_incident(seed):
    random = Random(seed)
    records = inbox(random)
    expected = settled(records)
    for _ in range(3):
        copies = [*records, *random.choices(records, k=len(records))]
        random.shuffle(copies)
        # The first arrives when they all did before; the rest straggle in before the five seconds are up.
        delays = sorted([0, *(random.uniform(0, 4.9) for _ in copies[1:])])
        late = [
            c.model_copy(update={"received": at(800) + timedelta(seconds=d)})
            for c, d in zip(copies, delays, strict=True)
        ]
        assert (settled(copies).incidents, settled(copies).actions) == (expected.incidents, expected.actions)
        assert undated(settled(late).incidents) == undated(expected.incidents)


def undated(records):
    return [record.model_dump(exclude={"time"}) for record in records]


def gist(driver):
    """What does not depend on the order in which incidents open, as spares and the budget do."""
    standing = [incident for incident in driver.incidents if not incident.merged_into]
    return sorted((i.id, i.status, i.cause, i.blast_radius, i.symptoms, i.decision.nodes) for i in standing)


@pytest.mark.parametrize("seed", SEEDS)
def test_however_slowly_evidence_comes_the_causes_end_the_same_and_no_plans_collide(seed):
    random = Random(seed)
    records = inbox(random)
    slow = OwnerDriver()
    for index, record in enumerate(random.sample(records, len(records))):
        slow.step(record.model_copy(update={"received": at(800 + index * 7)}))
        standing = [
            action
            for action in {a.id: a for a in slow.wait(807 + index * 7).actions}.values()
            if action.state != "withdrawn"
        ]
        assert (
            max(
                Counter(node for plan in standing for node in (*plan.nodes, *plan.spares)).values(), default=1
            )
            == 1
        )
    slow.wait(807 + len(records) * 7 + 600)  # a symptom's count is published less often than it changes
    assert Counter(row[1:] for row in gist(slow)) == Counter(row[1:] for row in gist(settled(records)))
    revisions = {
        (a.id, a.revision, a.when, a.remedy, a.nodes, a.spares)
        for a in slow.actions
        if a.state != "withdrawn"
    }
    assert len(revisions) == len({plan[:2] for plan in revisions})
    ids = {incident.id for incident in slow.incidents if not incident.merged_into}
    assert {finding.incident for finding in {f.id: f for f in slow.said(Finding)}.values()} - {None} == ids


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_an_owner_restored_from_its_stored_rows_says_what_it_would_have_said(seed):
    random = Random(seed)
    records = inbox(random)
    for hours in (30, 8, 0.3):
        records.insert(random.randrange(len(records)), Tick(cluster="default", time=at(hours * HOUR)))
    unbroken, rows = Owner("default", State()), {}
    for record in [*records, Tick(cluster="default", time=at(40 * HOUR))]:
        restored = Owner("default", State(random.sample(list(rows.values()), len(rows))))
        assert [o.model_dump_json() for o in restored.step(record)] == [
            o.model_dump_json() for o in unbroken.step(record)
        ]
        rows.update({row[:2]: row for row in restored.take_changes()})
