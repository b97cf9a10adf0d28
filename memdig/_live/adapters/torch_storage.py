"""Whose memory a torch storage is: its own, a mapping, a device's, or another library's."""

import functools
from typing import Any

import numpy as np
import torch

from ..._introspect.memory import try_words
from ..._introspect.ndarrays import Array
from .contents import BORROWED, MAPPING, Buffer
from .native import cpp_class, held_ndarray

# Words of a C++ StorageImpl. The context is the data itself when torch allocated it.
_VTABLE, _DATA, _DELETER, _CONTEXT, _SIZE = 0, 2, 3, 4, 6
_STORAGE = torch._C.StorageBase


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
        return [(address, size, f"device:{device}")], []
    if _STORAGE.is_shared(storage):
        return [(address, size, MAPPING if _STORAGE._get_filename(storage) else "shared")], []
    is_understood = is_understood and fields[_DATA] == address
    if _STORAGE.resizable(storage) or (is_understood and fields[_CONTEXT] == address):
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
