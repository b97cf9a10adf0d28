"""A row's data as an ndarray, where that can be had safely and without a copy."""

import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._model.records import KINDS
from ..._runtime import ndarrays
from ..._runtime.cpython import classes, instances
from ..._runtime.memory import AddressSpace
from ..._runtime.ndarrays import Array
from ..._values.guarded import Guarded, guarded
from ..adapters.contents import Contents
from ..graph.graph import Graph
from ..graph.ownership import Ownership


@dataclass(frozen=True)
class RowData:
    values: Guarded
    mask: Guarded | None

    @property
    def was_read_whole(self) -> bool:
        """False if its memory was moved, freed or closed while it was being read."""
        return not any(
            each.guard.has_failed for each in (self.values, self.mask) if each is not None
        )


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


def readable_rows(graph: Graph, ownership: Ownership) -> dict[int, RowData]:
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
            found[row] = RowData(values, None)
        elif (safe_mask := _guarded(mask, space)) is not None and mask.shape == values.shape:
            found[row] = RowData(values, safe_mask)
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
