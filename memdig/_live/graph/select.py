"""Finds the parts of a graph that a path pattern names, by any path and not only the shortest."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.progress import Progress
from ..._model.paths import PathPattern, State, former_spelling
from ..._runtime.cpython.references import literal
from .. import kernels
from ..kernels.codes import CUT, LEAF, Ints, Nodes
from ..kernels.reference.patterns import DEAD, UNSPELLED
from ..kernels.vectors import Memo, as_nodes, distinct, where
from ..walk.labels import INT_ITEM, OTHER_ITEM, STR_ITEM
from ..walk.result import PATIENCE
from .graph import Graph
from .steps import Steps, pack

_BLOCK = 1 << 14
# The forms of a step that is all middle, and of one whose middle is a key without its quotes.
_WHOLE_TEXT, _QUOTED = 0, 2
_LARGEST_PLAIN_INT = 2**64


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


class Spelling:
    """The text of every edge's step, in the pieces that `match_paths` reads.

    Edges are spelled a block at a time, when a pattern first gets to one of them.
    """

    def __init__(self, graph: Graph, *, names_caches: bool) -> None:
        self._graph, self._steps = graph, Steps(graph)
        self._spelled = str if names_caches else former_spelling
        self.forms = np.full(len(graph.targets), UNSPELLED, np.int32)
        self.middles = np.empty(len(graph.targets), np.int32)
        self.texts = ["", "", "['", "']"]
        self._label_forms: Nodes = np.zeros(0, np.int32)
        self._is_whole = np.zeros(0, bool)

    def spell(self, edge: int) -> int:
        """Spell the block that this edge is in, and return its length."""
        graph, start = self._graph, edge - edge % _BLOCK
        at = slice(start, min(start + _BLOCK, len(graph.targets)))
        edges, sources = np.arange(at.start, at.stop, dtype=np.int32), self._sources(at)
        is_usable = graph.reached(sources) & (graph.costs[at] != CUT)
        if not is_usable.all():
            edges, sources = edges[is_usable], sources[is_usable]
        labels, middles, _ = self._steps.label(edges, sources)
        self._add_labels()
        forms = self._label_forms.take(labels)
        for label in (STR_ITEM, INT_ITEM):
            if len(keyed := (labels == label).nonzero()[0]):
                nodes = distinct(each := middles.take(keyed))
                keys = graph.walk.pick(nodes)
                if label == STR_ITEM and _need_no_escapes(keys):
                    forms[keyed] = _QUOTED
                else:
                    keys = _literals(keys)
                middles[keyed] = ~self._add(keys, nodes, each)
        if len(whole := where(self._is_whole.take(labels))):
            packed = pack(labels[whole], middles[whole])
            unique = distinct(packed)
            texts = list(map(self._steps.whole_text, unique.tolist()))
            middles[whole] = ~self._add(texts, unique, packed)
        usable = at if len(edges) == len(is_usable) else edges
        self.forms[usable], self.middles[usable] = forms, middles
        return len(is_usable)

    def _sources(self, edges: slice) -> Nodes:
        offsets = self._graph.offsets
        first, last = self._graph.sources(np.array([edges.start, edges.stop - 1], np.int32))
        bounds = offsets[first : last + 2].clip(edges.start, edges.stop)
        return np.arange(first, last + 1, dtype=np.int32).repeat(bounds[1:] - bounds[:-1])

    def _add(self, texts: list[str], unique: Ints, wanted: Ints) -> Ints:
        """Store the text of each unique value, and give the place of each wanted one's."""
        self.texts += texts
        return unique.searchsorted(wanted) + (len(self.texts) - len(texts))

    def _add_labels(self) -> None:
        known = len(self._label_forms)
        if not (new := self._graph.walk.labels.all[known:]):
            return
        is_whole = np.array([len(label.shape) > 1 for label in new])
        if not known:
            is_whole[OTHER_ITEM] = True
        forms = len(self.texts) + 2 * np.arange(len(new), dtype=np.int32)
        forms[is_whole] = _WHOLE_TEXT
        for label in new:
            self.texts += self._spelled(label.before), label.after
        self._label_forms = np.append(self._label_forms, forms)
        self._is_whole = np.append(self._is_whole, is_whole)


def _need_no_escapes(keys: list[str]) -> bool:
    joined = "".join(keys)
    return joined.isprintable() and "'" not in joined and "\\" not in joined


def _literals(keys: list[Any]) -> list[str]:
    """`literal` of all-str or all-int keys. It differs from `repr` only for huge numbers."""
    if type(keys[0]) is int and max(map(abs, keys)) > _LARGEST_PLAIN_INT:
        return [str(literal(key)) for key in keys]
    return list(map(repr, keys))


@dataclass(slots=True, eq=False)
class _Visit:
    """A node's time on the path."""

    node: int
    depth: int
    is_over: bool = False


class Reach:
    """Counts what many matches reach, when none may go back up the path that led to it.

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
