"""Whose memory a torch storage is: its own, a mapping, a device's, or another library's."""

import functools
import sys
from typing import Any

import numpy as np
import torch

from ...._runtime.allocators import malloc_slack
from ...._runtime.memory import try_words
from ...._runtime.ndarrays import Array
from ..batch import Sizes
from ..contents import BORROWED, MAPPING, Buffer, Contents
from ..native import cpp_class, held_ndarray
from .structs import CONTEXT, DATA, DELETER, SIZE, TENSOR, VTABLE, plain_storages, storage_fields

_STORAGE = torch._C.StorageBase
# What a StorageImpl takes, as measured with glibc's malloc.
STORAGE_BYTES = 112
_ALIGNMENT_BYTES = 8
# Elsewhere, as on MPS, a storage's pointer is a handle, and its neighbours mean nothing.
_DEVICES_WITH_ADDRESSES = ("cuda", "hip", "xpu")
# A std::function has its code two words after what it has captured.
_CONTEXT_WORDS, _TO_MANAGER = 4, 2


def describe_storage(storage: Any) -> Contents:
    buffers, lenders = memory_of(storage)
    own = np.array([size for _, size, kind in buffers if kind == "heap"], np.int64)
    overhead = STORAGE_BYTES + int(padding(own).sum())
    return Contents(buffers=buffers, backing=lenders, overhead=overhead)


def padding(sizes: Sizes) -> Sizes:
    """What the allocator adds to the data of storages of these sizes."""
    return (sizes > 0) * (_ALIGNMENT_BYTES + malloc_slack(sizes))


def address_of(tensor: Any) -> int:
    """Where its storage starts. `data_ptr()` would make a copy-on-write storage copy itself."""
    if hasattr(torch._C, "_data_address"):
        return int(torch._C._data_address(tensor))
    return int(_STORAGE.data_ptr(TENSOR.untyped_storage(tensor)))  # from before copy-on-write


def size_of(tensor: Any) -> int:
    """The bytes in its storage."""
    _, _, sizes = plain_storages([tensor])
    return int(sizes[0] if len(sizes) else _STORAGE.nbytes(TENSOR.untyped_storage(tensor)))


def device_buffer(device: torch.device, pointer: int, size: int) -> Buffer:
    """A handle gets an address space to itself."""
    has_addresses = device.type in _DEVICES_WITH_ADDRESSES
    return pointer, size, f"device:{device}" if has_addresses else f"device:{device}:{pointer}"


def memory_of(storage: Any, address: int | None = None) -> tuple[list[Buffer], list[Array]]:
    """What a storage keeps alive: its buffer, or the ndarray that it was made from."""
    size, device = _STORAGE.nbytes(storage), _STORAGE.device.__get__(storage)
    if device.type == "meta" or not size:
        return [], []
    fields = storage_fields(storage._cdata) or []
    is_understood = bool(fields) and fields[SIZE] == size
    if address is None:  # `data_ptr()` would make a copy-on-write storage copy itself
        address = fields[DATA] if is_understood else _STORAGE.data_ptr(storage)
    if not address:  # a wrapper subclass, whose data is in tensors of its own
        return [], []
    if device.type != "cpu":
        return [device_buffer(device, address, size)], []
    if _STORAGE.is_shared(storage):
        # torch says so of a private mapping too. Linux can tell them apart.
        may_be_file = sys.platform == "linux" or getattr(storage, "filename", None)
        return [(address, size, MAPPING if may_be_file else "shared")], []
    is_understood = is_understood and fields[DATA] == address
    if (is_understood and fields[CONTEXT] == address) or _is_torchs_own(storage):
        return [(address, size, "heap")], []
    if is_understood and (lender := _lender(fields)) is not None:
        return [], [lender]
    context = storage_fields(fields[CONTEXT]) if is_understood else None
    if context and context[VTABLE] == fields[VTABLE]:  # a slice of another storage
        if context[CONTEXT] == context[DATA]:
            return [(context[DATA], context[SIZE], "heap")], []
        if b"MapAllocator" in cpp_class((try_words(context[CONTEXT], 1) or [0])[0]):
            # One tensor of a checkpoint. The rest of the file is never read through it.
            return [(address, size, MAPPING)], []
    return [(address, size, BORROWED)], []


def _is_torchs_own(storage: Any) -> bool:
    """Whether it can be resized, or is pinned: heap that is locked for copying to a GPU."""
    if hasattr(_STORAGE, "resizable") and _STORAGE.resizable(storage):
        return True
    # Asking would start CUDA, without which nothing is pinned.
    return bool(torch.cuda.is_initialized() and storage.is_pinned())


def _lender(fields: list[int]) -> Array | None:
    """The ndarray behind a storage that `torch.from_numpy` made."""
    for deleter, at, manager in _from_numpy_signatures():
        context = try_words(fields[CONTEXT], _CONTEXT_WORDS) if fields[DELETER] == deleter else None
        if context and context[at + _TO_MANAGER] == manager:
            return held_ndarray(context[at], fields[DATA])
    return None


@functools.cache
def _from_numpy_signatures() -> list[tuple[int, int, int]]:
    """Its deleter, the array's place in its context, and the code for that closure, if found."""
    array = np.ones(1)
    storage = torch.from_numpy(array).untyped_storage()
    fields = storage_fields(storage._cdata)
    if fields is None or (context := try_words(fields[CONTEXT], _CONTEXT_WORDS)) is None:
        return []
    places = (at for at, word in enumerate(context[:-_TO_MANAGER]) if word == id(array))
    return [(fields[DELETER], at, context[at + _TO_MANAGER]) for at in places]
