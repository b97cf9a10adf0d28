"""How each type's edges are named. A process has thousands, so each is studied on demand."""

from array import array
from collections import deque

import numpy as np

from ..._runtime.cpython import classes, instances, references
from ..kernels.codes import DESCRIBED, DICT, FIELDS, SEQUENCE, TRAVERSE, VALUES, Mask, Nodes
from ..kernels.reference.steps import (
    AS_DICT,
    AS_KEY,
    AS_SPLIT_DICT,
    BY_TABLE,
    STYLE,
    UNKNOWN,
    UNSTUDIED,
)
from ..walk.labels import INDEX, INT_ITEM, MEMBER, OTHER_ITEM, STR_ITEM
from ..walk.result import Walk
from ..walk.type_table import TypeFacts


class Styles:
    """`columns` and `table` are as `label_edges` takes them."""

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
