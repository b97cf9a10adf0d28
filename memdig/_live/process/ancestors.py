"""Climbing the tree of shortest paths, for all nodes at once."""

import numpy as np

from ..graph.graph import Graph
from ..kernels.codes import Mask, Nodes, Sizes
from ..kernels.vectors import CHUNK, sum_by


def nearest_marked(parents: Nodes, is_marked: Mask) -> Nodes:
    """Each node if it is marked, or else its nearest marked ancestor, or else the root."""
    nearest = np.maximum(parents, 0)
    np.copyto(nearest, np.arange(len(parents), dtype=np.int32), where=is_marked)
    # Parents mostly come first, so each piece finds the pieces before it finished. Every pass at
    # least halves the way that is left.
    is_finished = False
    while not is_finished:
        is_finished = True
        for start in range(0, len(nearest), CHUNK):
            piece = nearest[start : start + CHUNK]
            above = nearest.take(piece)
            if not np.array_equal(above, piece):
                piece[:], is_finished = above, False
    return nearest


def subtree_bytes(graph: Graph) -> Sizes:
    """Each node's bytes, with those of all whose shortest paths lead through it."""
    sums, above = graph.sizes[graph.order], graph.ranks[graph.parents[graph.order]]
    above[0] = -1
    # After each round, a sum reaches twice as far down, and `above` twice as far up.
    rising = np.arange(1, len(sums), dtype=np.int32)
    while len(rising):
        sums += sum_by(above[rising], sums[rising], len(sums))
        above[rising] = above[above[rising]]
        rising = rising[above[rising] >= 0]
    sizes = np.zeros(graph.count, np.int64)
    sizes[graph.order] = sums
    return sizes
