"""Findings about what a total leaves out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType

from ..._model.places import places
from ..._model.records import Finding
from ..._runtime.cpython import classes
from ..graph.graph import Graph
from ..graph.names import Names
from ..kernels.codes import OUTSIDE
from . import class_data

# Past these, one finding speaks for all the objects with one reason, without saying where each is.
_MOST_PLACED = {"estimate": 3, "unmeasured": 20_000}
_MOST_PLACES = 30
# An object may well refer to a module or two. With this many, it is the program that was meant.
_MANY_MODULES, _MOST_NODES_PER_MODULE = 10, 50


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
        for node, step, message in class_data.uncounted(graph):
            notices.append(Notice("class-attribute", node, message, step))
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
    if len(modules) < max(_MANY_MODULES, len(graph.order) / _MOST_NODES_PER_MODULE):
        return []
    message = (
        f"The walk stopped at {len(modules):,} modules, which belong to the program, so what they "
        "hold is not counted. memdig.snapshot() measures the whole program."
    )
    return [Notice("program", 0, message)]
