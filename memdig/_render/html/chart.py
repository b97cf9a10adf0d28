"""The data of a page's icicle chart: boxes, each as wide as its children together.

A box's `paths` select its rows of the table. One without stands for what its siblings leave, and
has the count of that in `more`.
"""

from collections.abc import Sequence
from typing import Any

from ..._model.diff_records import Change, Comparison
from ..._model.nodes import omitted_with, own_bytes
from ..._model.records import Node
from ..._model.units import format_size
from ..views.autograd import graph_path
from ..views.change_rows import ChangeFolds, ChangeRow
from ..views.folding import Group
from ..views.labels import printable, short_type, show_path, signed_size, with_count
from ..views.trees import ITSELF, node_note

Box = dict[str, Any]

_MOST_CHILDREN = 200


def retained_chart(node: Node, total: int, *, si: bool, parent: str = "") -> Box:
    def box(name: str, full_name: str, size: int, tone: str, *facts: str) -> Box:
        label = format_size(size, si=si)
        hint = ", ".join(
            filter(None, [f"{full_name}: {label}", f"{size / (total or 1):.1%}", *facts])
        )
        return _box(name, size, size, label, hint, tone)

    shown, rest = node.children[:_MOST_CHILDREN], node.children[_MOST_CHILDREN:]
    children = [retained_chart(child, total, si=si, parent=node.path) for child in shown]
    more, hidden = omitted_with(node, rest)
    if more:
        children.append(box(f"{more:,} more", f"{more:,} more", hidden, "rest") | {"more": more})
    if children and (own := own_bytes(node)):
        children.append(box(ITSELF, f"{show_path(node.path)} itself", own, "rest") | {"more": 0})

    size, kind = node.retained_bytes, short_type(node.type)
    tone = "shared" if node.shared_by else "arrays" if node.array_bytes * 2 > size else "other"
    name = with_count(_name(node.path, parent) if node.path else kind, node.count)
    full_name = with_count(show_path(node.path), node.count)
    # A buffer is listed under the arrays that share it.
    paths = [node.path, *(path for path in node.shared_by if path and not graph_path(path))]
    place = {"paths": list(map(show_path, paths)), "count": node.count, "children": children}
    return box(name, full_name, size, tone, kind, node_note(node)) | place


def growth_chart(diff: Comparison, changes: Sequence[Change], *, si: bool) -> Box:
    """A box is as wide as its rows changed, up or down."""
    folds = ChangeFolds(diff, changes)

    def box(name: str, row: ChangeRow) -> Box:
        # Not the sizes before and after: the rows are only those parts of a box that changed.
        delta, label = row.delta_bytes, signed_size(row.delta_bytes, si=si)
        hint = ", ".join(filter(None, [f"{row.label()}: {label}", printable(row.note)]))
        tone = "grew" if delta > 0 else "shrank" if delta < 0 else "rest"
        width = sum(abs(change.delta_bytes) for change in row.members)
        return _box(name, delta, width, label, hint, tone)

    def grow(group: Group[Change], parent: str) -> Box:
        changed = [child for child in group.children if any(map(is_changed, child.rows))]
        children = [grow(child, group.path) for child in changed[:_MOST_CHILDREN]]
        if rest := changed[_MOST_CHILDREN:]:
            name, rows = f"{len(rest):,} more", [row for child in rest for row in child.rows]
            children.append(box(name, ChangeRow.of(rows, path=name, note="")) | {"more": len(rest)})
        if children and any(map(is_changed, group.own)):
            children.append(box(ITSELF, folds.own_row(group)) | {"more": 0})
        if group.children or not group.rows:
            row = ChangeRow.of(group.rows, path=group.path, count=group.count, note="")
        else:
            row = folds.row(group)
        place = {"paths": [show_path(group.path)], "count": group.count, "children": children}
        return box(with_count(_name(row.path, parent), row.count), row) | place

    is_changed = set(diff.changes).__contains__
    return grow(folds.root, "")


def _name(path: str, parent: str) -> str:
    return show_path(path.removeprefix(parent) or path)


def _box(name: str, value: int, size: int, label: str, hint: str, tone: str) -> Box:
    """`value` is its bytes, and `size` its width."""
    texts = {"name": name, "label": label, "hint": hint, "tone": tone}
    return {**texts, "value": value, "size": size, "children": []}
