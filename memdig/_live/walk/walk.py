"""Walks everything that an object keeps alive, and gives each node its size."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ..._model.process import INTERNAL
from ..._runtime import ndarrays
from .. import kernels
from ..kernels.codes import LATE, STEP, Mask, Nodes, Sizes
from ..kernels.vectors import NO_NODES, as_nodes, as_sizes, chunked, distinct, rows_of, spans, where
from . import adoption, buffers, leaves, native, visits
from .edges import free_instance_dicts, joined_edges, sort_members
from .plans import facts_about
from .result import Walk
from .scope import Scope
from .sizes import _SMALLEST_INT, charge_attributes, correct_sizes, doubts_about_all, round_arrays
from .state import WalkState
from .visits import ArrayVisitor, claim_borrowed

_CLASS, _MODULE = 1, 2
_RESULT_TYPES: tuple[Any, ...] = (np.int64, np.int32, np.int32, np.int32, np.int16)

# The node at each address, or of each object in a list; or -1.
Find = Callable[[Sizes | list[Any]], Nodes]
Named = Sequence[tuple[str, object]]
# Nodes, and for each an object that it refers to but that its adapter did not follow.
Parts = tuple[Nodes, list[object]]
# It is given `find` and the objects that had an adapter, and returns more roots and parts to walk.
Unreached = Callable[[Find, list[object]], tuple[Named, Parts]]


def walk(
    root: object,
    scope: Scope,
    *,
    keep_edges: bool,
    roots: Named = (),
    unreached: Unreached | None = None,
    omit_leaves: bool = True,
) -> Walk:
    """Node 0 leads to `roots` too, and to what `unreached` gives once all of that is walked."""
    state = WalkState(scope, keep_edges=keep_edges)
    if omit_leaves:
        state.walker.omit_leaves(leaves.FEWEST_OBJECTS, _SMALLEST_INT)
    plan = state.planner.plan_for_root(type(root))
    state.walker.start(root, plan, list(scope.exclude_objects), state.planner.program.held)
    if scope.stops_at_type(facts_about(type(root))):
        visits.visit_program_root(state)
    state.link(0, roots, STEP)
    with state.progress:
        _visit_all(state, unreached)
    sizes, types, offsets, targets, leaf_sizes = (
        np.frombuffer(column, dtype)
        for column, dtype in zip(state.walker.results(), _RESULT_TYPES, strict=True)
    )
    for node, number in state.retyped:
        types[node] = number
    for node, overhead in state.overheads:
        sizes[node] += overhead
    # In a snapshot, only the user's handles and bytes objects are measured closely: it is slow.
    is_users = _users_part(state, types, offsets, targets) if scope.users_roots else None
    correct_sizes(state, sizes, types, is_users)
    sizes[leaf_sizes.nonzero()] = 0  # a stand-in has no bytes, whatever its type
    with_dicts, dicts = charge_attributes(state, sizes, types)

    arrays = as_nodes(state.ndarrays) if state.ndarrays else NO_NODES
    owns_data, has_base = ndarrays.ownership(state.addresses(arrays))
    round_arrays(state, sizes, arrays, owns_data)
    for node in arrays[~(owns_data | has_base)].tolist():
        claim_borrowed(state, node)
    native.account_for_handles(state, sizes, types, is_users)
    state.walker.forget()
    sizes, types, made = buffers.add_nodes(state, sizes, types, arrays[owns_data])
    state.doubts += doubts_about_all(state)
    if len(leaf_sizes) and len(made):
        leaf_sizes = np.append(leaf_sizes, np.zeros(len(made), np.int16))
    edges = joined_edges(offsets, targets, state.links, leaf_sizes, len(sizes))
    walker = state.walker
    walked = Walk(
        scope=scope,
        objects=state.objects,
        addresses=lambda nodes: as_sizes(walker.addresses(nodes)),
        sizes=sizes,
        leaf_sizes=leaf_sizes,
        types=types,
        type_table=state.type_table,
        edges=edges,
        labels=state.labels,
        ndarrays=arrays,
        owns_data=owns_data,
        described_rows=state.described_rows,
        instances_with_dicts=with_dicts,
        buffers=made,
        doubts=state.doubts,
    )
    if keep_edges:
        sort_members(walked)
        free_instance_dicts(edges, with_dicts, dicts)
    return walked


def _visit_all(state: WalkState, unreached: Unreached | None) -> None:
    array_visitor = ArrayVisitor(state)
    described = _visit_waiting(state, array_visitor)
    if unreached:
        state.walker.add([])  # so that `find` knows every node
        roots, (owners, parts) = unreached(
            state.find, list(map(state.objects.__getitem__, described))
        )
        state.link(0, roots, STEP)
        if parts:
            state.link_columns(owners, INTERNAL, parts, LATE)
        _visit_waiting(state, array_visitor)
    if not state.scope.is_whole_program:
        adoption.adopt(state, lambda: _visit_waiting(state, array_visitor))


def _visit_waiting(state: WalkState, array_visitor: ArrayVisitor) -> list[int]:
    """Walk until nothing waits, and return the nodes that had an adapter."""
    all_described: list[int] = []
    while True:
        arrays, described = state.walker.run(state.progress.advance)
        if not arrays and not described:
            return all_described
        all_described += described
        if arrays:
            array_visitor.visit(arrays)
        if described:
            visits.visit_all(state, described)


def _users_part(state: WalkState, types: Nodes, offsets: Nodes, targets: Nodes) -> Mask:
    """The nodes reached from the user's modules and threads, without entering other code."""
    table = state.type_table
    kinds = np.zeros(len(table.facts), np.uint8)
    kinds[table.numbers_of(type)], kinds[table.numbers_of(ModuleType)] = _CLASS, _MODULE
    kinds = chunked(kinds.take, types)
    kinds[targets[rows_of(offsets, where(kinds == _MODULE))[0]]] = _MODULE  # their globals
    order = as_nodes(state.links.sources).argsort(kind="stable")
    sources, linked = as_nodes(state.links.sources)[order], as_nodes(state.links.targets)[order]

    def linked_from(nodes: Nodes) -> Nodes:
        nodes = nodes[kernels.where_in(nodes, has_links)]
        starts = sources.searchsorted(nodes)
        found: Nodes = linked[spans(starts, sources.searchsorted(nodes, "right") - starts)]
        return found

    has_links, is_reached = np.zeros((2, len(types)), bool)
    has_links[sources] = True
    level = linked[: state.scope.users_roots]
    # The first step leads to the user's globals, and the second to the classes in them.
    for highest in (_MODULE, _CLASS):
        is_reached[level] = True
        level = np.append(targets[rows_of(offsets, level)[0]], linked_from(level))
        level = distinct(level[~is_reached[level] & (kinds[level] <= highest)])
    is_open = (kinds == 0) & ~is_reached
    while len(level):
        is_open[level] = False
        level = as_nodes(kernels.active.spread(offsets, targets, is_open, level))
        is_reached[level] = True
        level = linked_from(level)
        level = distinct(level[is_open[level]])
    return is_reached
