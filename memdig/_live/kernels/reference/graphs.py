"""Shortest paths, dominators, and passes over all the edges."""

from array import array
from typing import Any

import numpy as np

from ..codes import CUT, FREE, LEAF, STEP, Costs, LeafSizes, Mask, Nodes, Sizes
from ..vectors import chunked, owners_of, rows_of, sum_by, where


def shortest_paths(offsets: Nodes, targets: Nodes, costs: Costs) -> tuple[Any, ...]:
    """Search breadth first from node 0.

    Returns the nodes in the order found; each node's place in that order, its parent and the edge
    from it (-1 if it has none); and how many nodes had been found each time that only late edges
    were left.
    """
    starts, ends, prices = offsets.data, targets.data, costs.data
    parents = array("i", [-1]) * (len(offsets) - 1)
    edges = parents[:]
    order = array("i", [0])
    late: list[tuple[int, int]] = []
    rounds, done = array("i"), 0
    while done < len(order):
        expanding = [order[done]]
        done += 1
        if edges[expanding[0]] >= 0 and prices[edges[expanding[0]]] == FREE:
            expanding.clear()  # it was expanded along with its parent
        for node in expanding:
            for edge in range(starts[node], starts[node + 1]):
                target, price = ends[edge], prices[edge]
                if not target or parents[target] >= 0 or price >= CUT:
                    continue
                if price > STEP:
                    late.append((node, edge))
                    continue
                parents[target], edges[target] = node, edge
                order.append(target)
                if price == FREE:
                    expanding.append(target)
        if done == len(order):
            rounds.append(done)
            for node, edge in late:
                if parents[target := ends[edge]] < 0:
                    parents[target], edges[target] = node, edge
                    order.append(target)
            late.clear()
    ranks = np.full(len(parents), -1, np.int32)
    ranks[order] = np.arange(len(order))
    return order, ranks, parents, edges, rounds


def spread(offsets: Nodes, targets: Nodes, is_open: Mask, starts: Nodes) -> Any:
    """The starts, and the open nodes that they lead to through open ones. It closes those."""
    bounds, ends, is_still_open = offsets.data, targets.data, is_open.data
    found = array("i", starts.tobytes())
    for node in found:
        for target in ends[bounds[node] : bounds[node + 1]]:
            if is_still_open[target]:
                is_still_open[target] = False
                found.append(target)
    return found


def dominators(
    offsets: Nodes,
    targets: Nodes,
    costs: Costs,
    order: Nodes,
    ranks: Nodes,
    parents: Nodes,
    sizes: Sizes,
) -> tuple[Any, Any, Any, Any]:
    """The dominator tree of the nodes in `order`, which are those that node 0 reaches.

    `ranks` and `parents` come from `shortest_paths`; only the accelerator needs them.
    Returns each node's immediate dominator (or -1); the start and stop of its subtree in a
    preorder numbering, where siblings keep their `order`; and the nodes in that preorder. It turns
    `sizes` into retained sizes, in place.
    """
    total = len(offsets) - 1
    owners = np.full(total, -1, np.int32)
    vertices, idoms = _lengauer_tarjan(offsets, targets, costs)
    by_number = np.array(vertices, np.int32)
    owners[by_number[1:]] = by_number[idoms[1:]]

    later = order[1:]
    owner_of, retained, nodes = owners.data, sizes.data, later.tolist()
    counts = [1] * total
    for node in reversed(nodes):
        counts[owner_of[node]] += counts[node]
        retained[owner_of[node]] += retained[node]
    starts, stops = array("i", [0]) * total, array("i", [0]) * total
    stops[0] = 1
    for node in nodes:  # a stop grows to its final value as the node's children are placed
        starts[node] = stops[owner_of[node]]
        stops[node] = starts[node] + 1
        stops[owner_of[node]] += counts[node]
    preorder = np.empty(len(order), np.int32)
    preorder[np.frombuffer(starts, np.int32)[order]] = order
    return owners, starts, stops, preorder


def sum_leaves(offsets: Nodes, targets: Nodes, costs: Costs, weights: LeafSizes) -> Any:
    """For each node, the sum over its leaves of `weights`, which are indexed by stand-in."""
    edges = where(costs == LEAF)
    return sum_by(owners_of(offsets, edges), weights[targets[edges]], len(offsets) - 1)


def where_in(values: Nodes, is_wanted: Mask) -> Any:
    """The places of the wanted values, such as the edges whose targets are certain nodes."""
    return where(chunked(is_wanted.take, values))


def costs_within(
    offsets: Nodes, targets: Nodes, costs: Costs, is_kept: Mask, keeps_leaves: Mask
) -> Any:
    """Costs that cut all edges but those among the kept nodes, and to some of their leaves."""
    degrees = np.diff(offsets)
    stays = np.where(costs == LEAF, keeps_leaves.repeat(degrees), chunked(is_kept.take, targets))
    return np.where(stays & is_kept.repeat(degrees), costs, np.uint8(CUT))


def insert_links(
    targets: Nodes, places: Nodes, links: Nodes, leaf_sizes: LeafSizes
) -> tuple[Any, Any]:
    """The targets with `links` put in at the sorted `places`; and STEP or LEAF for each."""
    joined = np.insert(targets, places - np.arange(len(places)), links)
    costs = np.full(len(joined), STEP, np.uint8)
    if len(leaf_sizes):
        costs[leaf_sizes[joined] > 0] = LEAF
    return joined, costs


def sum_by_type(
    offsets: Nodes,
    targets: Nodes,
    costs: Costs,
    nodes: Nodes,
    types: Nodes,
    sizes: Sizes,
    leaf_sizes: LeafSizes,
    count: int,
) -> Any:
    """The bytes of these nodes for each of `count` types. A leaf's go to its own type."""
    sums = sum_by(types[nodes], sizes[nodes], count)
    if len(leaf_sizes):
        edges, degrees = rows_of(offsets, nodes)
        moved = leaf_sizes[targets[edges]] * (costs[edges] == LEAF)
        sums += sum_by(types[targets[edges]], moved, count)
        sums -= sum_by(types[nodes].repeat(degrees), moved, count)
    return sums


def _lengauer_tarjan(offsets: Nodes, targets: Nodes, costs: Costs) -> tuple[list[int], list[int]]:
    """The nodes in depth-first order, and the depth-first number of each one's dominator."""
    vertices, parents, predecessors = _depth_first(offsets, targets, costs)
    count = len(vertices)
    semis, labels, idoms = list(range(count)), list(range(count)), [0] * count
    ancestors = parents[:]
    buckets: dict[int, list[int]] = {}

    def least_semi(vertex: int, linked: int) -> int:
        """The vertex of least semidominator above this one, among those from `linked` on."""
        trail = []
        while ancestors[vertex] >= linked:
            trail.append(vertex)
            vertex = ancestors[vertex]
        for lower in reversed(trail):
            if semis[labels[vertex]] < semis[labels[lower]]:
                labels[lower] = labels[vertex]
            ancestors[lower] = ancestors[vertex]
            vertex = lower
        return labels[vertex]

    for vertex in range(count - 1, 0, -1):
        parent = semi = parents[vertex]
        for source in predecessors.pop(vertex, ()):
            semi = min(semi, semis[least_semi(source, vertex + 1)] if source > vertex else source)
        semis[vertex] = semi
        if semi == parent:
            idoms[vertex] = parent
        else:
            buckets.setdefault(semi, []).append(vertex)
        for waiting in buckets.pop(parent, ()):
            best = least_semi(waiting, vertex)
            idoms[waiting] = best if semis[best] < parent else parent
    for vertex in range(1, count):
        if idoms[vertex] != semis[vertex]:
            idoms[vertex] = idoms[idoms[vertex]]
    return vertices, idoms


def _depth_first(
    offsets: Nodes, targets: Nodes, costs: Costs
) -> tuple[list[int], list[int], dict[int, list[int]]]:
    """The nodes in order; and by their numbers, each one's parent and other predecessors."""
    starts, ends, prices = offsets.data, targets.data, costs.data
    numbers = [-1] * (len(offsets) - 1)
    numbers[0] = 0
    vertices, parents, next_edges = [0], [-1], [starts[0]]
    predecessors: dict[int, list[int]] = {}
    current = 0
    while current >= 0:
        edge = next_edges[current]
        if edge == starts[vertices[current] + 1]:
            current = parents[current]
            continue
        next_edges[current] = edge + 1
        if prices[edge] >= CUT:
            continue
        target = ends[edge]
        if numbers[target] >= 0:
            predecessors.setdefault(numbers[target], []).append(current)
            continue
        parents.append(current)
        current = numbers[target] = len(vertices)
        vertices.append(target)
        next_edges.append(starts[target])
    return vertices, parents, predecessors
