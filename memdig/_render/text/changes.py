"""A diff as a table, and the wording that its other formats share."""

from collections.abc import Iterator, Mapping, Sequence

from ..._model.diff_records import Comparison
from ..._model.records import Finding, worst_doubts_first
from ..._model.units import format_size
from ..views.change_rows import ChangeRow
from ..views.process import process_change_lines
from .table import finding_lines, total_is_estimate
from .terminal import for_terminal, grid, printable, shorten, show_path, signed_size

HEADERS = ("path", "before", "after", "change", "note")
ALIGN = "lrrrl"

_SHOWN_DOUBTS = _SHOWN_ADVICE = 3
_NOTABLE_ADVICE = 0.05
_NOTE_WIDTH = 60


def growth(before: int, after: int, *, si: bool) -> str:
    """ "+1.5 KiB, +12.5%"."""
    text = signed_size(after - before, si=si)
    return f"{text}, {(after - before) / before:+.1%}" if before and after != before else text


def size_cells(row: ChangeRow, *, si: bool) -> list[str]:
    """The cells under "before", "after" and "change"."""
    sides = (row.before_bytes, row.after_bytes)
    sizes = ["-" if size is None else format_size(size, si=si) for size in sides]
    return [*sizes, signed_size(row.delta_bytes, si=si)]


def rest_line(rows: Sequence[ChangeRow], *, si: bool) -> str:
    return f"… {len(rows):,} more, {signed_size(sum(row.delta_bytes for row in rows), si=si)}"


def total_lines(diff: Comparison, *, si: bool) -> list[str]:
    """The two totals, what the bytes are for, where they live, and whether they can be trusted."""
    was, now = diff.before, diff.after
    before, after = (
        ("at least " if not side.complete else "about " if total_is_estimate(side) else "")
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


def new_advice(diff: Comparison) -> list[Finding]:
    """The first few ways to save memory that came with the growth."""
    known = {(f.code, f.path): f.saving_bytes or 0 for f in diff.before.findings}
    least = diff.delta_bytes * _NOTABLE_ADVICE
    return [
        finding
        for finding in diff.after.findings
        if (finding.saving_bytes or 0) - known.get((finding.code, finding.path), 0) > least > 0
    ][:_SHOWN_ADVICE]


def advice_lines(diff: Comparison, *, si: bool) -> list[str]:
    return finding_lines(new_advice(diff), top=None, si=si)


def with_advice(text: str, diff: Comparison, *, si: bool) -> str:
    return "\n".join([text, "", *advice_lines(diff, si=si)]).rstrip("\n")


def footer(diff: Comparison, *, si: bool) -> str:
    reasons = (
        f"  {side}: {doubt.code} at {show_path(doubt.path, 60)}: {printable(doubt.message)}"
        for side, doubt in doubts_by_side(diff)
    )
    return "\n".join([*total_lines(diff, si=si), *reasons])


def change_grid(
    rows: Sequence[ChangeRow], *, top: int | None, si: bool, path_width: int | None
) -> str:
    """The `top` first rows side by side, and a sum of the others."""
    shown = rows[:top]
    cells = [[row.label(path_width), *size_cells(row, si=si), printable(row.note)] for row in shown]
    if path_width is not None:
        cells = [[*row[:-1], shorten(row[-1], _NOTE_WIDTH)] for row in cells]
    text = grid(HEADERS, cells, ALIGN)
    return f"{text}\n{rest_line(rows[len(shown) :], si=si)}" if len(rows) > len(shown) else text


def table(
    diff: Comparison,
    rows: Sequence[ChangeRow],
    *,
    top: int | None,
    si: bool,
    path_width: int | None,
) -> str:
    """The rows, and then the totals."""
    parts = [change_grid(rows, top=top, si=si, path_width=path_width)] if rows else []
    return for_terminal("\n\n".join([*parts, footer(diff, si=si)]))
