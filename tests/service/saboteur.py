"""Runs a connector's command, and kills the service that asked for it just before and just after, once each."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

EFFECTS = {
    "state=drain": "drain",
    "requeue": "requeue",
    "starttime=now+2": "hasten",
    "evidence": "evidence",
    "reboot": "reboot",
    "validate": "validate",
    "AvailableFeatures=heeler_probation": "probation",
    "state=resume": "resume",
}


def strike(point):
    if not (struck := Path(f"struck-{point}")).exists():
        struck.touch()
        supervisor = Path(f"/proc/{os.getppid()}/stat").read_text()
        parent = int(supervisor.rpartition(")")[2].split()[1])
        if b"\0heeler\0run\0" in Path(f"/proc/{parent}/cmdline").read_bytes():  # it may be dead already
            os.kill(parent, signal.SIGKILL)
        sys.exit(1)


def main(command):
    effect = next((EFFECTS[word] for word in command if word in EFFECTS), None)
    if effect is None:
        os.execvp(command[0], command)
    strike(f"before-{effect}")
    status = subprocess.call(command)
    with Path("effects").open("a") as effects:
        effects.write(f"{effect}\n")
    deadline = time.monotonic() + 180
    while effect == "reboot" and not Path("booted").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    strike(f"after-{effect}")
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1:])
