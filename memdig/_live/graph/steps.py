"""Works out which step of a path an edge is, for many edges at once.

Most edges are named by their position: the third of a list, or of an instance that has all of its
class's attributes. Only the rest need a second look at the object.
"""

import zlib
from collections import defaultdict, deque
from typing import Any

import numpy as np

from ..._introspect import classes, fields, instances, references
from ..kernels.codes import (
    ARRAY,
    DESCRIBED,
    DICT,
    EMPTY,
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
from ..kernels.vectors import NO_NODES, Memo, distinct, positions_in, where
from ..walk.labels import (
    BASE,
    DTYPE,
    INDEX,
    INT_ITEM,
    KEY,
    MEMBER,
    NO_POSITION,
    OTHER_ITEM,
    REF,
    REPEAT,
    STR_ITEM,
)
from ..walk.set_order import member_counts
from ..walk.type_table import TypeFacts
from .graph import Graph

SMALLEST_FOLD = 5

_UNKNOWN, _BY_TABLE, _AS_DICT, _AS_SPLIT_DICT, _UNSTUDIED = -1, -2, -3, -4, -5
_LONGEST_STEP = 1000
_RECORD_EDGES = 256
_MOST_RECORD_KEYS = 100_000
_SMALL_INT_BYTES = 64  # a larger one may be spelled in hexadecimal


def pack(labels: Ints, positions: Ints) -> Any:
    """A label and a position as one number."""
    return labels.astype(np.int64) << 32 | (positions + 1)


class Steps:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._labels = graph, graph.walk.labels
        # A type is studied when first needed: a process has thousands, and a report names few.
        count = len(graph.type_table.facts)
        self._styles = np.full(count, _UNSTUDIED, np.int32)
        self._lengths, self._strides = np.zeros(count, np.int32), np.ones(count, np.int32)
        # Subclasses of containers, which have other edges besides those to their items.
        self._is_mixed: Mask = np.zeros(count, bool)
        self._has_mixed = False
        # Each type's steps are added to the table when first needed.
        self._table: list[int] = []
        self._starts = np.full(count, -1, np.int32)
        self._with_dicts = np.sort(graph.walk.instances_with_dicts)
        self._with_links = _plain_nodes_with_links(graph)
        self._last_look: tuple[int, dict[int, tuple[int, int]]] = -1, {}
        self._first_equal_key: dict[object, int] = {}
        self._folding_labels: Mask = np.zeros(0, bool)

    def label(self, edges: Nodes, sources: Nodes) -> tuple[Nodes, Nodes, Mask]:
        """Each edge's label and position, and whether it has enough like siblings to fold."""
        graph = self._graph
        starts, types = graph.offsets.take(sources), graph.types.take(sources)
        degrees = graph.offsets[1:].take(sources) - starts
        positions = edges - starts
        labels = self._styles.take(types)
        if (lowest := labels.min(initial=0)) == _UNSTUDIED:
            self._study(types[labels == _UNSTUDIED])
            labels = self._styles.take(types)
        if len(self._with_links):
            at = where(positions_in(self._with_links, sources) >= 0)
            degrees[at] = graph.walk.edges.own_stops(sources[at]) - starts[at]
            labels[at[positions[at] >= degrees[at]]] = lowest = _UNKNOWN
        if self._has_mixed and len(at := where(self._is_mixed.take(types))):
            self._mark_non_items(at, sources, degrees, positions, labels)
            lowest = _UNKNOWN
        if lowest < 0:
            self._resolve(edges, sources, types, degrees, labels, positions)
        if len(self._with_dicts):
            at = where(graph.costs.take(edges) == FREE)
            labels[at], positions[at] = EMPTY, NO_POSITION
        if new := self._labels.all[len(self._folding_labels) :]:
            self._folding_labels = np.append(self._folding_labels, [label.folds for label in new])
        folds = self._folding_labels.take(labels)
        folds &= degrees >= SMALLEST_FOLD * self._strides.take(types)
        return labels, positions, folds

    def _study(self, types: Nodes) -> None:
        table = self._graph.type_table
        for number in np.bincount(types).nonzero()[0].tolist():
            cls, facts = table.classes[number], table.facts[number]
            style, self._lengths[number] = _style(cls, facts)
            self._styles[number], self._strides[number] = style, 1 + (style == _AS_DICT)
            has_items = facts.mode & (TRAVERSE | FIELDS) and facts.mode & (SEQUENCE | DICT)
            if has_items or (style == MEMBER and classes.is_python_class(cls)):
                self._is_mixed[number] = self._has_mixed = True

    def _resolve(
        self,
        edges: Nodes,
        sources: Nodes,
        types: Nodes,
        degrees: Nodes,
        labels: Nodes,
        positions: Nodes,
    ) -> None:
        """Fill in the labels that the source's type alone does not give."""
        graph = self._graph
        if len(at := where(labels == _BY_TABLE)):
            regular = degrees[at] == self._lengths[types[at]]
            if len(self._with_dicts):
                regular &= positions_in(self._with_dicts, sources[at]) < 0
            labels[at] = _UNKNOWN
            at = at[regular]
            if len(at):
                labels[at] = self._from_table(types[at], positions[at])
                positions[at] = NO_POSITION
        if len(at := where(labels == _AS_DICT)):
            labels[at], positions[at] = self._in_dicts(
                edges[at], sources[at], positions[at], degrees[at]
            )
        if len(at := where(labels == _AS_SPLIT_DICT)):
            labels[at], positions[at] = self._in_split_dicts(
                sources[at], positions[at], degrees[at]
            )
        if len(self._with_dicts):
            labels[graph.costs.take(edges) == FREE] = EMPTY
        if len(at := where(labels == _UNKNOWN)):
            labels[at], positions[at] = self._one_by_one(edges[at], sources[at])

    def _from_table(self, types: Nodes, positions: Nodes) -> Nodes:
        for number in distinct(types[self._starts.take(types) < 0]).tolist():
            self._starts[number] = len(self._table)
            table = self._graph.type_table
            steps = table.facts[number].field_steps or _all_steps(table.classes[number])
            self._table += (self._labels.parse(step)[0] for step in steps)
        return np.array(self._table, np.int32).take(self._starts.take(types) + positions)

    def _mark_non_items(
        self, at: Nodes, sources: Nodes, degrees: Nodes, positions: Nodes, labels: Nodes
    ) -> None:
        """A set's other edges come before its members, and any other container's after."""
        in_sets, at = at[labels[at] == MEMBER], at[labels[at] != MEMBER]
        positions[in_sets] -= degrees[in_sets] - member_counts(self._graph.walk, sources[in_sets])
        labels[in_sets[positions[in_sets] < 0]] = _UNKNOWN
        items = np.fromiter(map(Memo(self._item_edges).__getitem__, sources[at].tolist()), np.int32)
        labels[at[positions[at] >= items]] = _UNKNOWN

    def _item_edges(self, node: int) -> int:
        obj: Any = self._graph.objects[node]
        for container, stride in ((dict, 2), (list, 1), (tuple, 1)):
            if classes.is_a(obj, container):
                return int(vars(container)["__len__"](obj)) * stride
        return 0

    def _in_dicts(
        self, edges: Nodes, sources: Nodes, positions: Nodes, degrees: Nodes
    ) -> tuple[Nodes, Nodes]:
        graph = self._graph
        to_key = (positions & 1).astype(bool) | (positions + 1 >= degrees)
        keys = graph.targets.take(edges + ~to_key)
        by_key_type = np.full(len(graph.type_table.facts) + 1, OTHER_ITEM, np.int32)
        by_key_type[graph.type_table.number_of(str)] = STR_ITEM
        by_key_type[graph.type_table.number_of(int)] = INT_ITEM
        labels = by_key_type.take(graph.types.take(keys))
        labels[to_key] = KEY
        if len(edges) >= SMALLEST_FOLD:
            self._merge_equal_keys(
                keys, (labels != OTHER_ITEM) & ~to_key & (degrees <= _RECORD_EDGES)
            )
        positions = np.where(to_key, positions >> 1, np.where(labels == OTHER_ITEM, edges, keys))
        if len(graph.walk.instances_with_dicts):
            self._as_attributes(sources, labels, positions)
        return labels, positions

    def _in_split_dicts(
        self, sources: Nodes, positions: Nodes, degrees: Nodes
    ) -> tuple[Nodes, Nodes]:
        """The walk did not follow their keys. Like instances have the same ones, in one order."""
        dicts = distinct(sources)
        which = dicts.searchsorted(sources)
        owners = self._instance_types(dicts).tolist()
        table: list[tuple[int, int]] = [(REF, 0)]

        def add_steps(layout: tuple[int, tuple[Any, ...]]) -> int:
            owner, names = layout
            steps = [f"[{name!r}]" for name in names]
            if owner != OUTSIDE:
                steps = references.attribute_steps(self._graph.type_table.classes[owner], names)
            table.extend(map(self._labels.parse, steps))
            return len(table) - len(steps)

        keys = list(map(Memo(_names_only).__getitem__, map(tuple, self._graph.walk.pick(dicts))))
        starts = np.array(list(map(Memo(add_steps).__getitem__, zip(owners, keys, strict=True))))
        is_unchanged = np.array(list(map(len, keys)))[which] == degrees
        steps = np.array(table, np.int32)[(starts[which] + positions) * is_unchanged]
        return steps[:, 0], np.where(is_unchanged, steps[:, 1], positions)

    def _instance_types(self, dicts: Nodes) -> Nodes:
        """For each dict that is reached as an instance's own, that one's type; else OUTSIDE."""
        graph = self._graph
        is_own = graph.last_costs(dicts) == FREE
        is_own &= positions_in(graph.walk.edges.linked, graph.parent_edges[dicts]) < 0
        return np.where(is_own, graph.types[graph.parents[dicts]], OUTSIDE)

    def _merge_equal_keys(self, keys: Nodes, in_records: Mask) -> None:
        """Make `['name']` the same step in each of many records, though its key is a new object."""
        nodes, first = distinct(keys[in_records]), self._first_equal_key
        if len(first) > _MOST_RECORD_KEYS:  # these are data, not the names of fields
            return
        same = list(map(first.setdefault, self._graph.walk.pick(nodes), nodes.tolist()))
        if same != nodes.tolist():
            keys[in_records] = np.array(same, np.int32)[nodes.searchsorted(keys[in_records])]

    def _as_attributes(self, sources: Nodes, labels: Nodes, positions: Nodes) -> None:
        """Rename the steps out of dicts that are reached as an instance's own."""
        graph = self._graph
        owners = self._instance_types(sources)
        for number in distinct(owners[owners != OUTSIDE]).tolist():
            mine = where(owners == number)
            packed = pack(labels[mine], positions[mine])
            unique = distinct(packed)
            cls = graph.type_table.classes[number]
            renamed = np.array([self._attribute(cls, step) for step in unique.tolist()], np.int32)
            labels[mine], positions[mine] = renamed[unique.searchsorted(packed)].T

    def _attribute(self, cls: type, packed: int) -> tuple[int, int]:
        if packed >> 32 == STR_ITEM:
            name = self._graph.objects[(packed & 0xFFFFFFFF) - 1]
            return self._labels.parse(references.attribute_steps(cls, [name])[0])
        return self._labels.parse(references.DICT_STEP + self.text(packed))

    def _one_by_one(self, edges: Nodes, sources: Nodes) -> tuple[Nodes, Nodes]:
        graph = self._graph
        links = positions_in(graph.walk.edges.linked, edges)
        steps = np.empty((len(edges), 2), np.int32)
        if len(graph.walk.edges.linked):  # the other rows are written over below
            steps[:, 0], steps[:, 1] = (
                graph.walk.edges.link_labels[links],
                graph.walk.edges.link_positions[links],
            )
        if len(at := where(links < 0)):
            at = at[edges[at].argsort()]
            found = []
            current, named = self._last_look
            for edge, source in zip(edges[at].tolist(), sources[at].tolist(), strict=True):
                if source != current:
                    current, named = source, self._look_again(source)
                found.append(named.get(edge) or (REF, edge - int(graph.offsets[source])))
            self._last_look = current, named
            steps[at] = found
        return steps[:, 0], steps[:, 1]

    def _look_again(self, node: int) -> dict[int, tuple[int, int]]:
        """The steps of a node's edges, from matching its attributes to the objects walked."""
        graph, obj = self._graph, self._graph.objects[node]
        first = int(graph.offsets[node])
        items = self._item_edges(node)
        if items or self._styles[graph.types[node]] == _BY_TABLE:
            named = [*references.attribute_references(obj), *references.member_references(obj)]
            if graph.type_table.facts[graph.types[node]].mode & FIELDS:
                named += fields.field_references(obj)
        else:
            named = references.named_references(obj)
        steps_to: dict[int, deque[str]] = defaultdict(deque)
        for step, child in named:
            steps_to[id(child)].append(step)
        targets = graph.targets[first : graph.offsets[node + 1]].tolist()
        repeated = set(targets[:items])
        found = {}
        for position, target in enumerate(targets[items:], items):
            if target >= len(graph.objects):  # a buffer, which a link names
                continue
            if steps := steps_to.get(id(graph.objects[target])):
                found[first + position] = self._labels.parse(steps.popleft())
            else:
                found[first + position] = REPEAT if target in repeated else REF, position
        return found

    def text(self, packed: int) -> str:
        """The step as a report shows it. A huge key would be repeated in every path under it."""
        step = self.whole_text(packed)
        if len(step) <= _LONGEST_STEP or not step.startswith("["):
            return step
        checksum = zlib.crc32(step.encode(errors="backslashreplace"))
        return f"[<key of {len(step) - 2} characters {checksum:08x}>]"

    def whole_text(self, packed: int) -> str:
        graph, label, position = self._graph, packed >> 32, (packed & 0xFFFFFFFF) - 1
        if label == INDEX:
            return f"[{position}]"
        if label in (STR_ITEM, INT_ITEM):
            return f"[{references.literal(graph.objects[position])}]"
        if label == OTHER_ITEM:
            first = graph.offsets[graph.offsets.searchsorted(np.int32(position), "right") - 1]
            key = graph.objects[graph.targets[position + 1]]
            return references.item_step(key, (position - int(first)) // 2)
        return self._labels.all[label].text(position)

    def key_texts(self, keys: Nodes) -> list[str]:
        """What stands between the brackets for each key, which is a str or an int."""
        found = self._graph.walk.pick(keys)
        if self._graph.walk.sizes.take(keys).max() > _SMALL_INT_BYTES and int in set(
            map(type, found)
        ):
            return [str(references.literal(key)) for key in found]
        return list(map(repr, found))

    def starred(self, packed: int) -> str:
        return self._labels.all[packed >> 32].starred()


def _plain_nodes_with_links(graph: Graph) -> Nodes:
    """The few nodes that have links after edges from the walker, in order."""
    edges = graph.walk.edges
    # Arrays' links, and all but the first of many items, need no look.
    is_telling = (edges.link_labels != BASE) & (edges.link_labels != DTYPE)
    links = edges.linked[is_telling & (edges.link_positions <= 0)]
    if not len(links):
        return NO_NODES
    sources = graph.sources(links)
    is_plain = np.array([not facts.mode & (ARRAY | DESCRIBED) for facts in graph.type_table.facts])
    found: Nodes = distinct(sources[is_plain.take(graph.types.take(sources))])
    return found


def _style(cls: type, facts: TypeFacts) -> tuple[int, int]:
    """How a type's edges are named, and how many an instance has if it has every attribute."""
    if facts.mode & VALUES:
        return _AS_SPLIT_DICT, 0
    if facts.mode == FIELDS and references.DICT_STEP not in facts.field_steps:
        return _BY_TABLE, len(facts.field_steps)
    if facts.mode & DESCRIBED or not facts.mode & (SEQUENCE | DICT | TRAVERSE):
        return _UNKNOWN, 0
    if facts.mode & DICT:
        return _AS_DICT, 0
    if facts.mode == SEQUENCE and (names := _tuple_fields(cls)):
        return _BY_TABLE, len(names)
    if facts.mode & SEQUENCE or cls is deque:
        return INDEX, 0
    if issubclass(cls, (set, frozenset)):
        return MEMBER, 0
    *owners, _ = classes.layout_bases(cls)
    if facts.mode & FIELDS or not all(map(classes.is_python_class, owners)):
        return _UNKNOWN, 0
    slots = sum(map(instances.slot_count, owners))
    if slots and slots != sum(len(classes.members(owner)) for owner in owners):  # one was deleted
        return _UNKNOWN, 0
    return _BY_TABLE, slots + instances.shared_count(cls)


def _all_steps(cls: type) -> list[str]:
    """The steps from an instance that has every attribute, in the order the walk met them."""
    if issubclass(cls, tuple):
        return _tuple_fields(cls)
    steps = [
        references.member_step(cls, name, member)
        for owner in classes.layout_bases(cls)
        if instances.slot_count(owner)
        for name, member in sorted(classes.members(owner).items())
    ]
    return steps + references.attribute_steps(cls, instances.shared_names(cls))


def _names_only(keys: tuple[Any, ...]) -> tuple[str, ...]:
    """Another thread may have given the dict other keys since the walk."""
    return keys if all(type(key) is str for key in keys) else ()


def _tuple_fields(cls: type) -> list[str]:
    names = classes.lookup(cls, "_fields")
    if type(names) is not tuple or not all(type(name) is str for name in names):
        return []
    getters = (classes.qualname(type(classes.lookup(cls, name))) for name in names)
    return [f".{name}" for name in names] if all(g == "_tuplegetter" for g in getters) else []
