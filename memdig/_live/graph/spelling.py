"""The text of every edge's step, in the pieces that `match_paths` reads."""

from typing import Any

import numpy as np

from ..._model.paths import former_spelling
from ..._runtime.cpython.references import literal
from ..kernels.codes import CUT, Ints, Nodes
from ..kernels.reference.patterns import UNSPELLED
from ..kernels.vectors import distinct, where
from ..walk.labels import INT_ITEM, OTHER_ITEM, STR_ITEM
from .graph import Graph
from .steps import Steps, pack

_BLOCK = 1 << 14
# The forms of a step that is all middle, and of one whose middle is a key without its quotes.
_WHOLE_TEXT, _QUOTED = 0, 2
_LARGEST_PLAIN_INT = 2**64


class Spelling:
    """Edges are spelled a block at a time, when a pattern first gets to one of them."""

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
