"""The pytest plugin. Every pytest run loads this file, so it imports the rest only when used.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations  # an old pytest lacks these types, and must still start

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .fixture import Footprint

# Outcomes ride on test reports as plain data, which is how pytest-xdist gets them from its workers.
_REPORT_ATTRIBUTE = "memdig_outcomes"
_READINGS_ATTRIBUTE = "memdig_readings"
_LEDGER = "memdig._budgets.ledger"
_UNREPORTED = "_memdig_unreported"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("memdig", "memory footprints")
    group.addoption(
        "--memdig-update",
        action="store_true",
        help="write the baselines of footprint.check() instead of comparing with them",
    )
    group.addoption(
        "--memdig-report",
        metavar="FILE",
        help="write the footprints and their changes: HTML if FILE ends in .html, else Markdown",
    )
    parser.addini(
        "memdig_max_growth",
        "growth that footprint.check() allows: a percentage such as 5%, or a size such as 2 MB",
    )


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Summary(config), "memdig-summary")


@pytest.fixture
def footprint(request: pytest.FixtureRequest) -> Footprint:
    """`footprint.check(obj, "name")` fails if `obj` grew over its baseline, kept beside the tests.

    Run pytest with --memdig-update to write the baselines.
    """
    from .fixture import Footprint

    return Footprint(request.node, vars(request.node).setdefault(_UNREPORTED, []))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    result = yield
    if outcomes := vars(item).get(_UNREPORTED):
        setattr(result.get_result(), _REPORT_ATTRIBUTE, outcomes.copy())
        outcomes.clear()
    if (ledger := sys.modules.get(_LEDGER)) and (readings := ledger.take(item.nodeid)):
        setattr(result.get_result(), _READINGS_ATTRIBUTE, readings)


class _Summary:
    """Gathers the outcomes of the whole run."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._outcomes: list[dict[str, Any]] = []
        self._readings: list[dict[str, Any]] = []
        self._lines: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._outcomes += getattr(report, _REPORT_ATTRIBUTE, ())
        self._readings += getattr(report, _READINGS_ATTRIBUTE, ())

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        destination = self._config.getoption("memdig_report")
        if not self._outcomes and not self._readings and destination is None:
            return
        from .summary import finish

        start = self._config.invocation_params.dir
        path = None if destination is None else start / destination
        self._lines, errors = finish(self._outcomes, self._readings, path)
        self._lines += errors
        if errors and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("memdig footprints")
            for line in self._lines:
                terminalreporter.line(line, red=line.startswith("ERROR"))
