"""The data of a page's icicle chart: boxes, each inside its parent's width."""

from collections.abc import Sequence
from typing import Any

from ..._model.diff_records import Change, Comparison
from ..._model.nodes import omitted_with
from ..._model.records import Node
from ..._model.units import format_size
from ..change_rows import ChangeFolds
from ..changes import growth
from ..folding import Group
from ..terminal import show_path, signed_size, with_count
from ..tree import node_note, short_type

Box = dict[str, Any]

_MOST_CHILDREN = 200


def retained_chart(node: Node, total: int, *, si: bool, parent: str = "") -> Box:
    size = node.retained_bytes
    shown, rest = node.children[:_MOST_CHILDREN], node.children[_MOST_CHILDREN:]
    children = [retained_chart(child, total, si=si, parent=node.path) for child in shown]
    more, hidden = omitted_with(node, rest)
    if more:
        label = format_size(hidden, si=si)
        children.append(_box(f"{more:,} more", hidden, label, f"{more:,} more: {label}", "rest"))
    count = f" ×{node.count:,}" if node.count > 1 else ""
    label = format_size(size, si=si)
    facts = [label, f"{size / (total or 1):.1%}", short_type(node.type), node_note(node)]
    hint = f"{show_path(node.path)}{count}: {', '.join(filter(None, facts))}"
    tone = "shared" if node.shared_by else "arrays" if node.array_bytes * 2 > size else "other"
    name = _name(node.path, parent) if node.path else short_type(node.type)
    return _box(name + count, size, label, hint, tone) | {"children": children}


def growth_chart(diff: Comparison, changes: Sequence[Change], *, si: bool) -> Box:
    """A box is as wide as its rows are at their largest, so that what was removed shows too."""
    return _growth_box(ChangeFolds(diff, changes).root, "", si)


def _growth_box(group: Group[Change], parent: str, si: bool) -> Box:
    shown, rest = group.children[:_MOST_CHILDREN], group.children[_MOST_CHILDREN:]
    children = [_growth_box(child, group.path, si) for child in shown]
    if rest:
        name = f"{len(rest):,} more"
        children.append(_changed_box(name, name, [c for child in rest for c in child.rows], si))
    name = with_count(_name(group.path, parent), group.count)
    return _changed_box(name, show_path(group.path), group.rows, si) | {"children": children}


def _changed_box(name: str, full_name: str, changes: list[Change], si: bool) -> Box:
    before = sum(change.before_bytes or 0 for change in changes)
    after = sum(change.after_bytes or 0 for change in changes)
    width = sum(max(change.before_bytes or 0, change.after_bytes or 0) for change in changes)
    delta = after - before
    sizes = f"{format_size(before, si=si)} → {format_size(after, si=si)}"
    hint = f"{full_name}: {sizes} ({growth(before, after, si=si)})"
    tone = "grew" if delta > 0 else "shrank" if delta < 0 else "rest"
    label = signed_size(delta, si=si) if delta else format_size(after, si=si)
    return _box(name, width, label, hint, tone) | {"strength": round(abs(delta) / (width or 1), 2)}


def _name(path: str, parent: str) -> str:
    return show_path(path.removeprefix(parent) or path)


def _box(name: str, size: int, label: str, hint: str, tone: str) -> Box:
    return {"name": name, "size": size, "label": label, "hint": hint, "tone": tone, "children": []}
