"""A row's data as an ndarray, where that can be had safely and without a copy."""

import numpy as np

from ..._introspect import classes, instances, ndarrays
from ..._introspect.memory import AddressSpace
from ..._introspect.ndarrays import Array
from ..._model.records import KINDS
from ..adapters.contents import Contents
from ..graph.graph import Graph
from ..graph.ownership import Ownership


def as_ndarray(contents: Contents) -> Array | None:
    """A column or the like as a live ndarray, if that is how its library stores it."""
    stored_so = contents.type == "numpy.ndarray" or any(
        classes.is_a(part, np.ndarray) for part in contents.backing
    )
    return _read(contents) if stored_so else None


def _read(contents: Contents) -> Array | None:
    try:
        data = contents.read() if contents.read else None
    except Exception:  # statistics are an extra; the row just goes without
        return None
    return data if classes.is_a(data, np.ndarray) else None


def readable_rows(graph: Graph, ownership: Ownership) -> dict[int, Array]:
    walk, space, found = graph.walk, AddressSpace(), {}
    for row, node in enumerate(ownership.nodes.tolist()):
        if KINDS[ownership.kinds[row]] == "device":
            continue
        data = (
            _read(walk.described_rows[node]) if node in walk.described_rows else graph.objects[node]
        )
        if data is not None and ndarrays.is_readable(data, space):
            found[row] = data
    return found


def mask_of(values: Array) -> Array | None:
    """A masked array's mask, if it has one."""
    if all(
        classes.dotted_name(cls).split(".")[:2] != ["numpy", "ma"]
        for cls in classes.mro(type(values))
    ):
        return None
    mask = instances.attributes(values).get("_mask")
    return mask if classes.is_a(mask, np.ndarray) else None
