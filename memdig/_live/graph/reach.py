"""Counts what many nodes reach, when each may not go back through the path that led to it."""

from collections import defaultdict
from dataclasses import dataclass

from ..kernels.codes import CUT
from .graph import Graph


@dataclass(slots=True, eq=False)
class _Visit:
    """A node's time on the path."""

    node: int
    depth: int
    is_over: bool = False


class Reach:
    """A path from the root, which its user moves, and the nodes counted so far.

    A search that starts again from each match would be quadratic. So each counted node remembers
    the deepest visit that stopped a way on from it, and is passed by until that visit is over.
    """

    def __init__(self, graph: Graph) -> None:
        self._offsets, self._targets = graph.offsets.data, graph.targets.data
        self._costs = graph.costs.data
        self._path = [_Visit(0, 0)]
        self._on_path = {0: self._path[0]}
        self._stopped_by: dict[int, _Visit] = {}
        # Uncounted nodes that stopped a search, and those of them that have left the path since.
        # While none has, no counted node leads to anything new.
        self._stoppers: set[int] = set()
        self._freed: set[int] = set()

    def counted(self) -> list[int]:
        return list(self._stopped_by)

    def go_down(self, node: int) -> None:
        self._path.append(_Visit(node, len(self._path)))
        self._on_path[node] = self._path[-1]
        self._freed.discard(node)

    def go_up_to(self, length: int) -> None:
        while len(self._path) > length:
            visit = self._path.pop()
            visit.is_over = True
            del self._on_path[visit.node]
            if visit.node in self._stoppers:
                self._freed.add(visit.node)

    def count_from(self, start: int) -> None:
        offsets, targets, costs = self._offsets, self._targets, self._costs
        on_path, stopped_by, root = self._on_path, self._stopped_by, self._path[0]
        # Passing by on these grounds holds only for as long as this path does.
        for_now = None if self._freed else self._path[-1]
        if (stop := stopped_by.get(start)) and (for_now or not stop.is_over):
            return
        under, seen = [start], {start}
        stops: dict[_Visit, list[int]] = defaultdict(list)
        for node in under:
            for edge in range(offsets[node], offsets[node + 1]):
                if costs[edge] == CUT or (target := targets[edge]) in seen:
                    continue
                if stop := on_path.get(target):
                    if target not in stopped_by:
                        self._stoppers.add(target)
                elif (stop := stopped_by.get(target)) and stop.is_over:
                    stop = for_now
                if stop is None:
                    seen.add(target)
                    under.append(target)
                elif stop is not root:
                    stops[stop].append(node)
        self._stoppers -= self._freed & seen
        self._freed -= self._freed & seen
        stopped_by.update(dict.fromkeys(under, root))
        if stops:
            self._spread(stops, seen)

    def _spread(self, stops: dict[_Visit, list[int]], nodes: set[int]) -> None:
        """Pass each stop, deepest first, back to those of the nodes that lead to it."""
        offsets, targets, costs = self._offsets, self._targets, self._costs
        sources = defaultdict(list)
        for node in nodes:
            for edge in range(offsets[node], offsets[node + 1]):
                if costs[edge] != CUT:
                    sources[targets[edge]].append(node)
        for stop in sorted(stops, key=lambda visit: -visit.depth):
            pending = stops[stop]
            for node in pending:
                if node in nodes:
                    nodes.remove(node)
                    self._stopped_by[node] = stop
                    pending += sources.get(node, ())
