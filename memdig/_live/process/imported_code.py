"""Folds the program's code, and the libraries' small data, into one node.

Nearly all objects of a process with large imports are such, so this also spares the later steps
most of their work. A *namespace* is a module, a class in one, or a thread. An *entry* is something
that a namespace names, with all whose path leads through it. Entries are kept or folded whole.
"""

from dataclasses import replace
from types import CodeType, FunctionType, ModuleType

import numpy as np

from ..._runtime.cpython.published import globals_of
from .. import kernels
from ..graph.graph import Graph
from ..graph.names import with_ancestors
from ..kernels.codes import CUT, FREE, LATE, Mask, Nodes
from ..kernels.vectors import CHUNK, NO_NODES, chunked, nearest_marked, where
from ..walk.leaves import leaf_sums
from ..walk.result import Walk
from .heap import Heap, of_types
from .roots import is_own, is_users_code
from .unreached import is_code_type

# A function of the user's that is larger than this has data in its closure or its attributes.
_LARGE_FUNCTION = 8 * 1024
_LARGE_ENTRY = 1024 * 1024
_SMALLEST_IN_CENSUS = 16 * 1024
_NOTABLE_SHARE = 0.05
_BULK_OBJECT = 1024
_LARGE_OBJECT = 64 * 1024
_DEEPEST_CLASS = 3


def _is_users(function: FunctionType) -> bool:
    """By `__module__`, which a library's decorator copies from the user's function."""
    module = function.__module__
    return not is_own(module) and (not (home := globals_of(module)) or is_users_code(home))


class Entries:
    def __init__(self, heap: Heap, graph: Graph) -> None:
        self._heap, self._graph = heap, graph
        table = graph.type_table
        self._is_module = of_types(graph.walk, table.numbers_of(ModuleType))
        self._is_code_type = np.array(list(map(is_code_type, table.classes)))
        self._is_namespace, self._is_users_namespace = self._find_namespaces()
        is_named = chunked(self._is_namespace.take, graph.parents) & (graph.parents >= 0)
        self._entries = entries = where(is_named & ~self._is_namespace)
        self._is_users = self._is_users_namespace[graph.parents[entries]]
        self._is_users &= graph.last_costs(entries) != LATE
        self._is_users &= ~self._is_module[graph.types[entries]]

        # A function's code is never data, however large its constants are.
        code = where(graph.types == table.number_of(CodeType))
        is_named[code[graph.types[graph.parents[code]] == table.number_of(FunctionType)]] = True
        self._entry_of = nearest_marked(graph.parents, is_named | self._is_namespace)
        imported = where(self._is_users & (graph.types[entries] == table.number_of(FunctionType)))
        self._is_users[imported] = list(map(_is_users, graph.walk.pick(entries[imported])))
        self._bytes = graph.bytes_by(self._entry_of, graph.count)[entries]
        self._has_leaves = np.zeros(graph.count, bool)
        self._libraries_leaf_bytes = 0
        if len(graph.walk.leaf_sizes):  # a namespace's leaves are small entries
            leaf_bytes = leaf_sums(graph.walk, graph.costs, graph.walk.leaf_sizes)
            self._has_leaves = (leaf_bytes > 0) & (graph.ranks >= 0)
            is_libraries = self._has_leaves & self._is_namespace & ~self._is_users_namespace
            self._libraries_leaf_bytes = int(leaf_bytes.sum(where=is_libraries))

    def _find_namespaces(self) -> tuple[Mask, Mask]:
        heap, graph = self._heap, self._graph
        is_namespace, is_users = np.zeros((2, graph.count), bool)
        users = heap.nodes(heap.users)
        users = np.concatenate(
            [[0], users[self._is_module[graph.types[users]]], heap.nodes(heap.threads)]
        )
        is_namespace[users] = is_users[users] = True
        is_namespace[heap.nodes(heap.libraries)] = is_namespace[heap.node(heap.held_from_c)] = True

        types = graph.walk.nodes_of_types(graph.type_table.numbers_of(type))
        dicts = graph.targets[graph.costs == FREE]
        dicts = dicts[graph.last_costs(dicts) == FREE]
        inner = np.concatenate([types, dicts])
        inner = inner[graph.reached(inner)]
        for _ in range(2 * _DEEPEST_CLASS + 1):
            is_namespace[inner] = is_namespace[graph.parents[inner]]
            is_users[inner] = is_users[graph.parents[inner]]
        return is_namespace, is_users

    def _within(self, entries: Nodes) -> Mask:
        is_chosen = np.zeros(self._graph.count, bool)
        is_chosen[entries] = True
        return chunked(is_chosen.take, self._entry_of)  # type: ignore[no-any-return]

    def fold_heap(self) -> None:
        """Put the walk for a report in place of the heap's, which would only take up memory.

        A library's entry is named if it is large, and is either bulk data or a notable share.
        """
        is_named = self._bytes >= _LARGE_ENTRY
        small = self._bytes[~self._is_users & ~is_named].sum() + self._libraries_leaf_bytes
        notable = _NOTABLE_SHARE * small
        for at in where(is_named & ~self._is_users & (self._bytes < notable)).tolist():
            count = self._graph.object_count(self._entry_of == self._entries[at])
            is_named[at] = self._bytes[at] >= _BULK_OBJECT * count
        self._heap.walk = self._folded(is_named)
        self._heap.costs = self._heap.walk.edges.costs

    def for_census(self) -> Graph:
        return Graph(self._folded(self._bytes >= _SMALLEST_IN_CENSUS))

    def _folded(self, is_named: Mask) -> Walk:
        """The walk in which the user's entries have paths, and those that `is_named` marks."""
        graph, entries = self._graph, self._entries
        is_code = self._is_code_type[graph.types[entries]]
        users = entries[self._is_users & (~is_code | (self._bytes >= _LARGE_FUNCTION))]
        kept = np.concatenate([users, entries[is_named]])
        is_kept = self._within(kept)
        is_kept[0] = True
        code_node = self._heap.node(self._heap.imported_code)
        with_leaves = where(self._has_leaves & self._is_users_namespace)
        on_the_way = np.concatenate(
            [graph.parents[kept], with_leaves, self._co_owners(is_kept), [code_node]]
        )
        has_own_bytes = is_kept | self._is_users_namespace
        is_kept[with_ancestors(graph, on_the_way)] = True

        has_own_bytes &= is_kept
        sizes = graph.sizes * has_own_bytes
        sizes[code_node] += graph.sizes.sum(where=graph.ranks >= 0) - sizes.sum()
        edges = graph.offsets, graph.targets, graph.costs
        costs = np.frombuffer(kernels.active.costs_within(*edges, is_kept, has_own_bytes), np.uint8)
        walked, is_users = graph.walk, np.zeros(graph.count, bool)
        is_users[users] = True
        doubts = [d for d in walked.doubts if d.node == 0 or is_users[self._entry_of[d.node]]]
        return replace(walked, doubts=doubts, sizes=sizes, edges=replace(walked.edges, costs=costs))

    def _co_owners(self, is_kept: Mask) -> Nodes:
        """The nodes that would be folded, but keep some of the user's large data alive too."""
        graph = self._graph
        is_within = self._within(self._entries[self._is_users & (self._bytes >= _LARGE_ENTRY)])
        is_data = is_within & ((graph.sizes >= _LARGE_OBJECT) | self._has_leaves)
        is_data[graph.parents[is_within]] = True
        is_data[kernels.where_in(graph.types, self._is_code_type)] = False
        is_data &= ~self._is_namespace
        found = [NO_NODES]
        for start in range(0, len(graph.targets), CHUNK):
            targets = graph.targets[start : start + CHUNK]
            edges = kernels.where_in(targets, is_data) + np.int32(start)
            is_other = graph.parent_edges.take(graph.targets.take(edges)) != edges
            sources = graph.sources(edges[is_other & (graph.costs.take(edges) != CUT)])
            found.append(sources[graph.reached(sources) & ~is_kept.take(sources)])
        return np.concatenate(found)
