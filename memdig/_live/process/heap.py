"""The graph of every object in the process, with the edges that paths should not take cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import cast

import numpy as np

from ..._model.process import GARBAGE, HELD_FROM_C, IMPORTED_CODE
from ..._runtime.cpython import classes
from ..adapters.contents import Contents
from ..graph.graph import Graph
from ..kernels import where_in
from ..kernels.codes import CUT, FREE, LATE, LEAF, STEP, Costs, Mask, Nodes
from ..kernels.vectors import rows_of
from ..walk.plans import facts_about
from ..walk.result import Walk
from ..walk.scope import Scope
from ..walk.walk import Find, Parts, walk
from . import ipython
from .roots import Named, find_roots, is_own, module_name
from .unreached import Unreached


@dataclass(kw_only=True)
class Heap:
    """A walk of the process. Each slice or number gives the root's edges to one kind of root."""

    walk: Walk
    costs: Costs
    users: slice
    threads: slice
    libraries: slice
    imported_code: int
    held_from_c: int
    garbage: int
    asked: slice
    # Objects from this node on are unreached: no module or thread leads to them.
    first_unreached: int

    def nodes(self, edges: slice) -> Nodes:
        return self.walk.edges.targets[edges]

    def node(self, edge: int) -> int:
        return int(self.walk.edges.targets[edge])

    def graph(self, costs: Costs) -> Graph:
        return Graph(self.walk, costs=costs)

    def close(self) -> None:
        """Let go of the objects.

        Some lead back to this walk, and the collector cannot break that cycle, since the walker's
        list is hidden from it.
        """
        cast(list[object], self.walk.objects).clear()


def walk_heap(
    extra_roots: Mapping[str, object], asked: list[object], *, omit_leaves: bool = False
) -> Heap:
    """`asked` has objects to give nodes to, wherever they are. Its references do not count."""
    facts_about(dict)  # imports an adapter now, or the next snapshot would see that as growth
    unreached = Unreached(asked)
    roots = find_roots(extra_roots)
    runs: dict[str, Named] = {
        "users": roots.users,
        "threads": roots.threads,
        "libraries": roots.libraries,
        "own": [("<memdig>", each) for each in roots.own],
        "code": [(IMPORTED_CODE, Contents(type="code"))],
    }

    def find_unreached(find: Find, described: list[object]) -> tuple[Named, Parts]:
        held, garbage, parts = unreached.sort(find, described)
        named = [(HELD_FROM_C, held), (GARBAGE, garbage), *(("<asked>", obj) for obj in asked)]
        return named, parts

    walked = walk(
        Contents(type="process"),
        Scope.whole_program(
            users_roots=len(roots.users) + len(roots.threads), exclude_objects=[asked]
        ),
        keep_edges=True,
        roots=[root for run in runs.values() for root in run],
        unreached=find_unreached,
        omit_leaves=omit_leaves,
    )
    at, edges = 0, {}
    for name, run in runs.items():
        edges[name], at = slice(at, at + len(run)), at + len(run)
    heap = Heap(
        walk=walked,
        costs=walked.edges.costs.copy(),
        users=edges["users"],
        threads=edges["threads"],
        libraries=edges["libraries"],
        imported_code=at - 1,
        held_from_c=at,
        garbage=at + 1,
        asked=slice(at + 2, at + 2 + len(asked)),
        first_unreached=int(walked.edges.targets[at]),
    )
    _steer_paths(heap, edges["own"])
    return heap


def of_types(walked: Walk, numbers: Sequence[int]) -> Mask:
    """A mask over type numbers, which is true for these."""
    table = np.zeros(len(walked.type_table.facts), bool)
    table[list(numbers)] = True
    return table


def _steer_paths(heap: Heap, own: slice) -> None:
    """Cut the edges that would give misleading paths.

    Modules all refer to each other, so paths enter each only from the root, the user's first.
    memdig's own modules and objects are not entered at all.
    """
    walked, costs, targets = heap.walk, heap.costs, heap.walk.edges.targets
    offsets, table = walked.edges.offsets, walked.type_table
    is_module = of_types(walked, table.numbers_of(ModuleType))
    is_class = of_types(walked, table.numbers_of(type))
    own_types = [
        number
        for number, facts in enumerate(table.facts)
        if is_own(facts.name) and table.classes[number] is not Contents
    ]
    is_closed = np.zeros(len(walked.types), bool)
    is_closed[walked.nodes_of_types(own_types)] = True
    # Adapters that the walk imported are no roots, but `sys.modules` leads to them.
    for node in where_in(walked.types, is_module).tolist():
        is_closed[node] |= is_own(module_name(walked.objects[node]))
    ways_in = []
    for run in (own, heap.libraries, heap.users):
        modules = targets[run]
        if run is not heap.libraries:  # whose other root, IPython's shell, counts as a module
            modules = modules[is_module[walked.types[modules]]]
        edges, _ = rows_of(offsets, modules)
        to_dicts = edges[costs[edges] == FREE]
        is_closed[modules] = is_closed[targets[to_dicts]] = True
        # Paths enter a class from a module that names it, and from a library's if there is one.
        edges, _ = rows_of(offsets, targets[to_dicts])
        edges = edges[is_class[walked.types[targets[edges]]] & ~is_closed[targets[edges]]]
        if run is own:
            homes = map(classes.module_name, walked.pick(targets[edges]))
            is_closed[targets[edges]] = list(map(is_own, homes))
        else:
            is_closed[targets[edges]] = True
            ways_in += [to_dicts, edges]
    opened = np.concatenate(ways_in)
    costs[where_in(targets, is_closed)] = CUT
    costs[opened] = walked.edges.costs[opened]

    # What C code holds often refers to objects that a module has too. Those stay the module's.
    first_edge = offsets[heap.first_unreached]
    is_second = (targets[first_edge:] < heap.first_unreached) & (costs[first_edge:] != LEAF)
    np.putmask(costs[first_edge:], is_second, CUT)
    costs[: heap.threads.stop] = STEP
    costs[heap.libraries] = costs[heap.imported_code] = costs[heap.held_from_c] = LATE
    costs[own] = costs[heap.garbage] = costs[heap.asked] = CUT
    ipython.put_history_last(walked, costs, heap.nodes(heap.users))
