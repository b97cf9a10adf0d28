"""The plain, immutable data that every source produces and every output reads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from .._pickles import pickles_by_name
from .process import ProcessMemory

K = TypeVar("K")
V = TypeVar("V")

KINDS = ("heap", "shared", "mapped", "device", "disk")
ROLES = ("parameters", "gradients", "optimizer", "buffers", "activations", "other")

# No source stores a deeper tree, so code that reads `Node.children` may recurse.
MAX_TREE_DEPTH = 64


@pickles_by_name
class FrozenDict(dict[K, V]):
    """A dict that refuses changes. Unlike a mapping proxy, it pickles."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("a memdig report cannot be changed; copy this mapping with dict()")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


NO_ROLES: Mapping[str, int] = FrozenDict()


def largest_first(sizes: Mapping[str, int]) -> FrozenDict[str, int]:
    """Freeze a table of totals, without its zeros."""
    ranked = sorted(sizes.items(), key=lambda item: (-item[1], item[0]))
    return FrozenDict((name, size) for name, size in ranked if size)


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Stats:
    """Statistics over an array's finite values. The first four are None if it has none."""

    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    nan_count: int = 0
    inf_count: int = 0


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Storage:
    """How an array is laid out in a file."""

    stored_bytes: int | None
    chunks: tuple[int, ...] | None = None
    filters: tuple[str, ...] = ()


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class ArrayInfo:
    """One array, tensor, column or dataset.

    `nbytes` is the size of its elements. `held_bytes` is its share of the report's `array_bytes`.
    For an optimiser's state, `belongs_to` is the path of its parameter.
    """

    path: str
    aliases: tuple[str, ...] = ()
    type: str
    shape: tuple[int, ...] | None
    dtype: str | None
    nbytes: int | None
    held_bytes: int
    kind: str = "heap"
    is_view: bool = False
    stats: Stats | None = None
    attrs: Mapping[str, Any] | None = None
    value_counts: Mapping[Any, int] | None = None
    storage: Storage | None = None
    belongs_to: str | None = None


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Node:
    """A part of the retained-size tree.

    `retained_bytes` is what the root reaches only through this part, and `array_bytes` is how much
    of that is array buffers. A node with `count` above 1 stands for that many like siblings, and
    its path has `*` where theirs differ. `shared_by` lists paths that reach a part which has more
    than one owner. Children too small to keep are summed up in `omitted_count` and `omitted_bytes`.
    """

    path: str
    type: str
    retained_bytes: int
    array_bytes: int = 0
    count: int = 1
    children: tuple["Node", ...] = field(default=(), repr=False)
    shared_by: tuple[str, ...] = ()
    omitted_count: int = 0
    omitted_bytes: int = 0
    attrs: Mapping[str, Any] | None = None
    link: str | None = None


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something worth knowing about a path: a doubt about its size, or a way to shrink it."""

    code: str
    path: str
    message: str
    saving_bytes: int | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Measurement:
    """Everything a source found out. `Report` adds the ways to show it.

    Sources keep these true:
    - `by_kind` adds up to `total_bytes`, which equals `root.retained_bytes`;
    - `by_role` is empty, or has each of `ROLES` in that order and adds up to `total_bytes`;
    - `parameter_count` is how many numbers the parameters are, where `by_role` is filled;
    - the `held_bytes` of `arrays` add up to `array_bytes`, which equals `root.array_bytes`;
    - `arrays` and each node's `children` come largest first, and array paths are unique;
    - `findings` are in the order of `ranked_findings`.
    """

    total_bytes: int
    array_bytes: int
    logical_bytes: int
    by_kind: Mapping[str, int]
    by_type: Mapping[str, int]
    arrays: Sequence[ArrayInfo]
    findings: tuple[Finding, ...]
    root: Node
    by_role: Mapping[str, int] = NO_ROLES
    process: ProcessMemory | None = None
    parameter_count: int | None = None

    @property
    def complete(self) -> bool:
        """False if something was met whose memory could not be measured."""
        return all(finding.code != "unmeasured" for finding in self.findings)

    @property
    def exact(self) -> bool:
        """False if the report is incomplete or a size in it is an estimate."""
        return not doubts(self.findings)

    @property
    def by_dtype(self) -> Mapping[str, int]:
        """`array_bytes` split by dtype, largest first."""
        totals: Counter[str] = Counter()
        for array in self.arrays:
            totals[array.dtype or "unknown"] += array.held_bytes
        return largest_first(totals)


def doubts(findings: Sequence[Finding]) -> list[Finding]:
    """The findings that say a size is not exact."""
    return [finding for finding in findings if finding.code in ("unmeasured", "estimate")]


def worst_doubts_first(findings: Sequence[Finding]) -> list[Finding]:
    """The doubts, with what is unmeasured before what is estimated."""
    return sorted(doubts(findings), key=lambda doubt: doubt.code != "unmeasured")


def ranked_findings(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Largest saving first; among findings that save nothing, doubts come first."""
    urgency = {"unmeasured": 0, "estimate": 1}
    return tuple(sorted(findings, key=lambda f: (-(f.saving_bytes or 0), urgency.get(f.code, 2))))
