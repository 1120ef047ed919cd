"""The site's own commands, run with no shell: remedies, diagnosis and the validation ladder."""

import shutil
from collections.abc import Iterable

from heeler.connectors import names
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.scheduler import ONCE_ONLY, STOPPED
from heeler.connectors.settings import PLACEHOLDER, CommandSettings, Program
from heeler.errors import HeelerError, Unanswered
from heeler.events.effects import Task
from heeler.sources.collectors import programs

_SSH_FAILED = 255
_SINGLE = ("reset_gpu", "power_cap", "uncap", "reboot", "checkpoint", "diagnose")


class Commands:
    def __init__(self, settings: CommandSettings) -> None:
        self._most = settings.output_bytes
        self._steps: dict[str, list[tuple[str, Program]]] = {
            kind: [(kind, program)] for kind in _SINGLE if (program := getattr(settings, kind))
        }
        if settings.ladder:
            self._steps["validate"] = [(rung.name, rung) for rung in settings.ladder]
        self.kinds = frozenset(self._steps)

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        steps = self._steps[task.kind]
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

    async def _run(
        self, task: Task, name: str, program: Program, command: list[str]
    ) -> tuple[Report | None, bytes]:
        try:
            finished = await programs.run(command, program.timeout, self._most)
        except Unanswered as error:  # a reboot that works cuts off the ssh that asked for it
            return Report("unknown" if task.kind == "reboot" else "failed", f"{name}: {error}"), b""
        except HeelerError as error:
            return Report("error", f"{name}: {error}"), b""
        if finished.status == _SSH_FAILED:  # before the far end ran the command, or after
            return Report(
                "unknown" if task.kind in ONCE_ONLY else "error", f"{name}: {finished.problem}"
            ), b""
        return Report("failed", f"{name}: {finished.problem}") if finished.status else None, finished.output


def filled(program: Program, task: Task) -> list[list[str]]:
    """One command for each sick GPU if it names one. For a whole node, that argument is left out."""
    wanted, values = program.placeholders, {"node": names.node(task)}
    if "job" in wanted:
        values["job"] = names.job(task)
    if "signal" in wanted:
        values["signal"] = names.signal(task)[0]

    def fill(arguments: Iterable[str], **more: str) -> list[str]:
        return [PLACEHOLDER.sub(lambda match: (values | more)[match[1]], argument) for argument in arguments]

    if "gpu" in wanted and task.gpus:
        return [fill(program.run, gpu=gpu) for gpu in names.gpus(task)]
    return [fill(argument for argument in program.run if "gpu" not in PLACEHOLDER.findall(argument))]


def must_exist(configured: Iterable[Program]) -> None:
    if missing := sorted({program.run[0] for program in configured if not shutil.which(program.run[0])}):
        raise HeelerError(f"cannot find or run {', '.join(missing)}")
