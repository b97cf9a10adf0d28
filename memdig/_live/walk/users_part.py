"""The part of a whole program that the user's own modules and threads lead to."""

from types import ModuleType

import numpy as np

from ..kernels.codes import Mask, Nodes
from ..kernels.vectors import as_nodes, chunked, distinct, rows_of, spans, where
from .state import WalkState

_CLASS, _MODULE = 1, 2
_DEEPEST = 2000


def users_part(state: WalkState, types: Nodes, offsets: Nodes, targets: Nodes) -> Mask | None:
    """The nodes reached from the user's roots, without entering other modules or classes.

    It goes a level at a time, so it gives up on a very long chain, and returns None.
    """
    table = state.type_table
    kinds = np.zeros(len(table.facts), np.uint8)
    kinds[table.numbers_of(type)], kinds[table.numbers_of(ModuleType)] = _CLASS, _MODULE
    kinds = chunked(kinds.take, types)
    kinds[targets[rows_of(offsets, where(kinds == _MODULE))[0]]] = _MODULE  # their globals
    order = as_nodes(state.links.sources).argsort(kind="stable")
    sources, linked = as_nodes(state.links.sources)[order], as_nodes(state.links.targets)[order]

    is_reached, level = np.zeros(len(types), bool), linked[: state.scope.users_roots]
    for depth in range(_DEEPEST):
        if not len(level):
            return is_reached
        is_reached[level] = True
        starts = sources.searchsorted(level)
        links = spans(starts, sources.searchsorted(level, "right") - starts)
        level = np.concatenate([targets[rows_of(offsets, level)[0]], linked[links]])
        # The first step leads to the user's globals, and the second to the classes in them.
        level = distinct(level[~is_reached[level] & (kinds[level] <= max(_MODULE - depth, 0))])
    return None
