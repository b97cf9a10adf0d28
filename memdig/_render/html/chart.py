"""The data of a page's icicle chart: boxes, each as wide as its children together.

Each row of the table is in the `rows` of one box, so that the table can follow a zoom. A box
without a `path` stands for what its siblings leave, and has the count of that in `more`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ..._model.diff_records import Change, Comparison
from ..._model.nodes import all_nodes, omitted_with, own_bytes
from ..._model.records import Measurement, Node
from ..._model.units import format_size
from ..views.change_rows import ChangeFolds, ChangeRow
from ..views.folding import Group
from ..views.homes import Home, Region
from ..views.labels import node_type, printable, show_path, signed_size, with_count
from ..views.trees import ITSELF, node_note, parameter_notes

Box = dict[str, Any]

_MOST_CHILDREN = 200


def retained_chart(
    report: Measurement, root: Node, rows: Mapping[Home, list[int]], *, si: bool
) -> Box:
    """`root` is the shown tree, and `rows` has the numbers of the table's rows in its nodes."""
    parameters = parameter_notes(report)

    def box(name: str, full_name: str, size: int, tone: str, *facts: str) -> Box:
        label, share = format_size(size, si=si), f"{size / (root.retained_bytes or 1):.1%}"
        hint = ", ".join(filter(None, [f"{full_name}: {label}", share, *facts]))
        return _box(name, size, size, label, hint, tone)

    def rows_in(node: Node, *regions: Region) -> list[int]:
        return [row for region in regions for row in rows.get(Home.of(node, region), ())]

    def grow(node: Node, parent: str) -> Box:
        shown, rest = node.children[:_MOST_CHILDREN], node.children[_MOST_CHILDREN:]
        children, own_rows = (
            [grow(child, node.path) for child in shown],
            rows_in(node, Region.SPREAD),
        )
        more, hidden = omitted_with(node, rest)
        if more:
            inside = [row for n in rest for part in all_nodes(n) for row in rows_in(part, *Region)]
            inside += rows_in(node, Region.OMITTED)
            name = f"{more:,} more"
            children.append(box(name, name, hidden, "rest") | {"more": more, "rows": inside})
        if children and (own := own_bytes(node)):
            itself = box(ITSELF, f"{show_path(node.path)} itself", own, "rest")
            children.append(itself | {"more": 0, "rows": rows_in(node, Region.ITSELF)})
        else:
            own_rows += rows_in(node, Region.ITSELF)

        size, kind = node.retained_bytes, node_type(node)
        tone = "shared" if node.shared_by else "arrays" if node.array_bytes * 2 > size else "other"
        name = with_count(_name(node.path, parent) if node.path else kind or "Total", node.count)
        full_name = with_count(show_path(node.path), node.count)
        if (note := parameters.get(node.path)) and parent not in parameters:
            name, full_name = f"{name} {note}", f"{full_name} {note}"
        place = {"path": show_path(node.path), "count": node.count, "rows": own_rows}
        return (
            box(name, full_name, size, tone, kind, node_note(node)) | place | {"children": children}
        )

    return grow(root, "")


def growth_chart(
    diff: Comparison, changes: Sequence[Change], rows: Mapping[Change, list[int]], *, si: bool
) -> Box:
    """A box is as wide as its rows changed, up or down. `rows` has their numbers in the table."""
    folds = ChangeFolds(diff, changes)

    def box(name: str, row: ChangeRow, own: Sequence[Change]) -> Box:
        # Not the sizes before and after: the rows are only those parts of a box that changed.
        delta, label = row.delta_bytes, signed_size(row.delta_bytes, si=si)
        hint = ", ".join(filter(None, [f"{row.label()}: {label}", printable(row.note)]))
        tone = "grew" if delta > 0 else "shrank" if delta < 0 else "rest"
        width = sum(abs(change.delta_bytes) for change in row.members)
        numbers = [number for change in own for number in rows[change]]
        return _box(name, delta, width, label, hint, tone) | {"rows": numbers}

    def grow(group: Group[Change], parent: str) -> Box:
        changed, own = [], list(group.own)
        for child in group.children:
            if any(map(is_changed, child.rows)):
                changed.append(child)
            else:
                own += child.rows
        children = [grow(child, group.path) for child in changed[:_MOST_CHILDREN]]
        if rest := changed[_MOST_CHILDREN:]:
            name, inside = f"{len(rest):,} more", [row for child in rest for row in child.rows]
            more = box(name, ChangeRow.of(inside, path=name, note=""), inside)
            children.append(more | {"more": len(rest)})
        if children and any(map(is_changed, group.own)):
            children.append(box(ITSELF, folds.own_row(group), group.own) | {"more": 0})
            del own[: len(group.own)]
        if group.children or not group.rows:
            row = ChangeRow.of(group.rows, path=group.path, count=group.count, note="")
        else:
            row = folds.row(group)
        place = {"path": show_path(group.path), "count": group.count, "children": children}
        return box(with_count(_name(row.path, parent), row.count), row, own) | place

    is_changed = set(diff.changes).__contains__
    return grow(folds.root, "")


def _name(path: str, parent: str) -> str:
    return show_path(path.removeprefix(parent) or path)


def _box(name: str, value: int, size: int, label: str, hint: str, tone: str) -> Box:
    """`value` is its bytes, and `size` its width."""
    texts = {"name": name, "label": label, "hint": hint, "tone": tone}
    return {**texts, "value": value, "size": size, "children": []}
