"""A finer record of a process than a report's tree, for telling what grew.

Each object counts at its shortest path, and like siblings are always folded, so a part has the same
name in every census whatever its size.
"""

from dataclasses import dataclass, field

import numpy as np

from ..graph.graph import Graph
from ..kernels.codes import BACKING, Nodes, Sizes
from ..kernels.vectors import distinct, rows_of, sum_by, where
from .routes import Routes

SMALLEST_PLACE = 4 * 1024
ANY_ITEM = "[*]"

_DEEPEST, _LINKS_SHOWN = 40, 3
# Libraries have very many small objects, whose insides would take long to name.
_SMALLEST_OPENED = 2048
# The user's small places are kept too, so that a list's first few items do not later count as new.
_MOST_SMALL_IN_LEVEL = 500


@dataclass(slots=True)
class Place:
    """`count` like objects, the bytes of all whose paths lead through them, and the most for one.

    `children` are keyed by their folded step. `path` has a `*` only where their paths differ.
    """

    path: str
    size: int
    count: int
    largest: int
    children: dict[str, "Place"] = field(default_factory=dict)


def take_census(graph: Graph) -> Place:
    sizes = _subtree_bytes(graph)
    nodes = graph.order[1:]
    parents = graph.parents[nodes]
    is_worth_a_look = ~graph.is_late(parents) | (sizes[parents] >= _SMALLEST_OPENED)
    nodes = nodes[is_worth_a_look]
    routes = Routes(graph, nodes)
    # The memory behind an array is the array's.
    nodes = nodes[routes.is_step[nodes] & (graph.last_costs(nodes) != BACKING)]
    parents = routes.parents[nodes]
    children = nodes[parents.argsort(kind="stable")]
    offsets = np.zeros(graph.count + 1, np.int32)
    np.cumsum(sum_by(parents, None, graph.count), out=offsets[1:])
    del nodes, parents, is_worth_a_look

    root = Place("", int(sizes[0]), 1, int(sizes[0]))
    level, members, places = [root], np.zeros(1, np.int32), np.zeros(1, np.int32)
    for _ in range(_DEEPEST):
        at, degrees = rows_of(offsets, members)
        if not len(at):
            break
        members = children[at]
        keys = places.astype(np.int64).repeat(degrees) << 32 | routes.folded_steps(members)
        level, places = _next_level(graph, level, members, keys, sizes, routes)
        members, places = members[places >= 0], places[places >= 0]
    return root


def _next_level(
    graph: Graph, above: list[Place], members: Nodes, keys: Sizes, sizes: Sizes, routes: Routes
) -> tuple[list[Place], Nodes]:
    """The places that are kept, and each member's, or -1. A key is a parent and a step."""
    unique = distinct(keys)
    groups = unique.searchsorted(keys).astype(np.int32)
    # Members come in the order of their paths, so all share what the first and the last share.
    firsts, lasts = np.empty((2, len(unique)), np.int32)
    lasts[groups], firsts[groups[::-1]] = members, members[::-1]
    totals, counts = (sum_by(groups, values, len(unique)) for values in (sizes[members], None))
    largest = np.zeros(len(unique), np.int64)
    is_large = sizes[members] >= SMALLEST_PLACE
    np.maximum.at(largest, groups[is_large], sizes[members[is_large]])
    is_kept = totals >= SMALLEST_PLACE
    is_kept[where(~is_kept & ~graph.is_late(firsts))[:_MOST_SMALL_IN_LEVEL]] = True
    kept, texts = where(is_kept), routes.step_texts
    level: list[Place] = []
    numbers = np.full(len(unique), -1, np.int32)
    columns = (each[kept].tolist() for each in (unique, firsts, lasts, totals, counts, largest))
    for group, key, first, last, *figures in zip(kept.tolist(), *columns, strict=True):
        step, place = texts[key & 0xFFFFFFFF], Place(routes.path(first, last), *figures)
        above[key >> 32].children[step] = place
        # Only the first few links of a linked list get places.
        if step == ANY_ITEM or not place.path.endswith(step * _LINKS_SHOWN):
            numbers[group] = len(level)
            level.append(place)
    return level, numbers[groups]


def _subtree_bytes(graph: Graph) -> Sizes:
    """Each node's bytes, with those of all whose shortest paths lead through it."""
    sums, above = graph.sizes[graph.order], graph.ranks[graph.parents[graph.order]]
    above[0] = -1
    # After each round, a sum reaches twice as far down, and `above` twice as far up.
    rising = np.arange(1, len(sums), dtype=np.int32)
    while len(rising):
        sums += sum_by(above[rising], sums[rising], len(sums))
        above[rising] = above[above[rising]]
        rising = rising[above[rising] >= 0]
    sizes = np.zeros(graph.count, np.int64)
    sizes[graph.order] = sums
    return sizes
