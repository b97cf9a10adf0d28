"""Whose memory a torch storage is: its own, a mapping, a device's, or another library's."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..._introspect.memory import WORD, try_words
from ..._introspect.ndarrays import Array
from .batch import Ints, Sizes
from .contents import BORROWED, MAPPING, Buffer, Contents
from .native import cpp_class, held_ndarray

# Words of a C++ StorageImpl. The context is the data itself when torch allocated it.
_VTABLE, _DATA, _DELETER, _CONTEXT, _SIZE = 0, 2, 3, 4, 6
_AUTOGRAD = 3  # a word of a C++ TensorImpl
_STORAGE = torch._C.StorageBase
# What a StorageImpl takes, as measured with glibc's malloc.
STORAGE_BYTES = 112
# Elsewhere, as on MPS, a storage's pointer is a handle, and its neighbours mean nothing.
_DEVICES_WITH_ADDRESSES = ("cuda", "hip", "xpu")

TENSOR: Any = torch.Tensor.__mro__[-2]  # the class in C++, which has changed its name


def describe_storage(storage: Any) -> Contents:
    buffers, lenders = memory_of(storage)
    return Contents(buffers=buffers, backing=lenders, overhead=STORAGE_BYTES)


def plain_storages(tensors: list[Any]) -> tuple[Ints, Sizes, Sizes]:
    """The places of the dense tensors on torch's own heap, and their storages' starts and sizes.

    Asking for a storage would leave a Python object attached to it for good, so it is read instead.
    """
    if (signature := _plain_signature()) is None:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)
    vtable, deleter = signature
    [dense] = (_words(TENSOR._cdata.__get__, tensors, 1)[:, _VTABLE] == vtable).nonzero()
    tensors = list(map(tensors.__getitem__, dense.tolist()))
    fields = _words(torch._C._storage_id, tensors, _SIZE + 1)
    is_plain = (fields[:, _DELETER] == deleter) & (fields[:, _CONTEXT] == fields[:, _DATA])
    return dense[is_plain], fields[is_plain, _DATA], fields[is_plain, _SIZE]


def have_autograd_state(tensors: list[Any]) -> NDArray[np.bool_]:
    """Whether each has made room for a gradient, as many do that will never need one."""
    has_room: NDArray[np.bool_] = _words(TENSOR._cdata.__get__, tensors, _AUTOGRAD + 1) != 0
    return has_room[:, _AUTOGRAD]


def _words(pointer_of: Callable[[Any], int], tensors: list[Any], count: int) -> Sizes:
    """The first words of a C++ object that each tensor holds.

    No bytecode runs between finding one and copying it, so no thread can replace it meanwhile.
    """
    in_place = map((ctypes.c_char * (count * WORD)).from_address, map(pointer_of, tensors))
    return np.frombuffer(b"".join(map(bytes, in_place)), np.int64).reshape(-1, count)


@functools.cache
def _plain_signature() -> tuple[int, int] | None:
    """A plain tensor's vtable, and the function that frees its data, if the layout is as known."""
    probe = torch.empty(77, dtype=torch.uint8, device="cpu")
    [fields] = _words(torch._C._storage_id, [probe], _SIZE + 1).tolist()
    if (fields[_DATA], fields[_SIZE]) != (probe.data_ptr(), len(probe)):
        return None
    return int(_words(TENSOR._cdata.__get__, [probe], 1)[0, _VTABLE]), fields[_DELETER]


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
    fields = try_words(storage._cdata, _SIZE + 1) or []
    is_understood = bool(fields) and fields[_SIZE] == size
    if address is None:  # `data_ptr()` would make a copy-on-write storage copy itself
        address = fields[_DATA] if is_understood else _STORAGE.data_ptr(storage)
    if not address:  # a wrapper subclass, whose data is in tensors of its own
        return [], []
    if device.type != "cpu":
        return [device_buffer(device, address, size)], []
    if _STORAGE.is_shared(storage):
        has_file = not hasattr(_STORAGE, "_get_filename") or _STORAGE._get_filename(storage)
        return [(address, size, MAPPING if has_file else "shared")], []
    is_understood = is_understood and fields[_DATA] == address
    if (is_understood and fields[_CONTEXT] == address) or _is_torchs_own(storage):
        return [(address, size, "heap")], []
    context = try_words(fields[_CONTEXT], _SIZE + 1) if is_understood else None
    if context and (fields[_DELETER], context[3]) == _from_numpy_signature():
        if (lender := held_ndarray(context[1], address)) is not None:
            return [], [lender]
    elif context and context[_VTABLE] == fields[_VTABLE]:  # a slice of another storage
        if context[_CONTEXT] == context[_DATA]:
            return [(context[_DATA], context[_SIZE], "heap")], []
        if b"MapAllocator" in cpp_class((try_words(context[_CONTEXT], 1) or [0])[0]):
            # One tensor of a checkpoint. The rest of the file is never read through it.
            return [(address, size, MAPPING)], []
    return [(address, size, BORROWED)], []


def _is_torchs_own(storage: Any) -> bool:
    """Whether it can be resized, or is pinned: heap that is locked for copying to a GPU."""
    if hasattr(_STORAGE, "resizable") and _STORAGE.resizable(storage):
        return True
    # Asking would start CUDA, without which nothing is pinned.
    return bool(torch.cuda.is_initialized() and storage.is_pinned())


@functools.cache
def _from_numpy_signature() -> tuple[int, int] | None:
    """The functions that free a storage made by `torch.from_numpy`, learnt from one."""
    array = np.ones(1)
    storage = torch.from_numpy(array).untyped_storage()
    fields = try_words(storage._cdata, _CONTEXT + 1)
    context = try_words(fields[_CONTEXT], 4) if fields else None
    return (
        (fields[_DELETER], context[3]) if fields and context and context[1] == id(array) else None
    )
