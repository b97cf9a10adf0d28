"""Finds the parts of a graph that a path pattern names, by any path and not only the shortest."""

import numpy as np

from ..._base.progress import Progress
from ..._model.paths import PathPattern, State
from .. import kernels
from ..kernels.codes import LEAF, Nodes
from ..kernels.reference.patterns import DEAD
from ..kernels.vectors import Memo, as_nodes, distinct
from ..walk.result import PATIENCE
from .graph import Graph
from .reach import Reach
from .spelling import Spelling


class _Automaton:
    """A pattern's states as numbers, which are odd for a match."""

    def __init__(self, pattern: PathPattern) -> None:
        self._pattern = pattern
        self.alphabet = "".join(dict.fromkeys(pattern.text.replace("*", "")))
        self._numbers: dict[State, int] = {frozenset(): DEAD}
        self._states: list[State] = [frozenset()]
        self.start = self._number(pattern.start)

    def move(self, state: int, letter: int) -> int:
        # A star in a path is matched only by a star, as every letter outside the alphabet is.
        char = self.alphabet[letter] if letter >= 0 else "*"
        return self._number(self._pattern.advance(self._states[state // 2], char))

    def _number(self, state: State) -> int:
        if state not in self._numbers:
            self._numbers[state] = 2 * len(self._states) + self._pattern.accepts(state)
            self._states.append(state)
        return self._numbers[state]


class Selector:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._spellings = Memo[bool, Spelling](lambda so: Spelling(graph, names_caches=so))

    def _trail(self, pattern: PathPattern) -> tuple[Nodes, Nodes]:
        """A path never passes through a node twice, or `.child.*` would lead back to everything."""
        graph, automaton = self._graph, _Automaton(pattern)
        spelling = self._spellings[pattern.names_a_cache]
        with Progress("memdig: references matched", patience=PATIENCE) as progress:
            trail, depths = kernels.active.match_paths(
                graph.offsets,
                graph.targets,
                graph.costs,
                spelling.forms,
                spelling.middles,
                spelling.texts,
                lambda edge: progress.advance(spelling.spell(edge)),
                automaton.alphabet,
                automaton.start,
                automaton.move,
            )
        return as_nodes(trail), as_nodes(depths)

    def matching_edges(self, pattern: PathPattern) -> Nodes:
        """The last edge of each matching path."""
        trail, _ = self._trail(pattern)
        return ~trail[trail < 0]

    def bytes_under(self, pattern: PathPattern) -> int | None:
        """What the matches reach, each byte once, without going back up; None if none match."""
        graph = self._graph
        if pattern.matches(""):
            return int(graph.sizes[graph.order].sum())
        trail, depths = self._trail(pattern)
        if not len(trail):
            return None
        reach, targets = Reach(graph), graph.targets.data
        for entry, depth in zip(trail.tolist(), depths.tolist(), strict=True):
            reach.go_up_to(depth)
            if entry < 0:
                reach.count_from(targets[~entry])
            else:
                reach.go_down(targets[entry])
        counted, leaves = reach.counted(), distinct(~trail[trail < 0])
        leaves = leaves[graph.costs[leaves] == LEAF]
        leaves = leaves[~np.isin(graph.sources(leaves), counted)]  # else in their parents' bytes
        return int(graph.sizes[counted].sum() + graph.leaf_bytes(leaves).sum())


def without_paths(graph: Graph, patterns: tuple[PathPattern, ...]) -> Graph:
    """Leave out the references that the patterns name. What other paths reach still counts."""
    if not patterns:
        return graph
    if any(not pattern.text for pattern in patterns):
        return graph.without(np.arange(graph.offsets[1]))
    return graph.without(np.concatenate(list(map(Selector(graph).matching_edges, patterns))))
