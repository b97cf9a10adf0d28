"""Who owns what: a node's dominator is the nearest node that every path to it passes through."""

import numpy as np

from . import kernels
from .codes import BACKING, CUT, FREE, STEP, Ints, Mask, Nodes, Sizes
from .graph import Graph
from .vectors import CHUNK, NO_NODES, as_nodes, chunked, rank_in_run, rows_of, where

_MOST_REFERENCES = 20


class Dominators:
    def __init__(self, graph: Graph, stores: Nodes, store_bytes: Sizes) -> None:
        self._graph = graph
        found = kernels.active.dominators(
            graph.offsets, graph.targets, graph.costs, graph.order, graph.ranks, graph.parents
        )
        self._owners, self._starts, self._stops, self._offsets, self._children = map(
            as_nodes, found
        )
        # A subtree is a run of the preorder, so its bytes are a difference of running sums.
        self._running = np.zeros(len(graph.order) + 1, np.int64)
        for start in range(0, len(graph.order), CHUNK):
            nodes = graph.order[start : start + CHUNK]
            self._running[1:].put(self._starts.take(nodes), graph.sizes.take(nodes))
        self._running.cumsum(out=self._running)
        self._has_parts = bool((graph.costs != STEP).any())
        order = self._starts[stores].argsort()
        self._store_places = self._starts[stores][order]
        self._running_stores = np.concatenate([[0], store_bytes[order].cumsum()])

    def retained(self, nodes: Ints) -> Sizes:
        running = self._running
        return chunked(  # type: ignore[no-any-return]
            lambda at: running.take(self._stops.take(at)) - running.take(self._starts.take(at)),
            nodes,
        )

    def retained_in_arrays(self, nodes: Ints) -> Sizes:
        if not len(self._store_places):
            return np.zeros(len(nodes), np.int64)
        before, running = self._store_places.searchsorted, self._running_stores
        return chunked(  # type: ignore[no-any-return]
            lambda at: (
                running[before(self._stops.take(at))] - running[before(self._starts.take(at))]
            ),
            nodes,
        )

    def own_anything(self, nodes: Ints) -> Mask:
        return chunked(lambda at: self._stops.take(at) - self._starts.take(at) > 1, nodes)  # type: ignore[no-any-return]

    def children(self, nodes: Nodes) -> tuple[Nodes, Nodes]:
        """The nodes that these own, and for each the place of its owner in `nodes`.

        An instance's own dict, or the buffer of one array, counts as part of its owner.
        """
        found, owned_by = [], []
        owners = np.arange(len(nodes), dtype=np.int32)
        while True:
            places, counts = rows_of(self._offsets, nodes)
            nodes, owners = chunked(self._children.take, places), owners.repeat(counts)
            if not self._has_parts or not (is_part := chunked(self._is_part, nodes)).any():
                break
            found.append(nodes[~is_part])
            owned_by.append(owners[~is_part])
            nodes, owners = nodes[is_part], owners[is_part]
        if not found:
            return nodes, owners
        return np.concatenate([*found, nodes]), np.concatenate([*owned_by, owners])

    def _is_part(self, nodes: Nodes) -> Mask:
        costs = self._graph.arrival_costs(nodes)
        is_owned = self._graph.parents.take(nodes) == self._owners.take(nodes)
        return ((costs == FREE) | (costs == BACKING)) & is_owned  # type: ignore[no-any-return]

    def other_references(self, nodes: Ints) -> Nodes:
        """Some edges into these nodes besides their paths' last, by target, nearest first."""
        graph = self._graph
        if len(graph.targets) < len(graph.order):  # a tree
            return NO_NODES
        room = np.zeros(graph.count, np.int8)
        room[nodes] = _MOST_REFERENCES
        found = [NO_NODES]
        for start in range(0, len(graph.targets), CHUNK):
            edges = where(room.take(graph.targets[start : start + CHUNK]) > 0) + np.int32(start)
            edges = edges[graph.parent_edges.take(graph.targets.take(edges)) != edges]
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
        start = self._starts[sources]
        keep = (start < self._starts[targets]) | (start >= self._stops[targets])
        keep &= graph.reached(sources) & (graph.costs[edges] != CUT)
        if graph.early_count < len(graph.order):
            # Nor a library's internal reference to something that its object names publicly.
            is_internal = graph.is_late(sources) & ~graph.is_late(targets)
            keep &= ~is_internal | (self._owners[targets] != graph.parents[targets])
        keys = targets[keep].astype(np.int64) << 32 | graph.ranks[sources[keep]]
        return edges[keep][keys.argsort(kind="stable")]
