"""Variable-length datasets whose chunks are mostly empty.

Such a chunk holds 16 bytes for each element, saying where its data lies, even if it has none.
Filters on variable-length data trouble some readers, so the cure is smaller chunks.
"""

from typing import Any

import numpy as np
from h5py import h5d

from .._stores.hdf5 import types
from .._stores.hdf5.chunk_index import ChunkIndex
from .._stores.hdf5.dataset import Dataset, box_shape, write_box
from .._stores.hdf5.regions import Regions, part_of
from .._values.stats import slabs
from .chunking import fit
from .copying import Link, create

_ELEMENTS_A_CHUNK = 256
_SMALLEST_CUT_BYTES = 16 << 10
# An element in use has a length, an address and an index, so at least 3 bytes in 16 are not zero.
_MOST_SHARE_SET = 0.08


def is_mostly_empty(dataset: Dataset) -> bool:
    if not dataset.chunks or not dataset.stored_bytes or not dataset.is_uncompressed:
        return False
    count = dataset.id.get_num_chunks()
    if dataset.stored_bytes < count * _SMALLEST_CUT_BYTES:
        return False
    if count * dataset.bytes_of(dataset.chunks) > 2 * dataset.size * dataset.item_bytes:
        return True
    index, allowed = ChunkIndex(dataset), _MOST_SHARE_SET * dataset.stored_bytes
    for offset in map(index.offset, index.numbers()):
        _, data = dataset.id.read_direct_chunk(offset)
        if (allowed := allowed - np.count_nonzero(np.frombuffer(data, np.uint8))) < 0:
            return False
    return True


def copy_in_small_chunks(dataset: Dataset, link: Link, type_id: Any) -> None:
    sides = zip(dataset.chunks or (), dataset.shape or (), strict=True)
    plist = dataset.plist.copy()
    plist.set_chunk(fit([max(1, min(pair)) for pair in sides], _ELEMENTS_A_CHUNK))
    plist.set_alloc_time(h5d.ALLOC_TIME_INCR)
    new = create(link, dataset, type_id, plist)
    for box in Regions(dataset).boxes():
        values = dataset.read(box, types.raw_type(dataset.type), dataset.type)
        for slab in slabs(box_shape(box), _ELEMENTS_A_CHUNK):
            part = values[slab].copy()
            if dataset.has_fill_value or part.view(np.uint8).any():
                write_box(new, part_of(box, slab), part, dataset.type)
