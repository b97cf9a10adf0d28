"""Gives paths to the nodes that a report mentions."""

from collections.abc import Iterable

import numpy as np

from ..._build.rows import PathTable
from ..._build.savings import TABLE_TYPES
from ..kernels.codes import BACKING, EMPTY, FREE, Ints, Mask, Nodes
from ..kernels.vectors import CHUNK, distinct, where
from ..walk.labels import INDEX, NO_POSITION, REPEAT
from .graph import Graph
from .steps import Steps, pack

_CLIMB_TOGETHER = 64
_LONGEST_STARRED = 64


class LastSteps:
    """The last step of every node's shortest path. It is nonsense for a node that has no path."""

    def __init__(self, graph: Graph, steps: Steps) -> None:
        self.labels, self.positions = np.zeros((2, graph.count), np.int32)
        self.labels[0], self.positions[0] = EMPTY, NO_POSITION
        self.folds: Mask = np.zeros(graph.count, bool)
        self.of_leaves = steps.for_leaves()
        all_reached = len(graph.order) == graph.count
        for start in range(1, len(graph.order), CHUNK):
            nodes = (
                slice(start, start + CHUNK) if all_reached else graph.order[start : start + CHUNK]
            )
            found = steps.label(graph.parent_edges[nodes], graph.parents[nodes])
            self.labels[nodes], self.positions[nodes], self.folds[nodes] = found


class Names:
    """A path table for some nodes, and for some edges that are not on shortest paths."""

    def __init__(
        self, graph: Graph, steps: Steps, last_steps: LastSteps, nodes: Ints, edges: Nodes
    ) -> None:
        self._graph, self._steps = graph, steps
        # A leaf has no node, so it is named as the edge that leads to it.
        leaves, nodes, given = nodes[nodes >= graph.count], nodes[nodes < graph.count], len(edges)
        edges = np.append(edges, leaves - graph.count).astype(np.int32)
        sources = graph.sources(edges)
        needed = graph.in_order(with_ancestors(graph, np.concatenate([nodes, sources])))
        self._entries = np.zeros(graph.count, np.int32)
        self._entries[needed] = np.arange(len(needed), dtype=np.int32)
        parents = self._entries.take(graph.parents.take(needed))
        self._packed = pack(last_steps.labels.take(needed), last_steps.positions.take(needed))
        self._folds = last_steps.folds.take(needed)
        self._costs = graph.last_costs(needed)
        self.edge_entries = np.arange(len(needed), len(needed) + given, dtype=np.int32)
        self._leaf_entries = {
            leaf: at for at, leaf in enumerate(leaves.tolist(), len(needed) + given)
        }
        self.edge_is_named: Mask = np.zeros(0, bool)
        if len(edges):
            labels, positions, folds = steps.label(edges, sources)
            self.edge_is_named = labels[:given] != REPEAT
            parents = np.concatenate([parents, self._entries[sources]])
            self._packed = np.concatenate([self._packed, pack(labels, positions)])
            self._folds = np.concatenate([self._folds, folds])
            self._costs = np.concatenate([self._costs, graph.costs[edges]])
        # An index stays a number until its path is asked for.
        codes = (-self._packed).astype(np.int32)
        others = where(self._packed >> 32 != INDEX)
        unique = distinct(self._packed[others])
        codes[others] = unique.searchsorted(self._packed[others])
        texts = list(map(steps.text, unique.tolist()))
        self.table = PathTable(parents, codes, texts)
        self._parents = self.table.parents

    def entries(self, nodes: Ints) -> Nodes:
        return self._entries[nodes]

    def entry(self, node: int) -> int:
        return self._leaf_entries.get(node) or int(self._entries[node])

    def path(self, node: int) -> str:
        return self.table.path(self.entry(node))

    def common_path(self, nodes: Iterable[int]) -> str:
        """The path of the nearest part that all these nodes' paths lead through."""
        first, *others = map(self.entry, nodes)
        for entry in others:
            while entry != first:  # an entry comes after its parent
                first, entry = min(first, entry), self._parents[max(first, entry)]
        return self.table.path(first)

    def pattern(self, node: int) -> str:
        """A node's path with `*` where like siblings differ, which a table's columns are."""
        graph, entry = self._graph, self.entry(node)
        holder = graph.type_table.facts[graph.types[graph.parents[node]]]
        is_in_table = any(name.endswith(TABLE_TYPES) for name in holder.lineage)
        if is_in_table and self.table.step(entry).startswith("["):
            return f"{self.starred(self._parents[entry])}[*]"
        return self.starred(entry)

    def holder(self, entry: int) -> int:
        """The entry itself, or for an array's base or buffer, the array's."""
        while self._costs[entry] in (BACKING, FREE):
            entry = self._parents[entry]
        return entry

    def starred(self, entry: int, since: int = 0) -> str:
        """The steps from the entry `since`, with `*` where like siblings differ."""
        steps: list[str] = []
        while entry > since:
            if len(steps) == _LONGEST_STARRED:
                return "*"
            folds = self._folds[entry]
            steps.append(
                self._steps.starred(int(self._packed[entry])) if folds else self.table.step(entry)
            )
            entry = self._parents[entry]
        return "".join(reversed(steps))


def with_ancestors(graph: Graph, nodes: Ints) -> Ints:
    """These nodes, and all those on their shortest paths, each once."""
    marked = np.zeros(graph.count, bool)
    marked[0] = True
    while len(nodes) > _CLIMB_TOGETHER:
        fresh = nodes[~marked.take(nodes)]
        marked[fresh] = True
        nodes = graph.parents.take(fresh)
        if len(nodes) < graph.count // _CLIMB_TOGETHER:
            nodes = distinct(nodes)
    # A long chain is climbed quicker one node at a time.
    is_marked, parents = marked.data, graph.parents.data
    for node in nodes.tolist():
        while not is_marked[node]:
            is_marked[node] = True
            node = parents[node]
    return marked.nonzero()[0]
