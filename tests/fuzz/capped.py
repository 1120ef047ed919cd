"""Child processes that die if they use too much memory or CPU time."""

import json
import resource
import subprocess
import sys

from heeler.settings.limits import MIB


def cap(pid=0, mib=512, cpu_seconds=30):
    resource.prlimit(pid, resource.RLIMIT_DATA, (mib * MIB, mib * MIB))
    resource.prlimit(pid, resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))


def heeler(*arguments, **options):
    command = [sys.executable, "-m", "heeler", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False, **options)
    assert result.returncode in (0, 2), (result.returncode, result.stderr[-1000:])
    return result


def triage(folder, contents, *arguments):
    """By each input's name, what was said of it and of its bad records."""
    for name, content in contents.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    report = json.loads(heeler("triage", "--json", ".", *arguments, cwd=folder).stdout)
    said = {one["path"]: {**one, "reasons": ""} for one in report["inputs"]}
    for letter in report["dead_letters"]:
        said[letter["origin"].partition(",")[0]]["reasons"] += letter["reason"]
    return said
