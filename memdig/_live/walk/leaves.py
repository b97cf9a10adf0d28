"""Leaves: the ints, floats and short strings that only their container or instance refers to.

They are most of the objects in bulk data, so the accelerator gives them no nodes. A leaf's bytes
count in its parent's size. Its edge keeps its place among the parent's, has the cost LEAF, and
leads to a *stand-in*: a node that all leaves of one type and size share, and that no search
reaches. `Walk.leaf_sizes` has that size at the stand-in's node, and 0 elsewhere. A small dict's
key can be a leaf too: equal keys then share a stand-in, whose object has their text.

A report's tree is the same as if they had nodes. Where one is a part, its id is the graph's count
of nodes plus its edge.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import kernels
from ..kernels.codes import LEAF, Costs, LeafSizes, Nodes, Sizes
from ..kernels.reference.walker import children_of
from ..kernels.vectors import as_sizes, owners_of, run_starts
from .result import Walk

LEAF_TYPES = (int, float, str)
# In a smaller walk, nodes cost less than setting up to do without them.
FEWEST_OBJECTS = 1000


def leaf_sums(walk: Walk, costs: Costs, weights: LeafSizes) -> Sizes:
    """For each node, the sum over its leaves of `weights`, which are indexed by stand-in."""
    return as_sizes(
        kernels.active.sum_leaves(walk.edges.offsets, walk.edges.targets, costs, weights)
    )


def padded_sizes(walk: Walk, alignment: int) -> Sizes:
    """The nodes' sizes, with each of their leaves rounded up as an allocator would."""
    if not len(walk.leaf_sizes):
        return walk.sizes
    sizes = leaf_sums(walk, walk.edges.costs, -walk.leaf_sizes % np.int16(alignment))
    sizes += walk.sizes
    return sizes


def target_objects(walk: Walk, node: int) -> Sequence[Any]:
    """The objects that a node's edges lead to, or None for a buffer. Leaves are read again."""
    offsets, objects = walk.edges.offsets.data, walk.objects
    edges = slice(offsets[node], offsets[node + 1])
    found = [objects[t] if t < len(objects) else None for t in walk.edges.targets.data[edges]]
    if LEAF in (costs := walk.edges.costs.data[edges].tobytes()):
        obj, mode = objects[node], walk.type_table.facts[walk.types[node]].mode
        for at, child in enumerate(children_of(obj, type(obj), mode)[: len(found)]):
            if costs[at] == LEAF:
                found[at] = child
    return found


def leaf_objects(walk: Walk, edges: Nodes) -> list[Any]:
    """The leaves at the ends of these edges, which are sorted."""
    parents = owners_of(walk.edges.offsets, edges)
    places = (edges - walk.edges.offsets[parents]).tolist()
    starts = run_starts(parents).tolist()
    found: list[Any] = []
    for start, stop in zip(starts, [*starts[1:], len(edges)], strict=False):
        found += map(target_objects(walk, int(parents[start])).__getitem__, places[start:stop])
    return found
