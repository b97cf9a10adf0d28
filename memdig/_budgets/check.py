"""The one check behind `assert_footprint`, the `footprint` fixture and `memdig check`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from .._api.diffs import diff
from .._api.report import Report
from .._base.errors import InexactWarning, MemdigError
from .._model.paths import PathPattern
from .._render.text.terminal import for_terminal
from . import explanations
from .completeness import Allowed, Flags, judge_completeness
from .growth import DEFAULT_ALLOWANCE, Allowance
from .subjects import measure
from .verdicts import NO_LIMITS, Limits, Verdict, inexactness, judge_growth, judge_limits


class BudgetError(MemdigError, AssertionError):
    """Something is larger than allowed, or cannot be shown not to be."""

    __module__ = "memdig.testing"


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What to hold a subject to, and how to measure it."""

    limits: Limits = NO_LIMITS
    baseline: Report | None = None
    allowance: Allowance = DEFAULT_ALLOWANCE
    allow_incomplete: Allowed = False
    native: bool = False
    exclude: tuple[PathPattern, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """`details` explain the verdicts that failed. `doubts` are worth a warning either way."""

    report: Report
    verdicts: list[Verdict]
    details: list[str]
    doubts: list[str]

    @property
    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.passed]

    @property
    def failure_text(self) -> str | None:
        texts = "\n".join(verdict.text for verdict in self.failures)
        return "\n\n".join([texts, *self.details]) if texts else None


def check(
    subject: object, budget: Budget, flags: Flags, *, name: str = "report", to_renew: str = ""
) -> Judgement:
    """Judge an object or a report. `to_renew` tells the user how to write the baseline again."""
    report, under = measure(subject, budget.limits, native=budget.native, exclude=budget.exclude)
    verdicts = judge_limits(report, budget.limits, under)
    verdicts += judge_completeness(report, budget.allow_incomplete, flags)
    details = [] if all(v.passed for v in verdicts) else [explanations.contributors(report)]
    doubts = inexactness(report, name)
    if budget.baseline is not None:
        change = diff(budget.baseline, report)
        growth = judge_growth(change, budget.allowance)
        verdicts += growth
        if not all(verdict.passed for verdict in growth):
            details.append(explanations.largest_changes(change))
            details.append(explanations.renewal(change, to_renew))
        doubts += inexactness(budget.baseline, f"baseline of the {name}")
    return Judgement(report=report, verdicts=verdicts, details=details, doubts=doubts)


def warn_or_fail(doubts: Sequence[str], failure: str | None) -> None:
    """Call this from the function that the user called, so that warnings name the user's line."""
    __tracebackhide__ = True
    try:
        for doubt in doubts:
            warnings.warn(doubt, InexactWarning, stacklevel=3)
    finally:  # the failure matters more, where warnings are errors
        if failure is not None:
            raise BudgetError(for_terminal(failure)) from None
