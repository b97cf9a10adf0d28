"""From a walked graph to a measurement."""

from collections import Counter

import numpy as np

from ..._base.progress import Progress
from ..._model.records import KINDS, Measurement, largest_first, ranked_findings
from ..._runtime import ndarrays
from ..._runtime.cpython import classes
from ..graph.dominators import Dominators
from ..graph.folding import fold
from ..graph.graph import Graph
from ..graph.names import LastSteps, Names
from ..graph.ownership import Ownership
from ..graph.steps import Steps
from ..kernels.vectors import NO_NODES
from ..walk.result import PATIENCE
from . import notices, row_data, savings
from .autograd import regrouped
from .roles import Roles
from .row_columns import array_rows
from .tree import build_tree

_STAGES = 5


def measure(graph: Graph, *, analyze: bool) -> Measurement:
    with Progress("memdig: making the report", _STAGES, patience=PATIENCE) as progress:
        graph = regrouped(graph)
        ownership = Ownership(graph)
        by_type, firsts = graph.bytes_by_type(), ownership.first_pairs
        progress.advance()
        dominators = Dominators(graph, ownership.stores[firsts], ownership.store_bytes[firsts])
        progress.advance()
        steps = Steps(graph)
        last_steps = LastSteps(graph, steps)
        progress.advance()
        parts = fold(graph, dominators, last_steps)
        progress.advance()
        in_tree = np.array([part.node for part in parts], np.int32)
        references = dominators.other_references(in_tree, ownership.nodes)
        del dominators
        noticed = notices.gather(graph)
        noted = np.array([notice.node for notice in noticed], np.int32)
        mentioned = np.concatenate([ownership.nodes, in_tree, noted])
        names = Names(graph, steps, last_steps, mentioned, references)
        del last_steps, mentioned  # the rows are made next, at the peak of memory
        progress.advance()

    roles, total = Roles(graph, ownership), parts[0].retained
    stats, advice = savings.review(graph, ownership, names, total, roles, analyze=analyze)
    root = build_tree(graph, parts, names, references)
    return Measurement(
        total_bytes=root.retained_bytes,
        array_bytes=root.array_bytes,
        logical_bytes=ownership.logical_bytes(),
        by_kind=largest_first(_bytes_by_kind(graph, root.retained_bytes)),
        by_type=largest_first(by_type),
        arrays=array_rows(graph, ownership, names, references, stats),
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
