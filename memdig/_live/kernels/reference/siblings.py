"""Gathers the nodes that one level of the dominator tree owns, and groups those that are alike."""

from array import array
from collections.abc import Iterator
from typing import Any

from ..codes import EMPTY, Costs, Mask, Nodes, Sizes
from .steps import SMALLEST_FOLD

IS_PART, IS_STORE = 1, 2
# Fewer mixed nodes than this keep their paths.
SMALLEST_MIX = 1000

_STEPS_COMPARED = 8


def group_children(
    starts: Nodes,
    stops: Nodes,
    preorder: Nodes,
    parents: Nodes,
    retained: Sizes,
    types: Nodes,
    labels: Nodes,
    positions: Nodes,
    folds: Mask,
    marks: Costs,
    members: Nodes,
    part_of: Nodes,
    is_folded: Mask,
    leaves: tuple[Any, ...] | None = None,
) -> tuple[Any, ...]:
    """Group the children of `members` that have one type, one part above them, and like paths.

    `members[i]` belongs to the part `part_of[i]`. A child marked IS_PART counts as its owner, and
    its own children are taken instead. Returns the children that need more work, and the group of
    each: those that own something, are marked IS_STORE, or may be split off from their groups. Then
    for each group its first node, the place in `members` of that one's owner, its count, its bytes,
    those of its largest node, and whether it is mixed: its paths were too long to compare.

    `leaves` is for a walk by the accelerator that has some: the graph's offsets, targets, costs and
    parent edges, and a function that labels edges. Leaves are then children too, by their ids.
    """
    start_of, stop_of, node_at = starts.data, stops.data, preorder.data
    parent_of, sizes, marks_of = parents.data, retained.data, marks.data
    type_of, label_of, position_of, folds_at = types.data, labels.data, positions.data, folds.data

    def owned_by(member: int) -> Iterator[int]:
        owners = [member]
        for owner in owners:
            at = start_of[owner] + 1
            while at < stop_of[owner]:
                at = stop_of[node := node_at[at]]
                if sizes[node] and marks_of[node] & IS_PART:
                    owners.append(node)
                elif sizes[node]:
                    yield node

    def may_stand_alone(group: int, size: int) -> bool:
        if mixed[group]:
            return counts[group] <= SMALLEST_MIX or size > sizes[0] // 100
        return counts[group] <= SMALLEST_FOLD or size > sums[group] // 2

    def likeness(node: int, owner: int) -> tuple[Any, ...] | None:
        steps = []
        for _ in range(_STEPS_COMPARED + 1):
            if label_of[node] != EMPTY:
                steps.append((label_of[node], None if folds_at[node] else position_of[node]))
            if (node := parent_of[node]) == owner:
                return tuple(steps)
        return None

    nodes, groups, firsts, places, counts = (array("i") for _ in range(5))
    sums, largest, mixed = array("q"), array("q"), array("B")
    known: dict[Any, int] = {}
    for place, (member, part) in enumerate(zip(members.tolist(), part_of.tolist(), strict=True)):
        for node in owned_by(member):
            steps, group = likeness(node, member), len(firsts)
            if steps is None or is_folded[part] or any(position is None for _, position in steps):
                group = known.setdefault((part, type_of[node], steps), group)
            if group == len(firsts):
                firsts.append(node)
                places.append(place)
                mixed.append(steps is None)
                for totals in (counts, sums, largest):
                    totals.append(0)
            counts[group] += 1
            sums[group] += sizes[node]
            largest[group] = max(largest[group], sizes[node])
            leads_on = stop_of[node] > start_of[node] + 1 or marks_of[node] & IS_STORE
            if leads_on or may_stand_alone(group, sizes[node]):
                nodes.append(node)
                groups.append(group)
    return nodes, groups, firsts, places, counts, sums, largest, mixed
