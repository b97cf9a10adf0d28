"""The object behind the `footprint` fixture."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import pytest

from .._api.diffs import diff
from .._api.report import Report
from .._base.errors import InputError, InputTypeError, MemdigError
from .._budgets.check import Budget, check, warn_or_fail
from .._budgets.completeness import IN_PYTHON, parse_allowed
from .._budgets.growth import Allowance, parse_allowance
from .baseline_files import UPDATE, BaselineFile, baseline_text
from .outcome import Outcome


class Footprint:
    """Compares objects with their baselines."""

    def __init__(self, item: pytest.Item, outcomes: list[dict[str, Any]]) -> None:
        self._item = item
        self._outcomes = outcomes

    def check(
        self,
        obj: object,
        name: str,
        *,
        max_growth: str | None = None,
        allow_incomplete: bool | str | Iterable[str] = False,
        native: bool = False,
    ) -> Report:
        """Fail if an object, or a report, grew over its baseline. Returns the report.

        Args:
            obj: An object, or a `Report`.
            name: The baseline's name, which belongs to the test module.
            max_growth: A percentage such as "5%", or a size such as "2 MB".
            allow_incomplete: True, or the path patterns under which memory may be unmeasured.
            native: Also measure the handles that have a formula, as in `memdig.dig`.

        Example:
            def test_model_size(footprint):
                footprint.check(build_model(), "model", max_growth="2%")
        """
        __tracebackhide__ = True
        name = self._full_name(name)
        update = self._item.config.getoption("memdig_update")
        allowance, allowed = self._allowance(max_growth), parse_allowed(allow_incomplete)
        file = BaselineFile(self._item, name)
        baseline = file.read(to_update=update)
        budget = Budget(
            baseline=None if update else baseline,
            allowance=allowance,
            allow_incomplete=allowed,
            native=native,
        )
        to_renew = f"run `{UPDATE}` and commit {file.shown}"
        judged = check(obj, budget, IN_PYTHON, name=f"footprint {name!r}", to_renew=to_renew)
        report, failure = judged.report, judged.failure_text

        if failure is not None:
            status = judged.failures[0].status
        elif update and (failure := file.clash(report, baseline)):
            status = "name taken"
        elif update:
            status = file.write(report, baseline)
        elif baseline is None:
            status, failure = "no baseline", f"There is no baseline. To make one, {to_renew}."
        else:
            stale = _is_stale(baseline, report, allowance)
            status = "ok, but much smaller: update it" if stale else "ok"

        outcome = Outcome(
            test=self._item.nodeid,
            name=name,
            file=file.shown,
            status=status,
            passed=failure is None,
            written=update and failure is None,
            before=None if baseline is None else baseline_text(baseline),
            after=baseline_text(report),
        )
        self._outcomes.append(asdict(outcome))
        warn_or_fail(judged.doubts, failure and f"Footprint {name!r}: {failure}")
        return report

    def _full_name(self, name: object) -> str:
        """Each case of a parametrized test has a baseline of its own."""
        if not isinstance(name, str):
            raise InputTypeError(
                f"a footprint's name must be text, not {type(name).__name__}: "
                'call footprint.check(obj, "name")'
            )
        if not name.strip():
            raise InputError("a footprint's name cannot be empty")
        case = getattr(self._item, "callspec", None)
        return name if case is None else f"{name}[{case.id}]"

    def _allowance(self, given: str | None) -> Allowance:
        if given is not None:
            return parse_allowance(given)
        try:
            return parse_allowance(self._item.config.getini("memdig_max_growth") or None)
        except (MemdigError, TypeError) as cause:  # pytest itself refuses a number in TOML
            raise InputError(f"memdig_max_growth in the pytest configuration: {cause}") from None


def _is_stale(baseline: Report, report: Report, allowance: Allowance) -> bool:
    """A baseline far above the truth lets that much growth through."""
    change = diff(baseline, report)
    return -change.delta_bytes > max(allowance.bytes_for(change), baseline.total_bytes // 4)
