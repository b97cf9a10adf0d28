"""What every format says about a report or a diff besides its rows: totals and advice."""

from collections.abc import Iterator, Mapping, Sequence

from ..._model.diff_records import Comparison
from ..._model.records import Finding, Measurement, doubts, worst_doubts_first
from ..._model.units import format_size
from .labels import counted, printable, show_path, signed_size
from .process import process_change_lines, process_lines

_NARROW_BITS = (16, 8)
_WORTH_ANALYSING = 1 << 20
_SAMPLED = 200
_OF_BASELINES = ("baseline", "summary")
_NUMBERS = ("float", "bfloat", "int", "uint")
_SHOWN_DOUBTS = _SHOWN_ADVICE = 3
_NOTABLE_ADVICE = 0.05


def summary_lines(report: Measurement, *, si: bool) -> list[str]:
    """The totals, what they are for, where they live, and whether they can be trusted."""
    total = format_size(report.total_bytes, si=si)
    if not report.complete:
        total = f"at least {total} (incomplete)"
    elif _total_is_estimate(report):
        total = f"about {total}"
    if report.arrays:
        held = format_size(report.array_bytes, si=si)
        arrays = f"{held} in {counted(len(report.arrays), 'array')}"
        logical = format_size(report.logical_bytes, si=si)
        if logical != held:
            arrays += f" ({logical} {'loaded' if is_on_disk(report) else 'as copies'})"
        other = format_size(report.total_bytes - report.array_bytes, si=si)
        lines = [f"Total {total}: {arrays}, {other} other"]
    else:
        lines = [f"Total {total}, no arrays"]
    if report.process:
        lines += map(printable, process_lines(report.process, si=si))
    lines += _role_lines(report, si=si)
    if set(report.by_kind) - {"heap"}:
        kinds = (f"{kind} {format_size(size, si=si)}" for kind, size in report.by_kind.items())
        lines.append(printable(f"Where: {', '.join(kinds)}"))
    return lines


def _total_is_estimate(report: Measurement) -> bool:
    """A doubt about a part of a file does not count, since the file's size is known."""
    return any(not (is_on_disk(report) and doubt.path) for doubt in doubts(report.findings))


def has_peak(report: Measurement) -> bool:
    """Such a report starts with the peak, and has its findings next."""
    return bool(report.process and report.process.peak)


def has_parts(report: Measurement) -> bool:
    """False for a run that ended before its first snapshot."""
    return not (report.process and report.process.run and report.process.run.held is None)


def is_on_disk(report: Measurement) -> bool:
    return set(report.by_kind) == {"disk"}


def _role_lines(report: Measurement, *, si: bool) -> list[str]:
    if not report.by_role:
        return []
    sizes = dict(report.by_role)
    # The first line's "other" is what lies outside arrays, and one word must be one figure.
    if sizes.get("other", 0) != report.total_bytes - report.array_bytes:
        sizes["no role"] = sizes.pop("other", 0)
    roles = (f"{role} {format_size(size, si=si)}" for role, size in sizes.items() if size)
    return [f"By role: {', '.join(roles)}", *_narrower_lines(report, si)]


def _narrower_lines(report: Measurement, si: bool) -> list[str]:
    """The size in fewer bits. This is not a finding, since fewer bits change a model's results."""
    count, now = report.parameter_count or 0, report.by_role.get("parameters", 0)
    sizes = [
        f"{format_size(size, si=si)} in {bits} bits"
        for bits in _NARROW_BITS
        if (size := count * bits // 8) > 0 and (size <= now * 3 // 4 or not now)
    ]
    return [f"The {count:,} parameters would take {' or '.join(sizes)}."] if sizes else []


def next_step_lines(report: Measurement) -> list[str]:
    """Suggest `analyze`, if there is no other advice and the largest arrays have no statistics."""
    if report.array_bytes < _WORTH_ANALYSING or any(f.saving_bytes for f in report.findings):
        return []
    if any(finding.code in _OF_BASELINES for finding in report.findings):  # they keep no statistics
        return []
    readable = [
        array
        for array in report.arrays[:_SAMPLED]
        if array.kind != "device" and (array.dtype or "").startswith(_NUMBERS)
    ]
    if not readable or any(array.stats for array in readable):
        return []
    option = "--analyze" if report.process and report.process.run else "analyze=True"
    return [f"To look for savings in the arrays' values, pass {option}."]


def shown_findings(findings: Sequence[Finding], top: int | None) -> list[Finding]:
    """The `top` first findings. Advice never crowds out a warning about the total."""
    shown = list(findings[:top])
    for warnings in (doubts(findings), [f for f in findings if f.code == "meta-device"]):
        if not any(finding in shown for finding in warnings):
            shown += warnings[:1]
    return shown


def saving_clause(finding: Finding, *, si: bool) -> str:
    return f", saves {format_size(finding.saving_bytes, si=si)}" if finding.saving_bytes else ""


def growth(before: int, after: int, *, si: bool) -> str:
    """ "+1.5 KiB, +12.5%"."""
    text = signed_size(after - before, si=si)
    return f"{text}, {(after - before) / before:+.1%}" if before and after != before else text


def total_lines(diff: Comparison, *, si: bool) -> list[str]:
    """The two totals, what the bytes are for, where they live, and whether they can be trusted."""
    was, now = diff.before, diff.after
    before, after = (
        ("at least " if not side.complete else "about " if _total_is_estimate(side) else "")
        + format_size(side.total_bytes, si=si)
        for side in (was, now)
    )
    change = growth(was.total_bytes, now.total_bytes, si=si) if diff.changes else "no change"
    lines = [f"Total {before} → {after} ({change})"]
    if was.process and now.process:
        lines += map(printable, process_change_lines(was.process, now.process, si=si))
    if was.by_role or now.by_role:
        roles = (side.by_role or {"other": side.total_bytes} for side in (was, now))
        lines += _split_line("By role", *roles, si=si)
    if {*was.by_kind, *now.by_kind} - {"heap"}:
        lines += _split_line("Where", was.by_kind, now.by_kind, si=si)
    if not diff.complete:
        lines.append("This diff is incomplete: memory that could not be measured may have changed.")
    elif not diff.exact:
        lines.append("This diff is not exact: some sizes are estimates.")
    return lines


def _split_line(
    heading: str, was: Mapping[str, int], now: Mapping[str, int], *, si: bool
) -> list[str]:
    deltas = {name: now.get(name, 0) - was.get(name, 0) for name in {**now, **was}}
    changed = [f"{name} {signed_size(delta, si=si)}" for name, delta in deltas.items() if delta]
    return [printable(f"{heading}: {', '.join(changed)}")] if changed else []


def doubts_by_side(diff: Comparison) -> Iterator[tuple[str, Finding]]:
    """The first few reasons why each side is not exact."""
    before, after = (worst_doubts_first(side.findings) for side in (diff.before, diff.after))
    for finding in dict.fromkeys([*before[:_SHOWN_DOUBTS], *after[:_SHOWN_DOUBTS]]):
        yield (
            "after" if finding not in before else "both" if finding in after else "before",
            finding,
        )


def change_summary(diff: Comparison, *, si: bool) -> str:
    """The totals, and why they are not exact."""
    reasons = (
        f"  {side}: {doubt.code} at {show_path(doubt.path, 60)}: {printable(doubt.message)}"
        for side, doubt in doubts_by_side(diff)
    )
    return "\n".join([*total_lines(diff, si=si), *reasons])


def new_advice(diff: Comparison) -> list[Finding]:
    """The first few ways to save memory that came with the growth."""
    known = {(f.code, f.path): f.saving_bytes or 0 for f in diff.before.findings}
    least = diff.delta_bytes * _NOTABLE_ADVICE
    return [
        finding
        for finding in diff.after.findings
        if (finding.saving_bytes or 0) - known.get((finding.code, finding.path), 0) > least > 0
    ][:_SHOWN_ADVICE]
