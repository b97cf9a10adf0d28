"""The tree that a source gives the builder, and the frozen one that a report keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from .._model.records import ArrayInfo, Node


@dataclass(slots=True, eq=False, repr=False)
class Branch:
    """One part in its place in the tree, or `count` like ones.

    It knows its last `step`, and has a `path` only once something needs the text. `held` is its
    share of data, and `own` all else that is not in its children. The fields from `retained` on
    are those of a `Node`.
    """

    type: str
    parent: "Branch | None" = None
    step: str = ""
    path: str | None = None
    children: Sequence["Branch"] = ()
    own: int = 0
    held: int = 0
    row: ArrayInfo | None = None  # if it is an array
    role: str | None = None
    # The step, type, bytes and number of the small values within `own`.
    fields: Sequence[tuple[str, str, int, int]] = ()
    has_bare_names: bool = False  # its children's steps are the names of tensors
    retained: int = 0
    array_bytes: int = 0
    count: int = 1
    shared_by: tuple[str, ...] = ()
    omitted_count: int = 0
    omitted_bytes: int = 0
    attrs: Mapping[str, Any] | None = None
    link: str | None = None


def add_up(branch: Branch) -> None:
    """Finish a branch's sums, and pass them to its parent. Children must come first."""
    branch.retained += branch.own + branch.held
    if branch.row is not None:
        branch.array_bytes += branch.held
    if branch.parent is not None:
        branch.parent.retained += branch.retained
        branch.parent.array_bytes += branch.array_bytes


def frozen(branch: Branch) -> Node:
    """Every branch must have its path by now."""
    children = branch.children
    if len(children) > 1:
        children = sorted(children, key=attrgetter("retained"), reverse=True)
    return Node(
        path=branch.path or "",
        type=branch.type,
        retained_bytes=branch.retained,
        array_bytes=branch.array_bytes,
        count=branch.count,
        children=tuple(map(frozen, children)) if children else (),
        shared_by=branch.shared_by,
        omitted_count=branch.omitted_count,
        omitted_bytes=branch.omitted_bytes,
        attrs=branch.attrs,
        link=branch.link,
    )
