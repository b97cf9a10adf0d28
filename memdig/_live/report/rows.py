"""Gathers the columns of a report's arrays."""

from array import array
from itertools import chain
from typing import Any

import numpy as np

from ..._build.rows import ArrayRows, PathTable
from ..._model.records import Stats
from ..graph.graph import Graph
from ..graph.names import LastSteps, Names
from ..graph.ownership import Ownership
from ..graph.steps import Steps
from ..kernels.codes import BACKING, Nodes
from ..kernels.vectors import NO_NODES, Memo, rank_in_run, where
from .extension import Extension, Regrouped

_MOST_PER_ROW = 20


def array_rows(
    library: Extension, names: Names, references: Nodes, stats: dict[int, Stats]
) -> ArrayRows:
    graph, ownership = library.graph, library.ownership
    forms, plain = ownership.forms, ~ownership.is_described
    dtype_names: list[str | None] = list(map(_dtype_name, forms.dtypes))
    dtypes, shape_starts, shape_stops = np.zeros((3, len(plain)), np.int32)
    dtypes[plain], shape_stops[plain] = forms.which_dtype, forms.ndims.cumsum()
    shape_starts[plain] = shape_stops[plain] - forms.ndims
    lengths = array("q", forms.lengths.tobytes())
    if places := ownership.described_places.tolist():
        described, rows = graph.walk.described_rows, ownership.is_described
        shapes = list(map(described.shapes.__getitem__, places))
        ndims = np.fromiter(map(len, shapes), np.int32, len(shapes))
        shape_stops[rows] = len(lengths) + ndims.cumsum()
        shape_starts[rows] = shape_stops[rows] - ndims
        lengths.extend(chain.from_iterable(shapes))
        dtypes[rows] = len(dtype_names) + ownership.described_places
        dtype_names += described.dtypes
    aliases = _aliases(graph, ownership, names, references)
    paths, alias_rows, alias_entries = _with_python_paths(graph, ownership, names.table, *aliases)
    return ArrayRows(
        order=np.lexsort((-ownership.nbytes, -ownership.held)),
        paths=paths,
        entries=names.entries(ownership.nodes),
        alias_rows=alias_rows,
        alias_entries=alias_entries,
        type_names=[facts.name for facts in graph.type_table.facts],
        types=graph.types[ownership.nodes],
        lengths=lengths,
        shape_starts=shape_starts,
        shape_stops=shape_stops,
        dtype_names=dtype_names,
        dtypes=dtypes,
        nbytes=ownership.nbytes,
        held=ownership.held,
        kinds=ownership.kinds,
        is_view=ownership.is_view,
        stats=stats,
        owners=_owners(library, names),
    )


def _owners(library: Extension, names: Names) -> dict[int, int]:
    """For each row that belongs to another, the path table's entry for that one."""
    if not (owners := library.owners()):
        return {}
    rows = {node: row for row, node in enumerate(library.ownership.nodes.tolist())}
    pairs = (pair for pair in owners.items() if pair[0] in rows and pair[1] in rows)
    return {rows[node]: names.entry(owner) for node, owner in pairs}


def _aliases(
    graph: Graph, ownership: Ownership, names: Names, references: Nodes
) -> tuple[Nodes, Nodes]:
    """Rows in order, and beside each the path table's entry for another name of that row."""
    if not len(references):
        return NO_NODES, NO_NODES
    row_of = np.full(graph.count, -1, np.int32)
    row_of[ownership.nodes] = np.arange(len(ownership.nodes))
    targets = graph.targets[references]
    is_alias = (row_of[targets] >= 0) & (graph.costs[references] < BACKING) & names.edge_is_named
    is_alias &= graph.is_late(targets) | ~graph.is_late(graph.sources(references))
    at = where(is_alias)
    at = at[row_of[targets[at]].argsort(kind="stable")]
    return row_of[targets[at]], names.edge_entries[at]


_SIMPLE_NAMES: Memo[str, str] = Memo(lambda code: str(np.dtype(code)))


def _dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "T":  # its text would include the repr of a user's object
        return "StringDType"
    return _SIMPLE_NAMES[dtype.str] if dtype.kind in "biufcmMO" and dtype.num < 24 else str(dtype)


def _with_python_paths(
    graph: Graph, ownership: Ownership, paths: PathTable, rows: Nodes, entries: Nodes
) -> tuple[PathTable, Nodes, Nodes]:
    """Add the paths that Python can follow to regrouped rows, as aliases that budgets match."""
    if not isinstance(graph, Regrouped) or graph.walk.scope.is_whole_program:
        return paths, rows, entries
    original = graph.original
    row_of = np.full(graph.count, -1, np.int32)
    row_of[ownership.nodes] = np.arange(len(ownership.nodes))
    row_of[~original.is_late(np.arange(graph.count))] = -1
    edges = where((row_of[original.targets] >= 0) & (original.costs < BACKING))
    edges = edges[original.reached(original.sources(edges))]
    edges = edges[np.lexsort((original.ranks[original.sources(edges)], original.targets[edges]))]
    edges = edges[rank_in_run(original.targets[edges]) <= _MOST_PER_ROW]

    steps = Steps(original)
    names = Names(original, steps, LastSteps(original, steps), NO_NODES, edges)
    named = names.edge_is_named
    rows = np.append(rows, row_of[original.targets[edges[named]]])
    entries = np.append(entries, names.edge_entries[named] + len(paths.parents))
    order = rows.argsort(kind="stable")
    return paths.joined(names.table), rows[order], entries[order]
