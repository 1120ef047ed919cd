"""What an AMD node prints. Times are seconds from T0."""

from heeler.sim.demo.formats import kernel
from tests.support.log_builder import address, at

WELL = {
    "gpu_gfx_activity": 99,
    "gpu_clock": 2100,
    "gpu_junction_temperature": 70,
    "gpu_power_usage": 700,
    "gpu_health": 1,
    "pcie_speed": 32,
}


def amdgpu(node, gpu, text, when=0):
    return kernel(at(when), node, f"amdgpu {address(gpu)}: amdgpu: {text}")


def hive_reset(node, sick, when=0):
    """One GPU's error, and what the reset of all eight prints."""
    error = "{1}socket: 0, die: 1, 2 new uncorrectable hardware errors detected in umc block"
    lines = [amdgpu(node, 0, "{1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!", when)]
    for gpu in range(8):
        lines.append(
            amdgpu(node, gpu, "{1}[Hardware Error]: Accelerator Check Architecture events logged", when)
        )
        lines.append(
            amdgpu(
                node,
                gpu,
                error if gpu == sick else "0 uncorrectable hardware errors detected in gfx block",
                when + 1,
            )
        )
        lines.append(amdgpu(node, gpu, "GPU reset begin!", when + 2))
        lines.append(amdgpu(node, gpu, "qcm fence wait loop timeout expired", when + 3))
    return "".join(lines)


def page(node, when=0, prefix="", sick=3, **odd):
    """`odd` are the sick GPU's metrics."""
    lines = []
    for gpu in range(8):
        labels = f'hostname="{node}",gpu_id="{gpu}",serial_number="{node}-{gpu}",gpu_partition_id="0"'
        for name, value in (dict.fromkeys(odd, 0) | WELL | (odd if gpu == sick else {})).items():
            lines.append(f"{prefix}{name}{{{labels}}} {value} {at(when).timestamp() * 1000:.0f}\n")
    return "".join(lines)
