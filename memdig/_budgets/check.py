"""What budgets in tests and on the command line have in common: measure, then raise or warn."""

import os
import warnings
from collections.abc import Sequence
from pathlib import PurePath

from .._api.report import Report, is_report
from .._base.errors import InexactWarning, InputTypeError, MemdigError
from .._model.diff_records import Comparison
from .._model.paths import PathPattern
from .path_bounds import Bounds, bounds_under
from .verdicts import Limits


class BudgetError(MemdigError, AssertionError):
    """Something is larger than allowed, or cannot be shown not to be."""

    __module__ = "memdig.testing"


def measure(subject: object, limits: Limits | None = None) -> tuple[Report, dict[str, Bounds]]:
    """A report of an object or the report given, and the bytes under each limited path."""
    patterns = list(limits.paths) if limits else []
    if is_report(subject):
        return subject, {text: bounds_under(subject, PathPattern(text)) for text in patterns}
    _refuse_stand_in(subject)
    from .._api.objects import dig_under

    report, sizes = dig_under(subject, patterns)
    return report, {text: Bounds.exactly(size) for text, size in sizes.items()}


def _refuse_stand_in(subject: object) -> None:
    """These are small, so they would pass any budget meant for what they stand for."""
    if subject is None:
        raise InputTypeError("the object to check is None; does a function fail to return it?")
    if issubclass(type(subject), Comparison):
        raise InputTypeError("a budget takes an object or a report, not a diff; use diff.after")
    names_a_source = type(subject) is str and (
        subject.startswith(("shm:", "ngpu:")) or os.path.isfile(subject)
    )
    if names_a_source or issubclass(type(subject), PurePath):
        raise InputTypeError(
            f"this would check the size of the name {str(subject)!r}, not of what it names; "
            "pass memdig.scan(name) or memdig.load(name)"
        )


def warn_or_fail(doubts: Sequence[str], failure: str | None) -> None:
    """Call this from the function that the user called, so that warnings name the user's line."""
    __tracebackhide__ = True
    try:
        for doubt in doubts:
            warnings.warn(doubt, InexactWarning, stacklevel=3)
    finally:  # the failure matters more, where warnings are errors
        if failure is not None:
            raise BudgetError(failure) from None
