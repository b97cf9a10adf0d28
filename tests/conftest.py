import gc
import importlib
import os
import signal
import sys
import sysconfig

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# CI sets this, so that a library or program that failed to install cannot pass as a skip.
NO_SKIPS = bool(os.environ.get("MEMDIG_NO_SKIPS"))

# A shell starts a background job with Ctrl-C ignored, which the tests' programs would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    is_lacking = {
        "linux": sys.platform != "linux",
        "needs_gil": sysconfig.get_config_var("Py_GIL_DISABLED"),
    }
    for marker in filter(is_lacking.get, is_lacking):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(marker)])
        items[:] = [item for item in items if not item.get_closest_marker(marker)]


def pytest_collection_finish():
    # Many tests collect garbage, and going through all the imported libraries takes a second.
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), allowed=item.get_closest_marker("gpu") is not None)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip((yield), allowed=False)


def _refuse_skip(report, allowed):
    if NO_SKIPS and report.skipped and not allowed:
        report.outcome = "failed"
        report.longrepr = f"skipped, which MEMDIG_NO_SKIPS forbids: {report.longrepr}"
    return report


@pytest.fixture
def use_kernels(monkeypatch):
    """Switch to "reference" or "_speedups", whichever this process started with."""

    def switch(name):
        module = importlib.import_module(f"memdig._live.kernels.{name}")
        monkeypatch.setattr("memdig._live.kernels.active", module)

    return switch
