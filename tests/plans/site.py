"""`heeler run` and `heeler collect`, each in its own process, as a site that lets Heeler act runs them."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.collect.rig import append, running
from tests.service.process import Service, fresh_xid
from tests.support.needs import until

BRISK = """
[execution]
soak = "1s"
retry_after = "1s"
[act]
look_every = "0.2s"
[[collect.logs]]
path = "kern.log"
every = "0.2s"
"""


def witnesses(bmc_log):
    """Evidence and a ladder that each keep what the BMC had been asked by the time that they ran."""
    ladder = json.dumps(["sh", "-c", f"cat {bmc_log} >>validated-{{node}}"])
    return (
        f'[[act.commands.evidence]]\nname = "bmc"\nrun = ["cat", "{bmc_log}"]\n'
        f'[[act.commands.ladder]]\nname = "burn"\nrun = {ladder}\n'
    )


class Site:
    def __init__(self, service):
        self.service = service

    def has_heard_of(self, job):
        """Wait until the owner has the job."""
        until(lambda: f'"id": "{job}"' in json.dumps(self.audited("in")))

    def has_done(self, kind, node):
        until(lambda: (kind, node) in self.effects("done"))

    def logs_xid(self, node, code):
        append("kern.log", fresh_xid(node, code))

    def incident(self, **wanted):
        """Wait for the one incident to be so."""
        found = until(lambda: [one for one in self.service.incidents() if wanted.items() <= one.items()])
        assert len(self.service.incidents()) == 1
        return found[0]

    def effects(self, state):
        """The kind and node of each that has come to that state, in order."""
        return [(one["kind"], one["node"]) for one in self.outcomes("effect") if one["state"] == state]

    def outcomes(self, type):
        return [one for one in self.service.topic("outcomes") if one["type"] == type]

    def audited(self, direction):
        return [one["record"] for one in self.service.topic("audit") if one["direction"] == direction]


@contextmanager
def acting(settings, mode="auto"):
    """It adds to the heeler.toml that is there."""
    append("heeler.toml", BRISK + settings)
    Path("kern.log").touch()
    with Service("--mode", mode) as service:
        collect = [sys.executable, "-m", "heeler", "collect", "--url", service.url]
        with running(*collect, log="collect.log"):
            try:
                yield Site(service)
            finally:
                print(Path("collect.log").read_text(), *service.incidents(), sep="\n")
