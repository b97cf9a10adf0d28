"""Locating the change in bytes outside array buffers.

Two trees may be pruned and folded differently, so nodes cannot be matched one to one. Both trees
are laid over one tree of path steps instead. From the leaves up, a place then either gets a row
or hands its bytes to its parent, so every byte ends in exactly one row.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

from .._model.diff_records import Change
from .._model.nodes import all_nodes, other_bytes
from .._model.records import Node
from .._model.steps import folded_step, is_fold, split_steps

# A place gets a row for this share of all the change, or for this many bytes.
_NOTABLE_SHARE = 0.05
_NOTABLE_BYTES = 16 * 1024
_CROWD = 20

# Sets what an array holds besides its buffer apart from the array's own row.
_BESIDE_BUFFER = "<other>"


@dataclass
class _Side:
    """What one report has at a place."""

    size: int = 0
    reached: bool = False  # it has a node here or below
    has_node: bool = False
    omitted: int = 0
    largest_omitted: int = 0  # an upper bound

    def add(self, other: "_Side") -> None:
        self.size += other.size
        self.reached |= other.reached
        self.has_node |= other.has_node
        self.omitted += other.omitted
        self.largest_omitted = max(self.largest_omitted, other.largest_omitted)


@dataclass
class _Place:
    before: _Side = field(default_factory=_Side)
    after: _Side = field(default_factory=_Side)
    children: defaultdict[str, "_Place"] = field(default_factory=lambda: defaultdict(_Place))
    holds_array: bool = False

    @property
    def delta(self) -> int:
        return self.after.size - self.before.size

    def take(self, other: "_Place") -> None:
        self.before.size += other.before.size
        self.after.size += other.after.size

    def merge(self, other: "_Place") -> None:
        self.before.add(other.before)
        self.after.add(other.after)
        self.holds_array |= other.holds_array
        for step, child in other.children.items():
            self.children[step].merge(child)

    def everywhere(self) -> Iterator["_Place"]:
        yield self
        for child in self.children.values():
            yield from child.everywhere()


_Rows = list[tuple[str, _Place]]


def other_rows(
    before: Node, after: Node, new_path: Callable[[str], str], array_paths: Container[str]
) -> list[Change]:
    """Rows that together hold all the bytes outside arrays, on both sides."""
    top = _Place()
    for node in all_nodes(before):
        _lay(top, new_path(node.path), node, lambda place: place.before, array_paths)
    for node in all_nodes(after):
        _lay(top, node.path, node, lambda place: place.after, array_paths)
    _fold_alike(top)
    churn = sum(abs(place.delta) for place in top.everywhere())
    notable = max(1, min(round(churn * _NOTABLE_SHARE), _NOTABLE_BYTES))
    return [
        Change(
            path=path + _BESIDE_BUFFER if path in array_paths else path,
            before_bytes=place.before.size if place.before.reached else None,
            after_bytes=place.after.size if place.after.reached else None,
        )
        for path, place in [*_settle(top, "", notable), ("", top)]
    ]


def _lay(
    place: _Place,
    path: str,
    node: Node,
    side: Callable[[_Place], _Side],
    array_paths: Container[str],
) -> None:
    for step in split_steps(path):
        side(place).reached = True
        place = place.children[step]
    is_folded_array = node.array_bytes > 0 and not node.children and not node.omitted_count
    place.holds_array |= is_folded_array or node.path in array_paths
    kept = [child.retained_bytes for child in node.children]
    side(place).add(
        _Side(
            size=other_bytes(node),
            reached=True,
            has_node=True,
            omitted=node.omitted_bytes,
            largest_omitted=min([node.omitted_bytes, *kept]),
        )
    )


def _fold_alike(place: _Place) -> None:
    """Where either report folded siblings, fold them in both, but for any that both list."""
    for step, child in list(place.children.items()):
        fold = folded_step(step)
        in_both = child.before.has_node and child.after.has_node
        if fold is not None and fold != step and fold in place.children and not in_both:
            place.children[fold].merge(place.children.pop(step))
    for child in place.children.values():
        _fold_alike(child)


def _settle(place: _Place, path: str, notable: int) -> _Rows:
    """The rows below a place. All other bytes below it become its own."""
    rows: _Rows = []
    for step, child in place.children.items():
        rows += _settle(child, path + step, notable)
        # An array's header, or a container's items, read better as part of their owner.
        smallest = _NOTABLE_BYTES if child.holds_array else notable
        if abs(child.delta) >= smallest and (place.holds_array or not is_fold(step)):
            rows.append((path + step, child))
        else:
            place.take(child)
    return _without_crowd(place, _without_pruning_artefacts(place, rows))


def _without_crowd(place: _Place, rows: _Rows) -> _Rows:
    """Hundreds of like rows, as of a dict of long strings, say less than their sum."""
    if len(rows) <= _CROWD:
        return rows
    notable = _NOTABLE_SHARE * sum(abs(row.delta) for _, row in rows)
    for _, row in rows:
        if abs(row.delta) < notable:
            place.take(row)
    return [(path, row) for path, row in rows if abs(row.delta) >= notable]


def _without_pruning_artefacts(place: _Place, rows: _Rows) -> _Rows:
    """Take back the rows that may only show that one report omitted what the other kept."""
    if not (place.before.omitted or place.after.omitted):
        return rows
    kept: _Rows = []
    for path, row in sorted(rows, key=lambda item: abs(item[1].delta)):
        here, there = (place.before, row.before) if row.delta > 0 else (place.after, row.after)
        hidden = 0 if there.reached else here.largest_omitted
        if row.delta * place.delta < 0:
            hidden = max(hidden, min(abs(place.delta), here.omitted))
        if abs(row.delta) <= 2 * hidden:
            place.take(row)
        else:
            kept.append((path, row))
    return kept
