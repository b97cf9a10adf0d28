"""A diff as a tree: its changes summed up by the paths that they lie under."""

from collections.abc import Sequence

from ..._model.diff_records import Change, Comparison
from ..text.changes import footer, with_advice
from ..text.terminal import counted, for_terminal, printable, show_path, signed_size
from .branches import ITSELF, Branch, draw
from .change_rows import ChangeFolds
from .folding import Group

# A part with less of all the change than this is not opened, unless every level is asked for.
_SMALLEST_OPENED = 0.02


def tree(
    diff: Comparison, changes: Sequence[Change], *, depth: int | None, top: int | None, si: bool
) -> str:
    root = change_outline(diff, changes, depth=depth, top=top)
    drawing = draw(root, lambda size: f"{signed_size(size, si=si):>11}")
    return for_terminal(with_advice(f"{drawing}\n\n{footer(diff, si=si)}", diff, si=si))


def change_outline(
    diff: Comparison, changes: Sequence[Change], *, depth: int | None, top: int | None
) -> Branch:
    folds = ChangeFolds(diff, changes)
    smallest = _SMALLEST_OPENED * folds.root.weight

    def grow(group: Group[Change], level: int) -> Branch:
        size = _delta(group.rows)
        if not group.children and level:
            row = folds.row(group)
            note = printable(row.note)
            return Branch(label=show_path(row.path), size=size, count=row.count, note=note)
        is_open = depth is None or (level < depth and (group.weight >= smallest or not size))
        children = inside(group, level) if is_open and group.children else ()
        return Branch(label=show_path(group.path), size=size, count=group.count, children=children)

    def inside(group: Group[Change], level: int) -> tuple[Branch, ...]:
        branches = [grow(child, level + 1) for child in group.children[:top]]
        if rest := group.children[len(branches) :]:
            size = sum(_delta(child.rows) for child in rest)
            branches.append(Branch(label=counted(len(rest), "more path"), size=size))
        if any(change.is_array or change.delta_bytes for change in group.own):
            own = folds.own_row(group)
            branches.append(Branch(label=ITSELF, size=own.delta_bytes, note=printable(own.note)))
        return tuple(branches)

    return grow(folds.root, 0)


def _delta(changes: Sequence[Change]) -> int:
    return sum(change.delta_bytes for change in changes)
