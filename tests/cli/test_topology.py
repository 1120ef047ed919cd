import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from heeler.errors import HeelerError
from heeler.policies.policy import load_policy
from heeler.sim.demo import formats
from heeler.streams.offline import informed
from heeler.topology import lookup
from heeler.topology.blast import blast_of, is_redundant
from tests.support.log_builder import MINUTE, LogBuilder, address, at, nodes
from tests.support.site import Site
from tests.topology import samples


def site():
    """Job 7 spans both units, job 8 lies within the second, and n01 and n02 are idle."""
    logs = Site().scene().job("7", nodes(3, 6)).job("8", nodes(7, 8)).nodes(nodes(1, 2))
    logs.add("nodes/n01/lspci", formats.lspci(gpus_a_switch=2)).add("nodes/n03/smi", samples.QUERY)
    return logs.add("nodes/n07/vm.xml", samples.LIBVIRT).add("topology.conf", "BlockName=R1 Nodes=n[05-08]\n")


def fleet_of(logs):
    return informed(logs.delivery().signals, "default", load_policy(), at(MINUTE)).fleet


@pytest.mark.parametrize(
    ("name", "type", "jobs", "gpus"),
    [
        ("n01/GPU02", "gpu", (), 1),
        ("N01/00000000:4E:00.0", "gpu", (), 1),
        (f"n01/{formats.upstream_port(2)}", "pcie_switch", (), 2),
        ("n01/numa1", "numa", (), 4),
        ("n04/mlx5_2", "nic", ("7",), 32),
        (samples.UUIDS[1], "gpu", ("7",), 32),
        ("165001", "gpu", ("7",), 32),
        ("vm/00:09.0", "gpu", ("8",), 16),
        ("n08.example.org", "node", ("8",), 16),
        ("leaf-0-3", "switch", ("7",), 48),
        ("spine-0", "switch", ("7",), 48),
        ("rail:1", "rail", ("7", "8"), 64),
        ("nvlink_domain:R1", "nvlink_domain", ("7", "8"), 48),
        ("R0", "rack", ("7",), 48),
    ],
)
def test_a_part_is_found_by_any_name_and_takes_its_jobs_and_idle_gpus(name, type, jobs, gpus):
    fleet = fleet_of(site())
    part = lookup.find(fleet, name)
    blast = blast_of(fleet, part, at(MINUTE), 8)
    assert (part.type, blast.jobs, blast.gpus) == (type, jobs, gpus)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("R1", "could be rack:R1 or nvlink_domain:R1"),
        ("leaf-0-9", "did you mean leaf-0-"),
        ("n01/GPU8", "no part"),
        ("", "no part"),
    ],
)
def test_a_name_that_fits_no_part_or_two_is_refused(name, message):
    with pytest.raises(HeelerError, match=message):
        lookup.find(fleet_of(site()), name)


def test_a_spine_is_redundant_until_the_other_has_gone():
    gone = Site().survey(0, lambda lower, upper, _: upper == "spine-1")
    fleets = [fleet_of(site()), fleet_of(site().add("after", gone))]
    assert [is_redundant(fleet, lookup.find(fleet, "spine-0")) for fleet in fleets] == [True, False]


def test_blast_gives_the_dollars_an_hour(heeler, tmp_path):
    folder = site().write(tmp_path / "site")
    Path("heeler.toml").write_text("[prices]\ngpu_hour = 2.5\n")
    result = json.loads(heeler("topology", "blast", "leaf-0-3", folder, "--json").stdout)
    assert {key: result[key] for key in ("effect", "gpus", "job_gpus", "usd_per_hour", "jobs", "nodes")} == {
        "effect": "stops", "gpus": 48, "job_gpus": 32, "usd_per_hour": 120, "jobs": ["7"], "nodes": nodes(1, 6),
    }  # fmt: skip
    assert heeler("topology", "blast", "leaf-0-3", folder).stdout.splitlines() == [
        "If switch leaf-0-3 stopped, 48 GPUs worth $120 an hour would stop.",
        "job 7: 32 GPUs worth $80 an hour, on n[03-06]",
        "no known job: 16 GPUs worth $40 an hour, on n[01-02]",
    ]
    assert heeler("topology", "blast", "nothing", folder).returncode == 2


def test_blast_prices_each_gpu_by_its_model(heeler, tmp_path):
    inventory = "node,rack,gpus,model\n" + "".join(f"{node},A,4,GB200\n" for node in nodes(1, 18))
    folder = LogBuilder().add("inventory.csv", inventory).write(tmp_path / "site")
    Path("heeler.toml").write_text("[prices.models]\ngb200 = 9\n")
    result = json.loads(heeler("topology", "blast", "rack:A", folder, "--json").stdout)
    assert (result["gpus"], result["usd_per_hour"]) == (72, 648)


def test_show_prints_trees_and_draws_them_with_names_kept_as_text(heeler, tmp_path):
    name = "<script>[bold]&"
    folder = site().add("more.csv", f"node,rack\nx1,{name}\n").write(tmp_path / "site")
    shown = heeler("topology", "show", folder, "--picture", "site.svg").stdout
    drawn = [text.text for text in ElementTree.parse("site.svg").iter("{http://www.w3.org/2000/svg}text")]
    for label in (
        f"rack {name}",
        f"GPU {address(3)}",
        "leaf-1-2 (rail 2)",
        "vm: 1 device",
        "job 8: 16 GPUs on n[07-08]",
    ):
        assert (label in shown, label in drawn) == (True, True)
    assert "cannot be written" in heeler("topology", "show", folder, "--picture", "no/such.svg").stderr


def test_files_of_one_kind_are_joined_and_a_difference_is_named(heeler, tmp_path):
    logs = LogBuilder().add("a.csv", "node,rack\nn1,A\n").add("b.csv", "node,rack,driver\nn1,B,580\n")
    logs.add("a.conf", "BlockName=a Nodes=n1\n").add("b.conf", "BlockName=b Nodes=n2\n")
    result = heeler("topology", "show", logs.write(tmp_path / "site"), "--json")
    places = [(n["rack"], n["versions"], n["nvlink_domain"]) for n in json.loads(result.stdout)["nodes"]]
    assert places == [("A", {"driver": "580"}, "a"), (None, {}, "b")]
    assert "b.csv, the rack of n1: a.csv says otherwise" in result.stderr
