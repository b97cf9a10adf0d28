"""Findings about what a total leaves out."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..._introspect import classes, ndarrays
from ..._model.records import Finding
from ..._model.units import format_size
from ..graph.graph import Graph
from ..graph.names import Names
from ..walk.visit_described import class_references

_LARGE_CLASS_ARRAY = 64 * 1024
_MOST_PER_REASON = 3


@dataclass(frozen=True)
class Notice:
    """A finding that is still to be given its path."""

    code: str
    node: int
    message: str
    step: str = ""

    def finding(self, names: Names) -> Finding:
        path = names.table.path(names.holder(names.entry(self.node))) + self.step
        return Finding(code=self.code, path=path, message=self.message)


def gather(graph: Graph) -> list[Notice]:
    if graph.walk.scope.is_whole_program:
        return _doubts(graph)
    return _doubts(graph) + _class_arrays(graph)


def _doubts(graph: Graph) -> list[Notice]:
    alike: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    ranks = graph.ranks.data
    for doubt in graph.walk.doubts:
        if ranks[doubt.node] >= 0:
            alike[doubt.code, graph.walk.type_name(doubt.node), doubt.reason].add(doubt.node)
    notices: list[Notice] = []
    for (code, type_name, reason), nodes in alike.items():
        nearest = sorted(nodes, key=ranks.__getitem__)
        message = f"{type_name}: {reason}"
        if len(nearest) > _MOST_PER_REASON:
            message += f" The same goes for {len(nearest) - 1:,} more."
            del nearest[1:]
        notices += (Notice(code, node, message) for node in nearest)
    return sorted(notices, key=lambda notice: ranks[notice.node])


def _class_arrays(graph: Graph) -> list[Notice]:
    """Large arrays that classes hold, and that the walk did not reach."""
    type_table, notices = graph.type_table, []
    reported: set[int] | None = None
    for number, cls in enumerate(type_table.classes):
        if not type_table.facts[number].is_users_class or id(cls) in type_table.class_data:
            continue
        for name, value in _large_arrays(cls).items():
            if reported is None:
                reported = set(map(id, graph.walk.pick(graph.walk.ndarrays)))
            found = graph.order[graph.types[graph.order] == number]
            if id(value) in reported or not len(found):
                continue
            reported.add(id(value))
            node = int(found[0])
            [(step, _)] = class_references(graph.objects[node], {name: value})
            message = (
                f"The class {classes.qualname(cls)} holds an array of "
                f"{format_size(ndarrays.nbytes_of(value))} that is not counted; "
                "pass class_attrs=True to count it."
            )
            notices.append(Notice("class-attribute", node, message, step))
    return notices


def _large_arrays(cls: type) -> dict[str, ndarrays.Array]:
    # Most classes have none, and this test of that runs at C speed.
    values = [
        value
        for owner in classes.mro(cls)[:-1]
        for value in list(classes.namespace(owner).values())
    ]
    if not any(map(np.ndarray.__subclasscheck__, map(type, values))):
        return {}
    return {
        name: value  # type: ignore[misc]
        for name, value in classes.data_attributes(cls).items()
        if classes.is_a(value, np.ndarray) and ndarrays.nbytes_of(value) >= _LARGE_CLASS_ARRAY  # type: ignore[arg-type]
    }
