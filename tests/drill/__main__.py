"""`make drill`: real PyTorch jobs with injected faults, on real Slurm. It prints a line of JSON for each.

torchrun listens on every interface, so the drill starts itself again in a network namespace of its own.
"""

import argparse
import fcntl
import json
import os
import socket
import struct
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tests.daemons import slurm as real_slurm
from tests.drill import broken_link, failures, restart

_SET_FLAGS, _SET_ADDRESS, _UP = 0x8914, 0x8916, 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="runs of each fault")
    parser.add_argument("--first-seed", type=int, default=1000, help="the rules were tuned on those below 45")
    parser.add_argument("--faults", nargs="*", choices=failures.FAULTS, default=failures.FAULTS)
    parser.add_argument("--no-restart", action="store_true", help="leave out the hang under a running Heeler")
    parser.add_argument("--no-link", action="store_true", help="leave out the broken link")
    parser.add_argument("--keep", type=Path, help="a folder for the jobs' files")
    options = parser.parse_args()
    isolate()
    with tempfile.TemporaryDirectory() as scratch, real_slurm.started() as slurm:
        folder = (options.keep or Path(scratch)).absolute()
        os.chdir(scratch)
        os.environ |= {"TZ": "UTC", "XDG_STATE_HOME": scratch}
        results = []
        for seed, fault in enumerate(list(options.faults) * options.rounds, options.first_seed):
            results.append(failures.run(slurm, folder / f"{seed}-{fault}", fault, seed))
            print(json.dumps(results[-1]), flush=True)
        if not options.no_restart:
            with redirect_stdout(sys.stderr):
                restarted = restart.run(slurm, folder / "restart")
            print(json.dumps(restarted), flush=True)
    if not options.no_link:
        with tempfile.TemporaryDirectory() as scratch, real_slurm.started(nodes=broken_link.NODES) as slurm:
            os.chdir(scratch)
            os.environ["XDG_STATE_HOME"] = scratch
            with redirect_stdout(sys.stderr):
                found = broken_link.run(slurm, (options.keep or Path(scratch)).absolute() / "link")
            print(json.dumps(found), flush=True)
    keys = ("right", "right_verdict", "blames_healthy", "drains")
    print(json.dumps({"runs": len(results)} | {key: sum(one[key] for one in results) for key in keys}))


def isolate():
    if not os.environ.get("DRILL_IS_ISOLATED"):
        os.environ["DRILL_IS_ISOLATED"] = "1"
        os.execvp(
            "unshare", ["unshare", "--net", "--mount", sys.executable, "-m", "tests.drill", *sys.argv[1:]]
        )
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        # Slurm resolves no name on a machine whose only address is 127.0.0.1.
        second = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2"))
        fcntl.ioctl(any_socket, _SET_ADDRESS, second)


main()
