"""What every model format is read into: parts that hold other parts, arrays, and bytes on disk."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..._model.units import format_size
from ..summary import Summary
from .streams import Stream

LARGE_RUN = 64 * 1024
_MOST_RUNS = 5


@dataclass(slots=True, eq=False, kw_only=True)
class Extent:
    """A run of data that arrays may share. It takes `stored` bytes on disk and `nbytes` loaded.

    It is `length` bytes of a `stream`, or so small that its `content` was kept. With `is_text`,
    each byte is written as a character in UTF-8, as pickle's protocol 2 does.
    """

    nbytes: int
    stored: int = 0
    stream: Stream | None = None
    start: int = 0
    length: int = 0
    is_text: bool = False
    is_big_endian: bool = False
    content: bytes | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class View:
    """Where an array's elements lie in an extent. Offset and strides are in bytes.

    With `bits_of`, such as "bfloat16", the elements are unsigned integers with that type's bits.
    """

    extent: Extent
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0
    bits_of: str | None = None

    @property
    def span(self) -> int:
        """The bytes from its first element to the end of its last."""
        if 0 in self.shape:
            return 0
        axes = zip(self.shape, self.strides, strict=True)
        return self.dtype.itemsize + sum((side - 1) * stride for side, stride in axes)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredArray:
    """An array, tensor or column. It has no `view` if its elements cannot be read as they lie.

    A reader whose library decodes the values gives them to a `summary` instead.
    """

    type: str
    shape: tuple[int, ...]
    dtype: str
    nbytes: int
    extents: tuple[Extent, ...]
    view: View | None = None
    is_tensor: bool = False
    chunks: tuple[int, ...] | None = None
    filters: tuple[str, ...] = ()
    attrs: Mapping[str, Any] | None = None
    summary: Summary | None = None


class Field(NamedTuple):
    """Numbers or short strings in a part. Where they are many, the step has a `*`."""

    step: str
    type: str
    size: int
    number: int = 1


@dataclass(slots=True, eq=False, repr=False)
class Part:
    """An object, a file or an array, with a step of its path for each of its `members`.

    `own_bytes` is all but its members and its data, which is in the `array` or the `blob`. It
    includes its `fields`.
    """

    type: str
    own_bytes: int = 0
    file_bytes: int | None = None  # if it is a whole file, whose headers are then its own too
    members: list[tuple[str, "Part"]] = field(default_factory=list)
    fields: Sequence[Field] = ()
    array: StoredArray | None = None
    blob: Extent | None = None
    role: str | None = None  # of the tensors at and under it
    is_rigid: bool = False  # its library fixes the dtypes of the arrays in it
    has_bare_names: bool = False  # its members' steps are the names of tensors
    attrs: Mapping[str, Any] | None = None
    notes: tuple[tuple[str, str], ...] = ()  # the codes and messages of findings

    @property
    def extents(self) -> tuple[Extent, ...]:
        if self.array is not None:
            return self.array.extents
        return () if self.blob is None else (self.blob,)


def joined(files: Iterable[Part]) -> Part:
    """A model's files as one part, which is the first with the tensors of all."""
    first, *others = files
    whole = replace(first, members=[*first.members])
    for part in others:
        whole.file_bytes = (whole.file_bytes or 0) + (part.file_bytes or 0)
        whole.members += part.members
        whole.notes += part.notes
    return whole


def has_arrays(root: Part) -> bool:
    waiting, seen = [root], {root}
    while waiting:
        if (part := waiting.pop()).array is not None:
            return True
        waiting += (new := {member for _, member in part.members} - seen)
        seen |= new
    return False


def note_unexplained(root: Part, runs: Iterable[tuple[Part, int]]) -> None:
    """Give findings to the parts with large `runs` of bytes that their reader made nothing of."""
    sizes = Counter[Part]()
    for part, size in runs:
        sizes[part] += size
    named = [(part, size) for part, size in sizes.most_common(_MOST_RUNS) if size >= LARGE_RUN]
    found = [(part, f"{format_size(size)} here") for part, size in named]
    if (rest := sizes.total() - sum(size for _, size in named)) >= LARGE_RUN:
        places = len(sizes) - len(named)
        found.append((root, f"{format_size(rest)} in {places:,} {'more ' * bool(named)}places"))
    for part, what in found:
        message = (
            f"memdig cannot tell what the {what} holds. The total counts it, "
            "but any arrays in it have no row and are not in logical_bytes."
        )
        part.notes += (("unexplained", message),)


def packed_strides(
    shape: Sequence[int], itemsize: int, *, fortran: bool = False
) -> tuple[int, ...]:
    return tuple(
        itemsize * math.prod(shape[:axis] if fortran else shape[axis + 1 :])
        for axis in range(len(shape))
    )


def checked_counts(counts: Any) -> tuple[int, ...]:
    """A shape or strides from a file. Raises ValueError or TypeError for anything else."""
    if len(counts) > 64 or not all(type(n) is int and 0 <= n < 1 << 63 for n in counts):
        raise ValueError("a shape, stride or offset is not a whole number from 0 up")
    if math.prod(filter(None, counts)) >= 1 << 256:
        raise ValueError("a shape is too large")
    return tuple(counts)
