"""A node's Ethernet fabric: its neighbours by LLDP, and its ports' pause and error counters."""

from heeler.clients import subprocesses
from heeler.errors import HeelerError
from heeler.sources.collectors.settings import EthernetSettings
from heeler.sources.collectors.target import TargetOutput


class Ethernet:
    def __init__(self, settings: EthernetSettings, node: str) -> None:
        self.name, self.every, self._settings, self._node = "ethernet", settings.every, settings, node

    async def poll(self, output: TargetOutput) -> None:
        """One program that fails does not hide what the others show."""
        settings, problems, readings = self._settings, list[HeelerError](), []
        commands = [((*settings.lldp_command, "-f", "json0"), "")] if settings.lldp_command else []
        commands += [
            ((*settings.ethtool_command, "-S", name), f"ethtool -S {name}\n") for name in self._interfaces()
        ]
        for command, heading in commands:
            try:
                printed = (await subprocesses.run(command, settings.every)).checked()
                readings.append(await output.read_answer(command[0], heading.encode() + printed, self._node))
            except HeelerError as error:
                problems.append(error)
        await output.keep_telemetry(readings)
        if problems:
            raise problems[0]

    async def close(self) -> None:
        pass

    def _interfaces(self) -> list[str]:
        found = self._settings.sysfs.glob("class/infiniband/*/device/net/*")
        return list(self._settings.interfaces) or sorted({path.name for path in found})
