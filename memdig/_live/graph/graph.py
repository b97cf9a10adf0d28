"""The walked objects and all their edges, with the shortest path to each."""

import copy

import numpy as np

from .. import kernels
from ..kernels.codes import BACKING, CUT, FREE, STEP, Costs, Ints, Mask, Nodes, Sizes, SplitDict
from ..kernels.vectors import as_nodes, as_sizes, distinct, owners_of
from ..walk.result import Walk


class Graph:
    """A walk's edges, as `Edges` lays them out, and the last edge of each node's shortest path.

    No analysis changes it, so one graph can be asked any number of questions.
    """

    def __init__(
        self, walk: Walk, *, sizes: Sizes | None = None, costs: Costs | None = None
    ) -> None:
        """`sizes` and `costs` take the place of the walk's own."""
        self.walk, self.types = walk, walk.types
        self.sizes = walk.sizes if sizes is None else sizes
        self.objects, self.type_table = walk.objects, walk.type_table
        self.count = len(walk.sizes)
        self.offsets, self.targets = walk.edges.offsets, walk.edges.targets
        self.costs = walk.edges.costs if costs is None else costs
        if walk.scope.excludes(dict):
            dicts = self.type_table.numbers_of(dict, SplitDict)
            is_cut = np.isin(self.types[self.targets], dicts) & (self.costs != FREE)
            self.costs = np.where(is_cut, np.uint8(CUT), self.costs)
        self._search()

    def _search(self) -> None:
        *found, self.early_count = kernels.active.shortest_paths(
            self.offsets, self.targets, self.costs
        )
        self.order, self.ranks, self.parents, self.parent_edges = map(as_nodes, found)

    def without(self, edges: Ints) -> "Graph":
        """A graph of the same nodes, in which these edges lead nowhere."""
        if not len(edges):
            return self
        rest = copy.copy(self)
        rest.costs = self.costs.copy()
        rest.costs[edges] = CUT
        rest._search()
        return rest

    def sources(self, edges: Ints) -> Nodes:
        return owners_of(self.offsets, edges)

    def reached(self, nodes: Ints) -> Mask:
        return self.ranks.take(nodes) >= 0

    def in_order(self, nodes: Ints) -> Nodes:
        """Those of the nodes that are reached, each once, nearest first."""
        ranks = distinct(self.ranks.take(nodes))
        return self.order.take(ranks[ranks >= 0])  # type: ignore[no-any-return]

    def is_late(self, nodes: Ints) -> Mask:
        """Whether only a library's internals, or an array's base, lead to these nodes."""
        return self.ranks.take(nodes) >= self.early_count

    def last_costs(self, nodes: Ints) -> Costs:
        """The cost of the last edge of each node's path."""
        if not len(self.costs):
            return np.full(len(nodes), STEP, np.uint8)
        edges = self.parent_edges.take(nodes)
        costs: Costs = self.costs.take(edges)
        costs[edges < 0] = STEP
        return costs

    def is_backing(self, nodes: Ints) -> Mask:
        """Whether these nodes are reached only as the memory behind something else."""
        return self.last_costs(nodes) == BACKING  # type: ignore[no-any-return]

    def bytes_by_type(self) -> dict[str, int]:
        count = len(self.type_table.facts)
        sums = as_sizes(kernels.active.sum_by_type(self.order, self.types, self.sizes, count))
        totals: dict[str, int] = {}
        for facts, size in zip(self.type_table.facts, sums.tolist(), strict=True):
            totals[facts.name] = totals.get(facts.name, 0) + size
        return totals
