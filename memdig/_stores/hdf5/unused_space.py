"""The bytes of a file that nothing in it uses. HDF5 forgets them when it closes the file."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
from h5py import h5a, h5o

from .attributes import attribute_names
from .heaps import GlobalHeaps
from .places import Places
from .walk import Entry, Overhead

_LEAST_BYTES = 64 << 10
_LEAST_SHARE = 0.05


def unused_bytes(
    file: h5py.File, places: Places, entries: Sequence[Entry], heaps: GlobalHeaps, value_bytes: int
) -> int:
    """0 unless it is worth a mention. `entries` must be all of the file's links."""
    size = os.path.getsize(file.filename)
    least = max(_LEAST_BYTES, _LEAST_SHARE * size)
    records = [Overhead.of(h5o.get_info(places.open(b""))), *(entry.overhead for entry in entries)]
    left = size - file.userblock_size - value_bytes - sum(each.total_bytes for each in records)
    # The rest take longer to find, and most files leave no room for the question.
    if left >= least:
        left -= heaps.most_bytes()
    if left >= least:
        left -= _unlinked_type_bytes(places, entries)
    return left if left >= least else 0


def _unlinked_type_bytes(places: Places, entries: Sequence[Entry]) -> int:
    """A type that datasets or attributes share is an object of its own, which needs no link."""
    shared = (h5o.get_info(each) for each in _types(places, entries) if each.committed())
    sizes = {info.addr: Overhead.of(info).total_bytes for info in shared}
    return sum(sizes[at] for at in sizes.keys() - {entry.address for entry in entries})


def _types(places: Places, entries: Sequence[Entry]) -> Iterator[Any]:
    for entry in [Entry("group", b"", address=0), *entries]:
        if entry.address is not None:
            owner = places.open(entry.name)
            yield from (h5a.open(owner, name).get_type() for name in attribute_names(owner))
            if entry.kind == "dataset":
                yield owner.get_type()
