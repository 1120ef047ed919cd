"""Run the command in a process that is forked with Heeler loaded, since loading is most of a short run."""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_TIMEOUT = 600
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.daemons.loaded"])


def _at_start():
    """What an interpreter reads only as it starts."""
    return {
        key: value for key, value in os.environ.items() if key.startswith(("PYTHON", "LC_", "LANG", "TZ"))
    }


_USUAL = _at_start() | {"TZ": "UTC"}  # conftest.py sets the zone after this is imported


def run(arguments, input=None, fresh=False):
    """`fresh` starts a new interpreter, which has its own hash seed and imports only what the command does."""
    if fresh or _at_start() != _USUAL:
        command = [sys.executable, "-m", "heeler", *arguments]
        return subprocess.run(
            command, input=input, capture_output=True, text=True, timeout=_TIMEOUT, check=False
        )
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(input or "")
        child = _CONTEXT.Process(target=_main, args=(arguments, dict(os.environ), streams))
        child.start()
        try:
            child.join(_TIMEOUT)
            assert child.exitcode is not None, f"{arguments} is still running"
        finally:
            child.kill()
        return subprocess.CompletedProcess(
            arguments, child.exitcode, *(one.read_text() for one in streams[1:])
        )


def _main(arguments, environment, streams):
    from heeler.cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    for number, (name, path, mode) in enumerate(
        zip(("stdin", "stdout", "stderr"), streams, "rww", strict=True)
    ):
        with path.open(mode) as file:
            os.dup2(file.fileno(), number)
        errors = "backslashreplace" if name == "stderr" else "strict"
        setattr(sys, name, open(number, mode, errors=errors, closefd=False))  # noqa: SIM115
    sys.argv = ["heeler", *arguments]
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # as an interpreter does, and a forked process does not
