"""torch tensors: plain ones in columns, and the other kinds one by one."""

from contextlib import suppress
from functools import cache, partial
from itertools import compress, repeat
from operator import is_not, or_
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ...._runtime.cpython import classes, instances
from ...._runtime.cpython.references import attribute_references, member_references
from ..batch import Batch, Ints, Rows, Sizes
from ..contents import Buffer, Contents
from .storage import STORAGE_BYTES, address_of, memory_of, padding
from .structs import TENSOR, have_autograd_state, plain_storages, storage_objects
from .threads import read_gradients
from .values import untouched, values_of

# What torch's C++ objects take besides the data, as measured with glibc's malloc.
_TENSOR_BYTES, _AUTOGRAD_BYTES, _VIEW_BYTES, _LOAN_BYTES = 208, 192, 128, 96
_STORAGE_BYTES = STORAGE_BYTES + 32  # with its tensors' version counter
_STORAGE_OBJECT_BYTES, _HOOKS_BYTES = 80, 64
# After `backward`, a leaf's weak pointer keeps the block of the operation that set its gradient.
_ACCUMULATOR_BYTES = 400
_MOST_INLINE_DIMENSIONS, _DIMENSION_BYTES, _SPARSE_BYTES = 5, 16, 280

_COMPRESSED_ROWS = ("crow_indices", "col_indices", "values")
_COMPRESSED_COLUMNS = ("ccol_indices", "row_indices", "values")
_SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),
    torch.sparse_csr: _COMPRESSED_ROWS,
    torch.sparse_bsr: _COMPRESSED_ROWS,
    torch.sparse_csc: _COMPRESSED_COLUMNS,
    torch.sparse_bsc: _COMPRESSED_COLUMNS,
}
_NESTED_PARTS = ("_nested_tensor_size", "_nested_tensor_strides", "_nested_tensor_storage_offsets")
_CHANNEL_PARTS = ("q_per_channel_scales", "q_per_channel_zero_points")
_PER_CHANNEL = (torch.per_channel_affine, torch.per_channel_affine_float_qparams)
_INTERNALS = ("grad_fn", "_backward_hooks", "_post_accumulate_grad_hooks")


@cache
def _name(dtype_or_layout: object) -> str:
    return str(dtype_or_layout).removeprefix("torch.")


def _get(tensor: Any, name: str) -> Any:
    """A property of the base class, whatever a subclass has put over it."""
    return getattr(TENSOR, name).__get__(tensor)


def _column(tensors: list[Any], name: str) -> list[Any]:
    return list(map(getattr(TENSOR, name).__get__, tensors))


def describe_tensors(batch: Batch) -> None:
    with untouched():
        _follow_gradients(batch)
        _follow_attributes(batch)
        places, starts, sizes = plain_storages(batch.objects)
        _follow_storage_objects(batch, places)
        if len(places) == len(batch.objects):
            _describe_plain(batch, starts, sizes)
            return
        _describe_plain(batch.subset(places), starts, sizes)
        batch.one_by_one(_describe_unusual, np.delete(np.arange(len(batch.objects)), places))


def _follow_gradients(batch: Batch) -> None:
    tensors = batch.objects
    # Asking any other tensor for its gradient is a warning.
    are_leaves = _column(tensors, "is_leaf")
    may_have = list(map(or_, are_leaves, _column(tensors, "retains_grad")))
    grads = read_gradients(map(TENSOR.grad.__get__, compress(tensors, may_have)))
    batch.children(".grad", grads, places := np.flatnonzero(may_have))
    has_grad = np.zeros(len(tensors), bool)
    has_grad[places] = [grad is not None for grad in grads]
    batch.overhead((has_grad & are_leaves) * _ACCUMULATOR_BYTES)
    for name in _INTERNALS:
        batch.internals(f".{name}", found := _column(tensors, name))
        if name == "_backward_hooks":  # loading gives every tensor an empty table of them
            batch.overhead(np.fromiter(map(is_not, found, repeat(None)), bool) * _HOOKS_BYTES)
    if (level := forward_ad._current_level) >= 0:
        batch.children("<tangent>", [_tangent(tensor, level) for tensor in tensors])


def _tangent(tensor: Any, level: int) -> Any:
    """What forward-mode differentiation has attached to a dual tensor."""
    is_dense = _get(tensor, "layout") == torch.strided and not _get(tensor, "is_nested")
    if is_dense and (TENSOR.is_floating_point(tensor) or TENSOR.is_complex(tensor)):
        return torch._unpack_dual(tensor, level)[1]
    return None


def _follow_attributes(batch: Batch) -> None:
    tensors, cls = batch.objects, type(batch.objects[0])
    places: Any = range(len(tensors))
    if instances.has_dict_slot(cls) and not instances.has_slots(cls):
        addresses = np.fromiter(map(id, tensors), np.int64, len(tensors))
        dicts, has_values = instances.attribute_storage(cls, addresses)
        places = np.flatnonzero((dicts != 0) | has_values).tolist()
    named = [
        (step, value, at)
        for at in places
        for step, value in (*attribute_references(tensors[at]), *member_references(tensors[at]))
    ]
    if named:
        batch.children(*zip(*named, strict=True))


def _follow_storage_objects(batch: Batch, plain: Ints) -> None:
    """Saving, loading or copying leaves one attached. So does looking at an unusual tensor."""
    places, storages = storage_objects(batch.objects)
    if not storages:
        return
    firsts = np.unique(list(map(id, storages)), return_index=True)[1]
    is_charged = np.zeros(len(batch.objects), bool)
    is_charged[np.intersect1d(places[firsts], plain)] = True
    batch.overhead(is_charged * _STORAGE_OBJECT_BYTES)
    named = [
        (f".untyped_storage(){step}", value, at)
        for at, storage in zip(places.tolist(), storages, strict=True)
        for step, value in _dict_or_attributes(storage)
    ]
    if named:
        batch.internals(*zip(*named, strict=True))


def _dict_or_attributes(obj: object) -> list[tuple[str, Any]]:
    """Asking for a `__dict__` would make one."""
    [address], [has_values] = instances.attribute_storage(type(obj), np.array([id(obj)], np.int64))
    if address:
        return [(".__dict__", vars(obj))]
    return attribute_references(obj) if has_values else []


def _describe_plain(batch: Batch, starts: Sizes, sizes: Sizes) -> None:
    tensors = batch.objects
    bases = _column(tensors, "_base")
    is_view = np.array([base is not None for base in bases], bool)
    batch.backing(bases)
    batch.buffers(starts, sizes, "heap")

    storages = _STORAGE_BYTES + padding(sizes)
    is_first = sizes == 0  # detached tensors share a storage without being views
    is_first[np.unique(starts, return_index=True)[1]] = True
    ndims = np.array(_column(tensors, "ndim"), np.int64)
    batch.overhead(
        _TENSOR_BYTES
        + (ndims > _MOST_INLINE_DIMENSIONS) * (ndims + 1) * _DIMENSION_BYTES
        + have_autograd_state(tensors) * _AUTOGRAD_BYTES
        + np.where(is_view, _VIEW_BYTES, is_first * storages)
    )
    if batch.wants_rows:
        shapes = list(map(tuple, _column(tensors, "shape")))
        dtypes = list(map(_name, _column(tensors, "dtype")))
        batch.rows = Rows(
            shapes=shapes,
            dtypes=dtypes,
            nbytes=_column(tensors, "nbytes"),
            is_view=is_view,
            details=lambda at: Contents(
                read=partial(values_of, tensors[at], shapes[at], dtypes[at])
            ),
        )


def _describe_unusual(tensor: Any) -> Contents:
    """Its memory and its row. What it refers to has been followed with its batch."""
    with untouched():
        layout, base = _get(tensor, "layout"), _get(tensor, "_base")
        dtype = _name(_get(tensor, "dtype"))
        if layout in _SPARSE_PARTS:
            dtype += f" {_name(layout)}"
        is_nested = _get(tensor, "is_nested")
        shape = (TENSOR.numel(tensor),) if is_nested else tuple(TENSOR.size(tensor))
        parts = _parts(tensor, layout)
        nbytes = sum(TENSOR.numel(part) * TENSOR.element_size(part) for part in parts)
        row = partial(Contents, sealed=True, shape=shape, dtype=dtype, nbytes=nbytes)
        if nbytes and _hides_its_data(parts[0]):
            if _get(tensor, "is_cpu"):
                return row(unmeasured="It does not show where its data is.")
            reason = "It has no data pointer, so it is counted as the size of its elements."
            return row(buffers=[(None, nbytes, "device")], estimate=reason)
        found = [memory_of(TENSOR.untyped_storage(part), address_of(part)) for part in parts]
        buffers = [buffer for claimed, _ in found for buffer in claimed]
        lenders = [lender for _, lent in found for lender in lent]
        each_part = _TENSOR_BYTES + (
            _STORAGE_BYTES if base is None else _AUTOGRAD_BYTES + _VIEW_BYTES
        )
        return row(
            buffers=buffers,
            backing=[*lenders, base],
            overhead=len(parts) * each_part
            + len(lenders) * _LOAN_BYTES
            + (layout in _SPARSE_PARTS) * _SPARSE_BYTES,
            is_view=base is not None or bool(lenders),
            read=partial(values_of, tensor, shape, dtype) if buffers or lenders else None,
        )


def owned_buffers(objects: list[Any]) -> list[Buffer]:
    """The memory of those that are tensors, and neither views nor slices of a larger storage."""
    owned: list[Buffer] = []
    for tensor in (each for each in objects if classes.is_a(each, torch.Tensor)):
        with suppress(RuntimeError):  # it shows no memory, so nothing else can claim that
            contents = _describe_unusual(tensor)
            size = sum(size for _, size, _ in contents.buffers)
            if not contents.is_view and size <= (contents.nbytes or 0):
                owned += contents.buffers
    return owned


def _parts(tensor: Any, layout: torch.layout) -> list[Any]:
    """The tensors whose storages hold its data."""
    if layout in _SPARSE_PARTS:
        return [getattr(TENSOR, name)(tensor) for name in _SPARSE_PARTS[layout]]
    names: tuple[str, ...] = ()
    if _get(tensor, "is_nested") and layout == torch.strided:
        names = _NESTED_PARTS
    elif _get(tensor, "is_quantized") and TENSOR.qscheme(tensor) in _PER_CHANNEL:
        names = _CHANNEL_PARTS
    return [tensor, *(getattr(TENSOR, name)(tensor) for name in names)]


def _hides_its_data(tensor: Any) -> bool:
    """A wrapper subclass has no pointer either, but its data is in tensors that the walk finds."""
    if _get(tensor, "_python_dispatch") or _get(tensor, "is_meta") or TENSOR._is_zerotensor(tensor):
        return False
    try:
        # A storage may have been emptied under its tensor, as sharded training does.
        is_emptied = not TENSOR.untyped_storage(tensor).nbytes()
        return not is_emptied and not address_of(tensor)
    except RuntimeError:
        return True
