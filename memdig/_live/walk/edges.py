"""Joins the walker's edges and the links that Python code added into one list."""

import numpy as np

from ..kernels.codes import FREE, STEP, Nodes
from ..kernels.vectors import NO_NODES, as_nodes, rows_of
from .result import Edges
from .state import Links


def joined_edges(offsets: Nodes, targets: Nodes, links: Links, count: int) -> Edges:
    """`count` is the number of nodes, with the buffers that only links lead to."""
    linked = labels = positions = order = NO_NODES
    if links.sources:
        sources = as_nodes(links.sources)
        order = sources.argsort(kind="stable").astype(np.int32)
        labels, positions = as_nodes(links.labels)[order], as_nodes(links.positions)[order]
        offsets = np.append(offsets, np.full(count + 1 - len(offsets), len(targets), np.int32))
        linked = offsets[1:].take(sources[order])
        linked += np.arange(len(order), dtype=np.int32)
        offsets[1:] += np.bincount(sources, minlength=count).cumsum(dtype=np.int32)

        is_walked = np.ones(offsets[-1], bool)
        is_walked[linked] = False
        walked, targets = targets, np.empty(len(is_walked), np.int32)
        targets[is_walked], targets[linked] = walked, as_nodes(links.targets)[order]
    costs = np.full(len(targets), STEP, np.uint8)
    if len(linked):
        costs[linked] = np.frombuffer(links.costs, np.uint8)[order]
    return Edges(
        offsets=offsets,
        targets=targets,
        costs=costs,
        linked=linked,
        link_labels=labels,
        link_positions=positions,
    )


def free_instance_dicts(edges: Edges, owners: Nodes, dicts: Nodes) -> None:
    """`obj.x` is one step, whether or not there is a dict on the way."""
    if len(owners):
        theirs, degrees = rows_of(edges.offsets, owners)
        edges.costs[theirs[edges.targets[theirs] == dicts.repeat(degrees)]] = FREE
