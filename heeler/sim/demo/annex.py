"""The rest of the demo's fleet: two liquid-cooled racks of AMD nodes on RoCE, and two rented nodes."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta

from heeler.sim.demo import formats
from heeler.sim.demo.formats import GPU_BUSES, RawInput

AMD = [f"mi{number:02}" for number in range(1, 9)]
RENTED = ["aws01", "aws02"]
NODES = [*AMD, *RENTED]

_MINUTE = timedelta(minutes=1)
_STORM_FROM = 26  # minutes
_PAUSED = 50_000_000  # microseconds in each minute


def emissions(start: datetime) -> Iterator[RawInput]:
    yield RawInput(start, _inventory())
    yield RawInput(start, _listing())
    yield RawInput(start, formats.slurm_job(start, "4780", AMD[4:], 6, 30, "checkpoint_every=30m", "speech"))
    for node in AMD:
        leaf = {"id": [{"value": "02:00:00:00:00:01"}], "name": [{"value": "roce-leaf1"}]}
        yield RawInput(
            start, json.dumps({"lldp": [{"interface": [{"name": "ens1", "chassis": [leaf]}]}]}), node
        )
    yield RawInput(start + 12 * _MINUTE, _hive_reset(start + 12 * _MINUTE, AMD[1]))
    yield RawInput(start + 15 * _MINUTE, _retirement(start + timedelta(days=3)), RENTED[0])
    yield RawInput(start + 22 * _MINUTE, _pump_failed(start + 22 * _MINUTE), "cdu2")
    for minute in range(_STORM_FROM, 30):
        for node in AMD[:4]:
            counter = f"{'tx' if node == AMD[3] else 'rx'}_prio3_pause_duration"
            text = f"ethtool -S ens1\nNIC statistics:\n     {counter}: {(minute - _STORM_FROM) * _PAUSED}\n"
            yield RawInput(start + minute * _MINUTE, text, node)


def _listing() -> str:
    states = dict.fromkeys(NODES, "IDLE") | dict.fromkeys(AMD[4:], "ALLOCATED")
    return "".join(
        formats.slurm_node(node, state, model(node), model(node)) for node, state in states.items()
    )


def model(node: str) -> str:
    return "mi300x" if node in AMD else "h200" if node in RENTED else "h100"


def _inventory() -> str:
    own = (f"{node},M{1 + number // 4},cdu{1 + number // 4},\n" for number, node in enumerate(AMD))
    rented = (f"{node},,,i-{number:017x}\n" for number, node in enumerate(RENTED, 1))
    return "".join(("node,rack,cooling_loop,instance\n", *own, *rented))


def _hive_reset(time: datetime, node: str) -> str:
    error = "{1}socket: 5, die: 0, 1 new uncorrectable hardware errors detected in umc block"
    lines = [(GPU_BUSES[5], error), *((bus, "GPU reset begin!") for bus in GPU_BUSES)]
    return "".join(
        formats.kernel(time, node, f"amdgpu 0000:{bus}:00.0: amdgpu: {text}") for bus, text in lines
    )


def _retirement(due: datetime) -> str:
    event = {"Code": "instance-retirement", "State": "active", "NotBefore": f"{due:%d %b %Y %H:%M:%S} GMT"}
    return json.dumps([event | {"Description": "The instance is running on degraded hardware"}])


def _pump_failed(time: datetime) -> str:
    event = {"MessageId": "Environmental.1.1.PumpFailed", "Message": "Pump 'Pump1' has a fault."}
    return json.dumps(
        {"Events": [event | {"EventTimestamp": time.isoformat(), "MessageSeverity": "Critical"}]}
    )
