"""How `pytest -n auto` shares out the tests.

The workers share one broker, on which each test has a prefix of its own. A file's tests stay on one worker,
and so do their daemons.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tools import kafka

_BROKER = pytest.StashKey[kafka.Broker]()
_LONG = ("slurm", "kubernetes", "browser", "install", "kafka")  # markers, in the order in which to begin them


def has_kafka():
    return kafka.JARS.exists() and shutil.which("java") is not None


def shared_port(config):
    """That of the workers' broker; None where the tests run in one process."""
    return getattr(config, "workerinput", {}).get("broker")


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """With `-n auto`, more than there are cores, since many tests spend their time waiting."""
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ or config.option.numprocesses != "auto":
        return None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores + 3, 12)


def pytest_configure_node(node):
    """The controller keeps the broker, as it outlasts every worker."""
    config = node.config
    if not has_kafka() or "not kafka" in config.option.markexpr:
        return
    if _BROKER not in config.stash:
        home = tempfile.TemporaryDirectory(prefix="kafka-")
        config.add_cleanup(home.cleanup)
        config.stash[_BROKER] = broker = kafka.Broker(Path(home.name), *kafka.free_ports(1))
        broker.start()
        config.add_cleanup(broker.kill)
    node.workerinput["broker"] = config.stash[_BROKER].port


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=_turn)
        for item in items:
            if group := _group(item):
                item.add_marker(pytest.mark.xdist_group(group))


def _turn(item):
    """The long ones go first, so that no worker is left to finish one alone."""
    return next((turn for turn, marker in enumerate(_LONG) if item.get_closest_marker(marker)), len(_LONG))


def _group(item):
    """One worker runs a whole group, and so starts its daemons once and never has to share them."""
    needs = set(item.fixturenames)
    if "kubernetes_daemons" in needs:
        return "kubernetes"
    if needs & {"runtime", "prefix", "terminal"} and "slurm_daemons" not in needs:
        return None  # it has a service of its own
    release = item.callspec.params.get("slurm_daemons", "") if hasattr(item, "callspec") else ""
    return item.nodeid.partition("::")[0] + release
