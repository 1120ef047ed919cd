"""The log rules: the packaged ones by their examples, and the engine."""

import re

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from heeler.policies.policy import load_policy
from heeler.policies.remedies import NEEDS_EMPTY_NODE
from heeler.policies.rules import templates
from heeler.policies.rules.patterns import Pattern

POLICY = load_policy()
RULES = POLICY.catalogue.rules
ROW = {"title": "Foo", "origin": "hardware", "effect": "notice", "remedy": "notify"}


@pytest.mark.parametrize("name", RULES.rules)
def test_a_rule_is_the_first_to_take_each_of_its_examples_in_each_of_its_logs(name):
    rule = RULES.rules[name]
    assert {RULES.hit(log, line).name for log in rule.logs for line in rule.examples} == {name}


@pytest.mark.parametrize("name", RULES.rules)
def test_the_search_of_a_whole_log_finds_each_example_of_a_fault(name):
    rule = RULES.rules[name]
    for line in rule.examples:
        assert rule.fault == "harmless" or any(phrase in f" {line.lower()}" for phrase in RULES.phrases)


def test_no_line_that_any_user_can_write_takes_a_node():
    for name, rule in RULES.rules.items():
        fault = POLICY.catalogue[POLICY.catalogue.classify(rule.logs[0], None, rule.examples[0])]
        worse = POLICY.catalogue[fault.repeated.becomes] if fault.repeated else fault
        if {"program", "job"} & set(rule.logs):
            assert {fault.remedy, worse.remedy}.isdisjoint(NEEDS_EMPTY_NODE), name


def test_a_fault_quoted_in_another_kernel_line_takes_no_node():
    for rule in RULES.rules.values():
        for line in rule.examples:
            fault = POLICY.catalogue.classify("kernel", None, f'audit: type=1400 name="/tmp/{line}"')
            assert POLICY.catalogue[fault].remedy not in NEEDS_EMPTY_NODE, line


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"faults": {"foo": ROW | {"kinds": ["kernel"]}}}, "needs a match"),
        ({"faults": {"foo": ROW | {"kinds": ["kernal"], "match": "foo"}}}, "could never fire"),
        ({"faults": {"foo": ROW | {"kinds": ["kernel"], "match": "foo(?!bar)"}}}, "use `unless`"),
        ({"rules": {"foo": {"match": "foo", "fault": "nope"}}}, "there is no fault 'nope'"),
        ({"rules": {"foo": {"match": "foo", "finding": "nope"}}}, "no fault takes the kind 'nope'"),
        ({"rules": {"foo": {"match": "foo"}}}, "needs a fault or a finding"),
        ({"rules": {"foo": {"match": "a*", "fault": "unknown"}}}, "matches every line"),
        ({"rules": {"foo": {"match": "foo(", "fault": "unknown"}}}, "not a valid regular expression"),
        ({"rules": {"foo": {"match": "foo", "fault": "unknown", "examples": ["bar"]}}}, "does not match its"),
        ({"rules": {"foo": {"match": "foo", "fault": "unknown", "not_examples": ["food"]}}}, "not_examples"),
    ],
)
def test_a_rule_that_could_not_work_is_refused(given, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        load_policy(given)


def test_a_sites_rule_comes_before_the_packaged_ones_and_can_change_one():
    rules = {
        "ours": {"match": "^nfs: server lab", "fault": "harmless"},
        "host_oom": {"fault": "job_out_of_memory"},
    }
    catalogue = load_policy({"rules": rules}).catalogue
    lines = ("nfs: server lab1 not responding", "nfs: server files1 not responding", "Out of memory: Killed")
    assert [catalogue.classify("kernel", None, line) for line in lines] == [
        "harmless",
        "file_system_unreachable",
        "job_out_of_memory",
    ]


@pytest.mark.parametrize("text", ["^(a+)+$", "^(a|aa)+(?!a)$", r"^(a*)*\1b$"])
def test_a_pattern_that_would_backtrack_for_years_ends(text):
    assert not Pattern(text).matches("a" * 900 + "!")


def test_a_row_for_a_bmc_may_still_look_around():
    policy = load_policy({"faults": {"foo": ROW | {"kinds": ["bmc"], "match": "(?<!no )pump"}}})
    assert [policy.catalogue.classify("bmc", None, text) for text in ("a pump", "no pump")] == [
        "foo",
        "bmc_alert",
    ]


PIECES = st.sampled_from(
    ["abc", "Bcd", "c d", "(?:abc|cde)", "(dab)?", "(?:cab)+", "b*", "[ab]", ".", "|", "(?i:ABC)"]
)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(PIECES, min_size=1, max_size=5), st.data())
def test_every_match_of_a_pattern_holds_one_of_its_phrases(pieces, data):
    pattern = Pattern("".join(pieces))
    line = data.draw(st.from_regex(pattern.text, alphabet="abcdeABC "))
    assert not pattern.phrases or any(phrase in line.lower() for phrase in pattern.phrases)


@pytest.mark.parametrize(
    ("line", "template"),
    [
        ("foo_core 0000:3b:00.0: command 0x1f timed out", "foo_core <PCI>: command <N> timed out"),
        ("mlx5_ib: sdb1 lost 192.0.2.1 after 1.5 s", "mlx5_ib: sdb<N> lost <IP> after <N> s"),
        (
            'agent: open /var/lib/a/b failed id="x y" at ffff8f00',
            "agent: open <PATH> failed id=<TEXT> at <N>",
        ),
    ],
)
def test_a_template_masks_what_varies_and_its_pattern_matches_the_line(line, template):
    assert templates.template_of(line) == template
    assert Pattern(templates.pattern_for(template)).matches(line)


def test_the_rules_are_stored_without_their_examples():
    stored = POLICY.model_dump(mode="json", exclude_none=True)
    assert "examples" not in stored["rules"]["kernel_panic"]
    assert (
        load_policy(stored).catalogue.classify("kernel", None, "Kernel panic - not syncing") == "kernel_panic"
    )
