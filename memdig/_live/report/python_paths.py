"""Keeps the path that Python can follow to a saved tensor, as an alias that budgets match."""

import numpy as np

from ..graph.graph import Graph
from ..graph.names import LastSteps, Names
from ..graph.ownership import Ownership
from ..graph.path_table import PathTable
from ..graph.steps import Steps
from ..kernels.codes import BACKING, Nodes
from ..kernels.vectors import NO_NODES, rank_in_run, where
from .autograd import Regrouped

_MOST_PER_ROW = 20


def with_python_paths(
    graph: Graph, ownership: Ownership, paths: PathTable, rows: Nodes, entries: Nodes
) -> tuple[PathTable, Nodes, Nodes]:
    """Extend the table of paths, and the sorted rows that have aliases, each beside its entry."""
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
