"""The walked objects and all their edges, with the shortest path to each."""

import numpy as np

from .. import kernels
from ..kernels.codes import BACKING, CUT, FREE, STEP, Costs, Ints, Mask, Nodes, SplitDict
from ..kernels.vectors import NO_NODES, as_nodes, owners_of, rows_of, sum_by, where
from ..walk.walk import Walk
from . import set_order


class Graph:
    """Node `n`'s edges are `offsets[n]` up to `offsets[n + 1]`, in `targets` and `costs`."""

    def __init__(self, walk: Walk) -> None:
        self.walk, self.sizes, self.types = walk, walk.sizes, walk.types
        self.objects, self.planner = walk.survey.objects, walk.survey.planner
        self.count = len(walk.sizes)
        self.offsets, self.targets = walk.offsets, walk.targets
        walk.offsets = walk.targets = NO_NODES  # joining the links replaces them
        self.costs: Costs = np.full(len(self.targets), STEP, np.uint8)
        # The edges that came from links, in order, and the steps that they came with.
        self.linked = self.link_labels = self.link_positions = NO_NODES
        self._join_links()
        set_order.sort_members(self)
        self._free_instance_dicts()
        self._search()
        if self.planner.excludes(dict):
            is_dict = np.isin(self.types[self.targets], self.planner.numbers_of(dict, SplitDict))
            self.cut(where(is_dict & (self.costs != FREE)))

    def _join_links(self) -> None:
        links = self.walk.survey.links
        if not links.sources:
            return
        sources = as_nodes(links.sources)
        order = sources.argsort(kind="stable")
        offsets = np.full(self.count + 1, len(self.targets), np.int32)
        offsets[: len(self.offsets)] = self.offsets
        self.linked = offsets[1:].take(sources[order])
        self.linked += np.arange(len(order), dtype=np.int32)
        self.link_labels = as_nodes(links.labels)[order]
        self.link_positions = as_nodes(links.positions)[order]
        offsets[1:] += np.bincount(sources, minlength=self.count).cumsum(dtype=np.int32)

        walked = np.ones(offsets[-1], bool)
        walked[self.linked] = False
        targets = np.empty(len(walked), np.int32)
        targets[walked], targets[self.linked] = self.targets, as_nodes(links.targets)[order]
        self.costs = np.full(len(walked), STEP, np.uint8)
        self.costs[self.linked] = np.frombuffer(links.costs, np.uint8)[order]
        self.offsets, self.targets = offsets, targets

    def _free_instance_dicts(self) -> None:
        """`obj.x` is one step, whether or not there is a dict on the way."""
        if len(owners := self.walk.instances_with_dicts):
            edges, degrees = rows_of(self.offsets, owners)
            self.costs[edges[self.targets[edges] == self.walk.instance_dicts.repeat(degrees)]] = (
                FREE
            )

    def _search(self) -> None:
        *found, self.early_count = kernels.active.shortest_paths(
            self.offsets, self.targets, self.costs
        )
        self.order, self.ranks, self.parents, self.parent_edges = map(as_nodes, found)

    def cut(self, edges: Ints) -> None:
        if len(edges):
            self.costs[edges] = CUT
            self._search()

    def sources(self, edges: Ints) -> Nodes:
        return owners_of(self.offsets, edges)

    def reached(self, nodes: Ints) -> Mask:
        return self.ranks[nodes] >= 0

    def is_late(self, nodes: Ints) -> Mask:
        """Whether only a library's internals, or an array's base, lead to these nodes."""
        return self.ranks[nodes] >= self.early_count

    def arrival_costs(self, nodes: Ints) -> Costs:
        """The cost of the last edge of each node's path."""
        if not len(self.costs):
            return np.full(len(nodes), STEP, np.uint8)
        edges = self.parent_edges.take(nodes)
        costs: Costs = self.costs.take(edges)
        costs[edges < 0] = STEP
        return costs

    def is_backing(self, nodes: Ints) -> Mask:
        """Whether these nodes are reached only as the memory behind something else."""
        return self.arrival_costs(nodes) == BACKING  # type: ignore[no-any-return]

    def bytes_by_type(self) -> dict[str, int]:
        everything = len(self.order) == self.count
        nodes = slice(None) if everything else self.order
        sums = sum_by(self.types[nodes], self.sizes[nodes], len(self.planner.facts))
        totals: dict[str, int] = {}
        for facts, size in zip(self.planner.facts, sums.tolist(), strict=True):
            totals[facts.name] = totals.get(facts.name, 0) + size
        return totals
