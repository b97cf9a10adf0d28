"""A diff as a table or a tree, and the wording that its other formats share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .._model.diff_records import Change, Comparison
from .._model.records import Finding, worst_doubts_first
from .._model.steps import split_steps
from .._model.units import format_size
from .grid import grid
from .terminal import counted, printable, shorten, show_path, show_shape

HEADERS = ("path", "before", "after", "change", "note")
ALIGN = "lrrrl"

_SHOWN_DOUBTS = 3


def signed_size(delta: int, *, si: bool) -> str:
    return ("+" if delta > 0 else "") + format_size(delta, si=si)


def growth(before: int, after: int, *, si: bool) -> str:
    """ "+1.5 KiB, +12.5%"."""
    text = signed_size(after - before, si=si)
    return f"{text}, {(after - before) / before:+.1%}" if before and after != before else text


def change_note(row: Change) -> str:
    """What happened to a part besides its size."""
    if not row.is_array:  # not "added": the other report may have left it out for being small
        return "outside arrays"
    if row.before_bytes is None:
        status, facts = "added", [show_shape(row.after_shape), row.after_dtype]
    elif row.after_bytes is None:
        status, facts = "removed", [show_shape(row.before_shape), row.before_dtype]
    else:
        pairs = [
            (show_shape(row.before_shape), show_shape(row.after_shape)),
            (row.before_dtype, row.after_dtype),
            (row.before_kind, row.after_kind),
        ]
        changed = [f"{was or 'none'} → {now or 'none'}" for was, now in pairs if was != now]
        status, facts = ", ".join(changed), []
    return ", ".join(filter(None, [status, " ".join(filter(None, facts))]))


def size_cells(row: Change, *, si: bool) -> list[str]:
    """The cells under "before", "after" and "change"."""
    sides = (row.before_bytes, row.after_bytes)
    sizes = ["-" if size is None else format_size(size, si=si) for size in sides]
    return [*sizes, signed_size(row.delta_bytes, si=si)]


def rest_line(rows: Sequence[Change], *, si: bool) -> str:
    return f"… {len(rows):,} more, {signed_size(sum(row.delta_bytes for row in rows), si=si)}"


def total_lines(diff: Comparison, *, si: bool) -> list[str]:
    """The two totals, where the bytes live, and whether they can be trusted."""
    before, after = (
        ("at least " if not side.complete else "" if side.exact else "about ")
        + format_size(side.total_bytes, si=si)
        for side in (diff.before, diff.after)
    )
    change = growth(diff.before.total_bytes, diff.after.total_bytes, si=si)
    if not diff.changes:
        change = "no change"
    lines = [f"Total {before} → {after} ({change})"]
    was, now = diff.before.by_kind, diff.after.by_kind
    if {*was, *now} - {"heap"}:
        kinds = (
            f"{kind} {signed_size(now.get(kind, 0) - was.get(kind, 0), si=si)}"
            for kind in {**was, **now}
        )
        lines.append(printable(f"Where: {', '.join(kinds)}"))
    if not diff.complete:
        lines.append("This diff is incomplete: memory that could not be measured may have changed.")
    elif not diff.exact:
        lines.append("This diff is not exact: some sizes are estimates.")
    return lines


def doubts_by_side(diff: Comparison) -> Iterator[tuple[str, Finding]]:
    """The first few reasons why each side is not exact."""
    for name, side in (("before", diff.before), ("after", diff.after)):
        for finding in worst_doubts_first(side.findings)[:_SHOWN_DOUBTS]:
            yield name, finding


def _footer(diff: Comparison, si: bool) -> str:
    reasons = (
        f"  {side}: {doubt.code} at {show_path(doubt.path, 60)}: {printable(doubt.message)}"
        for side, doubt in doubts_by_side(diff)
    )
    return "\n".join([*total_lines(diff, si=si), *reasons])


def change_grid(
    rows: Sequence[Change], *, top: int | None, si: bool, path_width: int | None
) -> str:
    """The `top` first rows side by side, and a sum of the others."""
    shown = rows[:top]
    cells = [
        [show_path(row.path, path_width), *size_cells(row, si=si), printable(change_note(row))]
        for row in shown
    ]
    if path_width is not None:
        cells = [[*row[:-1], shorten(row[-1], 60)] for row in cells]
    text = grid(HEADERS, cells, ALIGN)
    return f"{text}\n{rest_line(rows[len(shown) :], si=si)}" if len(rows) > len(shown) else text


def table(
    diff: Comparison, rows: Sequence[Change], *, top: int | None, si: bool, path_width: int | None
) -> str:
    parts = [change_grid(rows, top=top, si=si, path_width=path_width)] if rows else []
    return "\n\n".join([*parts, _footer(diff, si)])


@dataclass
class Group:
    """The rows whose paths start alike."""

    path: str
    before: int = 0
    after: int = 0
    churn: int = 0
    row: Change | None = None
    children: list["Group"] = field(default_factory=list)


def grouped(rows: Sequence[Change]) -> Group:
    """Rows as a tree of their paths, in which every inner group has a row or branches."""
    return _group("", 0, [(split_steps(row.path), row) for row in rows])


def _group(path: str, depth: int, members: list[tuple[list[str], Change]]) -> Group:
    group = Group(path)
    below: dict[str, list[tuple[list[str], Change]]] = {}
    for steps, row in members:
        group.before += row.before_bytes or 0
        group.after += row.after_bytes or 0
        group.churn += abs(row.delta_bytes)
        if len(steps) == depth:
            group.row = row
        else:
            below.setdefault(steps[depth], []).append((steps, row))
    group.children = [_group(path + step, depth + 1, rest) for step, rest in below.items()]
    group.children.sort(key=lambda child: -child.churn)
    only_passes_on = depth and group.row is None and len(below) == 1
    return group.children[0] if only_passes_on else group


def tree(diff: Comparison, rows: Sequence[Change], *, top: int | None, si: bool) -> str:
    """The changes summed up by the paths that they lie under."""
    lines = list(_tree_lines(grouped(rows), "", "", top, si))
    width = max(len(label) for label, _, _ in lines)
    text = (f"{label:{width}}  {delta:>11}  {note}".rstrip() for label, delta, note in lines)
    return "\n".join([*text, "", _footer(diff, si)])


def _tree_lines(
    group: Group, lead: str, indent: str, top: int | None, si: bool
) -> Iterator[tuple[str, str, str]]:
    note = printable(change_note(group.row)) if group.row and not group.children else ""
    yield lead + show_path(group.path, 64), signed_size(group.after - group.before, si=si), note
    shown = group.children[:top]
    rest = group.children[len(shown) :]
    tail = [(counted(len(rest), "more path"), sum(g.after - g.before for g in rest), "")]
    tail = tail if rest else []
    if group.row and group.children and (group.row.is_array or group.row.delta_bytes):
        tail.append(("the rest", group.row.delta_bytes, printable(change_note(group.row))))
    for at, child in enumerate(shown, 1):
        corner, rail = ("└─ ", "   ") if at == len(shown) and not tail else ("├─ ", "│  ")
        yield from _tree_lines(child, indent + corner, indent + rail, top, si)
    for at, (label, delta, note) in enumerate(tail, 1):
        corner = "└─ " if at == len(tail) else "├─ "
        yield indent + corner + label, signed_size(delta, si=si), note
