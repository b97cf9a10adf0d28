"""Copying a dataset in the layout that it has."""

from typing import Any

import numpy as np
from h5py import h5d, h5o, h5p, h5t

from .._stores.hdf5 import types
from .._stores.hdf5.chunk_index import ChunkIndex
from .._stores.hdf5.dataset import Dataset, filters_of, write_box
from .._stores.hdf5.places import Places
from .._stores.hdf5.regions import Regions
from .narrowing import fill_value
from .plan import CannotRewrite
from .references import References, memory_layout


def copy_without_attributes(source: Places, dest: Places, name: bytes, link_options: Any) -> None:
    """HDF5's own copy, which decodes nothing that it need not."""
    options = h5p.create(h5p.OBJECT_COPY)
    options.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG)
    h5o.copy(*source.of(name), *dest.of(name), options, link_options)


def needs_rebuilding(dataset: Dataset) -> bool:
    """Whether HDF5's own copy would go wrong.

    It cuts references and ties to named types, and leaves a variable-length fill value pointing
    into the old file.
    """
    if dataset.has_fill_value and types.has_variable_length(dataset.type):
        return True
    return bool(dataset.type.committed()) or types.has_references(dataset.type)


def create(
    parent: Any, dataset: Dataset, type_id: Any, plist: Any, narrowed: np.dtype[Any] | None = None
) -> Any:
    """A nameless dataset with the same dataspace. It vanishes unless it is given a link."""
    plist.set_obj_track_times(False)
    if narrowed is not None:
        type_id = h5t.py_create(narrowed)
        if (fill := fill_value(dataset)) is not None:
            plist.set_fill_value(fill.astype(narrowed))
    return h5d.create(parent, None, type_id, dataset.id.get_space(), plist)


def rebuild(dataset: Dataset, parent: Any, type_id: Any) -> Any:
    """Create the same dataset again. If it holds references, `copy_references` fills it later."""
    if dataset.is_external and types.has_references(dataset.type):
        raise CannotRewrite("it keeps references in another file, where they cannot be changed")
    new = create(parent, dataset, type_id, dataset.plist.copy())
    if [f[:3] for f in filters_of(new.get_create_plist())] != [f[:3] for f in dataset.filters]:
        raise CannotRewrite("a filter's settings cannot be reproduced")
    if dataset.is_external or dataset.is_virtual or types.has_references(dataset.type):
        return new
    if dataset.chunks and not types.has_variable_length(dataset.type):
        index = ChunkIndex(dataset)
        for offset in map(index.offset, index.numbers()):
            skipped_filters, data = dataset.id.read_direct_chunk(offset)
            new.write_direct_chunk(offset, data, skipped_filters)
    else:
        for box in Regions(dataset).boxes():
            values = dataset.read(box, types.raw_type(dataset.type), dataset.type)
            write_box(new, box, values, dataset.type)
    return new


def copy_references(dataset: Dataset, new: Any, references: References) -> None:
    if dataset.is_virtual:
        return
    dtype, memory_type = memory_layout(dataset.type)
    for box in Regions(dataset).boxes():
        values = dataset.read(box, dtype, memory_type)
        references.repoint(values)
        write_box(new, box, values, memory_type)


def copy_narrowed(dataset: Dataset, parent: Any, narrowed: np.dtype[Any]) -> Any:
    """Copy an unchunked float dataset in a narrower type."""
    new = create(parent, dataset, None, dataset.plist.copy(), narrowed)
    wide = np.dtype(types.value_type(dataset.type))
    for box in Regions(dataset).boxes():
        with np.errstate(all="ignore"):
            write_box(new, box, dataset.read(box, wide).astype(narrowed), None)
    return new
