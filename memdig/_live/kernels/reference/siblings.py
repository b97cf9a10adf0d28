"""Gathers the nodes that one level of the dominator tree owns, and groups those that are alike."""

from array import array
from collections.abc import Iterator
from typing import Any

from ..codes import EMPTY, Mask, Nodes, Sizes

_STEPS_COMPARED = 8


def group_children(
    child_offsets: Nodes,
    children: Nodes,
    parents: Nodes,
    retained: Sizes,
    types: Nodes,
    labels: Nodes,
    positions: Nodes,
    folds: Mask,
    is_part: Mask,
    members: Nodes,
    part_of: Nodes,
    is_folded: Mask,
) -> tuple[Any, ...]:
    """Group the children of `members` that have one type, one part above them, and like paths.

    `members[i]` belongs to the part `part_of[i]`. A child marked `is_part` counts as its owner, and
    its own children are taken instead. Returns the children and the group of each; then for each
    group its first node, the place in `members` of that one's owner, its count, its bytes, those of
    its largest node, and whether it is tangled: its paths were too long to compare.
    """
    offsets, child_at, parent_of, sizes = (
        child_offsets.data,
        children.data,
        parents.data,
        retained.data,
    )
    type_of, label_of, position_of, folds_at = types.data, labels.data, positions.data, folds.data
    merges = is_part.data

    def owned_by(member: int) -> Iterator[int]:
        owners = [member]
        for owner in owners:
            for node in child_at[offsets[owner] : offsets[owner + 1]]:
                if sizes[node] and merges[node]:
                    owners.append(node)
                elif sizes[node]:
                    yield node

    def likeness(node: int, owner: int) -> tuple[Any, ...] | None:
        steps = []
        for _ in range(_STEPS_COMPARED + 1):
            if label_of[node] != EMPTY:
                steps.append((label_of[node], None if folds_at[node] else position_of[node]))
            if (node := parent_of[node]) == owner:
                return tuple(steps)
        return None

    nodes, groups, firsts, places, counts = (array("i") for _ in range(5))
    sums, largest, tangled = array("q"), array("q"), array("B")
    known: dict[Any, int] = {}
    for place, (member, part) in enumerate(zip(members.tolist(), part_of.tolist(), strict=True)):
        for node in owned_by(member):
            steps, group = likeness(node, member), len(firsts)
            if steps is None or is_folded[part] or any(position is None for _, position in steps):
                group = known.setdefault((part, type_of[node], steps), group)
            if group == len(firsts):
                firsts.append(node)
                places.append(place)
                tangled.append(steps is None)
                for totals in (counts, sums, largest):
                    totals.append(0)
            nodes.append(node)
            groups.append(group)
            counts[group] += 1
            sums[group] += sizes[node]
            largest[group] = max(largest[group], sizes[node])
    return nodes, groups, firsts, places, counts, sums, largest, tangled
