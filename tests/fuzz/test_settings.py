import json
import re
import tomllib
from importlib.resources import files
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from heeler.agents.owner import configuration
from heeler.cli import settings
from heeler.errors import HeelerError
from heeler.policies.policy import load_policy
from heeler.streams import decoding
from tests.fuzz import damage
from tests.fuzz.downstream import NOW, follow
from tests.fuzz.runs import fuzzed
from tests.fuzz.seeds import KERNEL
from tests.support.log_builder import LogBuilder

# All that the example offers, but for a second scheduler.
EXAMPLE = re.sub(
    r"(?m)^#\[act.slurm]\n.*|^#(?=\S)", "", files("heeler.cli").joinpath("example.toml").read_text()
)
POLICY = load_policy().model_dump(mode="json", exclude_none=True)
TABLES = [
    *({name: table} for name, table in {**tomllib.loads(EXAMPLE), **POLICY}.items() if name != "faults"),
    *({"faults": {name: POLICY["faults"][name]}} for name in list(POLICY["faults"])[::8]),
    {"limits": settings.Site().limits.model_dump(), "timezone": "Europe/Oslo"},
    {"pools": {"a": {"nodes": "n[01-02]", "budget": 0.5}}, "modes": [{"pool": "a", "mode": "auto"}]},
    {"maintenance": [{"nodes": "n01", "start": "2026-03-01T00:00:00Z", "end": "2026-03-02T00:00:00Z"}]},
]
SIGNALS = LogBuilder().add("nodes/n01/dmesg", KERNEL).delivery(imported=False).signals


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def written(table):
    return "".join(f"{json.dumps(key)} = {toml(value)}\n" for key, value in table.items())


def load_and_follow(text):
    """A policy that is accepted must reach the owner as it is, and decide without failing."""
    Path("fuzzed.toml").write_bytes(damage.encoded(text))
    try:
        policy = settings.load(Path("fuzzed.toml")).policy
    except HeelerError:
        return False
    record = decoding.inbox_record(configuration("default", policy, NOW).model_dump_json().encode())
    follow(SIGNALS, load_policy(record.policy))
    return True


def test_the_seeds_are_good_settings():
    assert load_and_follow(EXAMPLE)
    assert load_and_follow(written({name: value for table in TABLES for name, value in table.items()}))


@fuzzed(60)
@given(st.sampled_from(TABLES).flatmap(damage.values).filter(lambda table: isinstance(table, dict)))
def test_damaged_settings_are_refused_or_work(table):
    load_and_follow(written(table))


@fuzzed(15)
@given(damage.texts(EXAMPLE))
def test_damaged_toml_is_refused_or_works(text):
    load_and_follow(text)
