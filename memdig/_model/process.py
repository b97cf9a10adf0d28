"""The plain, immutable data about a whole process."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._pickles import pickles_by_name

PARTS = ("objects", "garbage", "allocator-free", "code", "unexplained")
# Where a path starts, if not at a module or a thread.
IMPORTED_CODE, HELD_FROM_C, GARBAGE = "<imported code>", "<held from C>", "<garbage>"
INTERNAL = "<internal>"
EXCEPTION = "<exception>"


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class ProcessMemory:
    """A process's resident memory, and the `parts` that add up to it.

    The CUDA figures are those of torch's allocator over all devices, or None if it has not started.
    """

    rss_bytes: int
    parts: Mapping[str, int]
    cuda_allocated_bytes: int | None = None
    cuda_reserved_bytes: int | None = None


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Growth:
    """A holder that grew, or shrank if `delta_bytes` is negative.

    `count` is how many like objects came or went at `path`, or changed there. `mostly_in` is the
    steps from one of them to where most of the bytes are.
    """

    path: str
    delta_bytes: int
    count: int = 1
    mostly_in: str = ""


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Holder:
    """A path that keeps something alive, or `count` like ones.

    With `is_view`, it leads to another array or tensor over the same memory.
    """

    path: str
    count: int = 1
    is_view: bool = False
