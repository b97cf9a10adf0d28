"""A finer record of a process than a report's tree, for telling what grew.

Each object counts at its shortest path, and like siblings are always folded, so a part has the same
name in every census whatever its size.
"""

from dataclasses import dataclass, field

import numpy as np

from ..graph.graph import Graph
from ..kernels.codes import BACKING, Ints, Nodes
from ..kernels.vectors import distinct, rows_of, sum_by, where
from .ancestors import nearest_marked
from .routes import Routes

SMALLEST_PLACE = 4 * 1024
ANY_ITEM = "[*]"

_DEEPEST = 40


@dataclass(slots=True)
class Place:
    """`count` like objects, and the bytes of all whose paths lead through them.

    `children` are keyed by their folded step. `path` has a `*` only where their paths differ.
    """

    path: str
    size: int
    count: int
    children: dict[str, "Place"] = field(default_factory=dict)


@dataclass
class _Level:
    """The places at one depth, in columns. `firsts` and `lasts` are their outermost nodes."""

    above: Ints
    steps: Ints
    firsts: Nodes
    lasts: Nodes
    counts: Ints


def take_census(graph: Graph) -> Place:
    routes = Routes(graph, graph.order)
    levels, place_of = _levels(graph, routes)
    is_placed = place_of >= 0
    nodes = graph.order
    places = place_of[nearest_marked(graph.parents, is_placed)[nodes]]
    bounds = np.cumsum([0, *(len(level.above) for level in levels)])
    sizes = np.split(sum_by(places, graph.sizes[nodes], int(bounds[-1])), bounds[1:-1])
    for depth in range(len(levels) - 1, 0, -1):
        sizes[depth - 1] += sum_by(levels[depth].above, sizes[depth], len(sizes[depth - 1]))

    root = Place("", int(sizes[0][0]), 1)
    above, texts = {0: root}, routes.step_texts
    for level, level_sizes in zip(levels[1:], sizes[1:], strict=True):
        kept, made = where(level_sizes >= SMALLEST_PLACE), {}
        columns = level.above, level.steps, level.firsts, level.lasts, level.counts, level_sizes
        rows = zip(kept.tolist(), *(column[kept].tolist() for column in columns), strict=True)
        for at, parent, step, first, last, count, size in rows:
            made[at] = Place(routes.path(first, last), size, count)
            above[parent].children[texts[step]] = made[at]
        above = made
    return root


def _levels(graph: Graph, routes: Routes) -> tuple[list[_Level], Nodes]:
    """And each node's place, numbered through all levels, or -1 if it counts with its parent."""
    # The memory behind an array is the array's.
    nodes = graph.order[1:]
    nodes = nodes[routes.is_step[nodes] & (graph.last_costs(nodes) != BACKING)]
    parents = routes.parents[nodes]
    children = nodes[parents.argsort(kind="stable")]
    offsets = np.zeros(graph.count + 1, np.int32)
    np.cumsum(sum_by(parents, None, graph.count), out=offsets[1:])

    members = np.zeros(1, np.int32)
    levels, groups, placed = [_Level(members, members, members, members, members + 1)], members, 1
    place_of = np.full(graph.count, -1, np.int32)
    place_of[0] = 0
    for _ in range(_DEEPEST):
        at, degrees = rows_of(offsets, members)
        if not len(at):
            break
        members = children[at]
        keys = groups.astype(np.int64).repeat(degrees) << 32 | routes.folded_steps(members)
        unique = distinct(keys)
        groups = unique.searchsorted(keys).astype(np.int32)
        firsts, lasts = np.empty((2, len(unique)), np.int32)
        lasts[groups], firsts[groups[::-1]] = members, members[::-1]
        counts = sum_by(groups, None, len(unique))
        levels.append(_Level(unique >> 32, unique & 0xFFFFFFFF, firsts, lasts, counts))
        place_of[members] = groups + placed
        placed += len(unique)
    return levels, place_of
