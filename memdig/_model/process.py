"""The plain, immutable data about a whole process."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._pickles import pickles_by_name

PARTS = ("objects", "garbage", "allocator-free", "code", "unexplained")
# Where a path starts, if not at a module or a thread.
IMPORTED_CODE, HELD_FROM_C, GARBAGE = "<imported code>", "<held from C>", "<garbage>"
INTERNAL = "<internal>"
EXCEPTION = "<exception>"
# What a peak's rises during all imports are listed under.
IMPORTS = "imports"


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class ProcessMemory:
    """A process's resident memory, and the `parts` that add up to it.

    The CUDA figures are those of torch's allocator over all devices, or None if it has not started.
    `with_children_bytes` is this process and its descendants, with a shared page counted once; it
    is None where the system cannot tell. Only a report of `memdig run` or `memdig watch` has a
    `peak`, and a `run`.
    """

    rss_bytes: int
    parts: Mapping[str, int]
    cuda_allocated_bytes: int | None = None
    cuda_reserved_bytes: int | None = None
    children: tuple["ChildProcess", ...] = ()
    with_children_bytes: int | None = None
    peak: "Peak | None" = None
    run: "Run | None" = field(default=None, repr=False)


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
class Peak:
    """The most memory that a process had resident, `seconds` after the start, and what led to it.

    `line` is the innermost line of the user's own code, as "FILE:NUMBER". It is in `function`,
    reads `source`, and was in a call of the library function `inside`. `rises` has the bytes by
    which memory reached new heights under each such line, largest first.

    `holders` are the largest of a snapshot from `holders_seconds`, when `holders_rss_bytes` were
    resident. `with_children_bytes` is the highest sample of the process and its descendants.
    Unless `exact`, `rss_bytes` was sampled too, and so is a lower bound.
    """

    rss_bytes: int
    seconds: float
    exact: bool = True
    with_children_bytes: int | None = None
    line: str | None = None
    function: str | None = None
    source: str | None = None
    inside: str | None = None
    rises: Mapping[str, int] = field(default_factory=dict)
    holders: tuple[Growth, ...] = ()
    holders_rss_bytes: int | None = None
    holders_seconds: float | None = None


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Each row has a value for each snapshot. `holders`, by path, and `others` are all objects."""

    seconds: tuple[float, ...]
    rss_bytes: tuple[int, ...]
    holders: Mapping[str, tuple[int, ...]]
    others: tuple[int, ...]


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Run:
    """How a program ran and ended.

    `ending` is "running", "exited" with a `status` and perhaps by an `exception`, "killed" by a
    `signal`, "stopped" at `--limit`, "ended" in a way that is not known, or "watched". Then it had
    `last_bytes`, with its children. `limit_kind` is "container" or "--limit".

    `highs` has the highest resident size in each of equal intervals, and `highs_with_children` that
    of the family. `held` is what its snapshots found, and `growth` what came after the first.
    """

    program: str
    seconds: float
    ending: str
    status: int | None = None
    signal: str | None = None
    exception: str | None = None
    last_bytes: int = 0
    limit_bytes: int | None = None
    limit_kind: str | None = None
    notes: tuple[str, ...] = ()
    highs: tuple[int, ...] = ()
    highs_with_children: tuple[int, ...] = ()
    held: Timeline | None = None
    growth: Timeline | None = None


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class ChildProcess:
    """A descendant of a process. `private_bytes` is the resident memory that it shares with none.

    A size that cannot be read is None. Under `memdig run` the sizes are each child's highest, and
    a Python worker has a `peak`, and `was_killed` if it ended with no chance to say so.
    """

    pid: int
    command: str
    rss_bytes: int | None
    private_bytes: int | None
    peak: Peak | None = None
    was_killed: bool = False


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Holder:
    """A path that keeps something alive, or `count` like ones.

    With `is_view`, it leads to another array or tensor over the same memory.
    """

    path: str
    count: int = 1
    is_view: bool = False
