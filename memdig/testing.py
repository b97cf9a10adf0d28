"""Memory budgets for tests. Nothing here needs pytest."""

from collections.abc import Mapping

from ._api.report import Report
from ._budgets import check as _gate
from ._budgets import verdicts as _budget
from ._budgets.check import BudgetError

__all__ = ["BudgetError", "assert_footprint"]


def assert_footprint(
    obj: object,
    limit: str | int | None = None,
    *,
    paths: Mapping[str, str | int] | None = None,
    kinds: Mapping[str, str | int] | None = None,
    allow_incomplete: bool = False,
) -> Report:
    """Fail unless an object, or a report, is within its limits. Returns the report.

    A limit is a number of bytes or text such as "10 MB". `limit` is for the total, `paths` has
    limits by path pattern, and `kinds` by where memory lives, such as "heap" or "device".

    Raises `BudgetError`, an `AssertionError`. It does so too if there is no limit, if a pattern
    matches nothing, or if some memory could not be measured, unless `allow_incomplete` is set.
    """
    __tracebackhide__ = True
    limits = _budget.parse_limits(limit, paths, kinds)
    if not limits:
        raise BudgetError("There is no limit to check: pass limit, paths or kinds.")
    report, under = _gate.measure(obj, limits)
    verdicts = [
        *_budget.judge_limits(report, limits, under),
        *_budget.judge_completeness(
            report, allowed=allow_incomplete, option="allow_incomplete=True"
        ),
    ]
    failures = [verdict.text for verdict in verdicts if not verdict.passed]
    failure = "\n".join([*failures, "", _budget.contributors(report)]) if failures else None
    _gate.warn_or_fail(_budget.inexactness(report, "report"), failure)
    return report
