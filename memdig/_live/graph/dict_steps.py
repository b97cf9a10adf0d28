"""The steps out of dicts that are records, or that hold an instance's attributes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._runtime.cpython import references
from ..kernels.codes import FREE, OUTSIDE, Mask, Nodes
from ..kernels.vectors import Memo, distinct, positions_in, where
from ..walk.labels import REF, STR_ITEM, pack
from .graph import Graph

_MOST_RECORD_KEYS = 100_000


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
