"""From a walked graph to a measurement."""

from array import array
from collections import Counter
from itertools import chain
from typing import Any

import numpy as np

from ..._introspect import classes, ndarrays
from ..._model.records import KINDS, Measurement, Stats, largest_first, ranked_findings
from ..graph.dominators import Dominators
from ..graph.folding import fold
from ..graph.graph import Graph
from ..graph.names import LastSteps, Names
from ..graph.ownership import UNKNOWN, Ownership
from ..graph.steps import Steps
from ..kernels.codes import BACKING, Nodes
from ..kernels.vectors import NO_NODES, Memo, where
from . import notices, row_data, savings
from .autograd import regrouped
from .python_paths import with_python_paths
from .roles import Roles
from .rows import ArrayRows
from .tree import build_tree


def measure(graph: Graph, *, analyze: bool) -> Measurement:
    graph = regrouped(graph)
    ownership = Ownership(graph)
    by_type, firsts = graph.bytes_by_type(), ownership.first_pairs
    dominators = Dominators(graph, ownership.stores[firsts], ownership.store_bytes[firsts])
    steps = Steps(graph)
    last_steps = LastSteps(graph, steps)
    parts = fold(graph, dominators, last_steps)
    noticed = notices.gather(graph)

    shown = np.array([part.node for part in parts], np.int32)
    shown = np.concatenate([ownership.nodes, shown])
    references = dominators.other_references(shown)
    del dominators
    mentioned = np.concatenate([shown, np.array([notice.node for notice in noticed], np.int32)])
    names = Names(graph, steps, last_steps, mentioned, references)

    roles, total = Roles(graph, ownership), parts[0].retained
    stats, advice = savings.review(graph, ownership, names, total, roles, analyze=analyze)
    root = build_tree(graph, parts, names, references)
    return Measurement(
        total_bytes=root.retained_bytes,
        array_bytes=root.array_bytes,
        logical_bytes=sum(ownership.nbytes[ownership.nbytes != UNKNOWN].tolist()),
        by_kind=largest_first(_bytes_by_kind(graph, root.retained_bytes)),
        by_type=largest_first(by_type),
        arrays=_rows(graph, ownership, names, references, stats),
        findings=ranked_findings([*notices.findings(noticed, names), *advice]),
        root=root,
        by_role=roles.totals(total),
        parameter_count=roles.parameter_count(),
    )


def live_arrays(graph: Graph) -> dict[str, ndarrays.Array]:
    """The ndarray of each row that has one, by path."""
    ownership, walk = Ownership(graph), graph.walk
    steps = Steps(graph)
    names = Names(graph, steps, LastSteps(graph, steps), ownership.nodes, NO_NODES)
    found = {}
    for node in ownership.nodes.tolist():
        values = graph.objects[node]
        if node in walk.described_rows and not classes.is_a(values, np.ndarray):
            values = row_data.as_ndarray(walk.described_rows[node])
        if values is not None:
            found[names.path(node)] = values
    return found


def _bytes_by_kind(graph: Graph, total: int) -> Counter[str]:
    kinds = Counter(heap=total)
    buffers = graph.walk.buffers
    if buffers.kinds.any():
        reached = graph.ranks[graph.walk.first_buffer :] >= 0
        for place, kind in enumerate(KINDS[1:], 1):
            if size := sum(buffers.sizes[reached & (buffers.kinds == place)].tolist()):
                kinds[kind] += size
                kinds["heap"] -= size
    return kinds


def _rows(
    graph: Graph, ownership: Ownership, names: Names, references: Nodes, stats: dict[int, Stats]
) -> ArrayRows:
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
    paths, alias_rows, alias_entries = with_python_paths(graph, ownership, names.table, *aliases)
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
    )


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
