"""Hands built from settings, and tasks given to them as the service would."""

import asyncio
import tomllib
from datetime import UTC, datetime, timedelta

from heeler.connectors.dispatcher import configured_connectors
from heeler.connectors.settings import ActSettings
from heeler.events.effects import Dossier, Task
from heeler.settings.limits import Limits

QUICK = '[act]\nlook_every = "0.05s"\nboot_wait = "0.3s"\nstuck_after = "0.2s"\n'
SECRET = "made-up-secret"
REASON = "heeler: GPU fell off the bus"
DOSSIER = Dossier(
    cause={
        "kind": "gpu_off_bus",
        "title": "GPU fell off the bus",
        "origin": "hardware",
        "confidence": 0.99,
        "component": {"type": "gpu", "node": "gpu1", "id": "0000:1b:00.0"},
    },
    summary='Repair "gpu1" in Zürich.',
    location={"rack": "r7", "slot": "SXM3", "serial": "1650000000001"},
    history=("2026-03-01 10:00 UTC, reboot: failed.",),
)


def task(kind, node="gpu1", seconds=60, **fields):
    deadline = datetime.now(UTC) + timedelta(seconds=seconds)
    return Task(
        **{"id": f"{node}/{kind}", "action": "a1", "reason": REASON} | fields,
        kind=kind,
        node=node,
        deadline=deadline,
    )


def built(settings):
    return configured_connectors(
        ActSettings.model_validate(tomllib.loads(QUICK + settings)["act"]), Limits(), "east"
    )


class Bench:
    def __init__(self, settings):
        self.hands, self._runner, self.said = built(settings), asyncio.Runner(), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._runner.run(self.hands.close())
        self._runner.close()

    def __call__(self, kind, node="gpu1", may=lambda: True, **fields):
        """`may` is called just before each change, and so can also play someone who gets in between."""

        async def may_act():
            return bool(may())

        return self._kept(self.hands.perform(task(kind, node, **fields), may_act))

    def check(self):
        return {name: (ok, said) for name, ok, said in self._kept(self.hands.check())}

    def _kept(self, call):
        self.said.append(self._runner.run(call))
        return self.said[-1]
