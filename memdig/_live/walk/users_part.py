"""The part of a whole program that the user's own modules and threads lead to."""

from types import ModuleType

import numpy as np

from .. import kernels
from ..kernels.codes import Mask, Nodes
from ..kernels.vectors import as_nodes, chunked, distinct, rows_of, spans, where
from .state import WalkState

_CLASS, _MODULE = 1, 2


def users_part(state: WalkState, types: Nodes, offsets: Nodes, targets: Nodes) -> Mask:
    """The nodes reached from the user's roots, without entering other modules or classes."""
    table = state.type_table
    kinds = np.zeros(len(table.facts), np.uint8)
    kinds[table.numbers_of(type)], kinds[table.numbers_of(ModuleType)] = _CLASS, _MODULE
    kinds = chunked(kinds.take, types)
    kinds[targets[rows_of(offsets, where(kinds == _MODULE))[0]]] = _MODULE  # their globals
    order = as_nodes(state.links.sources).argsort(kind="stable")
    sources, linked = as_nodes(state.links.sources)[order], as_nodes(state.links.targets)[order]

    def linked_from(nodes: Nodes) -> Nodes:
        nodes = nodes[kernels.where_in(nodes, has_links)]
        starts = sources.searchsorted(nodes)
        found: Nodes = linked[spans(starts, sources.searchsorted(nodes, "right") - starts)]
        return found

    has_links, is_reached = np.zeros((2, len(types)), bool)
    has_links[sources] = True
    level = linked[: state.scope.users_roots]
    # The first step leads to the user's globals, and the second to the classes in them.
    for highest in (_MODULE, _CLASS):
        is_reached[level] = True
        level = np.append(targets[rows_of(offsets, level)[0]], linked_from(level))
        level = distinct(level[~is_reached[level] & (kinds[level] <= highest)])
    is_open = (kinds == 0) & ~is_reached
    while len(level):
        is_open[level] = False
        level = as_nodes(kernels.active.spread(offsets, targets, is_open, level))
        is_reached[level] = True
        level = linked_from(level)
        level = distinct(level[is_open[level]])
    return is_reached
