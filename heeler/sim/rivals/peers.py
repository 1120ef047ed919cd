"""Models of two peers' documented policies. They are not the programs, and have not been run against them.

Both have every optional stage switched on. Where one leaves a node cordoned, a technician is called at once.
"""

from collections import defaultdict

from heeler.sim.controls import Controls, Remedy, When
from heeler.sim.hardware import Process
from heeler.sim.observations import News, Observed
from heeler.sim.rivals.baselines import CrashOnly
from heeler.sim.worlds import DAY, HOUR, MINUTE

# Either peer could call for a repair at the first burst. Since most are false alarms, it waits for the third.
_BURSTS = {"pcie_errors": DAY, "port_flaps": HOUR}


class _Peer(CrashOnly):
    def __init__(self, controls: Controls, when: When) -> None:
        super().__init__(controls)
        self._when = when
        self._times: dict[object, list[float]] = defaultdict(list)
        self._showing: dict[tuple[str, str], Observed] = {}

    def hear(self, news: News) -> None:
        if isinstance(news, Observed):
            self._showing[news.node, news.name] = news
            if news.on and self.controls.cordon_reason(news.node) is None:
                self.judge(news)

    def judge(self, sign: Observed) -> None:
        raise NotImplementedError

    def count(self, key: object, within: float) -> int:
        """How often something has happened lately, this time included."""
        self._times[key] = [time for time in self._times[key] if time > self.env.now - within] + [
            self.env.now
        ]
        return len(self._times[key])

    def act(self, sign: Observed, remedy: Remedy, persists: float = 0) -> None:
        self.env.process(self._act(sign, remedy, persists))

    def _act(self, sign: Observed, remedy: Remedy, persists: float) -> Process:
        yield self.env.timeout(persists)
        if self._showing[sign.node, sign.name].on:
            # Neither tests under load, but a technician would before handing a node back.
            yield from self.pull(sign.node, self._when, [remedy], validate=remedy == "repair")


class NVSentinelModel(_Peer):
    """A fatal event cordons and drains; a reset or a restart is a reboot; CONTACT_SUPPORT is a repair.

    It has the analyzer's rules for repeats, which cordon only if an operator adds a rule. Its breaker, at
    half the fleet in five minutes, is never reached.
    """

    _REBOOT = frozenset(("xid48", "xid62", "xid79", "xid95", "xid119"))
    _SUPPORT = frozenset(("xid74", "narrow_link", "port_down"))

    def judge(self, sign: Observed) -> None:
        within = _BURSTS.get(sign.name)
        if sign.name in self._REBOOT:
            self.act(sign, "repair" if self.count(sign.node, 7 * DAY) >= 5 else "reboot")
        elif sign.name in self._SUPPORT or (within and self.count((sign.node, sign.name), within) >= 3):
            self.act(sign, "repair")
        elif sign.xid == 31 and self.count((sign.node, sign.gpu, 31), DAY) >= 2:
            self.act(sign, "diagnose")
        elif sign.xid not in (None, 31, 45) and self.count((sign.node, sign.gpu, sign.xid), DAY) >= 5:
            self.act(sign, "repair")
        elif sign.xid == 63:  # DCGM's PENDING_ROW_REMAP
            self.act(sign, "reboot")


class GpudModel(_Peer):
    """gpud only rates a node. Here something drains each unhealthy one, and does as gpud suggests."""

    _REBOOT = frozenset((48, 62, 63, 74, 79, 94, 95, 119))

    def judge(self, sign: Observed) -> None:
        if sign.xid in self._REBOOT:
            again = self.count((sign.node, sign.xid), 14 * DAY) > 2 and sign.xid != 94
            self.act(sign, "repair" if again else "reboot")
        elif sign.name == "throttled":
            self.act(sign, "repair", persists=6 * MINUTE)
        elif sign.name == "port_down":
            self.act(sign, "repair", persists=4 * MINUTE)
        elif sign.name == "port_flaps" and self.count((sign.node, sign.name), DAY) >= 3:
            self.act(sign, "repair")
