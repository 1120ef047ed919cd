"""The benchmarks are run by hand, so nothing else would show that one no longer loads."""

import importlib

import pytest

from benchmarks.__main__ import BENCHMARKS


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_loads(name):
    assert callable(importlib.import_module(f"benchmarks.{name}").measure)
