"""The hot loops in Python. `_speedups.c` does the same, and must give the same answers."""

import gc
from array import array
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .._introspect.instances import is_split
from .codes import (
    ARRAY,
    CUT,
    DESCRIBED,
    DICT,
    FREE,
    OUTSIDE,
    SEQUENCE,
    STEP,
    TRAVERSE,
    VALUES,
    Costs,
    Nodes,
    Plan,
    Sizes,
)

_STOP: Plan = (OUTSIDE, 0, 0, None)
_NAME_KEY = "__name__"


class Walker:
    """Numbers objects in the order it meets them, and records their sizes and references.

    `objects` keeps them all alive, so that no address is used twice.
    """

    def __init__(
        self,
        plan_for: Callable[[type], Plan],
        is_namespace: Callable[[dict[Any, Any]], bool],
        split_dict: type,
        keep_edges: bool,
    ) -> None:
        self._split_dict = split_dict
        self.objects: list[Any] = []
        self._plan_for, self._is_namespace, self._keep_edges = plan_for, is_namespace, keep_edges
        self._plans: dict[int, Plan] = {}
        self._nodes: dict[int, int] = {}
        self._root_plan, self._first_ordinary = _STOP, 0
        self._sizes, self._types = array("q"), array("i")
        self._offsets, self._targets = array("i", [0]), array("i")

    def add(self, objects: list[Any]) -> Any:
        """The node of each object; new ones wait for `run`."""
        found = array("i")
        for obj in objects:
            node = self._nodes.setdefault(id(obj), len(self.objects))
            if node == len(self.objects):
                self.objects.append(obj)
            found.append(node)
        return found

    def add_referents(self, objects: list[Any]) -> Any:
        """`add` for objects that a node handed back by `run` has its own references to.

        The accelerator then need not look among the items that only their container refers to.
        """
        return self.add(objects)

    def start(self, root: object, plan: Plan, excluded: list[Any]) -> None:
        """Make `root` node 0, with a plan of its own, and leave the excluded objects out."""
        self.add([root, *excluded])
        self._root_plan, self._first_ordinary = plan, len(self.objects)

    def run(self) -> tuple[list[int], list[int]]:
        """Expand every waiting node. Return the new ARRAY nodes and the new DESCRIBED ones."""
        objects, plans, first_ordinary = self.objects, self._plans, self._first_ordinary
        number, remember, keep_edges = self._nodes.setdefault, objects.append, self._keep_edges
        add_size, add_type = self._sizes.append, self._types.append
        targets, add_offset = self._targets, self._offsets.append
        add_target = targets.append
        arrays, described = [], []
        node, count = len(self._sizes), len(objects)
        while node < count:
            obj = objects[node]
            cls = type(obj)
            if cls is dict and is_split(obj):
                cls = self._split_dict
            if node < first_ordinary:
                plan: Plan | None = _STOP if node else self._root_plan
            elif cls is dict and self._is_globals(obj):
                plan = _STOP
            else:
                plan = plans.get(id(cls))
            if plan is None:
                plan = plans[id(cls)] = self._plan_for(cls)
            type_number, mode, size, measure = plan
            add_size(size + measure(obj) if measure else size)
            add_type(type_number)
            if mode:
                if mode & ARRAY:
                    arrays.append(node)
                if mode & DESCRIBED:
                    described.append(node)
                for child in _children(obj, cls, mode):
                    target = number(id(child), count)
                    if target == count:
                        remember(child)
                        count += 1
                    if keep_edges:
                        add_target(target)
            if keep_edges:
                add_offset(len(targets))
            node += 1
        return arrays, described

    def _is_globals(self, mapping: dict[Any, Any]) -> bool:
        try:
            first = next(iter(mapping), None)
        except RuntimeError:  # another thread is changing it
            return False
        return first is _NAME_KEY and self._is_namespace(mapping)

    def find(self, addresses: Sizes) -> Any:
        """The node at each address, or -1. It is for objects that instances refer to."""
        return array("i", [self._nodes.get(address, -1) for address in addresses.tolist()])

    def addresses(self, nodes: Nodes) -> Any:
        return array("q", map(id, map(self.objects.__getitem__, nodes.tolist())))

    def results(self) -> tuple[Any, Any, Any, Any]:
        """Sizes, type numbers, and the edges as offsets into targets. The walk is then over."""
        return self._sizes, self._types, self._offsets, self._targets

    def forget(self) -> None:
        """Free the table behind `add` and `find`."""
        self._nodes = {}


def _children(obj: Any, cls: type, mode: int) -> Sequence[Any]:
    """A snapshot, each part of it taken in one C call so that other threads cannot upset it."""
    items: Sequence[Any] = ()
    if mode & SEQUENCE:
        if cls is tuple:
            return obj  # type: ignore[no-any-return]
        items = list.copy(obj) if issubclass(cls, list) else tuple(tuple.__iter__(obj))
    elif mode & DICT:
        items = _dict_snapshot(obj)
    elif mode & VALUES:
        items = list(dict.values(obj))
    if not mode & TRAVERSE:
        return items
    others = [child for child in gc.get_referents(obj) if child is not cls]
    return [*items, *others] if items else others


def _dict_snapshot(mapping: dict[Any, Any]) -> list[Any]:
    while True:
        try:
            return list(chain.from_iterable(zip(dict.values(mapping), dict.keys(mapping))))  # noqa: B905
        except RuntimeError:  # it changed between making the iterators and draining them
            continue


def shortest_paths(offsets: Nodes, targets: Nodes, costs: Costs) -> tuple[Any, Any, Any, int]:
    """Search breadth first from node 0.

    Returns the nodes in the order found, each node's parent and the edge from it (-1 if it has
    none), and how many nodes were found before the first late edge.
    """
    starts, ends, prices = offsets.data, targets.data, costs.data
    parents = array("i", [-1]) * (len(offsets) - 1)
    edges = parents[:]
    order = array("i", [0])
    late: list[tuple[int, int]] = []
    early, done = 0, 0
    while done < len(order):
        expanding = [order[done]]
        done += 1
        if edges[expanding[0]] >= 0 and prices[edges[expanding[0]]] == FREE:
            expanding.clear()  # it was expanded along with its parent
        for node in expanding:
            for edge in range(starts[node], starts[node + 1]):
                target, price = ends[edge], prices[edge]
                if not target or parents[target] >= 0 or price == CUT:
                    continue
                if price > STEP:
                    late.append((node, edge))
                    continue
                parents[target], edges[target] = node, edge
                order.append(target)
                if price == FREE:
                    expanding.append(target)
        if done == len(order):
            early = early or done
            for node, edge in late:
                if parents[target := ends[edge]] < 0:
                    parents[target], edges[target] = node, edge
                    order.append(target)
            late.clear()
    return order, parents, edges, early


def dominators(
    offsets: Nodes, targets: Nodes, costs: Costs, order: Nodes, ranks: Nodes, parents: Nodes
) -> tuple[Any, Any, Any, Any, Any]:
    """The dominator tree of the nodes in `order`, which are those that node 0 reaches.

    `ranks` and `parents` come from `shortest_paths`; only the accelerator needs them.
    Returns each node's immediate dominator (or -1); the start and stop of its subtree in a
    preorder numbering; and its children, kept in `order`, as offsets into a list.
    """
    total = len(offsets) - 1
    owners = np.full(total, -1, np.int32)
    vertices, idoms = _lengauer_tarjan(offsets, targets, costs)
    by_number = np.array(vertices, np.int32)
    owners[by_number[1:]] = by_number[idoms[1:]]

    later = order[1:]
    children = later[np.argsort(owners[later], kind="stable")]
    child_offsets = np.zeros(total + 1, np.int32)
    np.cumsum(np.bincount(owners[later], minlength=total), out=child_offsets[1:])

    owner_of, nodes = owners.data, later.tolist()
    counts = [1] * total
    for node in reversed(nodes):
        counts[owner_of[node]] += counts[node]
    starts, stops = array("i", [0]) * total, array("i", [0]) * total
    stops[0] = 1
    for node in nodes:  # a stop grows to its final value as the node's children are placed
        starts[node] = stops[owner_of[node]]
        stops[node] = starts[node] + 1
        stops[owner_of[node]] += counts[node]
    return owners, starts, stops, child_offsets, children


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
        if prices[edge] == CUT:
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
