"""Findings about what a total leaves out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import _lru_cache_wrapper
from itertools import compress
from types import ModuleType
from typing import Any

import numpy as np

from ..._model.places import places
from ..._model.records import Finding
from ..._model.units import format_size
from ..._runtime import ndarrays
from ..._runtime.cpython import classes
from ..graph.graph import Graph
from ..graph.names import Names
from ..kernels.codes import OUTSIDE
from ..walk.scope import Scope
from ..walk.visits import class_references
from ..walk.walk import walk

# Past these, one finding speaks for all the objects with one reason, without saying where each is.
_MOST_PLACED = {"estimate": 3, "unmeasured": 20_000}
_MOST_PLACES = 30
# An object may well refer to a module or two. With this many, it is the program that was meant.
_MANY_MODULES, _MOST_NODES_PER_MODULE = 10, 50
_LARGE = 64 * 1024
_WRAPPERS = set(map(id, (_lru_cache_wrapper, property, classmethod, staticmethod)))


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
    notices = _doubts(graph)
    if not graph.walk.scope.is_whole_program:
        notices += _class_data(graph)
        notices += _modules(graph)
    return notices


def findings(notices: Sequence[Notice], names: Names) -> Iterator[Finding]:
    """Like findings are folded into patterns, so that a budget can still allow them by path."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for notice in notices:
        alike[notice.code, notice.message].append(notice.finding(names).path)
    for (code, message), paths in alike.items():
        for path, count in places(paths, _MOST_PLACES):
            how_many = f" There are {count:,} of these." if count > 1 else ""
            yield Finding(code=code, path=path, message=message + how_many)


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
        if len(nearest) > _MOST_PLACED[code]:
            message += f" The same goes for {len(nearest) - 1:,} more."
            del nearest[1:]
        notices += (Notice(code, node, message) for node in nearest)
    return sorted(notices, key=lambda notice: ranks[notice.node])


def _modules(graph: Graph) -> list[Notice]:
    """Says where the walk stopped, when the object is largely a list of modules."""
    if not any(classes.inherits(cls, ModuleType) for cls in graph.type_table.classes):
        return []
    stopped = graph.walk.pick(graph.order[graph.types[graph.order] == OUTSIDE])
    modules = [module for module in stopped if classes.is_a(module, ModuleType)]
    if len(modules) < max(
        _MANY_MODULES, graph.object_count(graph.ranks >= 0) / _MOST_NODES_PER_MODULE
    ):
        return []
    message = (
        f"The walk stopped at {len(modules):,} modules, which belong to the program, so what they "
        "hold is not counted. memdig.snapshot() measures the whole program."
    )
    return [Notice("program", 0, message)]


def _class_data(graph: Graph) -> Iterator[Notice]:
    """Large data on the walked objects' classes, which is counted only on request."""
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
                yield Notice("class-attribute", int(found[0]), message, step)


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
