"""Reading the data of extents and views, front to back and a block at a time."""

import codecs
import heapq
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..._base.errors import InputError
from ..._values.stats import Array
from .parts import Extent, View
from .streams import Cursor

_BLOCK_BYTES = 8 << 20
_MOST_OVERLAP = 64

_Axes = list[tuple[int, int]]  # the stride and length of each, the widest stride first


def whole_content(extent: Extent) -> bytes:
    if extent.stream is None or extent.content is not None:
        return extent.content or b""
    with extent.stream.open() as cursor:
        return b"".join(_chunks(extent, cursor))


def _chunks(extent: Extent, cursor: Cursor | None) -> Iterator[bytes]:
    if cursor is None or extent.content is not None:
        yield extent.content or b""
        return
    cursor.skip(extent.start - cursor.position)
    decoder = codecs.getincrementaldecoder("utf-8")()
    for done in range(0, extent.length, _BLOCK_BYTES):
        chunk = cursor.read(min(_BLOCK_BYTES, extent.length - done))
        try:
            yield decoder.decode(chunk).encode("latin-1") if extent.is_text else chunk
        except UnicodeError:
            raise InputError("the data of an array in it is damaged") from None


def axes_of(view: View) -> _Axes:
    """The axes that move through memory. The others only repeat elements."""
    pairs = zip(view.strides, view.shape, strict=True)
    return sorted(((stride, side) for stride, side in pairs if stride and side > 1), reverse=True)


def is_readable(view: View) -> bool:
    """False for a view that is empty, or that overlaps itself too much to read in good time."""
    axes, itemsize = axes_of(view), view.dtype.itemsize
    if not view.span or not 0 < itemsize <= _BLOCK_BYTES:
        return False
    if all(axes[at][0] >= _span(axes[at + 1 :], itemsize) for at in range(len(axes))):
        return True
    count = math.prod(side for _, side in axes)
    return view.span <= _BLOCK_BYTES and count * itemsize <= _MOST_OVERLAP * view.span


def pieces(views: Sequence[View], cursor: Cursor | None) -> Iterator[tuple[int, Array]]:
    """The elements of views of one extent, read in one pass, with the place of each one's view."""
    chunks = _chunks(views[0].extent, cursor)
    held, held_from = b"", 0
    in_order = heapq.merge(*(_boxes(at, v.offset, axes_of(v), v) for at, v in enumerate(views)))
    for start, at, axes in in_order:
        dtype = views[at].dtype
        while held_from + len(held) < start + _span(axes, dtype.itemsize):
            if (chunk := next(chunks, None)) is None:
                raise InputError("the data of an array in it ends early")
            passed = min(start - held_from, len(held))
            held, held_from = held[passed:] + chunk, held_from + passed
        shape, strides = [side for _, side in axes], [stride for stride, _ in axes]
        yield at, np.ndarray(shape, dtype, held, start - held_from, strides)


def _span(axes: _Axes, itemsize: int) -> int:
    return itemsize + sum(stride * (side - 1) for stride, side in axes)


def _boxes(at: int, start: int, axes: _Axes, view: View) -> Iterator[tuple[int, int, _Axes]]:
    """Cut a view into boxes that each lie within a block."""
    if _span(axes, view.dtype.itemsize) <= _BLOCK_BYTES:
        yield start, at, axes
        return
    (stride, side), *inner = axes
    step = max(1, _BLOCK_BYTES // stride)
    for first in range(0, side, step):
        count = min(step, side - first)
        box = [(stride, count), *inner] if count > 1 else inner
        yield from _boxes(at, start + first * stride, box, view)
