"""Judging a report against limits or a baseline, and saying why it fails."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._base.errors import InputError, InputTypeError
from .._model.diff_records import Comparison
from .._model.nodes import all_nodes
from .._model.records import KINDS, Finding, Measurement, worst_doubts_first
from .._model.units import format_size, parse_size
from .._render.text import changes
from .._render.text.terminal import printable, show_path
from .growth import Allowance
from .path_bounds import Bounds

_COMPARED_PATHS = 2000
# Memory can move into these at no change in the total, as when a mapped file is read in.
_RESIDENT_KINDS = ("heap", "shared", "device")

Size = str | int


@dataclass(frozen=True, kw_only=True)
class Limits:
    total: int | None
    paths: Mapping[str, int]
    kinds: Mapping[str, int]

    def __bool__(self) -> bool:
        return self.total is not None or bool(self.paths) or bool(self.kinds)


NO_LIMITS = Limits(total=None, paths={}, kinds={})


@dataclass(frozen=True)
class Verdict:
    """The outcome of one check, a sentence about it, and a word or two for a failure."""

    passed: bool
    text: str
    status: str = "too large"


def parse_limits(
    total: Size | None, paths: Mapping[str, Size] | None, kinds: Mapping[str, Size] | None
) -> Limits:
    limits = Limits(
        total=None if total is None else parse_size(total),
        paths=_sizes_by_name("paths", paths, "{'.layers[*]': '10 MB'}"),
        kinds=_sizes_by_name("kinds", kinds, "{'heap': '10 MB'}"),
    )
    for kind in limits.kinds:
        if kind not in KINDS:
            raise InputError(f"unknown kind {kind!r}; the kinds are {', '.join(KINDS)}")
    return limits


def _sizes_by_name(argument: str, given: Mapping[str, Size] | None, like: str) -> dict[str, int]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputTypeError(f"{argument} must be a dict of limits by name, such as {like}")
    return {name: parse_size(size) for name, size in given.items()}


def judge_limits(report: Measurement, limits: Limits, under: Mapping[str, Bounds]) -> list[Verdict]:
    """`under` has the bytes under each of the path patterns."""
    verdicts = []
    if limits.total is not None:
        verdicts.append(judge_size("The total", report.total_bytes, limits.total))
    for pattern, limit in limits.paths.items():
        verdicts.append(_judge_path(report, pattern, under[pattern], limit))
    for kind, limit in limits.kinds.items():
        verdicts.append(
            judge_size(f"{kind.capitalize()} memory", report.by_kind.get(kind, 0), limit)
        )
    return verdicts


def judge_size(subject: str, size: int, limit: int, qualifier: str = "") -> Verdict:
    start = f"{subject} is {qualifier}{format_size(size)}"
    if size <= limit:
        return Verdict(True, f"{start}, within the limit of {format_size(limit)}.")
    return Verdict(
        False,
        f"{start}: {format_size(size - limit)} over the limit of {format_size(limit)} "
        f"({size:,} > {limit:,} bytes).",
    )


def _judge_path(report: Measurement, pattern: str, bounds: Bounds, limit: int) -> Verdict:
    shown = show_path(pattern)
    instead = "Check the live object, or use a wider pattern."
    if bounds.matched is False:
        return Verdict(False, f"The pattern {shown} matches nothing.{_hint(report, pattern)}")
    if bounds.matched is None:
        return Verdict(
            False,
            f"The pattern {shown} matches nothing that this report lists, "
            f"though the report folds or omits some parts.{_hint(report, pattern)} {instead}",
        )
    if bounds.least == bounds.most:
        return judge_size(shown, bounds.most, limit)
    if bounds.most <= limit:
        return judge_size(shown, bounds.most, limit, "at most ")
    if bounds.least > limit:
        return judge_size(shown, bounds.least, limit, "at least ")
    return Verdict(
        False,
        f"{shown} is between {format_size(bounds.least)} and {format_size(bounds.most)}, so it may "
        f"be over the limit of {format_size(limit)}: the report folds or omits parts. {instead}",
    )


def _hint(report: Measurement, pattern: str) -> str:
    paths = [array.path for array in report.arrays[:_COMPARED_PATHS]]
    paths += [node.path for node in all_nodes(report.root)][:_COMPARED_PATHS]
    close = difflib.get_close_matches(pattern, set(paths), n=1)
    return f" Did you mean {show_path(close[0])} ?" if close else ""


def first_doubt(findings: Sequence[Finding]) -> str:
    """The most serious reason why a size is not exact."""
    reasons = worst_doubts_first(findings)
    more = f" (and {len(reasons) - 1:,} more)" if len(reasons) > 1 else ""
    reason = printable(reasons[0].message).rstrip(".")
    return f"At {show_path(reasons[0].path, 80)}{more}: {reason}."


def inexactness(report: Measurement, name: str) -> list[str]:
    """A sentence to warn with, if the report called `name` is not exact."""
    if report.exact:
        return []
    fault = "not exact" if report.complete else "incomplete"
    return [f"The {name} is {fault}. {first_doubt(report.findings)}"]


def judge_growth(diff: Comparison, allowance: Allowance) -> list[Verdict]:
    allowed = allowance.bytes_for(diff)
    limit = f"{format_size(allowed)} allowed"
    if allowance.text != format_size(allowed):
        limit += f" ({allowance.text})"
    before, after = diff.before.total_bytes, diff.after.total_bytes
    start = (
        f"The total went from {format_size(before)} to {format_size(after)} "
        f"({changes.growth(before, after, si=False)})"
    )
    if after - before > allowed:
        return [
            Verdict(False, f"{start}: {format_size(after - before - allowed)} over the {limit}.")
        ]
    verdicts = [Verdict(True, f"{start}, within the {limit}.")]
    grown = {k: diff.after.by_kind.get(k, 0) - diff.before.by_kind.get(k, 0) for k in KINDS}
    source = min(grown, key=grown.__getitem__)
    for kind in _RESIDENT_KINDS:
        if grown[kind] > allowed:
            text = (
                f"{kind.capitalize()} memory grew by {format_size(grown[kind])}, over the {limit}, "
                f"while {source} memory shrank by {format_size(-grown[source])}."
            )
            verdicts.append(Verdict(False, text, status=f"moved from {source} to {kind}"))
    return verdicts
