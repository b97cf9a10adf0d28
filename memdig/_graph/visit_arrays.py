"""Walks on from ndarrays, a batch at a time: to their bases, dtypes and object cells."""

from collections.abc import Iterator
from itertools import compress, repeat
from operator import is_not

import numpy as np

from .._contents import BORROWED
from .._introspect import classes, ndarrays
from .._introspect.ndarrays import Array
from .codes import BACKING, STEP
from .labels import BASE, DTYPE, Label
from .survey import Claim, Survey

_SELF_EXPLAINING_BASES = {id(np.ndarray), id(bytes), id(bytearray)}


class ArrayVisitor:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._spare_cells: dict[int, int] = {}

    def visit(self, nodes: list[int]) -> None:
        survey = self._survey
        survey.ndarrays.extend(nodes)
        arrays = list(map(survey.objects.__getitem__, nodes))
        self._visit_dtypes(nodes, arrays)
        bases = list(map(ndarrays.base_of, arrays))
        has_base = list(map(is_not, bases, repeat(None)))
        if any(has_base):
            views, lenders = list(compress(nodes, has_base)), list(compress(bases, has_base))
            survey.link_pairs(views, lenders, BACKING, BASE)
            if not _SELF_EXPLAINING_BASES.issuperset(map(id, map(type, lenders))):
                for node, lender in zip(views, lenders, strict=True):
                    if id(type(lender)) not in _SELF_EXPLAINING_BASES:
                        claim_borrowed(survey, node)

    def _visit_dtypes(self, nodes: list[int], arrays: list[Array]) -> None:
        dtypes = list(map(ndarrays.dtype_of, arrays))
        by_id = dict(zip(map(id, dtypes), dtypes, strict=True))
        unusual = {key for key, dtype in by_id.items() if dtype.isbuiltin != 1 or dtype.hasobject}
        if not unusual:
            return
        for node, values, dtype in zip(nodes, arrays, dtypes, strict=True):
            if id(dtype) not in unusual:
                continue
            if dtype.isbuiltin != 1 or dtype.kind == "T":
                self._survey.link_pairs([node], [dtype], BACKING, DTYPE)
            if dtype.hasobject and self._should_list_cells(values):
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
        survey = self._survey
        for field, cells in _object_fields("", values):
            if cells.ndim == 0:
                survey.link(node, [(f"{field}[()]", cells[()])], STEP)
            elif cells.size:
                label = Label(f"{field}[", "]", folds=True, shape=(0, *cells.shape[1:]))
                survey.link_items(node, cells.ravel().tolist(), STEP, survey.labels.number(label))


def _object_fields(path: str, values: Array) -> Iterator[tuple[str, Array]]:
    if values.dtype.names is not None:
        for name in values.dtype.names:
            yield from _object_fields(f"{path}[{name!r}]", values[name])
    elif values.dtype.kind == "O":
        yield path, values


def claim_borrowed(survey: Survey, node: int) -> None:
    """Claim the memory that an array spans, unless its owner's size already includes it."""
    values = survey.objects[node]
    owner = ndarrays.memory_owner(values)
    if not ndarrays.is_plain_owner(owner):
        survey.claims.append(Claim(node, *ndarrays.byte_range(values), BORROWED))
        survey.lenders.add(id(owner))
