"""The paths that keep an object, or a class's instances, alive."""

from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..._model.paths import STEP_STARTS
from ..._model.process import GARBAGE, INTERNAL, Holder
from ..._model.steps import split_steps
from ..._runtime.cpython import classes
from ..._runtime.pause import paused
from ..graph.graph import Graph
from ..graph.names import with_ancestors
from ..graph.steps import SMALLEST_FOLD
from ..kernels.codes import BACKING, CUT, LATE, Mask, Nodes
from ..kernels.vectors import chunked, nearest_marked, rows_of, run_starts, where
from ..walk.leaves import LEAF_TYPES
from .heap import of_types, walk_heap
from .routes import Routes

_STEPS_COMPARED = 40
_FEWEST_SPELLED = 1000
# Other ways to the containers on a path are sought for this many of the nearest paths.
_PATHS_CLIMBED = 20


class _Found(NamedTuple):
    """`alike` references with one folded path. `source` and `target` are the first one's ends.

    `shared` has the nodes that all their paths pass through, each with its own path.
    """

    path: str
    alike: int
    source: int
    target: int
    shared: list[tuple[int, str]]


def find_holders(asked: list[Any], top: int | None) -> tuple[str, int, list[Holder], int]:
    """`asked` has the object or class, and is the caller's only reference to it.

    Returns the type's name, how many objects are meant, the `top` nearest holders, and how many
    more there are.
    """
    with paused():  # memdig lets go of the program's objects as the call returns
        return _find_holders(asked, top)


def _find_holders(asked: list[Any], top: int | None) -> tuple[str, int, list[Holder], int]:
    counts_leaves = classes.is_a(asked[0], type) and any(
        classes.inherits(cls, asked[0]) for cls in LEAF_TYPES
    )
    with closing(walk_heap({}, asked, omit_leaves=not counts_leaves)) as heap:
        walk, costs = heap.walk, heap.costs
        costs[heap.garbage] = LATE
        is_subject = np.zeros(len(walk.sizes), bool)
        if classes.is_a(asked[0], type):
            graph = heap.graph(costs)
            types = enumerate(walk.type_table.classes)
            numbers = [number for number, cls in types if classes.inherits(cls, asked[0])]
            is_subject = chunked(of_types(walk, numbers).take, walk.types) & (graph.ranks > 0)
            edges = _without_ways_back(graph, _edges_into(graph, is_subject), is_subject)
        else:
            is_subject[subject := heap.nodes(heap.asked)] = True
            onward, _ = rows_of(walk.edges.offsets, subject)
            costs[onward[costs[onward] != BACKING]] = CUT
            graph = heap.graph(costs)
            edges = _edges_into(graph, _over_same_memory(graph, is_subject))
            edges = edges[walk.edges.costs[edges] != BACKING]
        direct, unspelled = _folded(
            graph, edges, None if top is None else max(top, _FEWEST_SPELLED)
        )
        ranked = sorted(
            [*direct, *_other_ways(graph, direct[:_PATHS_CLIMBED])],
            key=lambda found: (
                found.path.startswith(GARBAGE),
                bool(graph.is_late(np.array(found.source))),
                len(split_steps(found.path)),
            ),
        )
        holders = (
            Holder(path=found.path, count=found.alike, is_view=not is_subject[found.target])
            for found in ranked
        )
        name = classes.dotted_name(asked[0] if classes.is_a(asked[0], type) else type(asked[0]))
        rows = _without_repeated_owners(list({each.path: each for each in holders}.values()))
        return name, int(is_subject.sum()), rows[:top], unspelled + len(rows) - len(rows[:top])


def _without_repeated_owners(rows: list[Holder]) -> list[Holder]:
    """Drop a path through an object's internals if a named path leads through that object."""
    owners = {row.path.partition(INTERNAL)[0] for row in rows if INTERNAL in row.path}
    named = [row.path for row in rows if INTERNAL not in row.path] if owners else []
    starts = {start for path in named for start in accumulate(split_steps(path))}
    repeated = owners & starts
    return [
        row
        for row in rows
        if INTERNAL not in row.path or row.path.partition(INTERNAL)[0] not in repeated
    ]


def _edges_into(graph: Graph, is_target: Mask) -> Nodes:
    """From reached nodes. An edge that was cut for the sake of paths still keeps its target."""
    edges = graph.edges_into(is_target)
    return edges[graph.ranks[graph.sources(edges)] > 0]


def _without_ways_back(graph: Graph, edges: Nodes, is_subject: Mask) -> Nodes:
    """Drop the references from within one instance to another that has a shorter path."""
    is_inside = nearest_marked(graph.parents, is_subject)[graph.sources(edges)] > 0
    return edges[where(~is_inside | (graph.parent_edges[graph.targets[edges]] == edges))]


def _over_same_memory(graph: Graph, is_subject: Mask) -> Mask:
    """The subject, the arrays and buffers that it is a view of, and their other views."""
    edges = where(graph.walk.edges.costs == BACKING)
    is_dtype = of_types(graph.walk, graph.type_table.numbers_of(np.dtype))
    edges = edges[~is_dtype[graph.types[graph.targets[edges]]]]
    users, stores = graph.sources(edges), graph.targets[edges]
    found = is_subject.copy()
    for starts, ends in ((users, stores), (stores, users)):
        while len(fresh := ends[found[starts] & ~found[ends]]):
            found[fresh] = True
    return found


def _folded(graph: Graph, edges: Nodes, most: int | None) -> tuple[list[_Found], int]:
    """The nearest of the paths that end in these edges, and how many more there are."""
    edges = edges[graph.ranks[graph.sources(edges)].argsort(kind="stable")]
    sources = graph.sources(edges)
    routes = Routes(graph, with_ancestors(graph, sources).astype(np.int32), edges)
    ends = routes.ends[routes.are_new_names(routes.ends)]
    prints = routes.likeness(ends, _STEPS_COMPARED)
    order = prints.argsort(kind="stable")
    starts = run_starts(prints[order])
    stops = np.r_[starts[1:], len(order)]
    found: list[_Found] = []
    for group in order[starts].argsort()[:most].tolist():
        alike = ends[order[starts[group] : stops[group]]]
        for members in [alike] if len(alike) >= SMALLEST_FOLD else alike[:, None]:
            first, last = int(members[0]), int(members[-1])
            end = first - graph.count
            shared = list(_shared_nodes(routes, first, last)) if len(found) < _PATHS_CLIMBED else []
            ends_of_edge = int(sources[end]), int(graph.targets[edges[end]])
            found.append(_Found(routes.path(first, last), len(members), *ends_of_edge, shared))
    counts = stops - starts
    return found, int(np.where(counts < SMALLEST_FOLD, counts, 1).sum()) - len(found)


def _shared_nodes(routes: Routes, first: int, last: int) -> Iterator[tuple[int, str]]:
    for _ in range(_STEPS_COMPARED):
        first, last = int(routes.parents[first]), int(routes.parents[last])
        if first == last != 0:
            yield first, routes.path(first, first)


def _other_ways(graph: Graph, direct: list[_Found]) -> Iterator[_Found]:
    """If a list holds the object, so does each holder of that list."""
    is_on_path = np.zeros(graph.count, bool)
    is_on_path[[node for found in direct for node, _ in found.shared]] = True
    edges = _edges_into(graph, is_on_path)
    edges = edges[(graph.costs[edges] != CUT) & (graph.parent_edges[graph.targets[edges]] != edges)]
    for other in _folded(graph, edges, _FEWEST_SPELLED)[0]:
        for found in direct:
            path = dict(found.shared).get(other.target)
            if path and found.path.startswith(path) and not _leads_through(other.path, path):
                path = other.path + found.path.removeprefix(path)
                yield found._replace(path=path, source=other.source)


def _leads_through(path: str, start: str) -> bool:
    return path.startswith(start) and path[len(start) : len(start) + 1] in STEP_STARTS
