"""What can be advised for a live array, and the savings that need no look at its values."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..._build.savings import Advice, pinned_buffer
from ..._model.records import Stats
from ..._runtime.cpython import classes
from ..graph.graph import Graph
from ..graph.ownership import UNKNOWN, Ownership
from ..kernels.codes import BACKING, Mask
from ..kernels.vectors import distinct, rows_of, where
from .extension import Extension, Remedies

_ASTYPE, _ANY_CAST = "`.astype('{new}')`", "a cast to {new}"
_REMEDIES = {
    "numpy": Remedies(copy="`.copy()`", cast=_ASTYPE, may_share=True, may_be_sparse=True),
    "pandas": Remedies(
        copy="`.copy()` of the frame or series",
        cast=f"{_ASTYPE}, then `.copy()` the frame",
        may_share=True,
    ),
    "pyarrow": Remedies(
        copy="`.take(list(range(len(x))))`", cast="`.cast('{new}')`", may_share=True
    ),
    "xarray": Remedies(copy="`.copy(deep=True)`", cast=_ANY_CAST, may_share=True),
    "": Remedies(copy="a copy", cast=_ANY_CAST, may_share=True),
}


def library_of(graph: Graph, ownership: Ownership, row: int) -> str:
    if not ownership.is_described[row]:
        return "numpy"
    node = int(ownership.nodes[row])
    bases = classes.mro(type(graph.objects[node]))
    libraries = [graph.walk.type_name(node).partition(".")[0], *map(classes.library, bases)]
    return next((library for library in libraries if library and library in _REMEDIES), "")


def remedies(extension: Extension, row: int, stats: Stats | None = None) -> Remedies:
    if (special := extension.remedies(row, stats)) is not None:
        return special
    library = library_of(extension.graph, extension.ownership, row)
    # An ndarray that an adapter made up is a fixed part of a native object, such as a tree.
    if library == "numpy" and extension.ownership.is_described[row]:
        return Remedies(copy=_REMEDIES[library].copy)
    return _REMEDIES[library]


def needed_by_others(graph: Graph, ownership: Ownership) -> Mask:
    """The nodes that something other than an array keeps alive, so that no copy would free them."""
    needed = np.zeros(graph.count, bool)
    needed[graph.order[~graph.is_backing(graph.order)]] = True
    needed[ownership.nodes] = False
    nodes = graph.sources(where(graph.costs == BACKING))
    nodes = distinct(nodes[needed[nodes]])
    while len(nodes):
        edges, _ = rows_of(graph.offsets, nodes)
        nodes = distinct(graph.targets[edges[graph.costs[edges] == BACKING]])
        nodes = nodes[~needed[nodes]]
        needed[nodes] = True
    return needed


def pinned_buffers(extension: Extension) -> Iterator[Advice[int]]:
    """Buffers that only small views keep alive."""
    graph, ownership = extension.graph, extension.ownership
    if not (ownership.held > 2 * ownership.nbytes).any():
        return
    firsts, stores = ownership.first_pairs, ownership.stores
    used = np.add.reduceat(ownership.nbytes[ownership.holders].astype(float), firsts)
    is_wasted = (ownership.store_bytes[firsts] > used) & graph.is_backing(stores[firsts])
    is_wasted &= ~needed_by_others(graph, ownership)[stores[firsts]]
    ends = np.r_[firsts[1:], len(stores)]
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
        copy, *others = (remedies(extension, row).copy for row in rows)
        if copy is None or None in others:
            continue
        if rows in in_arrow and library_of(graph, ownership, rows[0]) == "pandas":
            copy = "`.array.take(range(len(x)))` of the column"  # which `.copy()` only shares
        yield from pinned_buffer(ownership.nodes[list(rows)].tolist(), sum(needs), size, copy)
