"""The ways in which numpy, joblib, dill and jax pickle an array."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..parts import Extent, Part, StoredArray, View, checked_counts, packed_strides
from .numpy_dtypes import Dtype, dtype_of
from .reader import ArrayReader, Contradiction, Describer, Reader, add_state, describe
from .records import Blob, Pickled, entries_of, is_a, is_object, items_of, name_of
from .unpickler import WRAPPERS

_RECONSTRUCT = "numpy.core.multiarray._reconstruct"
_FROM_BUFFER = "numpy.core.numeric._frombuffer"
_MASKED = "numpy.ma.core._mareconstruct"
_JAX = "jax._src.array._reconstruct_array"
_DILL = "dill._dill._create_array"


@dataclass(frozen=True, kw_only=True)
class _Saved:
    """`data` is bytes or a list of objects. A subclass may save `extras` beside it."""

    type: str = "numpy.ndarray"
    shape: Any
    dtype: Dtype
    data: Any
    fortran: bool
    axes: Sequence[int] | None = None
    extras: Sequence[Any] = ()


def _saved(pickled: Pickled) -> _Saved | None:
    args = items_of(pickled.args)
    if pickled.name in WRAPPERS:
        state = entries_of(pickled.state)
        if is_a(args[0], _RECONSTRUCT):
            args[0].meaning = False  # the wrapper stands for it
            return _saved(args[0])
        cls, shape, dtype = name_of(state["subclass"]), state["shape"], dtype_of(state["dtype"])
        cls = cls.replace("memmap", "ndarray")  # as it loads
        return _Saved(
            type=cls, shape=shape, dtype=dtype, data=args[0], fortran=state["order"] == "F"
        )
    if pickled.name == _FROM_BUFFER:
        data, dtype, shape, order, *rest = args
        axes = items_of(rest[0]) if order == "K" else None
        return _Saved(
            shape=shape, dtype=dtype_of(dtype), data=data, fortran=order == "F", axes=axes
        )
    if pickled.name == _JAX:
        return _from_state("jax.Array", items_of(args[2]))
    if pickled.name == _DILL:
        return _from_state(name_of(items_of(args[1])[0]), items_of(args[2]))
    cls = name_of(args[0])
    if cls == "numpy.ndarray":
        return _from_state(cls, items_of(pickled.state))
    try:
        first, *extras = items_of(pickled.state)
        if type(first) is int:
            return _from_state(cls, [first, *extras])
        return _from_state(cls, [*items_of(first), *extras])
    except (TypeError, ValueError):  # a subclass may pickle in any way
        return None


def _from_state(cls: str, state: Sequence[Any]) -> _Saved:
    if len(state) < 5:
        raise TypeError(state)
    _, shape, dtype, fortran, data, *extras = state
    return _Saved(
        type=cls,
        shape=shape,
        dtype=dtype_of(dtype),
        data=data,
        fortran=bool(fortran),
        extras=extras,
    )


def _array(reader: Reader, pickled: Pickled) -> StoredArray | None:
    if (saved := _saved(pickled)) is None:
        return None
    shape, dtype, view = checked_counts(items_of(saved.shape)), saved.dtype, None
    nbytes = math.prod(shape) * dtype.itemsize
    if dtype.has_objects:
        if len(items_of(saved.data)) != math.prod(shape):
            raise Contradiction("its shape does not match its number of objects")
        reader.visit(saved.data)
        if dtype.names:
            extents = _record_extents(reader, saved.data, nbytes)
        else:
            extents = cell_extents(reader, saved.data, slice(None), nbytes)
    else:
        extents = (reader.data(saved.data, pickled, nbytes),)
        strides = packed_strides(shape, dtype.itemsize, fortran=saved.fortran)
        if saved.axes is not None:
            if sorted(saved.axes) != list(range(len(shape))):
                raise Contradiction("the order of its axes does not match its shape")
            shape, strides = (tuple(sides[at] for at in saved.axes) for sides in (shape, strides))
        if dtype.numpy is not None and pickled.name != _MASKED:
            view = View(
                extent=extents[0],
                shape=shape,
                strides=strides,
                dtype=dtype.numpy,
                bits_of=dtype.bits_of,
            )
    return StoredArray(
        type=saved.type, shape=shape, dtype=dtype.name, nbytes=nbytes, extents=extents, view=view
    )


def cells_of(value: Any) -> Pickled | None:
    """The list of an object array's cells, in C order."""
    saved = _saved(value) if is_a(value, *ARRAYS) else None
    return saved.data if saved is not None and saved.dtype.has_objects else None


def cell_extents(reader: Reader, cells: Pickled, which: slice, nbytes: int) -> tuple[Extent, ...]:
    """The data of an object array is its cells that hold nothing else, such as strings."""
    blobs = dict.fromkeys(cell for cell in cells.items[which] if type(cell) is Blob)
    short = reader.borrow(cells, sum(cells.sizes[which]), nbytes=nbytes)
    return short, *(reader.data(blob, cells) for blob in blobs)


def _record_extents(reader: Reader, records: Pickled, nbytes: int) -> tuple[Extent, ...]:
    """A structured array with an object field is saved as a tuple for each element."""
    tuples = [each for each in records.items if type(each) is Pickled]
    reader.count(sum(len(each.items) for each in tuples))
    size = sum(records.sizes) + sum(each.size for each in tuples if each.holder is records)
    blobs = dict.fromkeys(value for each in tuples for value in each.items if type(value) is Blob)
    short = reader.borrow(records, size, nbytes=nbytes)
    return short, *(reader.data(blob, records) for blob in blobs)


def add_cells(
    reader: Reader, part: Part, cells: Sequence[Any], shape: tuple[int, ...], before: str = ""
) -> None:
    for at, cell in enumerate(cells):
        if type(cell) is Pickled and is_object(cell):
            place = ", ".join(map(str, np.unravel_index(at, shape))) if len(shape) != 1 else at
            part.members.append((f"{before}[{place if shape else '()'}]", reader.part(cell)))


def _describe(reader: Reader, pickled: Pickled, part: Part) -> None:
    saved = None if part.array is None else _saved(pickled)
    if saved is None or part.array is None:
        describe(reader, pickled, part)
    elif pickled.name == _MASKED:
        mask = reader.data(saved.extras[0], pickled)
        array = replace(
            part.array, type="numpy.ndarray", dtype="bool", nbytes=mask.nbytes, extents=(mask,)
        )
        part.members.append(("._mask", Part(array.type, array=array)))
    else:
        if saved.dtype.has_objects and saved.dtype.names:
            records = items_of(saved.data)
            if any(type(record) is Pickled for record in records):
                fields = zip(*map(items_of, records), strict=True)
                for name, cells in zip(saved.dtype.names, fields, strict=True):
                    add_cells(reader, part, cells, part.array.shape, f"[{name!r}]")
        elif saved.dtype.has_objects:
            add_cells(reader, part, items_of(saved.data), part.array.shape)
        for at, extra in enumerate(saved.extras):
            reader.add(part, f"<state {at}>", extra)
        if pickled.name == _DILL and len(args := items_of(pickled.args)) > 3:
            add_state(reader, part, args[3])


ARRAYS: dict[str, ArrayReader] = dict.fromkeys(
    [_RECONSTRUCT, _FROM_BUFFER, _MASKED, _JAX, _DILL, *WRAPPERS], _array
)
DESCRIBERS: dict[str, Describer] = dict.fromkeys(ARRAYS, _describe)
