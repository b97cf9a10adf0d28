"""An open HDF5 dataset: its layout, and reading boxes of it."""

import contextlib
import functools
import math
from typing import Any

import numpy as np
from h5py import h5d, h5p, h5s, h5z

from ..._values.stats import Array
from ..plain import decode
from . import types

Box = tuple[slice, ...]

_DEFAULT_CACHE_BYTES = 1 << 20
_FILTER_NAMES = {
    1: "gzip",
    2: "shuffle",
    3: "fletcher32",
    4: "szip",
    5: "nbit",
    6: "scaleoffset",
    305: "lzo",
    307: "bzip2",
    32000: "lzf",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32013: "zfp",
    32015: "zstd",
    32026: "blosc2",
}


class Dataset:
    """`shape` is None for a null dataspace, and `chunks` unless the layout is chunked."""

    def __init__(self, group: Any, name: bytes) -> None:
        self.id = h5d.open(group, name)
        self.type = self.id.get_type()
        self.plist = self.id.get_create_plist()
        self.element = types.element(self.type)
        self.space = self.id.get_space()
        self.shape: tuple[int, ...] | None = self.space.shape
        self.stored_bytes: int = self.id.get_storage_size()
        self.size = 0 if self.shape is None else math.prod(self.shape)
        self.item_bytes: int = self.type.get_size()
        layout = self.plist.get_layout()
        self.is_virtual: bool = layout == h5d.VIRTUAL
        self.is_external: bool = self.plist.get_external_count() > 0
        self.chunks: tuple[int, ...] | None = None
        self.filters = filters_of(self.plist)
        if layout == h5d.CHUNKED:
            self.chunks = tuple(self.plist.get_chunk())
            if self.filters and self.bytes_of(self.chunks) > _DEFAULT_CACHE_BYTES:
                self._cache_one_chunk(group, name, self.bytes_of(self.chunks))

    @property
    def has_fill_value(self) -> bool:
        """Whether it has a fill value of its own, in place of zeros."""
        return bool(self.plist.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED)

    @property
    def is_uncompressed(self) -> bool:
        return all(code in (h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32) for code, *_ in self.filters)

    @property
    def filter_names(self) -> tuple[str, ...]:
        return tuple(
            _filter_name(code, name) or f"filter {code}" for code, _, _, name in self.filters
        )

    def missing_filters(self) -> dict[int, str]:
        """By number, the filters that are not installed. A name is empty if none is known."""
        if not all(h5z.filter_avail(code) for code, *_ in self.filters):
            _load_plugins()
        return {
            code: _filter_name(code, name)
            for code, _, _, name in self.filters
            if not h5z.filter_avail(code)
        }

    def bytes_of(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape) * self.item_bytes

    def read(self, box: Box, dtype: np.dtype[Any], memory_type: Any = None) -> Array:
        return read_box(self.id, box, dtype, memory_type)

    def _cache_one_chunk(self, group: Any, name: bytes, chunk_bytes: int) -> None:
        """Otherwise HDF5 would decode a large chunk again for each piece of it that is read."""
        access = h5p.create(h5p.DATASET_ACCESS)
        access.set_chunk_cache(1, 2 * chunk_bytes, 1.0)
        self.id.close()
        self.id = h5d.open(group, name, access)


def filters_of(plist: Any) -> list[tuple[int, int, tuple[int, ...], bytes]]:
    """Each filter's number, flags, settings and name."""
    return [plist.get_filter(at) for at in range(plist.get_nfilters())]


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def read_box(dataset_id: Any, box: Box, dtype: np.dtype[Any], memory_type: Any) -> Array:
    # Zeros, because HDF5 leaves the buffer alone where a dataset is never filled.
    values = np.zeros(box_shape(box), dtype)
    dataset_id.read(*_spaces(dataset_id, box), values, memory_type)
    return values


def write_box(dataset_id: Any, box: Box, values: Array, memory_type: Any) -> None:
    dataset_id.write(*_spaces(dataset_id, box), values, memory_type)


def _spaces(dataset_id: Any, box: Box) -> tuple[Any, Any]:
    if box_shape(box) == dataset_id.shape:
        return h5s.ALL, h5s.ALL
    in_file = dataset_id.get_space()
    in_file.select_hyperslab(tuple(side.start for side in box), box_shape(box))
    return h5s.create_simple(box_shape(box)), in_file


@functools.cache
def _load_plugins() -> None:
    """Importing hdf5plugin registers its filters. At the command line nobody else could."""
    with contextlib.suppress(ImportError):
        import hdf5plugin  # noqa: F401


def _filter_name(code: int, stored_name: bytes) -> str:
    return _FILTER_NAMES.get(code) or decode(stored_name).split(";")[0]
