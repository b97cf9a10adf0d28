"""Chooses the parts of the dominator tree that a report keeps, with like siblings folded.

It goes a level at a time, and stops when the tree is deep enough, so its work on a graph of any
shape is a few passes over arrays.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._records import MAX_TREE_DEPTH
from .codes import Nodes, Sizes
from .dominators import Dominators
from .graph import Graph
from .labels import EMPTY
from .names import Arrivals
from .steps import SMALLEST_FOLD
from .vectors import mix, positions_in, rank_in_run, run_starts, sum_by, where

_DEPTH = MAX_TREE_DEPTH // 2
_MOST_CHILDREN = 200
_MOST_PARTS = 3000
_FEWEST_IN_LEVEL = 50
_STEPS_COMPARED = 8
_TANGLE = 1000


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


def fold(graph: Graph, dominators: Dominators, arrivals: Arrivals) -> list[Part]:
    """Every part, the root first and parents before their children."""
    members = part_of = np.zeros(1, np.int32)
    total = int(dominators.retained(members)[0])
    level = [Part(0, 0, 1, total, int(dominators.retained_in_arrays(members)[0]))]
    parts = list(level)
    for depth in range(_DEPTH + 1):
        nodes, places = dominators.children(members)
        sizes = dominators.retained(nodes)
        if not sizes.all():
            nodes, places, sizes = nodes[sizes > 0], places[sizes > 0], sizes[sizes > 0]
        if not len(nodes):
            break
        owners, parents = members[places], part_of[places]
        del places
        groups, firsts, tangled = _group(graph, arrivals, nodes, owners, parents, sizes, total)
        counts = np.bincount(groups, minlength=len(firsts))
        group_bytes = sum_by(groups, sizes, len(firsts))
        room = max((_MOST_PARTS - len(parts)) // 2, _FEWEST_IN_LEVEL) if depth < _DEPTH else 0
        kept = _largest(group_bytes, parents[firsts], graph.ranks[nodes[firsts]], room)
        if len(kept) < len(firsts):
            _record_omitted(level, kept, parents[firsts], counts, group_bytes)

        new_place = np.full(len(firsts), -1, np.int32)
        new_place[kept] = np.arange(len(kept))
        part_of = new_place[groups]
        members, part_of = nodes[part_of >= 0], part_of[part_of >= 0]
        in_arrays = sum_by(part_of, dominators.retained_in_arrays(members), len(kept))
        first = firsts[kept]
        columns = nodes[first], owners[first], counts[kept], group_bytes[kept], in_arrays
        below = list(map(Part, *(column.tolist() for column in columns)))
        for part, parent, place in zip(below, parents[first].tolist(), first.tolist(), strict=True):
            part.is_tangled = tangled is not None and part.count > 1 and bool(tangled[place])
            level[parent].children.append(part)
        level = below
        parts += below
    return parts


def _group(
    graph: Graph,
    arrivals: Arrivals,
    nodes: Nodes,
    owners: Nodes,
    parents: Nodes,
    sizes: Sizes,
    total: int,
) -> tuple[Nodes, Nodes, Any]:
    """Each node's group, the first node of each group, and which nodes are tangled."""
    alone = np.arange(len(nodes), dtype=np.int32)
    if len(nodes) < SMALLEST_FOLD:
        return alone, alone, None
    signatures, tangled = _signatures(graph, arrivals, nodes, owners, parents)
    if tangled is not None:
        # A large node keeps its own path, and so do a few small ones.
        tangled_alone = tangled & ((sizes * 100 >= total) | (tangled.sum() < _TANGLE))
        signatures[tangled_alone] = mix(signatures[tangled_alone], nodes[tangled_alone])
    ordered = np.sort(signatures)
    starts = run_starts(ordered)
    common = ordered[starts[np.diff(starts, append=len(ordered)) >= SMALLEST_FOLD]]
    if not len(common):
        return alone, alone, None
    del ordered
    groups = positions_in(common, signatures)
    del signatures

    # One sibling that outweighs all the others is the answer to "which part is big".
    counts = np.bincount(groups + 1, minlength=len(common) + 1)
    limits = sum_by(groups + 1, sizes, len(counts)) // 2
    limits[counts <= SMALLEST_FOLD] = total
    groups[sizes > limits[groups + 1]] = -1

    singles = where(groups < 0)
    groups[singles] = np.arange(len(common), len(common) + len(singles))
    firsts = np.empty(len(common) + len(singles), np.int32)
    firsts[groups[::-1]] = alone[::-1]
    return groups, firsts, tangled


def _signatures(
    graph: Graph, arrivals: Arrivals, nodes: Nodes, owners: Nodes, parents: Nodes
) -> tuple[Any, Any]:
    """Hashes that are equal for nodes of one type, in one part, with like paths from there."""
    start = mix(parents.astype(np.uint64) << np.uint64(32), graph.types[nodes] + 1)
    signatures = mix(start, arrivals.likeness(nodes))
    above = graph.parents[nodes]
    at = where(above != owners)
    above = above[at]
    for _ in range(_STEPS_COMPARED):
        if not len(at):
            return signatures, None
        named = arrivals.labels[above] != EMPTY
        signatures[at[named]] = mix(signatures[at[named]], arrivals.likeness(above[named]))
        above = graph.parents[above]
        further = above != owners[at]
        at, above = at[further], above[further]
    tangled = np.zeros(len(nodes), bool)
    tangled[at] = True
    signatures[at] = start[at]
    return signatures, tangled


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
    level: list[Part], kept: Any, parents: Nodes, counts: Any, sizes: Sizes
) -> None:
    omitted = np.ones(len(parents), bool)
    omitted[kept] = False
    sums = (
        sum_by(parents[omitted], each[omitted], len(level)).tolist() for each in (counts, sizes)
    )
    for part, count, size in zip(level, *sums, strict=True):
        part.omitted_count, part.omitted_bytes = count, size
