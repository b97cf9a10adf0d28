"""Walks on from ndarrays, a batch at a time: to their bases, dtypes and object cells."""

from collections.abc import Iterator

import numpy as np

from ..._introspect import classes, ndarrays
from ..._introspect.memory import type_addresses
from ..._introspect.ndarrays import Array
from ..adapters.contents import BORROWED
from ..kernels.codes import BACKING, STEP, Nodes, Sizes
from ..kernels.vectors import as_nodes, where
from .array_forms import dtypes_of
from .claims import Claim
from .labels import BASE, DTYPE, Label
from .state import WalkState


class ArrayVisitor:
    def __init__(self, state: WalkState) -> None:
        self._survey = state
        self._spare_cells: dict[int, int] = {}

    def visit(self, batch: list[int]) -> None:
        state, nodes = self._survey, np.array(batch, np.int32)
        state.ndarrays.frombytes(nodes.tobytes())
        addresses = state.addresses(nodes)
        self._visit_dtypes(nodes, addresses)
        bases = ndarrays.base_addresses(addresses)
        if not bases.any():
            return
        views, bases = nodes[bases != 0], bases[bases != 0]
        targets = state.find(bases).copy()
        if len(new := where(targets < 0)):
            lenders = list(map(ndarrays.base_of, state.pick(views[new])))
            targets[new] = as_nodes(state.walker.add_referents(lenders))
        state.link_pairs(views, targets, BACKING, BASE)
        types = type_addresses(state.addresses(targets))
        is_unusual = (types != id(np.ndarray)) & (types != id(bytes))
        for node in views[is_unusual].tolist():
            claim_borrowed(state, node)

    def _visit_dtypes(self, nodes: Nodes, addresses: Sizes) -> None:
        state = self._survey
        dtypes, which = dtypes_of(state.objects, nodes, addresses)
        if any(flags := [dtype.isbuiltin != 1 or dtype.kind == "T" for dtype in dtypes]):
            is_own = np.array(flags)
            own = [dtype for dtype, is_so in zip(dtypes, is_own, strict=True) if is_so]
            targets = np.zeros(len(dtypes), np.int32)
            targets[is_own] = as_nodes(state.walker.add_referents(own))
            state.link_pairs(nodes[is_own[which]], targets[which[is_own[which]]], BACKING, DTYPE)
        if any(has_objects := [dtype.hasobject for dtype in dtypes]):
            for node in nodes[np.array(has_objects)[which]].tolist():
                if self._should_list_cells(values := state.objects[node]):
                    self._visit_cells(node, ndarrays.without_repeats(values))

    def _should_list_cells(self, values: Array) -> bool:
        """An owner lists its cells. A view lists its own too, to name them as its user would.

        All the views of one owner together may list only as many cells as the owner has, since a
        thousand views, or one sliding window, can have far more.
        """
        owner = ndarrays.memory_owner(values)
        if owner is values:
            return True
        if not classes.is_a(owner, np.ndarray):
            return ndarrays.is_readable(values, self._survey.space)
        spare = self._spare_cells.get(id(owner), ndarrays.plain(owner).size)
        spare -= ndarrays.without_repeats(values).size
        if spare >= 0:
            self._spare_cells[id(owner)] = spare
        return bool(spare >= 0)

    def _visit_cells(self, node: int, values: Array) -> None:
        state = self._survey
        for field, cells in _object_fields("", values):
            if cells.ndim == 0:
                state.link(node, [(f"{field}[()]", cells[()])], STEP)
            elif cells.size:
                label = Label(f"{field}[", "]", folds=True, shape=(0, *cells.shape[1:]))
                state.link_items(node, cells.ravel().tolist(), STEP, state.labels.number(label))


def _object_fields(path: str, values: Array) -> Iterator[tuple[str, Array]]:
    if values.dtype.names is not None:
        for name in values.dtype.names:
            yield from _object_fields(f"{path}[{name!r}]", values[name])
    elif values.dtype.kind == "O":
        yield path, values


def claim_borrowed(state: WalkState, node: int) -> None:
    """Claim the memory that an array spans, unless its owner's size already includes it."""
    values = state.objects[node]
    owner = ndarrays.memory_owner(values)
    if not ndarrays.is_plain_owner(owner):
        state.claims.append(Claim(node, *ndarrays.byte_range(values), BORROWED))
        state.lenders.add(id(owner))
