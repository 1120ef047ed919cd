"""What else goes wrong in the fleet worlds. Rates are in 1,000 node-days. Every figure is an assumption.

For scale, Llama 3 met 0.32 failures of a switch or a cable, 0.06 of a NIC, 0.03 of a drive and 0.49 software
bugs in 1,000 node-days, and had 0.42 planned stops (its Table 5 and section 3.3.4).
"""

from heeler.sim.fault_types import FaultType
from heeler.sim.worlds import HOUR, MINUTE

# These strike one node, as the faults of the node worlds do.
ON_NODES = (
    FaultType("kernel_panic", "dead", 0.3, "panic", (0, 0, 0.85, 0.15)),
    FaultType("cpu_stuck", "dead", 0.2, "lockup", (0, 0, 0.9, 0.1)),
    FaultType("dead_drive", "dead", 0.1, "drive_lost", (0, 0, 0.3, 0.7)),
    FaultType("nic_firmware", "dead", 0.2, "nic_failed", (0, 0, 0.7, 0.3)),
    FaultType("host_memory", "crash", 0.2, "memory_failed", (0.3, 0, 0, 0.7), warning="memory_errors"),
    FaultType("gpu_wont_start", "dead", 0.2, "init_failed", (0, 0.3, 0.4, 0.3)),
    FaultType("stuck_node", "crash", 1.0, None, (0.3, 0.2, 0.25, 0.25)),
)
# `fleet_faults.py` says what each of these does.
WIDER = (
    FaultType("leaf_down", "dead", 0.15, "port_down", lasts=HOUR, outside=True),
    FaultType("hot_rack", "slow", 0.3, "throttled", slowdown=(0.1, 0.3), lasts=4 * HOUR, outside=True),
    FaultType("storage_outage", "drag", 0.2, "no_files", lasts=15 * MINUTE),
    FaultType("pause_storm", "slow", 0.3, "pausing", (0, 0.5, 0.3, 0.2), slowdown=(0.2, 0.5)),
    FaultType("pause", "drag", 5, lasts=4 * MINUTE),  # an evaluation or a compilation, and no fault
    FaultType("exception", "bug", 1.5),
    FaultType("bad_driver", "dead", 30, "xid119", (0, 0.7, 0.3, 0)),  # on the nodes that have it
    FaultType("cloud_maintenance", "dead", 2, "silence", lasts=30 * MINUTE, outside=True),
)
PAUSED = FaultType("pause_storm", "slow", 0, "paused", outside=True)  # a victim of one
ADDED = {fault_type.name: fault_type for fault_type in (*ON_NODES, *WIDER)}
