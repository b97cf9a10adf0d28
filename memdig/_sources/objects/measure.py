"""From a walked graph to a measurement."""

from collections import Counter
from typing import Any

import numpy as np

from ..._graph.codes import BACKING, Nodes
from ..._graph.dominators import Dominators
from ..._graph.folding import fold
from ..._graph.graph import Graph
from ..._graph.holdings import UNKNOWN, Holdings
from ..._graph.names import Arrivals, Names
from ..._graph.steps import Steps
from ..._graph.vectors import NO_NODES, Memo, where
from ..._graph.visit_arrays import dtypes_of
from ..._introspect import ndarrays
from ..._records import Measurement, Stats, largest_first, ranked_findings
from . import notices, savings
from .rows import ArrayRows
from .tree import build_tree


def measure(graph: Graph, *, analyze: bool) -> Measurement:
    """It uses the graph up."""
    holdings = Holdings(graph)
    firsts = holdings.first_pairs
    dominators = Dominators(graph, holdings.stores[firsts], holdings.store_bytes[firsts])
    by_type = graph.bytes_by_type()
    graph.drop_sizes()
    steps = Steps(graph)
    arrivals = Arrivals(graph, steps)
    parts = fold(graph, dominators, arrivals)
    noticed = notices.gather(graph)

    shown = np.array([part.node for part in parts], np.int32)
    shown = np.concatenate([holdings.nodes, shown])
    references = dominators.other_references(shown)
    del dominators
    mentioned = np.concatenate([shown, np.array([notice.node for notice in noticed], np.int32)])
    names = Names(graph, steps, arrivals, mentioned, references)

    stats, advice = savings.review(graph, holdings, names, parts[0].retained, analyze=analyze)
    root = build_tree(graph, parts, names, references)
    return Measurement(
        total_bytes=root.retained_bytes,
        array_bytes=root.array_bytes,
        logical_bytes=sum(holdings.nbytes[holdings.nbytes != UNKNOWN].tolist()),
        by_kind=largest_first(_bytes_by_kind(graph, root.retained_bytes)),
        by_type=largest_first(by_type),
        arrays=_rows(graph, holdings, names, references, stats),
        findings=ranked_findings([*(notice.finding(names) for notice in noticed), *advice]),
        root=root,
    )


def live_arrays(graph: Graph) -> dict[str, ndarrays.Array]:
    """The ndarray of each row that has one, by path."""
    holdings, survey = Holdings(graph), graph.walk.survey
    steps = Steps(graph)
    names = Names(graph, steps, Arrivals(graph, steps), holdings.nodes, NO_NODES)
    found = {}
    for node in holdings.nodes.tolist():
        values = graph.objects[node]
        if node in survey.tabulated and not isinstance(values, np.ndarray):
            values = savings.as_ndarray(survey.tabulated[node])
        if values is not None:
            found[names.path(node)] = values
    return found


def _bytes_by_kind(graph: Graph, total: int) -> Counter[str]:
    kinds = Counter(heap=total)
    for node, buffer in enumerate(graph.walk.buffers, graph.walk.first_buffer):
        if buffer.kind != "heap" and graph.ranks[node] >= 0:
            kinds[buffer.kind] += buffer.size
            kinds["heap"] -= buffer.size
    return kinds


def _rows(
    graph: Graph, holdings: Holdings, names: Names, references: Nodes, stats: dict[int, Stats]
) -> ArrayRows:
    survey, nodes = graph.walk.survey, holdings.nodes[~holdings.is_tabulated]
    # Equal shapes are kept once, as a tuple for each array would keep the collector busy.
    first_equal: Memo[tuple[int, ...], tuple[int, ...]] = Memo(tuple)
    shapes = list(map(first_equal.__getitem__, map(ndarrays.shape_of, holdings.ndarrays)))
    found, which = dtypes_of(survey, nodes, survey.addresses(nodes))
    dtypes = np.array(list(map(_dtype_name, found)), object)[which].tolist()
    if holdings.is_tabulated.any():
        tabulated, plain = survey.tabulated, zip(shapes, dtypes, strict=True)
        described = [
            (tabulated[node].shape or (), tabulated[node].dtype)
            if node in tabulated
            else next(plain)
            for node in holdings.nodes.tolist()
        ]
        shapes, dtypes = [shape for shape, _ in described], [dtype for _, dtype in described]
    alias_rows, alias_entries = _aliases(graph, holdings, names, references)
    return ArrayRows(
        order=np.lexsort((-holdings.nbytes, -holdings.held)),
        paths=names.table,
        entries=names.entries(holdings.nodes),
        alias_rows=alias_rows,
        alias_entries=alias_entries,
        type_names=[facts.name for facts in graph.planner.facts],
        types=graph.types[holdings.nodes],
        shapes=shapes,
        dtypes=dtypes,
        nbytes=holdings.nbytes,
        held=holdings.held,
        kinds=holdings.kinds,
        is_view=holdings.is_view,
        stats=stats,
    )


def _aliases(
    graph: Graph, holdings: Holdings, names: Names, references: Nodes
) -> tuple[Nodes, Nodes]:
    """Rows in order, and beside each the path table's entry for another name of that row."""
    if not len(references):
        return NO_NODES, NO_NODES
    row_of = np.full(graph.count, -1, np.int32)
    row_of[holdings.nodes] = np.arange(len(holdings.nodes))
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
