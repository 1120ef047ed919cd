"""What the demo must come to."""

STORY = sorted([
    ("gpu_off_bus", "now", "reboot", 512),
    ("row_remap_pending", "after_job", "reset_gpu", 384),
    ("page_fault", "never", "notify", 40),
    ("gpu_off_bus", "now", "repair", 1),
    ("power_supply_fault", "never", "notify", 16),
    ("pcie_link_degraded", "never", "restrict", 8),
    ("pcie_link_degraded", "now", "restrict", 16),
    ("amd_uncorrectable", "now", "reset_gpu", 1),
    ("cloud_stop_announced", "never", "notify", 8),
    ("pause_storm", "now", "reset_nic", 8),
    ("pump_failed", "never", "power_cap", 32),
])  # fmt: skip


def story(incidents):
    return sorted(
        (i["cause"]["kind"], i["decision"]["when"], i["decision"]["remedy"], i["blast_radius"]["gpus"])
        for i in incidents
        if i["status"] == "open"
    )
