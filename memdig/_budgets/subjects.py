"""Measuring what a budget is about: a live object, or a report."""

import os
from itertools import islice, product
from pathlib import PurePath

from .._api.report import Report, is_report
from .._base.errors import InputTypeError
from .._model.diff_records import Comparison
from .._model.paths import PathPattern
from .path_bounds import Bounds, bounds_under
from .verdicts import Limits

_MOST_SPELLINGS = 16


def measure(
    subject: object, limits: Limits, *, native: bool, exclude: tuple[PathPattern, ...]
) -> tuple[Report, dict[str, Bounds]]:
    """A report of an object or the report given, and the bytes under each limited path."""
    patterns = list(map(PathPattern, limits.paths))
    if is_report(subject):
        return subject, {pattern.text: _in_a_report(subject, pattern) for pattern in patterns}
    _refuse_stand_in(subject)
    # Checking a saved report needs none of the walk.
    from .._api.objects import graph_of
    from .._live.report.measure import measure as measure_graph
    from .._live.report.patterns import bytes_under, excluding
    from .._live.walk.scope import Scope

    graph = excluding(graph_of(subject, Scope(native=native)), exclude)
    under = {text: Bounds.exactly(size) for text, size in bytes_under(graph, patterns).items()}
    return Report._of(measure_graph(graph, analyze=False)), under


def _in_a_report(report: Report, pattern: PathPattern) -> Bounds:
    """Version 0.1.0's trees wrote `[*]` for `<value *>`, and budgets on reports may say so."""
    bounds = bounds_under(report, pattern)
    if bounds.matched or "[*]" not in pattern.text:
        return bounds
    first, *rest = pattern.text.split("[*]")
    for folds in islice(product(("[*]", "<value *>"), repeat=len(rest)), 1, _MOST_SPELLINGS):
        text = first + "".join(fold + piece for fold, piece in zip(folds, rest, strict=True))
        if (found := bounds_under(report, PathPattern(text))).matched:
            return found
    return bounds


def _refuse_stand_in(subject: object) -> None:
    """These are small, so they would pass any budget meant for what they stand for."""
    if subject is None:
        raise InputTypeError("the object to check is None; does a function fail to return it?")
    if issubclass(type(subject), Comparison):
        raise InputTypeError("a budget takes an object or a report, not a diff; use diff.after")
    names_a_source = type(subject) is str and (
        subject.startswith(("shm:", "ngpu:", "pid:")) or os.path.exists(subject)
    )
    if names_a_source or issubclass(type(subject), PurePath):
        raise InputTypeError(
            f"this would check the size of the name {str(subject)!r}, not of what it names; "
            "pass memdig.scan(name) or memdig.load(name)"
        )
