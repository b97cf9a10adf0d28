"""Picking edges out of a graph, and grouping what they join."""

import numpy as np

from ..graph.graph import Graph
from ..kernels.codes import CUT, Ints, Nodes


def labelled(graph: Graph, step: str | int) -> Nodes:
    """The edges that adapters added with this step or label, but for excluded ones."""
    label = graph.walk.labels.parse(step)[0] if isinstance(step, str) else step
    edges: Nodes = graph.walk.edges.linked[graph.walk.edges.link_labels == label]
    return edges[graph.costs[edges] != CUT]  # type: ignore[no-any-return]


def components(count: int, sources: Ints, targets: Ints) -> Nodes:
    """For each of `count` points, the lowest one that these edges join it to, either way."""
    lowest = np.arange(count, dtype=np.int32)
    while (apart := lowest[sources] != lowest[targets]).any():
        sources, targets = lowest[sources[apart]], lowest[targets[apart]]
        np.minimum.at(lowest, np.maximum(sources, targets), np.minimum(sources, targets))
        while not np.array_equal(further := lowest[lowest], lowest):
            lowest = further
    return lowest


def first_alike(values: Ints, other_values: Ints | int = 0) -> Nodes:
    """For each place, the first place with the same values."""
    keys = values.astype(np.int64) << 32 | other_values
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[which].astype(np.int32)
