"""Who owns what: a node's dominator is the nearest node that every path to it passes through."""

import numpy as np

from .codes import BACKING, CUT, FREE, Ints, Nodes, Sizes
from .graph import Graph
from .kernels import active
from .vectors import NO_NODES, as_nodes, rank_in_run, rows_of, where

_MOST_REFERENCES = 20


class Dominators:
    def __init__(self, graph: Graph, stores: Nodes, store_bytes: Sizes) -> None:
        self._graph = graph
        found = active.dominators(graph.offsets, graph.targets, graph.costs, graph.order)
        self._owners, self._starts, self._stops, self._offsets, self._children = map(
            as_nodes, found
        )
        # A subtree is a run of the preorder, so its bytes are a difference of running sums.
        self._running = np.zeros(len(graph.order) + 1, np.int64)
        reached = slice(None) if len(graph.order) == graph.count else graph.order
        self._running[1:][self._starts[reached]] = graph.sizes[reached]
        self._running.cumsum(out=self._running)
        order = self._starts[stores].argsort()
        self._store_places = self._starts[stores][order]
        self._running_stores = np.concatenate([[0], store_bytes[order].cumsum()])

    def retained(self, nodes: Ints) -> Sizes:
        sizes: Sizes = self._running[self._stops[nodes]]
        sizes -= self._running[self._starts[nodes]]
        return sizes

    def retained_in_arrays(self, nodes: Ints) -> Sizes:
        places, running = self._store_places, self._running_stores
        sizes: Sizes = running[places.searchsorted(self._stops[nodes])]
        sizes -= running[places.searchsorted(self._starts[nodes])]
        return sizes

    def children(self, nodes: Nodes) -> tuple[Nodes, Nodes]:
        """The nodes that these own, and for each the place of its owner in `nodes`.

        An instance's own dict, or the buffer of one array, counts as part of its owner.
        """
        graph, found, owned_by = self._graph, [NO_NODES], [NO_NODES]
        owners = np.arange(len(nodes), dtype=np.int32)
        while len(nodes):
            places, counts = rows_of(self._offsets, nodes)
            children, owners = self._children[places], owners.repeat(counts)
            costs = graph.arrival_costs(children)
            is_part = (costs == FREE) | (costs == BACKING)
            if not is_part.any():
                found.append(children)
                owned_by.append(owners)
                break
            is_part &= graph.parents[children] == self._owners[children]
            found.append(children[~is_part])
            owned_by.append(owners[~is_part])
            nodes, owners = children[is_part], owners[is_part]
        if len(found) == 2:
            return found[1], owned_by[1]
        return np.concatenate(found), np.concatenate(owned_by)

    def other_references(self, nodes: Ints) -> Nodes:
        """Some edges into these nodes besides their paths' last, sorted by target, nearest first.

        An edge from something that the node itself owns is no second way to reach it.
        """
        graph = self._graph
        if len(graph.targets) < len(graph.order):  # a tree
            return NO_NODES
        wanted = np.zeros(graph.count, bool)
        wanted[nodes] = True
        is_other = wanted[graph.targets]
        is_other[graph.parent_edges[nodes[nodes > 0]]] = False
        edges = where(is_other)
        sources, targets = graph.sources(edges), graph.targets[edges]
        start = self._starts[sources]
        keep = (start < self._starts[targets]) | (start >= self._stops[targets])
        keep &= graph.reached(sources) & (graph.costs[edges] != CUT)
        # Nor is a library's internal reference to something that its object names publicly.
        is_internal = graph.is_late(sources) & ~graph.is_late(targets)
        keep &= ~is_internal | (self._owners[targets] != graph.parents[targets])
        edges, sources, targets = edges[keep], sources[keep], targets[keep]
        order = (targets.astype(np.int64) << 32 | graph.ranks[sources]).argsort(kind="stable")
        return edges[order[rank_in_run(targets[order]) < _MOST_REFERENCES]]  # type: ignore[no-any-return]
