"""OpenStack's Redfish emulator on loopback. A change of power lands 1 to 11 seconds after it is asked for."""

import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.collect.rig import running
from tests.support.needs import need, until
from tools.kafka import free_ports

PASSWORD = "rig-password"
SYSTEMS = {f"gpu{number}": f"00000000-0000-0000-0000-00000000000{number}" for number in (1, 2, 3)}


class Sushy:
    def __init__(self, home, port, cert):
        self.log = home / "sushy.log"
        self.access = f'url = "https://127.0.0.1:{port}"\nca_file = "{cert}"\nusername = "admin"\n'
        self.settings = f'[act.redfish]\n{self.access}password.file = "{home}/password"\nnodes = "gpu[1-3]"\nsystem = "{{node}}"\n'

    def resets(self, copy=None):
        """The nodes for which it has been asked one, in order, by its log or a copy of it."""
        lines = (copy or self.log).read_text().splitlines()
        asked = [line for line in lines if "/ComputerSystem.Reset HTTP" in line]
        return [node for line in asked for node, uuid in SYSTEMS.items() if uuid in line]

    @contextmanager
    def wired_to(self, boot):
        """Its machines are not real, so `boot` is called with each node that is reset."""
        stop = threading.Event()

        def follow(seen):
            while not stop.wait(0.1):
                for node in self.resets()[seen:]:
                    seen += 1
                    boot(node)

        thread = threading.Thread(target=follow, args=[len(self.resets())])
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def started(home, tls, nodes=tuple(SYSTEMS)):
    emulator = shutil.which("sushy-emulator")
    need(emulator, "needs sushy-emulator on the PATH: pip install sushy-tools, in an environment of its own")
    hashing = f"import bcrypt; print('admin:' + bcrypt.hashpw(b'{PASSWORD}', bcrypt.gensalt(4)).decode())"
    (home / "users").write_bytes(
        subprocess.check_output([Path(emulator).resolve().with_name("python"), "-c", hashing])
    )
    (home / "password").write_text(PASSWORD)
    systems = [
        {"uuid": SYSTEMS[node], "name": node, "power_state": "On", "external_notifier": False, "nics": []}
        for node in nodes
    ]
    (home / "sushy.conf").write_text(
        f"SUSHY_EMULATOR_STATE_DIR = '{home}/state'\nSUSHY_EMULATOR_AUTH_FILE = '{home}/users'\nSUSHY_EMULATOR_FAKE_SYSTEMS = {systems}\n"
    )
    (port,) = free_ports(1)
    command = [emulator, "--fake", "--config", home / "sushy.conf", "-i", "127.0.0.1", "-p", str(port)]
    with running(*command, "--ssl-certificate", tls[0], "--ssl-key", tls[1], log=home / "sushy.log"):
        until(lambda: listens(port))
        yield Sushy(home, port, tls[0])
