"""A site's own connector. It writes down what it is asked to do, or goes wrong in the `way` that it is told."""

import os
from pathlib import Path

from heeler.connectors.connector import HeelerError, Report


class StandIn:
    def __init__(self, options):
        self.kinds, self.way = frozenset(options["kinds"]), options.get("way")

    async def perform(self, task, may_act):
        if self.way == "refuse":
            raise HeelerError("the queue is full")
        if not await may_act():
            return Report("blocked")
        if self.way == "crash":
            raise KeyError(os.environ["SECRET"])
        if self.way == "exit":
            raise SystemExit(1)
        with Path("effects").open("a") as effects:
            print(task.kind, task.node, file=effects)
        return Report(self.way or "done", f"it did {task.kind}\non {task.node}")

    async def check(self):
        if self.way:
            raise KeyError(os.environ["SECRET"])
        return "it is there"

    async def close(self):
        pass
