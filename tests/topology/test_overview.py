"""What each source adds to the graph, and what happens when they disagree."""

import pytest

from heeler.policies.policy import load_policy
from heeler.settings.limits import Limits
from heeler.sim.demo import formats
from heeler.streams.offline import informed
from heeler.topology.overview import overview
from tests.support.log_builder import MINUTE, T0, LogBuilder, OwnerDriver, at, read
from tests.support.site import Site
from tests.topology import samples


def seen(logs):
    return overview(informed(logs.delivery().signals, "default", load_policy(), at(MINUTE)).fleet, at(MINUTE))


def node(*texts):
    logs = LogBuilder()
    for number, text in enumerate(texts):
        logs.add(f"nodes/n1/{number}", text)
    return logs


def counts(view):
    return {name: count for name, count in view.counts.items() if count}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (samples.LSPCI, {"gpus": 2, "nics": 1, "dpus": 1}),
        (
            samples.NCCL,
            {"gpus": 2, "nics": 1, "numa": 2, "pcie_switches": 1, "nvswitches": 1, "nvlink_domains": 1},
        ),
        (samples.MATRIX, {"gpus": 2, "nics": 1, "numa": 2, "pcie_switches": 1, "nvlink_domains": 1}),
        (samples.HWLOC, {"gpus": 1, "numa": 1}),
        (formats.lspci(gpus_a_switch=2), {"gpus": 8, "nics": 8, "numa": 2, "pcie_switches": 4}),
    ],
    ids=["lspci", "nccl", "matrix", "hwloc", "lspci -vv"],
)
def test_each_source_describes_a_machine(text, expected):
    assert counts(seen(node(text))) == {"nodes": 1, **expected}


def test_sources_fill_each_others_gaps_in_any_order():
    texts = [samples.LSPCI, samples.NCCL, samples.MATRIX, samples.QUERY]
    view = seen(node(*texts))
    devices = {device.id: device for device in view.machine_types[0].devices}
    assert (devices["0000:1b:00.0"].parent, devices["0000:9d:00.0"].names, devices["0000:a0:00.0"].kind) == (
        "ffff:ff:01.0",
        ("GPU1",),
        "dpu",
    )
    assert (view.counts["gpus"], view.counts["nics"], view.conflicts) == (2, 1, ())
    assert seen(node(*reversed(texts))) == view


@pytest.mark.parametrize("text", [samples.QUERY, samples.QUERY_XML], ids=["text", "xml"])
def test_nvidia_smi_gives_names_versions_and_the_clique(text):
    (view,) = seen(node(text)).nodes
    assert [(gpu.index, gpu.address, gpu.uuid, gpu.serial) for gpu in view.gpus][1] == (
        1,
        "0000:9d:00.0",
        samples.UUIDS[1],
        "165002",
    )
    assert view.versions == {"driver": "580.95.05", "vbios": "96.00.CF.00.01", "power_limit": "700 W"}
    assert view.nvlink_domain == f"{samples.CLUSTER}.3"


def test_blank_and_shared_numbers_name_no_gpu_and_no_domain():
    text = samples.QUERY.replace("165002", "165001").replace(
        samples.CLUSTER, "00000000-0000-0000-0000-000000000000"
    )
    (view,) = seen(node(text)).nodes
    assert ([gpu.serial for gpu in view.gpus], view.nvlink_domain) == ([None, None], None)


def test_a_kernel_log_gives_its_versions():
    lines = [
        "Linux version 6.8.0-52-generic (buildd@x) #53",
        "DMI: Acme G8/B1, BIOS 2.4.4 09/27/2025",
        "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  570.158.01  Release Build",
    ]
    (view,) = seen(node("".join(formats.kernel(T0, "n1", line) for line in lines))).nodes
    assert view.versions == {"kernel": "6.8.0-52-generic", "bios": "2.4.4", "driver": "570.158.01"}


def test_nodes_of_one_type_share_one_tree_and_lend_it_to_their_model():
    logs = LogBuilder().add("inventory", "node,model\nn1,A\nn2,A\nn3,A\nn4,B\n")
    logs.add("nodes/n1/x", formats.lspci()).add(
        "nodes/N2.example.org/x", formats.lspci(widths={"0000:1b:00.0": 8})
    )
    assert [type.nodes for type in seen(logs).machine_types] == [("n1", "n2", "n3")]


def test_a_tree_that_names_no_node_is_that_of_all_which_it_could_fit():
    view = seen(LogBuilder().add("inventory", "node,gpus\nn1,2\nn2,\nn3,8\n").add("cloud.xml", samples.NCCL))
    assert ([type.nodes for type in view.machine_types], view.counts["nodes"], view.counts["gpus"]) == (
        [("n1", "n2")],
        3,
        12,
    )


def test_topology_conf_and_kubernetes_labels_give_the_same_tree():
    above = {"network.topology.nvidia.com/spine": "top"}
    labels = {f"n{n}": {"network.topology.nvidia.com/leaf": f"s{(n + 1) // 2}", **above} for n in range(1, 5)}
    switches = seen(LogBuilder().add("conf", samples.TREE)).switches
    assert [(s.name, s.level, s.switches + s.nodes) for s in switches] == [
        ("top", 2, ("s1", "s2")),
        ("s1", 1, ("n1", "n2")),
        ("s2", 1, ("n3", "n4")),
    ]
    assert seen(LogBuilder().add("nodes.json", samples.kubernetes(**labels))).switches == switches


def test_a_kubernetes_label_marks_a_spare():
    logs = (
        LogBuilder()
        .add("nodes.json", samples.kubernetes(n1={}, n2={}, n3={"heeler/spare": "true"}))
        .xid("n1", 79)
    )
    assert logs.incident().decision.spares == ("n3",)


def test_a_clique_is_the_block_that_has_its_members():
    cliques = {
        name: {"nvidia.com/gpu.clique": clique}
        for name, clique in {"n1": "x.1", "n2": "x.1", "n3": "x.2", "n4": "x.1"}.items()
    }
    view = seen(
        LogBuilder()
        .add("conf", "BlockName=a Nodes=n[1-3]\n")
        .add("nodes.json", samples.kubernetes(**cliques))
    )
    assert [node.nvlink_domain for node in view.nodes] == ["a"] * 4
    assert view.conflicts == ("n3 is taken to be in a, but the kubernetes puts it in x.2.",)


def swapped(node, rail):
    return f"{node} mlx5_{rail ^ 1 if node == 'n02' and rail < 2 else rail}"


@pytest.mark.parametrize(
    ("logs", "conflict"),
    [
        (node(samples.NCCL, samples.HWLOC), "On n1, hwloc shows 1 GPUs and nccl shows 2."),
        (
            node(samples.NCCL, samples.MATRIX.replace("56-111\t1", "56-111\t3")),
            "On n1, 0000:9d:00.0 is on NUMA node 1 by nccl and 3 by nvidia-smi.",
        ),
        (
            node(samples.NCCL).add("inventory", "node,gpus\nn1,8\n"),
            "The GPUs of n1 number 8 by the inventory, 2 by nccl.",
        ),
        (
            node(samples.QUERY, samples.HWLOC.replace("GPU-2", "GPU-3")),
            "The GPU at 0000:9d:00.0 on n1 is GPU-",
        ),
        (
            LogBuilder().add("fabric", Site().survey(named=swapped)),
            "mlx5_0 of n02 is cabled to leaf-0-1, which carries rail 1.",
        ),
        (
            Site().scene().add("roce", "node,nic,switch\nn01,mlx5_0,leaf-1-0\n"),
            "mlx5_0 of n01 is listed on leaf-1-0, and was found on leaf-0-0.",
        ),
        (
            Site().scene().add("conf", "SwitchName=leaf-1-0 Nodes=n01\n"),
            "By topology.conf n01 is on leaf-1-0, and no cable was found between them.",
        ),
        (
            LogBuilder().add("conf", "BlockName=a Nodes=n1\nBlockName=b Nodes=n1\n"),
            "topology.conf puts n1 in both a and b.",
        ),
        (
            LogBuilder().add("conf", "SwitchName=a Switches=b\nSwitchName=b Switches=a\n"),
            "The switches under a go round in a circle, through b.",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_contradiction_is_reported(logs, conflict):
    assert any(text.startswith(conflict) for text in seen(logs).conflicts)


def test_a_newer_description_replaces_an_older_one_and_never_the_reverse():
    driver, new = OwnerDriver(), LogBuilder().add("conf", "BlockName=new Nodes=n[1-2]\n")
    old = driver.records(LogBuilder().add("conf", "BlockName=old Nodes=n[1-4]\n"), 0)
    for record in (*old, *driver.records(new, 60), *old):
        driver.step(record)
        assert driver.owner.fleet.fabric.domains
    assert driver.owner.fleet.fabric.domains == {"n1": "new", "n2": "new"}


LAUGHS = '<?xml version="1.0"?><!DOCTYPE system [<!ENTITY a "aaaaaaaaaa"><!ENTITY b "&a;&a;&a;&a;">]><system><cpu>&b;</cpu></system>'


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (LAUGHS, "declares entities"),
        ("<system>" + "<cpu>" * 100, "limits.nesting"),
        ("<system>" + "<cpu/>" * 2000, "limits.xml_elements"),
        ("<?xml version='1.0'?><html/>", "XML of no known format"),
        ("<domain><devices/></domain>", "has no name"),
        ("SwitchName=a Nodes=n[1-999999][1-999999]\n", "limits.topology_names"),
        ("BlockName=a Nodes=n[1-\n", "do not pair up"),
    ],
    ids=lambda value: value[:20],
)
def test_a_description_that_cannot_be_used_says_why(text, problem):
    reading = read(text, limits=Limits(xml_elements=1000))
    assert (reading.format, problem in reading.problem) == (None, True)


def test_xml_that_is_cut_short_is_used_as_far_as_it_goes():
    cut = samples.NCCL[: samples.NCCL.index('<cpu numaid="1">') + 5]
    assert (read(cut).problem, seen(node(cut)).counts["gpus"]) == ("its XML is cut short at line 8", 1)


def test_lspci_that_is_cut_short_or_was_not_run_as_root_shows_no_fault():
    text = formats.lspci()
    assert node(text[: text.index("LnkSta:") + len("LnkSta:\tSpeed 32GT/s, Width x1")]).incidents() == []
    assert "not run as root" in read(samples.LSPCI + "\tCapabilities: <access denied>\n").problem
