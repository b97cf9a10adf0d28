"""Looks at a tensor's values without torch knowing."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ...._runtime.cpython import classes
from ...._runtime.ndarrays import Array, byte_range
from ...._values.guarded import guarded
from ...._values.small_floats import BITS_DTYPES
from ..native import ndarray_over
from .storage import address_of, size_of
from .structs import TENSOR


@contextmanager
def untouched() -> Iterator[None]:
    """Within it, torch calls no subclass or mode of the user's, and records no gradient."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
        yield


def requires_grad(tensor: Any) -> bool:
    with untouched():
        return classes.is_a(tensor, torch.Tensor) and bool(TENSOR.requires_grad.__get__(tensor))


def is_float(tensor: Any) -> bool:
    with untouched():
        return classes.is_a(tensor, torch.Tensor) and bool(TENSOR.is_floating_point(tensor))


def values_of(tensor: Any, shape: tuple[int, ...], dtype: str) -> Array | None:
    """Its values in place, unless it no longer has this shape and dtype.

    `.numpy()` would stop the storage from ever being resized.
    """
    numpy_dtype = BITS_DTYPES[dtype] if dtype in BITS_DTYPES else np.dtype(dtype)
    with untouched():
        if not TENSOR.is_cpu.__get__(tensor) or TENSOR.is_conj(tensor) or TENSOR.is_neg(tensor):
            return None
        # A twin of our own keeps its storage and shape, whatever is done to the tensor.
        twin = TENSOR.data.__get__(tensor)
        is_as_walked = (TENSOR.size(twin), str(twin.dtype)) == (shape, f"torch.{dtype}")
        if not is_as_walked or numpy_dtype.kind not in "biufc" or not math.prod(shape):
            return None
        offset = TENSOR.storage_offset(twin) * numpy_dtype.itemsize
        strides = [stride * numpy_dtype.itemsize for stride in TENSOR.stride(twin)]
    address, size, _ = at_first = _state(twin, tensor)
    view = ndarray_over(twin, address + offset, shape, numpy_dtype, strides)
    # A storage can be shrunk under its tensor, as sharded training does.
    if offset + byte_range(view)[1] > size:
        return None
    bits_of = dtype if dtype in BITS_DTYPES else None
    return guarded(view, lambda: _state(twin, tensor) == at_first, bits_of=bits_of)


def _state(twin: Any, tensor: Any) -> tuple[int, int, int]:
    """Resizing moves the data even of a storage that is held; writing counts the version up."""
    with untouched():
        version = 0 if TENSOR.is_inference(tensor) else TENSOR._version.__get__(tensor)
        return address_of(twin), size_of(twin), version
