"""Finds the parts of a graph that a path pattern names, by any path and not only the shortest."""

import numpy as np

from .._paths import PathPattern, State
from .codes import CUT, Nodes
from .graph import Graph
from .steps import Steps, pack
from .vectors import Memo


class Selector:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        steps = Steps(graph)
        edges = np.arange(len(graph.targets), dtype=np.int32)
        labels, positions, _ = steps.label(edges, graph.sources(edges))
        self._packed = pack(labels, positions).data
        self._texts = Memo(steps.text)

    def matching_edges(self, pattern: PathPattern) -> tuple[Nodes, set[int]]:
        """The last edge of each matching path, and the nodes on the way to them.

        A path never passes through a node twice, or `.child.*` would lead back to everything.
        """
        graph, packed, texts = self._graph, self._packed, self._texts
        offsets, targets, costs = graph.offsets.data, graph.targets.data, graph.costs.data
        advance: Memo[tuple[State, str], State] = Memo(lambda move: pattern.advance(*move))
        matches, above = [], set()
        seen, on_path = {(0, pattern.start)}, {0}
        stack = [(0, pattern.start, iter(range(offsets[0], offsets[1])))]
        while stack:
            node, state, edges = stack[-1]
            for edge in edges:
                target = targets[edge]
                if costs[edge] == CUT or target in on_path:
                    continue
                step = texts[packed[edge]]
                after = advance[state, step]
                if step and pattern.accepts(after):
                    matches.append(edge)
                    for ancestor, _, _ in reversed(stack):
                        if ancestor in above:
                            break
                        above.add(ancestor)
                elif (
                    after and offsets[target] < offsets[target + 1] and (target, after) not in seen
                ):
                    seen.add((target, after))
                    on_path.add(target)
                    stack.append((target, after, iter(range(offsets[target], offsets[target + 1]))))
                    break
            else:
                on_path.remove(node)
                stack.pop()
        return np.array(matches, np.int32), above

    def bytes_under(self, pattern: PathPattern) -> int | None:
        """What the matches reach, each byte once, without going back up; None if none match."""
        graph = self._graph
        if pattern.matches(""):
            return int(graph.sizes[graph.order].sum())
        edges, above = self.matching_edges(pattern)
        if not len(edges):
            return None
        offsets, targets, costs = graph.offsets.data, graph.targets.data, graph.costs.data
        under = list(set(graph.targets[edges].tolist()))
        seen = above.union(under)
        for node in under:
            for edge in range(offsets[node], offsets[node + 1]):
                if costs[edge] != CUT and targets[edge] not in seen:
                    seen.add(targets[edge])
                    under.append(targets[edge])
        return int(graph.sizes[under].sum())


def exclude_paths(graph: Graph, patterns: tuple[PathPattern, ...]) -> None:
    """Cut the references that the patterns name. What other paths reach still counts."""
    if any(not pattern.text for pattern in patterns):
        graph.cut(np.arange(graph.offsets[1]))
    elif patterns:
        selector = Selector(graph)
        graph.cut(np.concatenate([selector.matching_edges(pattern)[0] for pattern in patterns]))
