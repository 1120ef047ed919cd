import pytest

from heeler.policies.policy import load_policy

CATALOGUE = load_policy().catalogue

# By the immediate action that NVIDIA gives, or that docs/diagnosis.md says Heeler takes instead.
XIDS = {
    "none": [37, 38, 44, 45, 66, 67, 93, 106, 107, 121, 137, 141, 152, 153, 160],
    "watch": [32, 92, 94, 144, 145, 146, 147, 148, 150, 157, 161],
    "notify": [8, 11, 13, 25, 31, 39, 43, 60, 61, 68, 69, 78, 80, 81, 96, 122, 123, 126, 139, 142, 159],
    "reset_gpu": [46, 48, 62, 63, 74, 95, 109, 110, 119, 120, 136, 140, 143, 149, 154, 155, 156, 158, 169, 171, 172],
    "reboot": [79, 151, 167],
    "repair": [54, 64],
}  # fmt: skip
FATAL_SXIDS = [
    10003, 12020, 22003, 22011, *range(23001, 23018), 11001, 11009, 11013, *range(11018, 11021), 12001, 12002, 12022,
    *range(12024, 12028), *range(12030, 12033), 14017, 15001, 15006, 15009, 15010, 15012, 15013, 19047, 19048, 19054,
    19056, 19058, 19060, 19061, 19063, 19064, 19066, 19067, 19069, 19070, 20034, *range(24004, 24008),
]  # fmt: skip
OTHER_SXIDS = [
    11004, 11012, *range(11021, 11024), 12021, 12023, 12028, 15008, 15011, 19049, 19055, 19057, 19059, 19062, 19065,
    19068, 19071, 19084, 20001, 20009, 20012, 22013, *range(24001, 24004), 10001, 10002, 10004, 10005, 22012,
]  # fmt: skip


def fault(kind, code, text=""):
    return CATALOGUE[CATALOGUE.classify(kind, code, text)]


@pytest.mark.parametrize("remedy", XIDS)
def test_each_xid_has_its_remedy(remedy):
    assert {code: (fault("xid", code).remedy, code in fault("xid", code).xid) for code in XIDS[remedy]} == dict.fromkeys(XIDS[remedy], (remedy, True))  # fmt: skip


def test_each_sxid_is_listed_as_fatal_or_not():
    assert {(fault("sxid", code).effect, code in fault("sxid", code).sxid) for code in FATAL_SXIDS} == {
        ("dead", True)
    }
    assert {(fault("sxid", code).effect, code in fault("sxid", code).sxid) for code in OTHER_SXIDS} == {
        ("risk", True)
    }


@pytest.mark.parametrize(
    ("kind", "code", "text", "name"),
    [
        ("xid", 154, "changed from 0x0 (None) to 0x1 (GPU Reset Required)", "reset_required"),
        (
            "xid",
            154,
            "changed from 0x1 (GPU Reset Required) to 0x2 (Node Reboot Required)",
            "reboot_required",
        ),
        ("xid", 154, "changed from 0x2 (Node Reboot Required) to 0x0 (None)", "recovery_withdrawn"),
        ("xid", 154, "changed from 0x0 (None) to 0x2f (Something New)", "recovery_requested"),
        ("xid", 145, "RLW_RXPIPE Fatal XC0", "nvlink5_fatal"),
        ("xid", 145, "RLW_RXPIPE Nonfatal XC0", "nvlink5_error"),
        ("xid", 149, "NETIR Nonfatal", "nvlink5_link_warning"),
        ("xid", 999, "Fatal", "unknown"),
        ("sxid", 99999, "Non-fatal, Link 1", "unknown"),
        ("sxid", 99999, "Fatal, Link 1", "nvswitch_reported_fatal"),
        ("nccl", None, "NET/IB : Got completion from peer n2<1> with error 12", "network_error"),
        ("nccl", None, "Call to ibv_open_device failed", "nccl_warning"),
        ("bmc", None, "Critical Interrupt #0x04: Bus Fatal Error", "pcie_fatal"),
        ("bmc", None, "Critical Interrupt #0x04: Bus Correctable error", "bmc_alert"),
        ("bmc", None, "Memory #0x01: Uncorrectable ECC", "host_memory_error"),
        ("bmc", None, "Processor #0x70: IERR", "cpu_error"),
        ("bmc", None, "Fan 3 RPM is less than the lower critical threshold.", "fan_fault"),
        ("bmc", None, "Temperature Inlet Temp: Upper Critical going high", "hot_inlet"),
        ("bmc", None, "Temperature #0x2e: Upper Critical going high", "overheating"),
    ],
)
def test_the_text_decides_where_the_code_does_not(kind, code, text, name):
    assert CATALOGUE.classify(kind, code, text) == name


def test_a_sites_own_row_wins_and_a_packaged_row_can_be_changed():
    mine = {"title": "Ours", "xid": [79], "origin": "hardware", "effect": "dead", "remedy": "repair"}
    catalogue = load_policy({"faults": {"mine": mine, "gsp_failure": {"remedy": "reboot"}}}).catalogue
    assert catalogue.classify("xid", 79, "") == "mine"
    assert (catalogue["gsp_failure"].remedy, catalogue["gsp_failure"].xid) == ("reboot", (119, 120))


def test_a_policy_survives_the_configuration_record():
    policy = load_policy({"correlation": {"settle": "0.25s"}, "faults": {"page_fault": {"match": "(?i)mmu"}}})
    assert load_policy(policy.model_dump(mode="json", exclude_none=True)).model_dump() == policy.model_dump()
