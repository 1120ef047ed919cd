import gzip
import io
import json
import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heeler.errors import BadInput
from heeler.events.signals import Delivery
from heeler.sources import registry
from heeler.sources.input import files, tar
from heeler.sources.reading import Context
from heeler.sources.workload import rank_files
from heeler.streams import raw
from heeler.streams.topics import Topic
from tests.fuzz import damage
from tests.fuzz.delivery import delivered
from tests.fuzz.downstream import NOW, follow
from tests.fuzz.runs import fuzzed
from tests.fuzz.seeds import KERNEL, REPORTS, SEEDS, SHIPPED, TEXTS, VALUES, signals
from tests.support.log_builder import read


def read_and_follow(content, **context):
    reading = read(content, path="rank_0", **context)
    rank_files.compare([reading])
    follow(delivered(reading).signals)


def test_every_format_has_a_seed():
    assert set(TEXTS) == {format.name for format in (*registry.TEXT, *registry.XML)}
    assert set(VALUES) == {format.name for format in registry.JSON}
    assert set(raw.READERS) == set(RAW)


@pytest.mark.parametrize(("name", "seed"), SEEDS, ids=[name for name, _ in SEEDS])
def test_a_seed_is_good_input_of_its_format(name, seed):
    reading = read(seed, path="rank_0", node="n01", job="7" if name == "job-output" else None)
    assert (reading.format, reading.problem, reading.rejects) == (name, None, [])
    assert reading.observations or reading.dump or reading.stack


@pytest.mark.parametrize("name", TEXTS)
@fuzzed(8)
@given(data=st.data())
def test_damaged_text_fails_nothing(name, data):
    content = data.draw(damage.texts(TEXTS[name]).map(damage.encoded))
    read_and_follow(content, fallback_node="n01")


@pytest.mark.parametrize("name", VALUES)
@fuzzed(10)
@given(data=st.data())
def test_damaged_json_fails_nothing(name, data):
    read_and_follow(data.draw(damage.documents(VALUES[name])), fallback_node="n01")


@fuzzed(20)
@given(damage.documents(REPORTS) | damage.texts(TEXTS["tenant-reports"]).map(damage.encoded))
def test_a_tenant_fails_nothing(content):
    read_and_follow(content, tenant="vision")


@fuzzed(20)
@given(st.lists(st.sampled_from(SEEDS).flatmap(lambda seed: damage.texts(seed[1])), min_size=2, max_size=5))
def test_damaged_files_that_are_read_together_fail_nothing(texts):
    readings = (read(damage.encoded(text), fallback_node="n01") for text in texts)
    follow(delivered(*readings, imported=True).signals)


RAW = {
    Topic.RAW_KERNEL: damage.documents(SHIPPED) | damage.texts(KERNEL).map(damage.encoded),
    Topic.RAW_REPORTS: st.sampled_from(REPORTS).flatmap(damage.documents),
}


@pytest.mark.parametrize("topic", RAW)
@fuzzed(25)
@given(data=st.data(), key=st.none() | st.sampled_from(damage.NAMES).map(damage.encoded))
def test_a_damaged_record_on_a_raw_topic_is_read_or_refused(topic, data, key):
    try:
        delivery, _ = raw.read(topic, key, data.draw(RAW[topic]), NOW, "default", Context(NOW))
    except BadInput as error:
        assert str(error).encode()  # noqa: PT017 - it need not be refused
    else:
        follow(delivery.signals)


@fuzzed(100)
@given(st.deferred(lambda: st.sampled_from(signals())).flatmap(damage.values))
def test_a_damaged_signal_that_no_reader_made_is_set_aside_or_harmless(value):
    try:
        (signal,) = (
            Delivery.model_validate_json(json.dumps({"signals": [value]})).received("default", NOW).signals
        )
    except ValueError:
        return
    follow([signal], may_refuse=True)


def _bundle():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as bundle:
        member = tarfile.TarInfo("nodes/n\u00e9/dmesg")
        member.size, member.mtime = len(KERNEL), 1.5
        bundle.addfile(member, io.BytesIO(KERNEL.encode()))
    return packed.getvalue().rstrip(b"\0") + bytes(1024)


BUNDLE = _bundle()
PACKED = [
    BUNDLE,
    gzip.compress(BUNDLE, mtime=0),
    gzip.compress(KERNEL.encode(), mtime=0),
    KERNEL.encode("utf-16"),
]


@fuzzed(40)
@given(st.sampled_from(PACKED).flatmap(damage.spliced) | damage.texts(BUNDLE.decode()).map(damage.encoded))
def test_damaged_packing_fails_nothing(content):
    Path("input").write_bytes(content)
    (found,) = files.find(["input"])
    delivered(*tar.read(found, Context(NOW)))
