"""From a walked graph to a measurement."""

from array import array
from collections import Counter
from typing import Any

import numpy as np

from ..._introspect import classes, ndarrays
from ..._model.records import Measurement, Stats, largest_first, ranked_findings
from ..graph.dominators import Dominators
from ..graph.folding import fold
from ..graph.graph import Graph
from ..graph.names import Arrivals, Names
from ..graph.ownership import UNKNOWN, Holdings
from ..graph.steps import Steps
from ..kernels.codes import BACKING, Nodes
from ..kernels.vectors import NO_NODES, Memo, where
from . import notices, row_data, savings
from .rows import ArrayRows
from .tree import build_tree


def measure(graph: Graph, *, analyze: bool) -> Measurement:
    """It uses the graph up."""
    holdings = Holdings(graph)
    by_type, firsts = graph.bytes_by_type(), holdings.first_pairs
    dominators = Dominators(graph, holdings.stores[firsts], holdings.store_bytes[firsts])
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
        if node in survey.tabulated and not classes.is_a(values, np.ndarray):
            values = row_data.as_ndarray(survey.tabulated[node])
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
    forms, plain = holdings.forms, ~holdings.is_tabulated
    dtype_names: list[str | None] = list(map(_dtype_name, forms.dtypes))
    dtypes, shape_starts, shape_stops = np.zeros((3, len(plain)), np.int32)
    dtypes[plain], shape_stops[plain] = forms.which_dtype, forms.ndims.cumsum()
    shape_starts[plain] = shape_stops[plain] - forms.ndims
    lengths = array("q", forms.lengths.tobytes())
    for row in where(holdings.is_tabulated).tolist():
        contents = graph.walk.survey.tabulated[int(holdings.nodes[row])]
        dtypes[row], shape_starts[row] = len(dtype_names), len(lengths)
        dtype_names.append(contents.dtype)
        lengths.extend(contents.shape or ())
        shape_stops[row] = len(lengths)
    alias_rows, alias_entries = _aliases(graph, holdings, names, references)
    return ArrayRows(
        order=np.lexsort((-holdings.nbytes, -holdings.held)),
        paths=names.table,
        entries=names.entries(holdings.nodes),
        alias_rows=alias_rows,
        alias_entries=alias_entries,
        type_names=[facts.name for facts in graph.planner.facts],
        types=graph.types[holdings.nodes],
        lengths=lengths,
        shape_starts=shape_starts,
        shape_stops=shape_stops,
        dtype_names=dtype_names,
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
