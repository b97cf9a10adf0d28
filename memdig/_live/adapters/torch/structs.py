"""Reads torch's C++ objects. Their layout is checked on a tensor made for the purpose."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...._runtime.memory import WORD, try_words
from ..batch import Ints, Sizes

TENSOR: Any = torch.Tensor.__mro__[-2]  # the class in C++, which has changed its name

# Words of a StorageImpl, without its reference counts. The context is the data itself when torch
# allocated it.
VTABLE, DATA, DELETER, CONTEXT, SIZE = 0, 1, 2, 3, 5
_AUTOGRAD = 2  # and of a TensorImpl
_MOST_COUNT_WORDS, _STORAGE_WORDS = 2, 12


def plain_storages(tensors: list[Any]) -> tuple[Ints, Sizes, Sizes]:
    """The places of the dense tensors on torch's own heap, and their storages' starts and sizes.

    Asking for a storage would leave a Python object attached to it for good, so it is read instead.
    """
    if (layout := _layout()) is None:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)
    counts, vtable, deleter = layout
    [dense] = (_words(TENSOR._cdata.__get__, tensors, 1)[:, VTABLE] == vtable).nonzero()
    tensors = list(map(tensors.__getitem__, dense.tolist()))
    fields = _words(torch._C._storage_id, tensors, counts + SIZE + 1)[:, counts:]
    is_plain = (fields[:, DELETER] == deleter) & (fields[:, CONTEXT] == fields[:, DATA])
    return dense[is_plain], fields[is_plain, DATA], fields[is_plain, SIZE]


def storage_objects(tensors: list[Any]) -> tuple[Ints, list[Any]]:
    """The places of the dense tensors whose storages have a Python object already, and those."""
    if (layout := _layout()) is None or (word := _python_object_word()) is None:
        return np.zeros(0, np.int64), []
    [dense] = (_words(TENSOR._cdata.__get__, tensors, 1)[:, VTABLE] == layout[1]).nonzero()
    words = _words(torch._C._storage_id, list(map(tensors.__getitem__, dense.tolist())), word + 1)
    places = dense[words[:, word] != 0]
    return places, [TENSOR.untyped_storage(tensors[at]) for at in places.tolist()]


def have_autograd_state(tensors: list[Any]) -> NDArray[np.bool_]:
    """Whether each has made room for a gradient, as many do that will never need one."""
    counts, _, _ = _layout() or (0, 0, 0)
    pointers = _words(TENSOR._cdata.__get__, tensors, counts + _AUTOGRAD + 1)[:, -1]
    return pointers.astype(bool)


def storage_fields(pointer: int) -> list[int] | None:
    """The words of what may be a StorageImpl, if they can be read."""
    layout = _layout()
    words = try_words(pointer, layout[0] + SIZE + 1) if layout else None
    return [words[VTABLE], *words[-SIZE:]] if words else None


def _words(pointer_of: Callable[[Any], int], tensors: list[Any], count: int) -> Sizes:
    """The first words of a C++ object that each tensor holds.

    No bytecode runs between finding one and copying it, so no thread can replace it meanwhile.
    """
    in_place = map((ctypes.c_char * (count * WORD)).from_address, map(pointer_of, tensors))
    return np.frombuffer(b"".join(map(bytes, in_place)), np.int64).reshape(-1, count)


@functools.cache
def _layout() -> tuple[int, int, int] | None:
    """The words that reference counts take, a plain tensor's vtable, and what frees its data."""
    probe = torch.empty(77, dtype=torch.uint8, device="cpu")
    [words] = _words(torch._C._storage_id, [probe], _MOST_COUNT_WORDS + SIZE + 1).tolist()
    [[vtable]] = _words(TENSOR._cdata.__get__, [probe], 1).tolist()
    for counts in range(1, _MOST_COUNT_WORDS + 1):
        if (words[counts + DATA], words[counts + SIZE]) == (probe.data_ptr(), len(probe)):
            return counts, vtable, words[counts + DELETER]
    return None


@functools.cache
def _python_object_word() -> int | None:
    """Where a StorageImpl keeps its Python object, which it does from torch 2.2 on."""
    storage = torch.empty(77, dtype=torch.uint8, device="cpu").untyped_storage()
    words = try_words(storage._cdata, _STORAGE_WORDS) or []
    return words.index(id(storage)) if id(storage) in words else None
