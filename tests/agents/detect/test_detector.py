"""The service's detector: its short cut changes no finding, and it forgets what has gone quiet."""

import random

import pytest

from heeler.agents.detect import detector as module
from heeler.agents.detect.detector import Detector
from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.errors import BadInput, HeelerError
from heeler.events.facts import Boot, Scrape, Step
from heeler.events.hardware import Gpu, Versions
from heeler.events.inbox import Finding, Recovery
from heeler.events.signals import Entry, Signal
from heeler.policies.policy import load_policy
from tests.support.log_builder import DAY, HOUR, at

POLICY = load_policy()
STRICT = load_policy({"detection": {"clock_below": 0.005}})
BLANK = {"changes": 0, "kept_until": None, "stored_at": None}
# For each field: what it reads when all is well, and when not.
FIELDS = {
    "DCGM_FI_DEV_XID_ERRORS": ([0], [31, 79]),
    "DCGM_FI_DEV_ROW_REMAP_PENDING": ([0], [1]),
    "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": ([0], [1, 2]),
    "DCGM_FI_DEV_PCIE_REPLAY_COUNTER": ([7], [0, 50, 400, 900, 2000]),
    "DCGM_FI_DEV_PCIE_LINK_WIDTH": ([16], [8, 0]),
    "DCGM_FI_DEV_PCIE_LINK_GEN": ([5], [1, 0]),
    "DCGM_FI_DEV_GPU_UTIL": ([100, 95, 90], [0, 50, 89]),
    "DCGM_FI_DEV_SM_CLOCK": ([1980, 1965], [345, 1200]),
    "DCGM_FI_DEV_POWER_USAGE": ([650.5, 699], [100]),
    "DCGM_FI_DEV_MEMORY_TEMP": ([60, 95], [96]),
    "DCGM_FI_DEV_CLOCKS_EVENT_REASONS": ([0, 1, 4], [0x20, 0x80]),
    "NVIDIA_SMI_NVLINKS_UP": ([18], [12]),
}


def signal(when, *facts, subject="node/n1", source="dcgm", late=0):
    entries = [Entry(id=f"{when}/{late}/{n}", time=at(when - late), fact=f) for n, f in enumerate(facts)]
    return Signal(
        cluster="default",
        id=f"{when}/{late}",
        time=at(when - late),
        received=at(when),
        subject=subject,
        source=source,
        origin="test",
        entries=entries,
    )


def scrape(gpus=4, **fields):
    columns = {f"DCGM_FI_DEV_{name}": (value,) * gpus for name, value in fields.items()}
    return Scrape(node="n1", gpus=[Gpu(index) for index in range(gpus)], fields=columns)


def history(chance):
    """Spells in which values are odd or blank, GPUs and fields are missing, and signals are late or repeated."""
    names = [name for name in FIELDS if chance.random() < 0.9]
    odd = {
        (name, gpu): chance.choice([None, 0]) for name in names for gpu in range(4) if chance.random() < 0.04
    }
    when, gpus, driver, sent = 0, 4, "570", []

    def page():
        fields = {
            name: [odd.get((name, gpu), chance.choice(FIELDS[name][0])) for gpu in range(gpus)]
            for name in names
        }
        return Scrape(node="n1", gpus=[Gpu(index) for index in range(gpus)], fields=fields)

    for _ in range(250):
        when += chance.choice([10, 10, 60, 300, 900])
        roll, name = chance.random(), chance.choice(list(FIELDS))
        if roll < 0.08:
            odd[name, chance.randrange(4)] = chance.choice([*FIELDS[name][1], None])
        elif roll < 0.1:
            odd |= {(name, gpu): FIELDS[name][1][0] for gpu in range(4)}
        elif roll < 0.3:
            odd, gpus = {}, 4
        elif roll < 0.31:
            gpus = 3
        elif roll < 0.32:
            names = sorted({*names} ^ {name})
        elif roll < 0.33:
            driver = chance.choice(["570", "580"])
        elif roll < 0.34:
            yield signal(when - 1, Boot(node="n1"), source="kernel")
        elif roll < 0.37 and sent:
            yield chance.choice(sent)
        pages = [page() for _ in range(chance.choice([1, 1, 1, 2]))]
        versions = Versions(node="n1", source="dcgm", versions={"driver": driver})
        sent.append(signal(when, *pages, versions, late=chance.choice([0] * 20 + [30, 2000, -50])))
        yield sent[-1]


@pytest.fixture
def judged(monkeypatch):
    """The signals that took the long way."""
    signals = []
    monkeypatch.setattr(module, "detect", lambda m, s, p: signals.append(s) or detect(m, s, p))
    return signals


@pytest.mark.parametrize("seed", range(12))
def test_the_short_cut_gives_what_the_judges_give(seed, judged):
    chance, detector, memory, stored = random.Random(seed), Detector(), SubjectState(), "{}"
    policy, signals = POLICY, list(history(chance))
    now = max(one.received for one in signals)  # some are late, and the service's own clock is right
    for one in signals:
        if chance.random() < 0.01:
            policy = STRICT if policy is POLICY else POLICY
        elif chance.random() < 0.01:
            (detector := Detector()).recall("node/n1", stored)
        before, (memory, expected) = memory, detect(memory, one, policy)
        records, changes = detector.take(one, policy, now)
        stored = changes.get("node/n1", stored)
        assert records == expected
        if changes or memory is not before:
            assert SubjectState.model_validate_json(stored).model_copy(update=BLANK) == memory.model_copy(
                update=BLANK
            )
    assert len(judged) < len(signals) * 0.9


class Store(dict):
    """A runtime's part."""

    def __init__(self):
        self.detector, self.writes = Detector(), 0

    def take(self, one, now=None):
        records, changes = self.detector.take(one, POLICY, now or one.received)
        self.writes += len(changes)
        for subject, text in changes.items():
            self.pop(subject) if text is None else self.update({subject: text})
        return records

    def restart(self):
        self.detector = Detector()
        for subject, text in self.items():
            self.detector.recall(subject, text)


def step(when, job):
    return signal(when, Step(job=job, step=1, seconds=1), subject=f"job/{job}")


def test_memory_levels_off_as_jobs_and_nodes_come_and_go():
    store, sizes = Store(), []
    for day in range(30):
        for hour in range(0, 24, 4):
            when = day * DAY + hour * HOUR
            store.take(step(when, str(when)))
            store.take(signal(when, scrape(XID_ERRORS=0), subject=f"node/{when}"))
            store.take(signal(when, scrape(CLOCKS_EVENT_REASONS=0)))
        store.restart()
        sizes.append((len(store), len(SubjectState.model_validate_json(store["node/n1"]).signals)))
    assert set(sizes[16:]) == {(1 + (3 * 6 + 1) + (15 * 6 + 1), 1)}


def test_a_subject_with_no_news_is_kept_and_is_stored_once_a_day(judged):
    store = Store()
    said = [store.take(signal(hour * HOUR, scrape(XID_ERRORS=31))) for hour in range(40 * 24)]
    assert sum(isinstance(record, Finding) for records in said for record in records) == 4
    assert (store.writes, len(judged)) == (40, 80)


def test_a_node_that_comes_back_from_a_long_repair_can_take_its_fault_back():
    store = Store()
    store.take(signal(0, scrape(ROW_REMAP_PENDING=1)))
    store.take(step(60 * DAY, "1"))
    records = store.take(signal(60 * DAY, scrape(ROW_REMAP_PENDING=0)))
    assert [type(record) for record in records] == [Recovery] * 4


def test_what_is_forgotten_does_not_depend_on_the_other_subjects():
    alone, among_others = Store(), Store()
    for store in (alone, among_others):
        store.take(signal(0, scrape(XID_ERRORS=31)))
    among_others.take(step(20 * DAY, "1"))
    assert ("node/n1" in alone, "node/n1" in among_others) == (True, False)
    back = signal(21 * DAY, scrape(XID_ERRORS=31))
    assert alone.take(back) == among_others.take(back) == Store().take(back) != []


def test_a_signal_from_a_clock_that_is_years_ahead_makes_no_other_subject_forgotten():
    store = Store()
    store.take(signal(0, scrape(XID_ERRORS=0)))
    store.take(step(3650 * DAY, "1"), now=at(DAY))
    assert "node/n1" in store


def test_of_two_stored_memories_the_later_stands_unless_it_was_forgotten():
    store, detector = Store(), Detector()
    store.take(signal(0, scrape(XID_ERRORS=0)))
    stale = store["node/n1"]
    store.take(signal(10, scrape(XID_ERRORS=31)))
    for text in (store["node/n1"], stale):
        detector.recall("node/n1", text)
    assert detector.take(signal(20, scrape(XID_ERRORS=31)), POLICY, at(20)) == ([], {})
    for text in (None, stale):
        detector.recall("node/n1", text)
    assert detector.take(signal(30, scrape(XID_ERRORS=31)), POLICY, at(30))[0]


def test_a_memory_that_cannot_be_read_or_stored_is_refused():
    with pytest.raises(HeelerError, match="node/n1 is from a later Heeler"):
        Detector().recall("node/n1", '{"version": 2}')
    with pytest.raises(BadInput, match="the limit is 100"):
        Detector(100).take(signal(0, scrape(XID_ERRORS=0)), POLICY, at(0))
