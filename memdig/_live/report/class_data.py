"""Finds large data on the walked objects' classes, which is counted only on request."""

from collections.abc import Iterator
from functools import _lru_cache_wrapper
from itertools import compress
from typing import Any

import numpy as np

from ..._model.units import format_size
from ..._runtime import ndarrays
from ..._runtime.cpython import classes
from ..graph.graph import Graph
from ..walk.scope import Scope
from ..walk.visits import class_references
from ..walk.walk import walk

_LARGE = 64 * 1024
_WRAPPERS = set(map(id, (_lru_cache_wrapper, property, classmethod, staticmethod)))


def uncounted(graph: Graph) -> Iterator[tuple[int, str, str]]:
    """For each large thing that the walk did not reach: an instance, the step on, and a message."""
    type_table = graph.type_table
    reached: set[int] | None = None
    for number, cls in enumerate(type_table.classes):
        facts = type_table.facts[number]
        if not facts.is_users_class or id(cls) in type_table.class_data:
            continue
        if not _may_have_any(cls):
            continue
        found = graph.order[graph.types[graph.order] == number]
        for name, value in classes.data_attributes(cls).items() if len(found) else ():
            cache = classes.method_cache(value)
            what, size = _measure(cls, value if cache is None else cache)
            if size < _LARGE:
                continue
            reached = set(map(id, graph.objects)) if reached is None else reached
            if id(value) not in reached:
                reached.add(id(value))
                [(step, _)] = class_references(graph.objects[found[0]], {name: value})
                message = (
                    f"The class {classes.qualname(cls)} holds {what} of {format_size(size)} that "
                    "is not counted; pass class_attrs=True to count it."
                )
                yield int(found[0]), step, message


def _may_have_any(cls: type) -> bool:
    # Most classes have none, and this test of that runs at C speed.
    values = [v for owner in classes.mro(cls)[:-1] for v in list(classes.namespace(owner).values())]
    kinds = list(map(type, values))
    if any(map(np.ndarray.__subclasscheck__, kinds)):
        return True
    wrappers = compress(values, map(_WRAPPERS.__contains__, map(id, kinds)))
    return any(map(classes.method_cache, wrappers))


def _measure(cls: type, value: Any) -> tuple[str, int]:
    if classes.is_a(value, np.ndarray):
        return "an array", ndarrays.nbytes_of(value)
    if type(value) is _lru_cache_wrapper and value.cache_info().currsize:
        without_instances = walk(value, Scope(exclude_types=(cls,)), keep_edges=False)
        what = "an unbounded lru_cache" if value.cache_info().maxsize is None else "an lru_cache"
        return what, int(without_instances.sizes.sum())
    return "", 0
