"""Names come from logs and schedulers. One reaches a command or a URL only if it can mean nothing else."""

import re

from heeler.errors import BadInput
from heeler.events.effects import Task

_NODE = re.compile(r"(?!(?i:all)\Z)[A-Za-z0-9][A-Za-z0-9._-]*")  # to Slurm, ALL is every node
_JOB = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]*(?:/[A-Za-z0-9][A-Za-z0-9._-]*)?")
_GPU = re.compile(r"(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-7])?|GPU([0-9]{1,4})", re.IGNORECASE)
_NIC = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:]*")
# As in sbatch's --signal, B: means the batch shell. KILL and STOP cannot be caught, so they save nothing.
_SIGNAL = re.compile(r"(B:)?(?:SIG)?(USR1|USR2|TERM|INT|HUP|QUIT|ALRM|URG|XCPU)", re.IGNORECASE | re.ASCII)
_MARK = re.compile(r"restricted|probation")


def node(task: Task) -> str:
    return matched(_NODE, task.node, "the name of one node")[0]


def replaced(task: Task) -> str:
    return matched(_NODE, task.replaces, "the name of a node to take the spare's place")[0]


def job(task: Task) -> str:
    return matched(_JOB, task.job, "the id of one job")[0]


def gpus(task: Task) -> list[str]:
    """The task's GPUs as nvidia-smi takes them: by PCI address, or by index."""
    matches = (matched(_GPU, gpu, "a GPU's PCI address or index") for gpu in task.gpus)
    return [match[1] or match[0] for match in matches]


def nics(task: Task) -> list[str]:
    return [matched(_NIC, nic, "a NIC's device name or PCI address")[0] for nic in task.nics]


def signal(task: Task) -> tuple[str, bool]:
    """Its name, and whether it is meant for the batch shell."""
    match = matched(_SIGNAL, task.signal, "a signal that asks for a checkpoint, such as USR1")
    return match[2].upper(), bool(match[1])


def mark(task: Task) -> str:
    return matched(_MARK, task.mark, "a mark that Heeler sets")[0]


def matched(pattern: re.Pattern[str], text: str | None, meaning: str) -> re.Match[str]:
    if not (match := pattern.fullmatch(text or "")):
        raise BadInput(f"{text or ''!r:.60} is not {meaning}, so nothing was sent")
    return match
