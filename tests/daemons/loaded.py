"""What the fork server has loaded before it forks: every command, with its models built."""

import gc
import importlib
import pkgutil

import pytest  # noqa: F401 - each child imports the script that ran the tests

from heeler import cli
from heeler.events.record import Model
from heeler.policies.policy import load_policy


def _build(model):
    for one in model.__subclasses__():
        one.model_rebuild(raise_errors=False)
        _build(one)


for module in pkgutil.walk_packages(cli.__path__, f"{cli.__name__}."):
    importlib.import_module(module.name)
_build(Model)
load_policy()
gc.freeze()
