"""From a walked graph to a measurement."""

from collections import Counter, defaultdict

import numpy as np

from ..._base.progress import Progress
from ..._build.report import build_report
from ..._build.savings import folded_advice
from ..._build.tree import frozen
from ..._model.records import KINDS, Measurement, Stats
from ..._runtime import ndarrays
from ..._runtime.cpython import classes
from ..graph.dominators import Dominators
from ..graph.folding import GraphBranch, fold
from ..graph.graph import Graph
from ..graph.names import LastSteps, Names
from ..graph.ownership import Ownership
from ..graph.steps import Steps
from ..kernels.codes import Nodes, Sizes
from ..kernels.vectors import NO_NODES, positions_in, where
from ..walk.result import PATIENCE
from . import notices
from .extension import extension
from .patterns import regrouped
from .rows import array_rows
from .savings import pinned_buffers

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
        in_objects = _outside_arrays(dominators, ownership.nodes if analyze else NO_NODES)
        del dominators
        noticed = notices.gather(graph)
        noted = np.array([notice.node for notice in noticed], np.int32)
        mentioned = np.concatenate([ownership.nodes, in_tree, noted])
        names = Names(graph, steps, last_steps, mentioned, references)
        del last_steps, mentioned  # the rows are made next, at the peak of memory
        progress.advance()

    library = extension()(graph, ownership)
    advice = list(pinned_buffers(library))
    stats: dict[int, Stats] = {}
    if analyze:
        from .values import analyse

        stats, from_values = analyse(library, names, in_objects)
        advice += from_values
    _name_branches(graph, parts, names, references)
    return build_report(
        frozen(parts[0]),
        arrays=array_rows(library, names, references, stats),
        logical_bytes=ownership.logical_bytes(),
        by_kind=_bytes_by_kind(graph, parts[0].retained),
        by_type=by_type,
        findings=[*notices.findings(noticed, names), *library.findings(names)],
        savings=[*folded_advice(advice, names), *library.savings(names)],
        roles=library.roles(),
        parameter_count=library.parameter_count(),
    )


def _outside_arrays(dominators: Dominators, nodes: Nodes) -> Sizes:
    """What each node retains that is no array's data."""
    in_arrays = dominators.retained_in_arrays(nodes, np.arange(len(nodes)), len(nodes))
    sizes: Sizes = dominators.retained[nodes] - in_arrays
    return sizes


def _name_branches(graph: Graph, parts: list[GraphBranch], names: Names, references: Nodes) -> None:
    """Give each its type and path, and the paths that share it. Parents come first."""
    others = _other_entries(graph, parts, names, references)
    parents = {child: part for part in parts for child in part.children}
    for part in parts:
        part.type, entry = graph.walk.type_name(part.node), names.entry(part.node)
        above = parents[part].path if part in parents else ""
        if part.is_mixed:
            part.path = f"{above}*"
            continue
        if part.count == 1:
            part.path = names.table.path(entry)
        else:
            part.path = f"{above}{names.starred(entry, names.entry(part.owner))}"
        if part.node not in others:
            continue
        holders, owner = map(names.holder, [entry, *others[part.node]]), names.entry(part.owner)
        paths = dict.fromkeys(
            names.table.path(each) if part.count == 1 else f"{above}{names.starred(each, owner)}"
            for each in holders
        )
        # Views that share buffers among their like siblings have one starred path between them.
        if len(paths) > 1 or names.holder(entry) != entry:
            part.shared_by = tuple(paths)


def _other_entries(
    graph: Graph, parts: list[GraphBranch], names: Names, references: Nodes
) -> dict[int, list[int]]:
    """For each part with more than one way to it, the path table's entries for the other ways."""
    others: dict[int, list[int]] = defaultdict(list)
    if len(references):
        targets = graph.targets[references]
        is_part = positions_in(np.sort([part.node for part in parts]), targets) >= 0
        at = where(is_part & names.edge_is_named)
        entries = names.edge_entries[at].tolist()
        for target, entry in zip(targets[at].tolist(), entries, strict=True):
            others[target].append(entry)
    return others


def live_arrays(graph: Graph) -> dict[str, ndarrays.Array]:
    """The ndarray of each row that has one, by path."""
    from .values import as_ndarray

    ownership, walk = Ownership(graph), graph.walk
    steps = Steps(graph)
    names = Names(graph, steps, LastSteps(graph, steps), ownership.nodes, NO_NODES)
    found = {}
    for node in ownership.nodes.tolist():
        values = graph.objects[node]
        if node in walk.described_rows and not classes.is_a(values, np.ndarray):
            values = as_ndarray(walk.described_rows[node])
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
