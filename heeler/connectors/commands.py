"""The site's own commands, run with no shell: remedies, diagnosis and the validation ladder."""

import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import PurePath

from heeler.clients import subprocesses
from heeler.connectors import diagnostics, safe_names
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.scheduler import STOPPED
from heeler.connectors.settings import PLACEHOLDER, CommandSettings, Program
from heeler.errors import HeelerError, Unanswered
from heeler.events.effects import Task
from heeler.policies.remedies import AT_MOST_ONCE, DONE_TO_NODE
from heeler.settings.limits import Limits

_SSH_FAILED = 255
_SINGLE = (*DONE_TO_NODE, "power_cap", "uncap", "power_off", "checkpoint")
# nvidia-smi exits with 255 too, when it will not reset a GPU.
_RESET_REFUSED = re.compile(rb"(?i)in use by|being used by|could not be reset|unable to reset")
# With these, `scontrol reboot` would resume the node before it is tested. It is drained and empty already.
_RESUMES = re.compile(r"(?i)asap|next(?:state)?=resume")


class Commands:
    def __init__(
        self, settings: CommandSettings, limits: Limits, serves: Callable[[str | None], bool]
    ) -> None:
        """`serves` says whether they are for the nodes of a vendor."""
        self.serves = serves
        self._most, self._limits = settings.output_bytes, limits
        self._steps: dict[str, list[tuple[str, Program]]] = {
            kind: [(kind, program)] for kind in _SINGLE if (program := getattr(settings, kind))
        }
        if settings.ladder:
            self._steps["validate"] = [(rung.name, rung) for rung in settings.ladder]
        if settings.probes:
            self._steps["probe"] = [(probe.name, probe) for probe in settings.probes]
        self.kinds = frozenset(self._steps)

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        steps = self._steps[task.kind]
        if task.kind == "replace" and task.unsettled:
            return Report("unknown", "a command leaves no trace by which to tell whether it ran")
        if task.kind == "probe":
            return await self._probe(task, may_act)
        if not task.nics and any("nic" in program.placeholders for _, program in steps):
            return Report("unsupported", "the command needs a {nic}, and the fault names none")
        runs = [(name, program, command) for name, program in steps for command in filled(program, task)]
        outputs: list[bytes] = []
        report = Report("done", f"passed {', '.join(dict(steps))}" if task.kind == "validate" else "it ran")
        for name, program, command in runs:
            if not await may_act():
                return STOPPED
            problem, output = await self._run(task, name, program, command)
            outputs += [output] if output and task.kind in ("validate", "diagnose") else []
            if problem:
                report = problem
                break
        return report._replace(outputs=tuple(outputs))

    async def check(self) -> str:
        must_exist(program for steps in self._steps.values() for _, program in steps)
        return f"the programs for {', '.join(self._steps)} are there"

    async def close(self) -> None:
        pass

    async def _probe(self, task: Task, may_act: MayAct) -> Report:
        """Run the probes in turn, until one names a rank. A probe that fails only leaves it to the next."""
        notes: list[str] = []
        for name, program in self._steps["probe"]:
            if not await may_act():
                return STOPPED
            problem, output = await self._run(task, name, program, filled(program, task)[0])
            if output and diagnostics.names_a_culprit(output, self._limits):
                return Report("done", "; ".join((*notes, f"{name}: it found a suspect")), outputs=(output,))
            notes.append(problem.detail if problem else f"{name}: it found no suspect")
        return Report("done", "; ".join(notes))

    async def _run(
        self, task: Task, name: str, program: Program, command: list[str]
    ) -> tuple[Report | None, bytes]:
        try:
            finished = await subprocesses.run(command, program.timeout, self._most)
        except Unanswered as error:  # a reboot that works cuts off the ssh that asked for it
            return Report(
                "unknown" if task.kind in ("reboot", "replace") else "failed", f"{name}: {error}"
            ), b""
        except HeelerError as error:
            return Report("error", f"{name}: {error}"), b""
        refused = task.kind == "reset_gpu" and _RESET_REFUSED.search(finished.output + finished.complaint)
        if finished.status == _SSH_FAILED and not refused:  # before the far end ran the command, or after
            return Report(
                "unknown" if task.kind in AT_MOST_ONCE else "error", f"{name}: {finished.problem}"
            ), b""
        if not finished.status:
            return None, finished.output
        untested = task.kind in ("validate", "diagnose") and diagnostics.could_not_test(
            command, finished, self._limits
        )
        return Report("error" if untested else "failed", f"{name}: {finished.problem}"), finished.output


def filled(program: Program, task: Task) -> list[list[str]]:
    """One command for each sick GPU or NIC, if it names one. For a whole node, `{gpu}` is left out."""
    wanted, values = program.placeholders, {"node": safe_names.node(task)}
    if "job" in wanted:
        values["job"] = safe_names.job(task)
    if "signal" in wanted:
        values["signal"] = safe_names.signal(task)[0]

    def fill(arguments: Iterable[str], **more: str) -> list[str]:
        return [PLACEHOLDER.sub(lambda match: (values | more)[match[1]], argument) for argument in arguments]

    if task.kind == "reboot" and any(PurePath(argument).name == "scontrol" for argument in program.run):
        return [fill(argument for argument in program.run if not _RESUMES.fullmatch(argument))]
    if "nic" in wanted:
        return [fill(program.run, nic=nic) for nic in safe_names.nics(task)]
    if "gpu" in wanted and task.gpus:
        return [fill(program.run, gpu=gpu) for gpu in safe_names.gpus(task)]
    return [fill(argument for argument in program.run if "gpu" not in PLACEHOLDER.findall(argument))]


def must_exist(configured: Iterable[Program]) -> None:
    if missing := sorted({program.run[0] for program in configured if not shutil.which(program.run[0])}):
        raise HeelerError(f"cannot find or run {', '.join(missing)}")
