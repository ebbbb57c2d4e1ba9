"""Settings for the whole test suite."""

import os

import pytest
from support.gpu_plugin import pytest_ignore_collect

__all__ = ["pytest_ignore_collect"]

# Some tests import onnxruntime directly, and its wheels upload telemetry by default.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def pytest_configure(config: pytest.Config) -> None:
    """With `-n`, limit each worker's math libraries to one thread and select the work-stealing scheduler."""
    if not config.getoption("numprocesses", default=None):
        return
    for variable in _THREAD_COUNT_VARIABLES:
        os.environ.setdefault(variable, "1")  # The workers start later, and inherit the environment.
    # Work stealing gives each worker a contiguous range of tests, so a module's fixtures are usually built only once.
    # It is not in `addopts`, because `pytest -m gpu` must run without pytest-xdist.
    has_explicit_scheduler = any(str(argument).startswith("--dist") for argument in config.invocation_params.args)
    if not has_explicit_scheduler:
        config.option.dist = "worksteal"


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Move the `run_first` tests to the front of `items`, so that no worker idles at the end while one of them runs."""
    items.sort(key=lambda item: item.get_closest_marker("run_first") is None)
