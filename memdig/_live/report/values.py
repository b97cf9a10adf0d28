"""Reads live arrays in place, for their statistics and for ways to store them in less."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.progress import Progress
from ..._build import savings
from ..._build.savings import Advice
from ..._model.records import KINDS, Stats
from ..._runtime import ndarrays
from ..._runtime.cpython import classes, instances
from ..._runtime.memory import AddressSpace
from ..._runtime.ndarrays import Array
from ..._values import data_advice
from ..._values.guarded import Guarded, guarded
from ..._values.stats import array_stats
from ..._values.texts import repeated_texts
from ..adapters.contents import Contents
from ..graph.graph import Graph
from ..graph.names import Names
from ..graph.ownership import Ownership
from ..kernels.codes import Mask, Sizes
from ..kernels.vectors import distinct, run_lengths, where
from ..walk.result import PATIENCE
from .extension import Extension, Remedies
from .savings import library_of, needed_by_others, remedies


@dataclass(frozen=True)
class _RowData:
    values: Guarded
    mask: Guarded | None

    @property
    def was_read_whole(self) -> bool:
        """False if its memory was moved, freed or closed while it was being read."""
        return not any(
            each.guard.has_failed for each in (self.values, self.mask) if each is not None
        )


def analyse(
    extension: Extension, names: Names, in_objects: Sizes
) -> tuple[dict[int, Stats], list[Advice[int]]]:
    """The statistics of every row that can be read, and advice about their nodes.

    `in_objects` is what each row retains outside arrays, such as a column's strings.
    """
    graph, ownership = extension.graph, extension.ownership
    rows = _readable_rows(graph, ownership)
    stats = _statistics(rows)
    replaceable, nodes = _replaceable_rows(graph, ownership), ownership.nodes.tolist()
    sharable: dict[int, Guarded] = {}
    smaller: list[Advice[int]] = []
    for row, data in rows.items():
        if replaceable[row] and data.mask is None:
            safe = remedies(extension, row, stats.get(row))
            if safe.may_share:
                sharable[nodes[row]] = data.values
            if data.values.guard.bits_of is None:
                smaller += _smaller_forms(nodes[row], data.values, safe, stats.get(row))
    for row in where(replaceable & ownership.is_described).tolist():
        smaller += _as_category(graph, ownership, row, int(in_objects[row]))
    advice = [*_duplicates(names, sharable), *smaller]
    changed = {nodes[row] for row, data in rows.items() if not data.was_read_whole}
    return (
        {row: found for row, found in stats.items() if nodes[row] not in changed},
        [each for each in advice if each.place not in changed],
    )


def _statistics(rows: dict[int, _RowData]) -> dict[int, Stats]:
    stats, total = {}, sum(data.values.nbytes for data in rows.values())
    with Progress("memdig: bytes read", total, patience=PATIENCE) as progress:
        for row, data in rows.items():
            if found := array_stats(data.values, data.mask, bits_of=data.values.guard.bits_of):
                stats[row] = found
            progress.advance(data.values.nbytes)
    return stats


def _replaceable_rows(graph: Graph, ownership: Ownership) -> Mask:
    """The rows whose memory would be freed if they were replaced."""
    replaceable = (ownership.nbytes >= savings.SMALLEST_PART) & (ownership.held >= ownership.nbytes)
    replaceable &= ownership.kinds == KINDS.index("heap")
    replaceable[ownership.holders[needed_by_others(graph, ownership)[ownership.stores]]] = False
    counts = run_lengths(ownership.first_pairs, len(ownership.stores))
    for row in distinct(ownership.holders[counts.repeat(counts) > 1]).tolist():
        # The columns of one block are freed together, by copying their frame.
        replaceable[row] &= library_of(graph, ownership, row) == "pandas"
    return replaceable


def _duplicates(names: Names, data: dict[int, Guarded]) -> Iterator[Advice[int]]:
    for bits_of in dict.fromkeys(values.guard.bits_of for values in data.values()):
        alike = {node: values for node, values in data.items() if values.guard.bits_of == bits_of}
        for node, first in data_advice.duplicates(alike):
            if not data[first].guard.has_failed:
                yield savings.duplicate(node, names.path(first), data[node].nbytes, in_file=False)


def _smaller_forms(
    node: int, values: Array, safe: Remedies, stats: Stats | None
) -> Iterator[Advice[int]]:
    if safe.cast and (dtype := data_advice.narrowest_dtype(values, stats)) is not None:
        dtype = data_advice.or_bool(dtype, stats)
        fix = f"store it with {safe.cast.format(new=dtype, old=values.dtype)}"
        yield savings.downcast(node, values.size, values.itemsize, dtype, fix)
    if safe.may_be_sparse and (nonzero := data_advice.count_if_sparse(values)) is not None:
        shaped = {1: "x.reshape(1, -1)", 2: "x"}.get(values.ndim, "x.reshape(len(x), -1)")
        fix = f"store it as `scipy.sparse.csr_array({shaped})`"
        yield from savings.mostly_zero(
            node, values.shape, values.itemsize, nonzero, values.nbytes, fix
        )


def _as_category(
    graph: Graph, ownership: Ownership, row: int, in_objects: int
) -> Iterator[Advice[int]]:
    node = int(ownership.nodes[row])
    library, read = library_of(graph, ownership, row), graph.walk.described_rows[node].read
    is_index = any(
        name.endswith("Index") for name in graph.type_table.facts[graph.types[node]].lineage
    )
    if library not in ("pandas", "pyarrow") or is_index or read is None:
        return
    try:
        texts = repeated_texts(column := read())
    except Exception:  # as in `_read`
        return
    if texts is None:
        return
    code_bytes, fix = 4, "store it with `.dictionary_encode()`"
    if library == "pandas":
        code_bytes = np.min_scalar_type(-len(texts.distinct) - 2).itemsize
        fix = "store it with `.astype('category')`"
        fix += ", then `.copy()` the frame" if texts.object_bytes else ""
    size = int(ownership.held[row]) + min(in_objects, texts.object_bytes)
    yield from savings.category(node, len(column), texts.distinct, size, code_bytes, fix)


def as_ndarray(contents: Contents) -> Array | None:
    """A column or the like as a live ndarray, if that is how its library stores it."""
    stored_so = contents.type == "numpy.ndarray" or any(
        classes.is_a(part, np.ndarray) for part in contents.backing
    )
    data = _read(contents) if stored_so else None
    if type(data) is Guarded:
        return None if data.guard.bits_of else ndarrays.plain(data)
    return data


def _read(contents: Contents) -> Array | None:
    try:
        data = contents.read() if contents.read else None
    except Exception:  # statistics are an extra; the row just goes without
        return None
    return data if classes.is_a(data, np.ndarray) else None


def _readable_rows(graph: Graph, ownership: Ownership) -> dict[int, _RowData]:
    walk, space, found = graph.walk, AddressSpace(), {}
    for row, node in enumerate(ownership.nodes.tolist()):
        if KINDS[ownership.kinds[row]] == "device":
            continue
        is_described = ownership.is_described[row]
        data = _read(walk.described_rows[node]) if is_described else graph.objects[node]
        if data is None or (values := _guarded(data, space)) is None:
            continue
        if not is_described and values.nbytes != ownership.nbytes[row]:  # resized since the walk
            continue
        if (mask := _mask_of(data)) is None:
            found[row] = _RowData(values, None)
        elif (safe_mask := _guarded(mask, space)) is not None and mask.shape == values.shape:
            found[row] = _RowData(values, safe_mask)
    return found


def _guarded(data: Array, space: AddressSpace) -> Guarded | None:
    """A view with a shape of its own, and a guard on the memory behind it."""
    if type(data) is Guarded:
        return data
    at_first = _extent(data)
    view = np.ndarray.view(data, np.ndarray)
    if not ndarrays.is_readable(view, space):
        return None
    start, size = ndarrays.byte_range(view)
    address, length = at_first
    # A view is left dangling when its owner is resized without a check for references.
    if size and address and not address <= start <= address + length - size:
        return None
    return guarded(view, lambda: _extent(data) == at_first)


def _extent(data: Array) -> tuple[int, int]:
    """The address and length of its owner's memory, or 0 for either if it cannot be asked for."""
    owner: Any = ndarrays.memory_owner(data)
    if classes.is_a(owner, np.ndarray):
        return ndarrays.byte_range(np.ndarray.view(owner, np.ndarray))
    if classes.is_a(owner, bytearray):
        return 0, bytearray.__len__(owner)
    try:
        return 0, mmap.mmap.__len__(owner) if classes.is_a(owner, mmap.mmap) else 0
    except ValueError:  # closed
        return 0, -1


def _mask_of(values: Array) -> Array | None:
    """A masked array's mask, if it has one."""
    if all(
        classes.dotted_name(cls).split(".")[:2] != ["numpy", "ma"]
        for cls in classes.mro(type(values))
    ):
        return None
    mask = instances.attributes(values).get("_mask")
    return mask if classes.is_a(mask, np.ndarray) else None
