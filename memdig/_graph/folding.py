"""Chooses the parts of the dominator tree that a report keeps, with like siblings folded.

It goes a level at a time, and stops when the tree is deep enough, so its work on a graph of any
shape is a few passes over arrays.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._records import MAX_TREE_DEPTH
from .codes import Mask, Nodes, Sizes
from .dominators import Dominators
from .graph import Graph
from .labels import EMPTY
from .names import Arrivals
from .steps import SMALLEST_FOLD
from .vectors import (
    CHUNK,
    NO_NODES,
    chunked,
    distinct,
    mix,
    positions_in,
    rank_in_run,
    sum_by,
    where,
)

_DEPTH = MAX_TREE_DEPTH // 2
_MOST_CHILDREN = 200
_MOST_PARTS = 3000
_FEWEST_IN_LEVEL = 50
_STEPS_COMPARED = 8
_TANGLE = 1000
_IS_TANGLED = np.uint64(1)


@dataclass(slots=True)
class Part:
    """A node of the stored tree, before it has a path.

    `node` is one of the graph nodes it stands for, and `owner` is the node of its parent part that
    owns that one. A tangled part gathers shared nodes whose paths have nothing in common.
    """

    node: int
    owner: int
    count: int
    retained: int
    in_arrays: int
    is_tangled: bool = False
    omitted_count: int = 0
    omitted_bytes: int = 0
    children: list["Part"] = field(default_factory=list)


@dataclass
class _Level:
    """The nodes that one level's parts own. `members[places]` are their owners."""

    nodes: Nodes
    places: Nodes
    sizes: Sizes
    members: Nodes
    part_of: Nodes


def fold(graph: Graph, dominators: Dominators, arrivals: Arrivals) -> list[Part]:
    """Every part, the root first and parents before their children."""
    members = part_of = np.zeros(1, np.int32)
    total = int(dominators.retained(members)[0])
    above = [Part(0, 0, 1, total, int(dominators.retained_in_arrays(members)[0]))]
    parts = list(above)
    for depth in range(_DEPTH + 1):
        nodes, places = dominators.children(members)
        sizes = dominators.retained(nodes)
        if not sizes.all():
            nodes, places, sizes = nodes[sizes > 0], places[sizes > 0], sizes[sizes > 0]
        if not len(nodes):
            break
        groups, firsts, tangled = _group(
            graph, arrivals, _Level(nodes, places, sizes, members, part_of), total
        )
        counts, sizes = sum_by(groups, None, len(firsts)), sum_by(groups, sizes, len(firsts))
        first_nodes, places = nodes[firsts], places[firsts]
        owners, parents = members[places], part_of[places]
        room = max((_MOST_PARTS - len(parts)) // 2, _FEWEST_IN_LEVEL) if depth < _DEPTH else 0
        kept = _largest(sizes, parents, graph.ranks[first_nodes], room)

        new_place = np.full(len(firsts), -1, np.int32)
        new_place[kept] = np.arange(len(kept))
        members, part_of = nodes, chunked(new_place.take, groups)
        del nodes, groups
        if len(kept) < len(firsts):
            _record_omitted(above, new_place < 0, parents, counts, sizes)
            members, part_of = members[part_of >= 0], part_of[part_of >= 0]
        in_arrays = sum_by(part_of, dominators.retained_in_arrays(members), len(kept))

        columns = first_nodes[kept], owners[kept], counts[kept], sizes[kept], in_arrays
        level = list(map(Part, *(column.tolist() for column in columns)))
        for part, parent, group in zip(level, parents[kept].tolist(), kept.tolist(), strict=True):
            part.is_tangled = group in tangled
            above[parent].children.append(part)
        above = level
        parts += level
        if not (go_on := dominators.own_anything(members)).any():
            break
        members, part_of = members[go_on], part_of[go_on]
    return parts


def _group(
    graph: Graph, arrivals: Arrivals, level: _Level, total: int
) -> tuple[Nodes, Nodes, set[int]]:
    """Each node's group, the first node of each group, and which groups are tangled."""
    nodes, sizes = level.nodes, level.sizes
    common = NO_NODES
    if len(nodes) >= SMALLEST_FOLD:
        signatures = chunked(partial(_signatures, graph, arrivals, level), nodes, level.places)
        common = _common(signatures)
    if not len(common):
        alone = np.arange(len(nodes), dtype=np.int32)
        return alone, alone, set()
    groups = chunked(partial(positions_in, common), signatures)
    del signatures
    groups[groups < 0] = len(common)

    # A node larger than its group's limit stands alone. One that outweighs all its like siblings
    # is the answer to "which part is big"; and tangled ones lose their paths only if many and small.
    counts = sum_by(groups, None, len(common) + 1)
    limits = sum_by(groups, sizes, len(counts)) // 2
    limits[counts <= SMALLEST_FOLD] = total
    tangled = where(common & _IS_TANGLED)
    limits[tangled] = np.where(counts[tangled] < _TANGLE, -1, total // 100)
    limits[-1] = -1
    singles = where(chunked(lambda group, size: size > limits.take(group), groups, sizes))
    is_left = counts > sum_by(groups[singles], None, len(counts))
    renumbered = is_left.cumsum(dtype=np.int32) - 1
    if not is_left[:-1].all():
        groups = chunked(renumbered.take, groups)
    folds = int(renumbered[-1]) + 1
    groups[singles] = np.arange(folds, folds + len(singles))

    firsts = np.empty(folds + len(singles), np.int32)
    for start in reversed(range(0, len(nodes), CHUNK)):  # backwards, so that the first one stays
        piece = groups[start : start + CHUNK]
        firsts.put(piece[::-1], np.arange(start + len(piece) - 1, start - 1, -1))
    return groups, firsts, set(renumbered[tangled[is_left[tangled]]].tolist())


def _common(signatures: Any) -> Any:
    """The values that enough nodes have to fold, sorted."""
    pieces = []
    for start in range(0, len(signatures), CHUNK):
        ordered = np.sort(signatures[start : start + CHUNK])
        if len(signatures) > CHUNK:  # repeats beyond these would not change the answer
            ordered = np.append(
                ordered[:SMALLEST_FOLD],
                ordered[SMALLEST_FOLD:][ordered[SMALLEST_FOLD:] != ordered[:-SMALLEST_FOLD]],
            )
        pieces.append(ordered)
    if len(pieces) > 1:
        ordered = np.concatenate(pieces)
        del pieces
        ordered.sort()
    last = ordered[SMALLEST_FOLD - 1 :]
    return distinct(last[last == ordered[: len(last)]])


def _signatures(
    graph: Graph, arrivals: Arrivals, level: _Level, nodes: Nodes, places: Nodes
) -> Any:
    """Hashes that are equal for nodes of one type, in one part, with like paths from there.

    Where the path is too long to compare, it is left out, and the lowest bit is set.
    """
    owners, parents = level.members.take(places), level.part_of.take(places)
    start = mix(parents.astype(np.uint64) << np.uint64(32), graph.types.take(nodes) + 1)
    signatures = mix(start, arrivals.likeness(nodes))
    above = graph.parents.take(nodes)
    at = (above != owners).nonzero()[0]
    above = above[at]
    for _ in range(_STEPS_COMPARED):
        if not len(at):
            break
        named = arrivals.labels.take(above) != EMPTY
        signatures[at[named]] = mix(signatures[at[named]], arrivals.likeness(above[named]))
        above = graph.parents.take(above)
        further = above != owners[at]
        at, above = at[further], above[further]
    signatures &= ~_IS_TANGLED
    signatures[at] = start[at] | _IS_TANGLED
    return signatures


def _largest(sizes: Sizes, parents: Nodes, ranks: Nodes, room: int) -> Any:
    """The groups to keep, largest first."""
    candidates = np.arange(len(sizes))
    if len(sizes) > 4 * _MOST_PARTS:  # too many to sort; ties go to the nearest, as below
        smallest = np.partition(sizes, -2 * _MOST_PARTS)[-2 * _MOST_PARTS]
        ties = where(sizes == smallest)
        if len(ties) > _MOST_PARTS:
            ties = ties[ranks[ties].argpartition(_MOST_PARTS)[:_MOST_PARTS]]
        candidates = np.concatenate([where(sizes > smallest), ties])
    order = candidates[np.lexsort((ranks[candidates], -sizes[candidates]))]
    if len(order) > _MOST_CHILDREN:
        by_parent = parents[order].argsort(kind="stable")
        order = order[np.sort(by_parent[rank_in_run(parents[order][by_parent]) < _MOST_CHILDREN])]
    return order[:room]


def _record_omitted(
    level: list[Part], omitted: Mask, parents: Nodes, counts: Sizes, sizes: Sizes
) -> None:
    sums = (
        sum_by(parents[omitted], each[omitted], len(level)).tolist() for each in (counts, sizes)
    )
    for part, count, size in zip(level, *sums, strict=True):
        part.omitted_count, part.omitted_bytes = count, size
