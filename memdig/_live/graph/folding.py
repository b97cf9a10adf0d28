"""Chooses the parts of the dominator tree that a report keeps, with like siblings folded.

It goes a level at a time, and stops when the tree is deep enough, so its work on a graph of any
shape is a few passes over arrays.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._build.folding import MOST_CHILDREN, SMALLEST_FOLD
from ..._build.tree import Branch
from ..._model.records import MAX_TREE_DEPTH
from .. import kernels
from ..kernels.codes import Ints, Mask, Nodes, Sizes
from ..kernels.reference.siblings import SMALLEST_MIX
from ..kernels.vectors import CHUNK, as_nodes, as_sizes, chunked, rank_in_run, sum_by, where
from .dominators import Dominators
from .graph import Graph
from .names import LastSteps

_DEPTH = MAX_TREE_DEPTH // 2
_MOST_PARTS = 3000
_FEWEST_IN_LEVEL = 50


@dataclass(slots=True, eq=False, repr=False)
class GraphBranch(Branch):
    """A branch that is still to be named.

    `node` is one of the graph nodes it stands for, and `owner` is the node of its parent that owns
    that one. A mixed branch gathers shared nodes whose paths have nothing in common. `parent` is
    left unset, since the next snapshot would find the cycles as garbage.
    """

    node: int = 0
    owner: int = 0
    is_mixed: bool = False


@dataclass
class _Groups:
    """What `group_children` returns, with each group's owner and parent part looked up."""

    nodes: Nodes
    group_of: Nodes
    firsts: Nodes
    owners: Nodes
    parents: Nodes
    counts: Nodes
    sizes: Sizes
    largest: Sizes
    mixed: Mask


def fold(graph: Graph, dominators: Dominators, last_steps: LastSteps) -> list[GraphBranch]:
    """Every part, the root first and parents before their children."""
    members = part_of = np.zeros(1, np.int32)
    total = int(dominators.retained[0])
    array_bytes = int(dominators.retained_in_arrays(members, part_of, 1)[0])
    above = [GraphBranch("", retained=total, array_bytes=array_bytes)]
    parts = list(above)
    for depth in range(_DEPTH + 1):
        groups = _children(graph, dominators, last_steps, members, part_of, above)
        if groups is None:
            break
        if groups.counts.max() > 1:
            _split_off(groups, dominators)
        room = max((_MOST_PARTS - len(parts)) // 2, _FEWEST_IN_LEVEL) if depth < _DEPTH else 0
        kept = _largest(groups.sizes, groups.parents, graph.nearness(groups.firsts), room)

        new_place = np.full(len(groups.firsts), -1, np.int32)
        new_place[kept] = np.arange(len(kept))
        members, part_of = groups.nodes, groups.group_of
        for start in range(0, len(part_of), CHUNK):  # in place, since memory is at its peak here
            part_of[start : start + CHUNK] = new_place.take(part_of[start : start + CHUNK])
        if len(kept) < len(new_place):
            _record_omitted(above, new_place < 0, groups.parents, groups.counts, groups.sizes)
            members, part_of = members[part_of >= 0], part_of[part_of >= 0]
        in_arrays = dominators.retained_in_arrays(members, part_of, len(kept))

        columns = groups.firsts, groups.owners, groups.counts, groups.sizes, groups.mixed
        level: list[GraphBranch] = []
        children: list[list[Branch]] = [[] for _ in above]
        for parent, node, owner, count, size, is_mixed, array_bytes in zip(
            *(each[kept].tolist() for each in (groups.parents, *columns)),
            in_arrays.tolist(),
            strict=True,
        ):
            part = GraphBranch("", node=node, owner=owner, is_mixed=is_mixed)
            part.count, part.retained, part.array_bytes = count, size, array_bytes
            level.append(part)
            children[parent].append(part)
        for part, its_children in zip(above, children, strict=True):
            part.children = its_children
        above = level
        parts += level
        del groups  # before the next level's are made
    return parts


def _children(
    graph: Graph,
    dominators: Dominators,
    last_steps: LastSteps,
    members: Nodes,
    part_of: Nodes,
    parts: list[GraphBranch],
) -> _Groups | None:
    *numbers, sums, largest, mixed = kernels.active.group_children(
        dominators.starts,
        dominators.stops,
        dominators.preorder,
        graph.parents,
        dominators.retained,
        graph.types,
        last_steps.labels,
        last_steps.positions,
        last_steps.folds,
        dominators.marks,
        members,
        part_of,
        np.array([part.count > 1 for part in parts], bool),
        last_steps.of_leaves,
    )
    if not len(mixed):
        return None
    nodes, group_of, firsts, places, counts = map(as_nodes, numbers)
    totals = as_sizes(sums), as_sizes(largest), np.frombuffer(mixed, bool) & (counts > 1)
    return _Groups(nodes, group_of, firsts, members[places], part_of[places], counts, *totals)


def _split_off(groups: _Groups, dominators: Dominators) -> None:
    """Give a group of its own to each node that is larger than its group's limit.

    A few like siblings do not fold. One that outweighs all the others is the answer to "which part
    is big". And mixed nodes lose their paths only if they are many and small.
    """
    counts: Ints = groups.counts
    limits = np.where(counts > SMALLEST_FOLD, groups.sizes // 2, groups.sizes)
    limits[groups.mixed] = dominators.retained[0] // 100
    limits[(counts > 1) & (counts < np.where(groups.mixed, SMALLEST_MIX, SMALLEST_FOLD))] = 0
    if not (groups.largest > limits).any():
        return
    sizes = dominators.retained_by(groups.nodes)
    alone = where(sizes > chunked(limits.take, groups.group_of))
    left = groups.group_of[alone]
    origins: Ints = np.append(np.arange(len(counts)), left)
    groups.group_of[alone] = np.arange(len(counts), len(origins))
    remaining = groups.sizes - sum_by(left, sizes[alone], len(counts))
    counts = np.append(counts - sum_by(left, None, len(counts)), np.ones(len(left), np.int64))

    origins, groups.counts = origins[counts > 0], counts[counts > 0].astype(np.int32)
    groups.group_of = chunked(((counts > 0).cumsum(dtype=np.int32) - 1).take, groups.group_of)
    groups.sizes = np.append(remaining, sizes[alone])[counts > 0]
    groups.parents, groups.mixed = (
        groups.parents[origins],
        groups.mixed[origins] & (groups.counts > 1),
    )
    groups.firsts = np.empty(len(origins), np.int32)
    groups.firsts[groups.group_of[::-1]] = groups.nodes[::-1]  # backwards, so that the first stays
    groups.owners = dominators.owners_of(groups.firsts)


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
    if len(order) > MOST_CHILDREN:
        by_parent = parents[order].argsort(kind="stable")
        order = order[np.sort(by_parent[rank_in_run(parents[order][by_parent]) < MOST_CHILDREN])]
    return order[:room]


def _record_omitted(
    level: list[GraphBranch], omitted: Mask, parents: Nodes, counts: Nodes, sizes: Sizes
) -> None:
    sums = (
        sum_by(parents[omitted], each[omitted], len(level)).tolist() for each in (counts, sizes)
    )
    for part, count, size in zip(level, *sums, strict=True):
        part.omitted_count, part.omitted_bytes = count, size
