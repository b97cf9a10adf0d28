"""A diff as a table or a tree of text."""

from collections.abc import Sequence

from ..._model.diff_records import Change, Comparison
from ..views.change_rows import ALIGN, HEADERS, ChangeRow, more_changes_line, size_cells
from ..views.labels import printable, shorten, signed_size
from ..views.summary import change_summary, growth, new_advice
from ..views.trees import change_outline
from .findings import finding_lines
from .terminal import for_terminal, grid
from .tree import draw

__all__ = ["growth", "table", "tree", "with_advice"]

_NOTE_WIDTH = 60


def table(
    diff: Comparison,
    rows: Sequence[ChangeRow],
    *,
    top: int | None,
    si: bool,
    path_width: int | None,
) -> str:
    """The `top` first rows, a sum of the others, and then the totals."""
    shown = rows[:top]
    cells = [[row.label(path_width), *size_cells(row, si=si), printable(row.note)] for row in shown]
    if path_width is not None:
        cells = [[*row[:-1], shorten(row[-1], _NOTE_WIDTH)] for row in cells]
    text = grid(HEADERS, cells, ALIGN) if rows else ""
    if rest := rows[len(shown) :]:
        text += f"\n{more_changes_line(rest, si=si)}"
    return for_terminal("\n\n".join(filter(None, [text, change_summary(diff, si=si)])))


def tree(
    diff: Comparison, changes: Sequence[Change], *, depth: int | None, top: int | None, si: bool
) -> str:
    root = change_outline(diff, changes, depth=depth, top=top)
    drawing = draw(root, lambda size: f"{signed_size(size, si=si):>11}")
    return for_terminal(with_advice(f"{drawing}\n\n{change_summary(diff, si=si)}", diff, si=si))


def with_advice(text: str, diff: Comparison, *, si: bool) -> str:
    advice = finding_lines(new_advice(diff), top=None, si=si)
    return "\n".join([text, "", *advice]).rstrip("\n")
