"""The tree of a model file: like siblings folded, and the smallest parts summed up."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from ..._model.places import covering_path
from ..._model.records import MAX_TREE_DEPTH, FrozenDict, Node
from ..._model.steps import folded_path, folded_step
from .dotted import folded_piece, grouped
from .layout import Layout, Placement

SMALLEST_FOLD = 5
_MOST_CHILDREN = 200
_MOST_NODES = 5000
_MOST_SHARERS = 20


@dataclass(eq=False)
class _Draft:
    """A node to be. It stands for `places`, and for any fields with their step."""

    stem: str
    type: str
    places: list[Placement] = field(default_factory=list)
    count: int = 0
    retained: int = 0
    array_bytes: int = 0
    depth: int = 0
    children: list["_Draft"] = field(default_factory=list)
    links: list[Node] = field(default_factory=list)
    omitted_count: int = 0
    omitted_bytes: int = 0

    def take(self, place: Placement) -> None:
        self.places.append(place)
        self.count += 1
        self.retained += place.retained
        self.array_bytes += place.array_bytes


def build_tree(layout: Layout) -> Node:
    """Call this last: it changes the steps of arrays that have dotted names."""
    links = list(_links(layout))
    root = _Draft("", layout.root.part.type)
    root.take(layout.root)
    drafts: dict[Placement, _Draft] = {}
    order, room = count(), _MOST_NODES
    largest = [(0, next(order), root)]
    while largest:
        *_, draft = heapq.heappop(largest)
        _add_children(draft, min(room, _MOST_CHILDREN) if draft.depth < MAX_TREE_DEPTH - 2 else 0)
        room -= len(draft.children)
        for child in draft.children:
            heapq.heappush(largest, (-child.retained, next(order), child))
        if links:
            drafts.update(dict.fromkeys(draft.places, draft))
    for holder, link in links:
        while holder not in drafts and holder.parent is not None:
            holder = holder.parent
        drafts[holder].links.append(link)
    return _node(root, layout)


def _links(layout: Layout) -> Iterator[tuple[Placement, Node]]:
    """A node for each further way to a shared part, with the place that it starts from."""
    alike: dict[tuple[str, Placement], list[tuple[Placement, str]]] = defaultdict(list)
    for (holder, step), target in layout.links():
        path = layout.path(holder, step)
        alike[folded_path(path), target].append((holder, path))
    for (_, target), ways in alike.items():
        for group in [ways] if len(ways) >= SMALLEST_FOLD else ([way] for way in ways):
            path, link = covering_path([path for _, path in group]), layout.path(target)
            node = Node(
                path=path, type=target.part.type, retained_bytes=0, count=len(group), link=link
            )
            yield group[0][0], node


def _add_children(draft: _Draft, most: int) -> None:
    found: dict[tuple[str, str], _Draft] = {}

    def child(step: str, type: str) -> _Draft:
        if (step, type) not in found:
            found[step, type] = _Draft(draft.stem + step, type, depth=draft.depth + 1)
        return found[step, type]

    for place in draft.places:
        if place.children:
            for step, member in _with_folded_steps(place, is_alone=draft.count == 1):
                child(step, member.part.type).take(member)
        if place.part.array is None:
            for each in place.part.fields:
                plain = child(each.step, each.type)
                plain.count, plain.retained = plain.count + each.number, plain.retained + each.size
    # A fold of fields is kept first, since what is omitted could be anything to a path budget.
    ranked = sorted(
        found.values(), key=lambda c: (bool(c.places) or c.stem[-2:-1] != "*", -c.retained)
    )
    draft.children = sorted(ranked[:most], key=lambda each: -each.retained)
    draft.omitted_count = sum(each.count for each in ranked[most:])
    draft.omitted_bytes = sum(each.retained for each in ranked[most:])


def _with_folded_steps(place: Placement, *, is_alone: bool) -> Iterator[tuple[str, Placement]]:
    is_group = place.group_end is not None
    alike: dict[tuple[str, str], list[Placement]] = defaultdict(list)
    for child in place.children if is_group else grouped(place):
        is_layer = is_group or child.group_end is not None
        fold = folded_piece(child.step) if is_layer else folded_step(child.step)
        if fold is None:
            yield child.step, child
        else:
            alike[fold, "layer" if is_layer else child.part.type].append(child)
    for (fold, kind), members in alike.items():
        total = sum(member.retained for member in members)
        are_twins = kind == "layer" and len({member.retained for member in members}) == 1
        folds = len(members) >= (2 if are_twins else SMALLEST_FOLD)
        for member in members:
            # One that outweighs all the others is the answer to "which part is big".
            stands_out = is_alone and 2 * member.retained > total
            yield fold if folds and not stands_out else member.step, member


def _node(draft: _Draft, layout: Layout) -> Node:
    first = draft.places[0] if draft.places else None
    group_end = None if first is None else first.group_end
    children = [*(_node(child, layout) for child in draft.children), *draft.links]
    if group_end is not None and len(children) == 1 and not draft.omitted_count:
        return children[0]
    shared_by: list[str] = []
    if first in layout.others and first.part.array is not None and draft.count == 1:
        others = layout.others[first][:_MOST_SHARERS]
        shared_by = [layout.path(first), *(layout.path(*other) for other in others)]
    return Node(
        path=draft.stem + (group_end or ""),
        type=draft.type,
        retained_bytes=draft.retained,
        array_bytes=draft.array_bytes,
        count=draft.count,
        children=tuple(children),
        shared_by=tuple(shared_by),
        omitted_count=draft.omitted_count,
        omitted_bytes=draft.omitted_bytes,
        attrs=FrozenDict(first.part.attrs) if first is not None and first.part.attrs else None,
    )
