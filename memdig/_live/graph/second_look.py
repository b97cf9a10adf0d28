"""Names the edges that their positions do not, by looking at their objects again."""

import re
from collections import defaultdict, deque
from functools import _lru_cache_wrapper
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np

from ..._model.paths import UNBOUNDED_CACHE
from ..._runtime.cpython import classes, fields, instances, references
from ..._runtime.memory import words_in
from ..kernels.codes import FIELDS, Ints, Nodes
from ..kernels.reference.steps import BY_TABLE, LENGTH, START, STYLE
from ..kernels.vectors import as_nodes, distinct, where
from ..walk.labels import NO_POSITION, REF, REPEAT
from ..walk.leaves import target_objects
from .graph import Graph
from .styles import Styles

_ORDINARY_LOOKUP = vars(object)["__getattribute__"]


class SecondLook:
    def __init__(self, graph: Graph, styles: Styles) -> None:
        self._graph, self._styles = graph, styles
        self._last_look: tuple[int, dict[int, tuple[int, int]]] = -1, {}

    def label(self, edges: Nodes, sources: Nodes) -> tuple[Nodes, Nodes]:
        graph = self._graph
        labels, positions = np.full((2, len(edges)), NO_POSITION, np.int32)
        types = graph.types.take(sources)
        for number in distinct(types[self._styles.columns[types, STYLE] == BY_TABLE]).tolist():
            at = where(types == number)
            labels[at] = self._with_attributes_missing(number, edges[at], sources[at])
        if len(at := where(labels < 0)):
            at = at[edges[at].argsort()]
            found = []
            current, named = self._last_look
            for edge, source in zip(edges[at].tolist(), sources[at].tolist(), strict=True):
                if source != current:
                    current, named = source, self._look_at(source)
                found.append(named[edge])
            self._last_look = current, named
            labels[at], positions[at] = np.array(found, np.int32).T
        return labels, positions

    def _with_attributes_missing(self, number: int, edges: Nodes, sources: Nodes) -> Ints | int:
        """The labels out of instances that have only some of their class's attributes, or -1."""
        graph, cls = self._graph, self._graph.type_table.classes[number]
        slots, names = instances.slot_offsets(cls), instances.shared_names(cls)
        start, length = self._styles.columns[number, [START, LENGTH]].tolist()
        if not length or length != len(slots) + len(names):
            return -1
        defaults = classes.lookup_all(cls, [*names, "__getattr__", "__getattribute__"])
        is_ordinary = defaults.pop("__getattribute__") is _ORDINARY_LOOKUP
        has_hooks = "__getattr__" in defaults or any(map(classes.is_descriptor, defaults.values()))
        if names and (has_hooks or not is_ordinary):  # `getattr` could run the class's code
            return -1
        nodes = distinct(sources)
        objects, addresses = graph.walk.pick(nodes), graph.walk.addresses(nodes)
        present = bytearray().join(words_in(cls, addresses, at).astype(bool).data for at in slots)
        for name in names:
            absent = repeat(defaults.get(name, classes.MISSING))
            present += bytes(map(is_not, map(getattr, objects, repeat(name), absent), absent))
        has = np.frombuffer(present, bool).reshape(length, -1).T
        has_dict = np.zeros(len(nodes), bool)
        if instances.has_dict_slot(cls):
            has_dict = instances.attribute_storage(cls, addresses)[0] != 0
            has[has_dict, len(slots) :] = False  # one edge after the slots' leads to them all
        counts, firsts = has.sum(axis=1), graph.offsets.take(nodes)
        is_whole = counts + has_dict == graph.walk.edges.own_stops(nodes) - firsts
        if not counts[is_whole].any():
            return -1
        which = nodes.searchsorted(sources)
        places = (counts.cumsum() - counts - firsts).take(which) + edges
        found = as_nodes(self._styles.table).take(
            start + has.nonzero()[1].take(places, mode="clip")
        )
        return np.where(is_whole.take(which) & (edges < (firsts + counts).take(which)), found, -1)

    def _look_at(self, node: int) -> dict[int, tuple[int, int]]:
        """The steps of a node's edges, from matching its attributes to the objects walked."""
        graph, obj = self._graph, self._graph.objects[node]
        first, number, items = int(graph.offsets[node]), graph.types[node], item_edges(obj)
        if items or self._styles.columns[number, STYLE] == BY_TABLE:
            named = [*references.attribute_references(obj), *references.member_references(obj)]
            if graph.type_table.facts[number].mode & FIELDS:
                named += fields.field_references(obj)
        else:
            named = references.named_references(obj)
            if type(obj) is _lru_cache_wrapper:
                named = _as_cache(obj, named)
        steps_to: dict[int, deque[str]] = defaultdict(deque)
        for step, child in named:
            steps_to[id(child)].append(step)
        targets = graph.targets[first : graph.offsets[node + 1]].tolist()
        repeated = set(targets[:items])
        found, objects = _Unnamed(first), target_objects(graph.walk, node)
        for position, target in enumerate(targets[items:], items):
            if target >= len(graph.objects):  # a buffer, which a link names
                continue
            if steps := steps_to.get(id(objects[position])):
                found[first + position] = graph.walk.labels.parse(steps.popleft())
            elif target in repeated:
                found[first + position] = REPEAT, position
        return found


def _as_cache(function: Any, named: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """An unbounded cache is one dict. A bounded one refers to each key and result itself."""
    if _lru_cache_wrapper.cache_info(function).maxsize is None:
        return [(UNBOUNDED_CACHE if step == "<ref 0>" else step, held) for step, held in named]
    return [(re.sub("^<ref ", "<cache ", step), held) for step, held in named]


class _Unnamed(dict[int, tuple[int, int]]):
    """A node's steps by edge. One that has no name is a numbered reference."""

    def __init__(self, first_edge: int) -> None:
        self._first_edge = first_edge

    def __missing__(self, edge: int) -> tuple[int, int]:
        return REF, edge - self._first_edge


def item_edges(obj: Any) -> int:
    """How many of a container's first edges lead to its items."""
    for container, stride in ((dict, 2), (list, 1), (tuple, 1)):
        if classes.is_a(obj, container):
            return int(vars(container)["__len__"](obj)) * stride
    return 0
