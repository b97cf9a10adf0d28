"""Finds buffers that only small views keep alive."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..._model.units import format_size
from ..graph.graph import Graph
from ..graph.ownership import UNKNOWN, Ownership
from .advice import Advice, is_saved_for_backward, library_of, needed_by_others
from .roles import Roles

_HOW_TO_COPY = {
    "numpy": "`.copy()`",
    "torch": "`.clone()`",
    "pandas": "`.copy()` of the frame or series",
    "xarray": "`.copy(deep=True)`",
    "pyarrow": "`.take(list(range(len(x))))`",
}


def pinned_buffers(graph: Graph, ownership: Ownership, roles: Roles) -> Iterator[Advice]:
    if not (ownership.held > 2 * ownership.nbytes).any():
        return
    firsts, stores = ownership.first_pairs, ownership.stores
    used = np.add.reduceat(ownership.nbytes[ownership.holders].astype(float), firsts)
    is_wasted = (ownership.store_bytes[firsts] > used) & graph.is_backing(stores[firsts])
    is_wasted &= ~needed_by_others(graph, ownership)[stores[firsts]]
    ends = np.append(firsts[1:], len(stores))
    pinned: Counter[tuple[int, ...]] = Counter()
    in_arrow = set()
    for first, end in zip(firsts[is_wasted].tolist(), ends[is_wasted].tolist(), strict=True):
        # Copying out of a file mapping or shared memory would cost memory, not save it.
        # And a StringDType's text is needed, though it is no part of `nbytes`.
        store_type = graph.walk.type_name(stores[first])
        if graph.walk.kind(int(stores[first])) in ("heap", "device") and "DType" not in store_type:
            rows = tuple(ownership.holders[first:end].tolist())
            pinned[rows] += int(ownership.store_bytes[first])
            if store_type.startswith("pyarrow."):
                in_arrow.add(rows)
    for rows, size in pinned.items():
        needs = ownership.nbytes[list(rows)].tolist()
        if UNKNOWN in needs or 2 * sum(needs) > size:
            continue
        if any(is_saved_for_backward(graph, ownership, row) for row in rows):
            continue
        library = library_of(graph, ownership, rows[0])
        copy = _HOW_TO_COPY.get(library, "a copy")
        if library == "pandas" and rows in in_arrow:  # which `.copy()` only shares
            copy = "`.array.take(range(len(x)))` of the column"
        if library == "torch" and roles.of_row(rows[0]) == "parameters":
            copy = "`p.data = p.data.clone()`"  # a plain clone would no longer be trained
        views, them = "This view", "it"
        if len(rows) > 1:
            views, them = f"This view, with {len(rows) - 1:,} more,", "each"
        message = (
            f"{views} needs {format_size(sum(needs))} but keeps {format_size(size)} alive; "
            f"replace {them} with {copy}."
        )
        yield Advice("pinned-buffer", rows[0], size - sum(needs), message, copy)
