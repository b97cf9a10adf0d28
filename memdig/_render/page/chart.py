"""The data of a page's icicle chart: boxes, each inside its parent's width."""

from collections.abc import Sequence
from typing import Any

from ..._model.diff_records import Change
from ..._model.nodes import omitted_with
from ..._model.records import Node
from ..._model.units import format_size
from ..changes import Group, change_note, grouped, growth, signed_size
from ..terminal import ROOT_LABEL, printable, show_path
from ..tree import node_note, short_type

Box = dict[str, Any]

_MOST_CHILDREN = 200
# Diff rows under this share of the chart are summed up, unless they are this share of the change.
_SMALLEST_SHARE = 0.0005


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


def growth_chart(rows: Sequence[Change], *, si: bool) -> Box:
    """A box is as wide as its rows are at their largest, so that what was removed shows too."""
    top = grouped(rows)
    return _growth_box(top, "", top, si)


def _growth_box(group: Group, parent: str, top: Group, si: bool) -> Box:
    shown: list[Group] = []
    rest: list[Group] = []
    for child in group.children:  # largest change first
        notable = child.churn > top.churn * _SMALLEST_SHARE
        notable |= _width(child) > _width(top) * _SMALLEST_SHARE
        (shown if notable and len(shown) < _MOST_CHILDREN else rest).append(child)
    children = [_growth_box(child, group.path, top, si) for child in shown]
    if rest:
        others = Group(
            "",
            before=sum(child.before for child in rest),
            after=sum(child.after for child in rest),
            churn=sum(child.churn for child in rest),
        )
        children.append(_changed_box(f"{len(rest):,} more", f"{len(rest):,} more", others, si))
    box = _changed_box(_name(group.path, parent), show_path(group.path), group, si)
    return box | {"children": children}


def _width(group: Group) -> int:
    """The sum over a group's rows of the larger side."""
    return (group.before + group.after + group.churn) // 2


def _changed_box(name: str, full_name: str, group: Group, si: bool) -> Box:
    delta = group.after - group.before
    before, after = format_size(group.before, si=si), format_size(group.after, si=si)
    hint = f"{full_name}: {before} → {after} ({growth(group.before, group.after, si=si)})"
    if group.row and not group.children:
        hint += f" {printable(change_note(group.row))}"
    tone = "grew" if delta > 0 else "shrank" if delta < 0 else "rest"
    box = _box(name, _width(group), signed_size(delta, si=si) if delta else after, hint, tone)
    return box | {"strength": round(abs(delta) / (_width(group) or 1), 2)}


def _name(path: str, parent: str) -> str:
    return printable(path.removeprefix(parent) or path) or ROOT_LABEL


def _box(name: str, size: int, label: str, hint: str, tone: str) -> Box:
    return {"name": name, "size": size, "label": label, "hint": hint, "tone": tone, "children": []}
