"""One made-up machine with two GPUs, as each tool would describe it."""

import json

UUIDS = [f"GPU-{digit * 8}-0000-0000-0000-00000000000{digit}" for digit in "12"]

LSPCI = """\
1b:00.0 3D controller: NVIDIA Corporation GH100 (rev a1)
1c:00.0 Infiniband controller: Mellanox Technologies MT2910 Family [ConnectX-7]
1c:00.1 Infiniband controller: Mellanox Technologies MT2910 Family [ConnectX-7]
03:00.0 VGA compatible controller: ASPEED Technology, Inc. ASPEED Graphics Family (rev 52)
9d:00.0 VGA compatible controller: NVIDIA Corporation AD102 (rev a1)
a0:00.0 Ethernet controller: Mellanox Technologies MT43244 BlueField-3 integrated ConnectX-7 network controller
"""

NCCL = """
<!-- a comment -->
<system version="1">
  <cpu numaid="0"><pci busid="ffff:ff:01.0" class="0x060400">
    <pci busid="0000:1B:00.0" class="0x030200"><gpu dev="0"><nvlink target="0000:05:00.0" tclass="0x068000"/></gpu></pci>
    <pci busid="0000:1c:00.0" class="0x020700"><nic><net name="mlx5_0"/></nic></pci>
  </pci></cpu>
  <cpu numaid="1"><pci busid="0000:9d:00.0" class="0x030200"/></cpu>
</system>
"""

HWLOC = f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0"><object type="Machine"><info name="HostName" value="n7"/>
  <object type="Package"><object type="NUMANode" os_index="1"/><object type="Bridge" bridge_type="0-1">
    <object type="Bridge" pci_busid="0000:90:01.0" pci_type="0604 [8086:352a] [0000:0000] 04">
      <object type="PCIDev" pci_busid="0000:9d:00.0" pci_type="0302 [10de:2330] [10de:16c1] a1">
        <object type="OSDev" name="nvml1"><info name="NVIDIAUUID" value="{UUIDS[1]}"/><info name="NVIDIASerial" value="165002"/></object>
  </object></object></object></object>
</object></topology>
"""

MATRIX = """\
\t\x1b[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m
GPU0\t X \tNV18\tPIX\t0-55\t0\t\tN/A
GPU1\tNV18\t X \tSYS\t56-111\t1\t\tN/A
NIC0\tPIX\tSYS\t X \t\t\t\t

NIC Legend:

  NIC0: mlx5_0
"""

CLUSTER = "7b968a6d-c8aa-45e1-9e07-e1e51be99c31"
QUERY = "==============NVSMI LOG==============\n\nDriver Version : 580.95.05\nAttached GPUs : 2\n" + "".join(
    f"GPU 00000000:{bus}:00.0\n    Serial Number : 16500{index + 1}\n    GPU UUID : {UUIDS[index]}\n"
    "    VBIOS Version : 96.00.cf.00.01\n    GPU Power Readings\n        Current Power Limit : 700.00 W\n"
    "    Module Power Readings\n        Current Power Limit : N/A\n"
    f"    Fabric\n        CliqueId : 3\n        ClusterUUID : {CLUSTER}\n"
    for index, bus in enumerate(["1B", "9D"])
)
QUERY_XML = (
    '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
    "<nvidia_smi_log><driver_version>580.95.05</driver_version><attached_gpus>2</attached_gpus>"
    + "".join(
        f'<gpu id="00000000:{bus}:00.0"><serial>16500{index + 1}</serial><uuid>{UUIDS[index]}</uuid>'
        "<vbios_version>96.00.CF.00.01</vbios_version><gpu_power_readings><current_power_limit>700.00 W</current_power_limit>"
        f"</gpu_power_readings><fabric><cliqueId>3</cliqueId><clusterUuid>{CLUSTER}</clusterUuid></fabric></gpu>"
        for index, bus in enumerate(["1B", "9D"])
    )
    + "</nvidia_smi_log>"
)

LIBVIRT = """<domain type='kvm'><name>vm</name><devices>
  <hostdev mode='subsystem' type='pci'><source><address domain='0x0000' bus='0x9d' slot='0x00' function='0x0'/></source>
    <address type='pci' domain='0x0000' bus='0x00' slot='0x09' function='0x0'/></hostdev>
</devices></domain>"""

TREE = "# the fabric\nSwitchName=s1 Nodes=n[1-2]\nswitchname=s2 \\\n  Nodes=n[3-4] LinkSpeed=1\nSwitchName=top Switches=s[1-2]\n"


def kubernetes(**labels):
    """Each argument is a node's name, and its labels."""
    status = {"capacity": {"nvidia.com/gpu": "4"}, "nodeInfo": {"kernelVersion": "6.8.0-1"}}
    items = [
        {"kind": "Node", "metadata": {"name": name, "labels": own}, "status": status}
        for name, own in labels.items()
    ]
    return json.dumps({"kind": "List", "items": items})
