"""Gives the folded dominator tree its paths."""

from collections import defaultdict

import numpy as np

from ..._model.records import Node
from ..graph.folding import Part
from ..graph.graph import Graph
from ..graph.names import Names
from ..kernels.codes import Nodes
from ..kernels.vectors import positions_in, where


def build_tree(graph: Graph, parts: list[Part], names: Names, references: Nodes) -> Node:
    return _build(parts[0], "", graph, names, _other_entries(graph, parts, names, references))


def _build(
    part: Part, parent_path: str, graph: Graph, names: Names, others: dict[int, list[int]]
) -> Node:
    entry = names.entry(part.node)
    sharers = [entry, *others[part.node]] if part.node in others else []
    if part.is_mixed:
        path, paths = f"{parent_path}*", []
    elif part.count == 1:
        path = names.table.path(entry)
        paths = [names.table.path(names.holder(sharer)) for sharer in sharers]
    else:
        owner = names.entry(part.owner)
        path = parent_path + names.starred(entry, owner)
        paths = [parent_path + names.starred(names.holder(sharer), owner) for sharer in sharers]
    shared_by = tuple(dict.fromkeys(paths))
    # Views that share buffers among their like siblings have one starred path between them.
    is_shared = len(shared_by) > 1 or (bool(paths) and names.holder(entry) != entry)
    return Node(
        path=path,
        type=graph.walk.type_name(part.node),
        retained_bytes=part.retained,
        array_bytes=part.in_arrays,
        count=part.count,
        children=tuple([_build(child, path, graph, names, others) for child in part.children]),
        shared_by=shared_by if is_shared else (),
        omitted_count=part.omitted_count,
        omitted_bytes=part.omitted_bytes,
    )


def _other_entries(
    graph: Graph, parts: list[Part], names: Names, references: Nodes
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
