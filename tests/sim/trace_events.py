"""Events in the format of InfiniteHBD's trace."""


def event(node, day, type, desc="GPU DBE(Double Bit ECC) > Threshold"):
    kind = {"Level": "Hardware Failure", "Class": "GPU", "Desc": desc}
    return {"node_id": node, "event_time": day, "event_type": f"fault_{type}", "fault_type": kind}
