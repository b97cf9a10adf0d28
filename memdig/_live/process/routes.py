"""Paths as text, with like siblings folded whatever their number and size."""

import re
from array import array
from typing import Any

import numpy as np

from ..graph.graph import Graph
from ..graph.steps import Steps, pack
from ..kernels.codes import EMPTY, FREE, Ints, Mask, Nodes
from ..kernels.vectors import CHUNK, NO_NODES, chunked, distinct, mix, nearest_marked, where
from ..walk.labels import REPEAT, STR_ITEM

# A dict with more text keys than this is a collection of data, not a record with named fields.
_MOST_FIELDS = 50
# Such steps as `<thread Thread-3>` differ by a number that is part of their name.
_NUMBER_IN_NAME = re.compile(r"(?<![^\W_])[0-9]+")
_LONGEST_PATH, _KEPT_AT_EACH_END = 100, 20


class Routes:
    """A route is a node's shortest path, or for `graph.count + i`, one that ends in `edges[i]`.

    `nodes` must include all on the way to those. `parents` skips an instance's dict, which adds no
    step, so that a path is the same whether or not the dict has been made.
    """

    def __init__(self, graph: Graph, nodes: Nodes, edges: Nodes = NO_NODES) -> None:
        self._graph, self._steps = graph, Steps(graph)
        self._sources = np.concatenate([graph.parents, graph.sources(edges)])
        self._labels = np.full(len(self._sources), EMPTY, np.int32)
        self._positions = np.full(len(self._sources), -1, np.int32)
        self._has_siblings: Mask = np.zeros(len(self._sources), bool)
        nodes = nodes[nodes > 0]
        self.ends = np.arange(graph.count, len(self._sources), dtype=np.int32)
        self._label(nodes, graph.parent_edges[nodes])
        self._label(self.ends, edges)
        self.is_step: Mask = np.ones(graph.count, bool)
        self.is_step[nodes] = graph.last_costs(nodes) != FREE
        self.parents = nearest_marked(graph.parents, self.is_step)[np.maximum(self._sources, 0)]
        self._numbers: dict[str, int] = {}
        self._texts: dict[int, str] = {}
        self._climbed = {0: (0, 0)}

    def _label(self, routes: Nodes, edges: Nodes) -> None:
        for start in range(0, len(routes), CHUNK):
            some = routes[start : start + CHUNK]
            found = self._steps.label(edges[start : start + CHUNK], self._sources[some])
            self._labels[some], self._positions[some], self._has_siblings[some] = found

    def are_new_names(self, routes: Nodes) -> Mask:
        return self._labels[routes] != REPEAT  # type: ignore[no-any-return]

    @property
    def step_texts(self) -> list[str]:
        return list(self._numbers)

    def folded_steps(self, routes: Nodes) -> Ints:
        """Each route's last step, as a place in `step_texts`."""
        return self._folded(self._labels[routes], self._positions[routes], self._sources[routes])

    def folded_edges(self, edges: Nodes, sources: Nodes) -> Ints:
        """`folded_steps` for edges that have no routes, such as those to leaves."""
        labels, positions, _ = self._steps.label(edges, sources)
        return self._folded(labels, positions, sources)

    def _folded(self, labels: Nodes, positions: Nodes, sources: Nodes) -> Ints:
        offsets, folds = self._graph.offsets, self._steps.folding_labels[labels]
        items = where(labels == STR_ITEM)
        dicts = sources[items]
        folds[items] = offsets[dicts + 1] - offsets[dicts] > 2 * _MOST_FIELDS
        packed = np.where(folds, -labels, pack(labels, positions))
        unique = distinct(packed)
        texts = (
            self._steps.starred(-step << 32) if step < 0 else _without_numbers(self._text(step))
            for step in unique.tolist()
        )
        numbers = [self._numbers.setdefault(text, len(self._numbers)) for text in texts]
        return np.array(numbers, np.int32)[unique.searchsorted(packed)]  # type: ignore[no-any-return]

    def path(self, first: int, last: int) -> str:
        """One path for the like routes from `first` to `last`, with `*` where they may differ."""
        steps = self._last_steps(first, last, _LONGEST_PATH + 1)
        if len(steps) > _LONGEST_PATH:  # like routes differ only in fewer of their last steps
            length, head = self._length_and_head(first)
            steps[:-_KEPT_AT_EACH_END] = [
                *self._last_steps(head, head, _KEPT_AT_EACH_END),
                f"<{length - 2 * _KEPT_AT_EACH_END} steps>",
            ]
        return "".join(steps)

    def paths(self, firsts: Nodes, lasts: Nodes) -> list[str]:
        """`path` for each pair of the graph's nodes or leaves."""
        graph, ids = self._graph, np.append(firsts, lasts)
        nodes = graph.nodes_for(ids)
        labels, positions = self._labels[nodes], self._positions[nodes]
        has_siblings, parents = self._has_siblings[nodes], self.parents[nodes]
        if len(at := where(ids >= graph.count)):
            sources = graph.sources(edges := ids[at] - graph.count)
            labels[at], positions[at], has_siblings[at] = self._steps.label(edges, sources)
            parents[at] = self.nearest_steps(sources)
        steps, above = (np.split(each, 2) for each in (pack(labels, positions), parents))
        columns = *above, *steps, firsts != lasts, has_siblings[: len(firsts)]
        return [
            self.path(first, last) + self._common_step(*rest)
            for first, last, *rest in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def nearest_steps(self, nodes: Nodes) -> Nodes:
        """Each node, or for an instance's dict, the instance."""
        return np.where(self.is_step[nodes], nodes, self.parents[nodes])

    def _common_step(self, first: int, last: int, are_two: bool, has_siblings: bool) -> str:
        text = self._text(first)
        if are_two and (has_siblings or text != self._text(last)):
            is_item = self._steps.folding_labels[first >> 32] or first >> 32 == STR_ITEM
            return self._steps.starred(first) if is_item else _without_numbers(text)
        return text

    def _last_steps(self, first: int, last: int, most: int) -> list[str]:
        steps: list[str] = []
        parents = self.parents.data
        while first and len(steps) < most:
            if first == last:
                steps.append(self._text(self._packed(first)))
            else:
                ends = self._packed(first), self._packed(last)
                steps.append(self._common_step(*ends, True, self._has_siblings[first]))
            first, last = parents[first], parents[last]
        return steps[::-1]

    def _length_and_head(self, route: int) -> tuple[int, int]:
        """How many steps a long route has, and the route of its first few.

        Some of those on the way are remembered, so that a linked list is climbed only once.
        """
        trail, parents, known = array("i"), self.parents.data, self._climbed
        while route not in known:
            trail.append(route)
            route = parents[route]
        above, head = known[route]
        head = head or trail[-_KEPT_AT_EACH_END]
        for at in range(0, len(trail) - _KEPT_AT_EACH_END, _LONGEST_PATH):
            known[trail[at]] = above + len(trail) - at, head
        return above + len(trail), head

    def likeness(self, routes: Nodes, steps: int) -> Any:
        """Hashes that are equal for routes that differ only by folding, in their last `steps`."""
        is_near, level = np.zeros(len(self.parents), bool), routes
        is_near[0] = is_near[routes] = True
        for _ in range(steps):
            level = self.parents[level]
            level = distinct(level[~is_near[level]])
            is_near[level] = True
        near, places = where(is_near), is_near.cumsum(dtype=np.int32) - 1
        climbing, above = places[routes], places[self.parents[near]]
        # Each pass doubles the steps that a hash covers. The root's hash stays 0.
        hashes = np.zeros(len(near), np.uint64)
        hashes[1:] = mix(np.uint64(0), chunked(self.folded_steps, near[1:]) + 1)
        prints = np.zeros(len(routes), np.uint64)
        while steps and climbing.any():
            if steps & 1:
                prints, climbing = _joined(prints, hashes[climbing]), above[climbing]
            if steps := steps >> 1:
                hashes, above = _joined(hashes, hashes[above]), above[above]
        return mix(prints, climbing)

    def _packed(self, route: int) -> int:
        return self._labels.data[route] << 32 | self._positions.data[route] + 1

    def _text(self, packed: int) -> str:
        if (text := self._texts.get(packed)) is None:
            text = self._texts[packed] = self._steps.text(packed)
        return text


def _joined(first: Any, then: Any) -> Any:
    """One hash of two, which depends on their order."""
    return mix(first * np.uint64(3), then)


def _without_numbers(step: str) -> str:
    is_numbered = step.startswith("<") and not step.startswith(("<local ", "<frame "))
    return _NUMBER_IN_NAME.sub("*", step) if is_numbered else step
