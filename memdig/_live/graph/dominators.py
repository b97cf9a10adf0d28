"""Who owns what: a node's dominator is the nearest node that every path to it passes through."""

import numpy as np

from .. import kernels
from ..kernels.codes import BACKING, CUT, FREE, Costs, Ints, Nodes, Sizes
from ..kernels.reference.siblings import IS_PART, IS_STORE
from ..kernels.vectors import (
    CHUNK,
    NO_NODES,
    as_nodes,
    chunked,
    positions_in,
    rank_in_run,
    sum_by,
    where,
)
from .graph import Graph

_MOST_REFERENCES = 20


class Dominators:
    """`retained` has each node's retained size: its own bytes, and those of all that it owns."""

    def __init__(self, graph: Graph, stores: Nodes, store_bytes: Sizes) -> None:
        self._graph, self.retained = graph, graph.sizes.copy()
        found = kernels.active.dominators(
            graph.offsets,
            graph.targets,
            graph.costs,
            graph.order,
            graph.ranks,
            graph.parents,
            self.retained,
        )
        self.owners, self.starts, self.stops, self.preorder = map(as_nodes, found)
        stand_ins = graph.walk.leaf_sizes.nonzero()
        self.retained[stand_ins] = graph.walk.leaf_sizes[stand_ins]
        self.marks: Costs = np.zeros(graph.count, np.uint8)
        self.marks[stores] = IS_STORE
        # An instance's own dict, or the buffer of one array, counts as part of its owner.
        edges = chunked(lambda costs: (costs == FREE) | (costs == BACKING), graph.costs).nonzero()[
            0
        ]
        if len(edges):
            nodes = graph.targets.take(edges)
            is_part = graph.parent_edges.take(nodes) == edges
            is_part &= graph.parents.take(nodes) == self.owners.take(nodes)
            self.marks[nodes[is_part]] |= IS_PART
        # A subtree is a run of the preorder, so its array bytes are a difference of running sums.
        places = self.starts.take(stores)
        order = places.argsort()
        self._store_places = places.take(order)
        self._running_stores = np.zeros(len(stores) + 1, np.int64)
        store_bytes.take(order).cumsum(out=self._running_stores[1:])

    def retained_by(self, ids: Nodes) -> Sizes:
        """The retained sizes of nodes and leaves."""
        sizes: Sizes = chunked(lambda some: self.retained.take(self._graph.nodes_for(some)), ids)
        return sizes

    def owners_of(self, ids: Nodes) -> Nodes:
        """The owners of nodes and leaves. An instance's own dict counts as the instance."""
        owners: Nodes = self.owners.take(ids, mode="clip")
        leaves = where(ids >= self._graph.count)
        owners[leaves] = self._graph.sources(ids[leaves] - self._graph.count)
        while (is_part := self.marks[owners] & IS_PART > 0).any():
            owners[is_part] = self.owners[owners[is_part]]
        return owners

    def retained_in_arrays(self, ids: Nodes, groups: Ints, count: int) -> Sizes:
        """The array bytes that each group of nodes and leaves retains."""
        if not len(self._store_places):
            return np.zeros(count, np.int64)
        before, running = self._store_places.searchsorted, self._running_stores
        sizes = chunked(
            lambda at: running[before(self.stops.take(at))] - running[before(self.starts.take(at))],
            chunked(self._graph.nodes_for, ids),
        )
        return sum_by(groups, sizes, count)

    def other_references(self, parts: Ints, rows: Ints) -> Nodes:
        """Some of the edges into these nodes that are not on their shortest paths, by target.

        A view's edge to its base counts for a part, which it shares. It is no alias of a row.
        """
        graph = self._graph
        if np.count_nonzero(graph.costs < CUT) < len(graph.order):  # a tree
            return NO_NODES
        parts = parts[parts < graph.count]
        room = np.zeros(graph.count, np.int8)
        room[parts] = room[rows] = _MOST_REFERENCES
        parts = np.sort(parts)
        found = [NO_NODES]
        for start in range(0, len(graph.targets), CHUNK):
            edges = kernels.where_in(graph.targets[start : start + CHUNK], room.view(bool))
            edges = edges[graph.costs[start:].take(edges) != CUT] + np.int32(start)
            edges = edges[graph.parent_edges.take(graph.targets.take(edges)) != edges]
            if len(backing := where(graph.costs.take(edges) == BACKING)):
                is_wanted = np.ones(len(edges), bool)
                is_wanted[backing] = positions_in(parts, graph.targets.take(edges[backing])) >= 0
                edges = edges[is_wanted]
            if len(edges):
                edges = self._second_ways(edges)
                targets = graph.targets[edges]
                edges = edges[rank_in_run(targets) < room[targets]]
                np.subtract.at(room, graph.targets[edges], np.int8(1))
                found.append(edges)
        return found[-1] if len(found) <= 2 else self._second_ways(np.sort(np.concatenate(found)))

    def _second_ways(self, edges: Nodes) -> Nodes:
        """Those of the edges that are really another way to reach their target, sorted."""
        graph = self._graph
        sources, targets = graph.sources(edges), graph.targets[edges]
        # Not an edge from something that the target itself owns.
        start = self.starts[sources]
        keep = (start < self.starts[targets]) | (start >= self.stops[targets])
        keep &= graph.reached(sources)
        if graph.early_count < len(graph.order):
            # Nor a library's internal reference to something that its object names publicly.
            is_internal = graph.is_late(sources) & ~graph.is_late(targets)
            keep &= ~is_internal | (self.owners[targets] != graph.parents[targets])
        keys = targets[keep].astype(np.int64) << 32 | graph.ranks[sources[keep]]
        return edges[keep][keys.argsort(kind="stable")]
