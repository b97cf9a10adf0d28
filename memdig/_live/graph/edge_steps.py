"""How each type's edges are named: by position, by a dict's keys, or by a second look."""

import re
from array import array
from collections import defaultdict, deque
from collections.abc import Callable
from functools import _lru_cache_wrapper
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np

from ..._model.paths import UNBOUNDED_CACHE
from ..._runtime.cpython import classes, fields, instances, references
from ..._runtime.memory import words_in
from ..kernels.codes import (
    DESCRIBED,
    DICT,
    FIELDS,
    FREE,
    OUTSIDE,
    SEQUENCE,
    TRAVERSE,
    VALUES,
    Ints,
    Mask,
    Nodes,
)
from ..kernels.reference.steps import (
    AS_DICT,
    AS_KEY,
    AS_SPLIT_DICT,
    BY_TABLE,
    LENGTH,
    START,
    STYLE,
    UNKNOWN,
    UNSTUDIED,
)
from ..kernels.vectors import Memo, as_nodes, distinct, positions_in, where
from ..walk.labels import (
    INDEX,
    INT_ITEM,
    MEMBER,
    NO_POSITION,
    OTHER_ITEM,
    REF,
    REPEAT,
    STR_ITEM,
    pack,
)
from ..walk.leaves import target_objects
from ..walk.result import Walk
from ..walk.type_table import TypeFacts
from .graph import Graph

_MOST_RECORD_KEYS = 100_000
_ORDINARY_LOOKUP = vars(object)["__getattribute__"]


class Styles:
    """A process has thousands of types, so each is studied on demand.

    `columns` and `table` are as `label_edges` takes them.
    """

    def __init__(self, walk: Walk) -> None:
        self._walk, count = walk, len(walk.type_table.facts)
        # The spare row takes the writes for a type that the walk has not met.
        self.columns: Nodes = np.full((count + 1, AS_KEY + 1), OTHER_ITEM, np.int32)
        self.columns[:, STYLE] = UNSTUDIED
        self.columns[walk.type_table.number_of(str), AS_KEY] = STR_ITEM
        self.columns[walk.type_table.number_of(int), AS_KEY] = INT_ITEM
        self.table = array("i")
        # Subclasses of containers, which have other edges besides those to their items.
        self.is_mixed: Mask = np.zeros(count, bool)
        self.has_mixed = False

    def study(self, numbers: list[int]) -> None:
        types, parse = self._walk.type_table, self._walk.labels.parse
        for number in numbers:
            cls, facts = types.classes[number], types.facts[number]
            style, steps = _style(cls, facts)
            self.columns[number, :AS_KEY] = style, len(steps), len(self.table)
            self.table.extend([parse(step)[0] for step in steps])
            has_items = facts.mode & (TRAVERSE | FIELDS) and facts.mode & (SEQUENCE | DICT)
            if has_items or (style == MEMBER and classes.is_python_class(cls)):
                self.is_mixed[number] = self.has_mixed = True


def _style(cls: type, facts: TypeFacts) -> tuple[int, list[str]]:
    """With BY_TABLE, also the steps from an instance with every attribute, in the walk's order."""
    if facts.mode & VALUES:
        return AS_SPLIT_DICT, []
    if facts.mode == FIELDS and references.DICT_STEP not in facts.field_steps:
        return BY_TABLE, list(facts.field_steps)
    if facts.mode & DESCRIBED or not facts.mode & (SEQUENCE | DICT | TRAVERSE):
        return UNKNOWN, []
    if facts.mode & DICT:
        return AS_DICT, []
    if facts.mode == SEQUENCE and (names := _tuple_fields(cls)):
        return BY_TABLE, names
    if facts.mode & SEQUENCE or cls is deque:
        return INDEX, []
    if issubclass(cls, (set, frozenset)):
        return MEMBER, []
    *owners, _ = classes.layout_bases(cls)
    if facts.mode & FIELDS or not all(map(classes.is_python_class, owners)):
        return UNKNOWN, []
    slots = [
        references.member_step(cls, name, member)
        for owner in owners
        if instances.slot_count(owner)
        for name, member in sorted(classes.members(owner).items())
    ]
    if len(slots) != sum(map(instances.slot_count, owners)):  # one was deleted
        return UNKNOWN, []
    return BY_TABLE, slots + references.attribute_steps(cls, instances.shared_names(cls))


def _tuple_fields(cls: type) -> list[str]:
    names = classes.lookup(cls, "_fields")
    if type(names) is not tuple or not all(type(name) is str for name in names):
        return []
    getters = (classes.qualname(type(classes.lookup(cls, name))) for name in names)
    return [f".{name}" for name in names] if all(g == "_tuplegetter" for g in getters) else []


class EqualKeys:
    """Makes `['name']` the same step in each of many records, though its key is a new object."""

    def __init__(self, graph: Graph) -> None:
        self._walk = graph.walk
        self._first: dict[object, int] = {}
        # Keys that stand for themselves.
        self.is_known: Mask = np.zeros(graph.count, bool)

    def merged(self, keys: Nodes) -> Nodes:
        if len(self._first) > _MOST_RECORD_KEYS:  # these are data, not the names of fields
            self.is_known[:] = True
            return keys
        nodes = distinct(keys)
        firsts = map(self._first.setdefault, self._walk.pick(nodes), nodes.tolist())
        same: Nodes = np.fromiter(firsts, np.int32, len(nodes))
        self.is_known[same] = True
        merged: Nodes = same.take(nodes.searchsorted(keys))
        return merged


def _instance_types(graph: Graph, dicts: Nodes) -> Nodes:
    """For each dict that is reached as an instance's own, that one's type; else OUTSIDE."""
    is_own = graph.last_costs(dicts) == FREE
    is_own[is_own] = positions_in(graph.walk.edges.linked, graph.parent_edges[dicts[is_own]]) < 0
    return np.where(is_own, graph.types.take(graph.parents.take(dicts)), OUTSIDE)


def as_attributes(
    graph: Graph, sources: Nodes, labels: Nodes, positions: Nodes, text: Callable[[int], str]
) -> tuple[Nodes, Nodes]:
    """Rename the steps out of dicts that are reached as an instance's own."""
    owners, parse = _instance_types(graph, sources), graph.walk.labels.parse
    for number in distinct(owners[owners != OUTSIDE]).tolist():
        mine = where(owners == number)
        packed = pack(labels[mine], positions[mine])
        unique = distinct(packed)
        is_name = unique >> 32 == STR_ITEM
        names = graph.walk.pick((unique[is_name] & 0xFFFFFFFF) - 1)
        named = iter(references.attribute_steps(graph.type_table.classes[number], names))
        steps = [
            parse(next(named) if is_so else references.DICT_STEP + text(step))
            for step, is_so in zip(unique.tolist(), is_name.tolist(), strict=True)
        ]
        labels[mine], positions[mine] = np.array(steps, np.int32)[unique.searchsorted(packed)].T
    return labels, positions


def in_split_dicts(graph: Graph, sources: Nodes, positions: Nodes) -> tuple[Nodes, Nodes]:
    """The walk did not follow their keys. Like instances have the same ones, in one order."""
    dicts = distinct(sources)
    which = dicts.searchsorted(sources)
    owners = _instance_types(graph, dicts).tolist()
    table: list[tuple[int, int]] = [(REF, 0)]

    def add_steps(layout: tuple[int, tuple[Any, ...]]) -> int:
        owner, names = layout
        steps = [f"[{name!r}]" for name in names]
        if owner != OUTSIDE:
            steps = references.attribute_steps(graph.type_table.classes[owner], names)
        table.extend(map(graph.walk.labels.parse, steps))
        return len(table) - len(steps)

    keys = list(map(Memo(_names_only).__getitem__, map(tuple, graph.walk.pick(dicts))))
    starts = np.array(list(map(Memo(add_steps).__getitem__, zip(owners, keys, strict=True))))
    degrees = graph.walk.edges.own_stops(dicts) - graph.offsets.take(dicts)
    is_unchanged = (np.array(list(map(len, keys))) == degrees)[which]
    steps = np.array(table, np.int32)[(starts[which] + positions) * is_unchanged]
    return steps[:, 0], np.where(is_unchanged, steps[:, 1], positions)


def _names_only(keys: tuple[Any, ...]) -> tuple[str, ...]:
    """Another thread may have given the dict other keys since the walk."""
    return keys if all(type(key) is str for key in keys) else ()


class SecondLook:
    """Names the edges that their positions do not, by looking at their objects again."""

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
