"""Copying a dataset in the layout that it has."""

from typing import Any, NamedTuple

import numpy as np
from h5py import h5d, h5o, h5p, h5t

from .._stores.hdf5 import types
from .._stores.hdf5.chunk_index import ChunkIndex
from .._stores.hdf5.dataset import Dataset, filters_of, write_box
from .._stores.hdf5.regions import Regions
from .narrowing import fill_value
from .plan import CannotRewrite
from .references import References, memory_layout


class Link(NamedTuple):
    """Where a new dataset goes. With no name, it vanishes when it is closed."""

    group: Any
    name: bytes | None = None
    options: Any = None


def copy_without_attributes(group: Any, name: bytes, link: Link) -> None:
    """HDF5's own copy, which decodes nothing that it need not."""
    options = h5p.create(h5p.OBJECT_COPY)
    options.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG)
    h5o.copy(group, name, link.group, link.name, options, link.options)


def needs_rebuilding(dataset: Dataset) -> bool:
    """Whether HDF5's own copy would go wrong.

    It cuts references and ties to named types, and leaves a variable-length fill value pointing
    into the old file.
    """
    if dataset.has_fill_value and dataset.element.has_variable_length:
        return True
    return bool(dataset.type.committed()) or dataset.element.has_references


def create(
    link: Link, dataset: Dataset, type_id: Any, plist: Any, narrowed: np.dtype[Any] | None = None
) -> Any:
    """A dataset with the same dataspace."""
    plist.set_obj_track_times(False)
    if narrowed is not None:
        type_id = h5t.py_create(narrowed)
        if (fill := fill_value(dataset)) is not None:
            plist.set_fill_value(fill.astype(narrowed))
    return h5d.create(link.group, link.name, type_id, dataset.space, plist, link.options)


def rebuild(dataset: Dataset, link: Link, type_id: Any) -> None:
    """Create the same dataset again. If it holds references, `copy_references` fills it later."""
    if dataset.is_external and dataset.element.has_references:
        raise CannotRewrite("it keeps references in another file, where they cannot be changed")
    new = create(link, dataset, type_id, dataset.plist.copy())
    if [f[:3] for f in filters_of(new.get_create_plist())] != [f[:3] for f in dataset.filters]:
        raise CannotRewrite("a filter's settings cannot be reproduced")
    if dataset.is_external or dataset.is_virtual or dataset.element.has_references:
        return
    if dataset.chunks and not dataset.element.has_variable_length:
        index = ChunkIndex(dataset)
        for offset in map(index.offset, index.numbers()):
            skipped_filters, data = dataset.id.read_direct_chunk(offset)
            new.write_direct_chunk(offset, data, skipped_filters)
    else:
        for box in Regions(dataset).boxes():
            values = dataset.read(box, types.raw_type(dataset.type), dataset.type)
            write_box(new, box, values, dataset.type)


def copy_references(dataset: Dataset, new: Any, references: References) -> None:
    if dataset.is_virtual:
        return
    dtype, memory_type = memory_layout(dataset.type)
    for box in Regions(dataset).boxes():
        values = dataset.read(box, dtype, memory_type)
        references.repoint(values)
        write_box(new, box, values, memory_type)


def copy_narrowed(dataset: Dataset, link: Link, narrowed: np.dtype[Any]) -> None:
    """Copy an unchunked float dataset in a narrower type."""
    new = create(link, dataset, None, dataset.plist.copy(), narrowed)
    wide = np.dtype(types.value_type(dataset.type))
    for box in Regions(dataset).boxes():
        with np.errstate(all="ignore"):
            write_box(new, box, dataset.read(box, wide).astype(narrowed), None)
