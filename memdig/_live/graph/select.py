"""Finds the parts of a graph that a path pattern names, by any path and not only the shortest."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._model.paths import PathPattern, State
from ..kernels.codes import CUT
from ..kernels.vectors import Memo
from .graph import Graph
from .steps import Steps, pack


@dataclass(slots=True)
class _Visit:
    """A node's time on the path being tried."""

    depth: int
    is_over: bool = False


class Selector:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        steps = Steps(graph)
        edges = np.arange(len(graph.targets), dtype=np.int32)
        labels, positions, _ = steps.label(edges, graph.sources(edges))
        self._packed = pack(labels, positions).data
        self._texts = Memo(steps.text)

    def matches(self, pattern: PathPattern) -> Iterator[tuple[int, dict[int, _Visit]]]:
        """The last edge of each matching path, with the nodes on the way there.

        A path never passes through a node twice, or `.child.*` would lead back to everything.
        """
        graph, packed, texts = self._graph, self._packed, self._texts
        offsets, targets, costs = graph.offsets.data, graph.targets.data, graph.costs.data
        advance: Memo[tuple[State, str], State] = Memo(lambda move: pattern.advance(*move))
        seen, on_path = {(0, pattern.start)}, {0: _Visit(0)}
        stack = [(0, pattern.start, iter(range(offsets[0], offsets[1])))]
        while stack:
            node, state, edges = stack[-1]
            for edge in edges:
                target = targets[edge]
                if costs[edge] == CUT or target in on_path:
                    continue
                step = texts[packed[edge]]
                after = advance[state, step]
                onward = range(offsets[target], offsets[target + 1])
                if step and pattern.accepts(after):
                    yield edge, on_path
                elif after and onward and (target, after) not in seen:
                    seen.add((target, after))
                    on_path[target] = _Visit(len(stack))
                    stack.append((target, after, iter(onward)))
                    break
            else:
                on_path.pop(node).is_over = True
                stack.pop()

    def bytes_under(self, pattern: PathPattern) -> int | None:
        """What the matches reach, each byte once, without going back up; None if none match."""
        graph = self._graph
        if pattern.matches(""):
            return int(graph.sizes[graph.order].sum())
        offsets, targets, costs = graph.offsets.data, graph.targets.data, graph.costs.data
        # A node need not be explored again while whatever stopped the way on is still above us.
        explored: dict[int, _Visit] = {}
        for match, on_path in self.matches(pattern):
            under, stopped_by = [targets[match]], on_path[0]
            seen = set(under)
            for node in under:
                for edge in range(offsets[node], offsets[node + 1]):
                    if costs[edge] == CUT or (target := targets[edge]) in seen:
                        continue
                    stop = on_path.get(target) or explored.get(target)
                    if stop is None or stop.is_over:
                        seen.add(target)
                        under.append(target)
                    elif stop.depth > stopped_by.depth:
                        stopped_by = stop
            explored.update(dict.fromkeys(under, stopped_by))
        return int(graph.sizes[list(explored)].sum()) if explored else None


def without_paths(graph: Graph, patterns: tuple[PathPattern, ...]) -> Graph:
    """Leave out the references that the patterns name. What other paths reach still counts."""
    if not patterns:
        return graph
    if any(not pattern.text for pattern in patterns):
        return graph.without(np.arange(graph.offsets[1]))
    selector = Selector(graph)
    edges = [edge for pattern in patterns for edge, _ in selector.matches(pattern)]
    return graph.without(np.array(edges, np.int32))
