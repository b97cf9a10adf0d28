"""Paths as text, with like siblings folded whatever their number and size."""

import re

import numpy as np

from ..graph.graph import Graph
from ..graph.steps import Steps, pack
from ..kernels.codes import EMPTY, FREE, Ints, Mask, Nodes
from ..kernels.vectors import CHUNK, NO_NODES, distinct, where
from ..walk.labels import REPEAT, STR_ITEM
from .ancestors import nearest_marked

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
        self._folds: Mask = np.array([label.folds for label in graph.walk.labels.all])
        self.is_step: Mask = np.ones(graph.count, bool)
        self.is_step[nodes] = graph.last_costs(nodes) != FREE
        self.parents = nearest_marked(graph.parents, self.is_step)[np.maximum(self._sources, 0)]
        self._numbers: dict[str, int] = {}
        self._texts: dict[int, str] = {}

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
        offsets, labels = self._graph.offsets, self._labels[routes]
        folds = self._folds[labels]
        items = where(labels == STR_ITEM)
        dicts = self._sources[routes[items]]
        folds[items] = offsets[dicts + 1] - offsets[dicts] > 2 * _MOST_FIELDS
        packed = np.where(folds, -labels, pack(labels, self._positions[routes]))
        unique = distinct(packed)
        texts = (
            self._steps.starred(-step << 32) if step < 0 else _without_numbers(self._text(step))
            for step in unique.tolist()
        )
        numbers = [self._numbers.setdefault(text, len(self._numbers)) for text in texts]
        return np.array(numbers, np.int32)[unique.searchsorted(packed)]  # type: ignore[no-any-return]

    def path(self, first: int, last: int) -> str:
        """What two like routes have in common, with `*` for the steps in which such may differ."""
        steps, parents = [], self.parents.data
        while first:
            step = self._packed(first)
            text = self._text(step)
            if first != last and (
                self._has_siblings[first] or text != self._text(self._packed(last))
            ):
                is_item = self._folds[step >> 32] or step >> 32 == STR_ITEM
                text = self._steps.starred(step) if is_item else _without_numbers(text)
            steps.append(text)
            first, last = parents[first], parents[last]
        if len(steps) > _LONGEST_PATH:
            left_out = len(steps) - 2 * _KEPT_AT_EACH_END
            steps[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = [f"<{left_out} steps>"]
        return "".join(reversed(steps))

    def _packed(self, route: int) -> int:
        return self._labels.data[route] << 32 | self._positions.data[route] + 1

    def _text(self, packed: int) -> str:
        if (text := self._texts.get(packed)) is None:
            text = self._texts[packed] = self._steps.text(packed)
        return text


def _without_numbers(step: str) -> str:
    is_numbered = step.startswith("<") and not step.startswith(("<local ", "<frame "))
    return _NUMBER_IN_NAME.sub("*", step) if is_numbered else step
