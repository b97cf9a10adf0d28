"""The walked objects and all their edges, with the shortest path to each."""

import copy

import numpy as np

from .. import kernels
from ..kernels.codes import (
    BACKING,
    CUT,
    FREE,
    LEAF,
    STEP,
    Costs,
    Ints,
    LeafSizes,
    Mask,
    Nodes,
    Sizes,
    SplitDict,
)
from ..kernels.vectors import as_nodes, as_sizes, distinct, owners_of, rows_of, where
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
        found = map(as_nodes, kernels.active.shortest_paths(self.offsets, self.targets, self.costs))
        self.order, self.ranks, self.parents, self.parent_edges, self._rounds = found
        self.early_count = int(self._rounds[0])

    def without(self, edges: Ints) -> "Graph":
        """A graph of the same nodes, in which these edges lead nowhere."""
        if not len(edges):
            return self
        rest = copy.copy(self)
        rest.costs = self.costs.copy()
        rest.costs[edges] = CUT
        if len(leaves := distinct(edges[self.costs[edges] == LEAF])):
            rest.sizes = self.sizes.copy()
            np.subtract.at(rest.sizes, self.sources(leaves), self.leaf_bytes(leaves))
        rest._search()
        return rest

    def sources(self, edges: Ints) -> Nodes:
        return owners_of(self.offsets, edges)

    def leaf_bytes(self, edges: Ints) -> Sizes:
        """The sizes of the leaves that these edges lead to."""
        return self.walk.leaf_sizes[self.targets[edges]].astype(np.int64)

    def nodes_for(self, ids: Nodes) -> Nodes:
        """A node for each id: itself, or for a leaf its stand-in, which has its type."""
        if not len(leaves := where(ids >= self.count)):
            return ids
        nodes = ids.copy()
        nodes[leaves] = self.targets.take(ids[leaves] - self.count)
        return nodes

    def nearness(self, ids: Nodes) -> Nodes:
        """Numbers that sort these nodes and leaves in the order that a search comes to them."""
        is_leaf = ids >= self.count
        if not is_leaf.any():
            return self.ranks.take(ids)
        edges = np.where(is_leaf, ids - self.count, self.parent_edges.take(ids, mode="clip"))
        # A node's edges are taken in its turn, or in its parent's if a free edge leads to it.
        parents = self.sources(edges)
        turns = parents.copy()
        while (is_free := self.last_costs(turns) == FREE).any():
            turns[is_free] = self.parents[turns[is_free]]
        keys = self.ranks[turns].astype(np.int64) << 32 | self.ranks[parents] + 1
        # Late edges are all taken between two rounds.
        late = where(~is_leaf & (self.costs[edges] > STEP))
        edges[late] = ranks = self.ranks[ids[late]]
        keys[late] = (
            self._rounds[self._rounds.searchsorted(ranks, "right") - 1].astype(np.int64) << 32
        )
        numbers = np.empty(len(ids), np.int32)
        numbers[np.lexsort((edges, keys))] = np.arange(len(ids), dtype=np.int32)
        return numbers

    def object_count(self, is_counted: Mask) -> int:
        """How many objects these nodes are, with their leaves."""
        nodes = where(is_counted)
        edges, _ = rows_of(self.offsets, nodes if len(self.walk.leaf_sizes) else nodes[:0])
        return len(nodes) + int(np.count_nonzero(self.costs[edges] == LEAF))

    def edges_into(self, is_target: Mask) -> Nodes:
        """The edges that lead to these nodes, whether or not they are cut."""
        return kernels.where_in(self.targets, is_target)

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

    def bytes_by(self, groups: Nodes, count: int) -> Sizes:
        """The bytes that are reached in each of `count` groups, given each node's."""
        return self._sums(groups, self.walk.leaf_sizes[:0], count)

    def bytes_by_type(self) -> dict[str, int]:
        sums = self._sums(self.types, self.walk.leaf_sizes, len(self.type_table.facts))
        totals: dict[str, int] = {}
        for facts, size in zip(self.type_table.facts, sums.tolist(), strict=True):
            totals[facts.name] = totals.get(facts.name, 0) + size
        return totals

    def _sums(self, groups: Nodes, leaf_sizes: LeafSizes, count: int) -> Sizes:
        edges, nodes = (self.offsets, self.targets, self.costs), (self.order, groups, self.sizes)
        return as_sizes(kernels.active.sum_by_type(*edges, *nodes, leaf_sizes, count))
