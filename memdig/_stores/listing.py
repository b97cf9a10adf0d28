"""Turns the groups and arrays of a store into a measurement."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._model.records import (
    MAX_TREE_DEPTH,
    ArrayInfo,
    Finding,
    Measurement,
    Node,
    largest_first,
    ranked_findings,
)

ROOT = 0


@dataclass
class _Part:
    node: Node
    parent: int
    depth: int
    children: list[Node] = field(default_factory=list)


class Listing:
    """Collects a store's parts, parents first. All of its bytes are of one `kind`."""

    def __init__(self, root_type: str, kind: str) -> None:
        self._kind = kind
        root = Node(path="", type=root_type, retained_bytes=0)
        self._parts = [_Part(root, ROOT, 1)]
        self._arrays: dict[str, ArrayInfo] = {}
        self._findings: list[Finding] = []
        self._skipped: list[str] = []

    def set_root_attrs(self, attrs: Mapping[str, Any] | None) -> None:
        self._parts[ROOT].node = replace(self._parts[ROOT].node, attrs=attrs)

    def add_part(
        self,
        path: str,
        type: str,
        parent: int = ROOT,
        *,
        own_bytes: int = 0,
        attrs: Mapping[str, Any] | None = None,
        link: str | None = None,
    ) -> int:
        """Add something that is not an array. Returns the `parent` to give its members."""
        node = Node(path=path, type=type, retained_bytes=own_bytes, attrs=attrs, link=link)
        return self._attach(node, parent)

    def add_array(self, array: ArrayInfo, parent: int = ROOT) -> None:
        path, copies = array.path, 1
        while path in self._arrays:
            copies += 1
            path = f"{array.path}<{copies}>"
        self._arrays[path] = replace(array, path=path, kind=self._kind)
        held = array.held_bytes
        node = Node(path=path, type=array.type, retained_bytes=held, array_bytes=held)
        if path:
            self._attach(node, parent)
        else:
            root = self._parts[ROOT]
            root.node = replace(node, type=root.node.type)

    def note(self, code: str, path: str, message: str, saving_bytes: int | None = None) -> None:
        finding = Finding(code=code, path=path, message=message, saving_bytes=saving_bytes)
        self._findings.append(finding)

    def skip(self, path: str) -> None:
        """Record that `path` was left out on request."""
        self._skipped.append(path)

    def measurement(self, total_bytes: int | None = None) -> Measurement:
        """Finish. `total_bytes` is the size of a whole store that is more than its parts."""
        listed = sum(part.node.retained_bytes for part in self._parts)
        if total_bytes is not None:
            self._explain_total(total_bytes, listed)
        total = max(listed, total_bytes or 0)
        top = self._parts[ROOT]
        top.node = replace(top.node, retained_bytes=top.node.retained_bytes + total - listed)
        by_type: Counter[str] = Counter()
        for part in self._parts:
            by_type[part.node.type] += part.node.retained_bytes
        for part in reversed(self._parts[1:]):
            self._parts[part.parent].children.append(_with_children(part))
        root = _with_children(top)
        arrays = sorted(
            self._arrays.values(), key=lambda a: (-a.held_bytes, -(a.nbytes or 0), a.path)
        )
        return Measurement(
            total_bytes=total,
            array_bytes=root.array_bytes,
            logical_bytes=sum(array.nbytes or 0 for array in arrays),
            by_kind=largest_first({self._kind: total}),
            by_type=largest_first(by_type),
            arrays=tuple(arrays),
            findings=ranked_findings(self._findings),
            root=root,
        )

    def _attach(self, node: Node, parent: int) -> int:
        if self._parts[parent].depth == MAX_TREE_DEPTH:  # deeper parts sit beside their parents
            parent = self._parts[parent].parent
        self._parts.append(_Part(node, parent, self._parts[parent].depth + 1))
        return len(self._parts) - 1

    def _explain_total(self, total_bytes: int, listed: int) -> None:
        if listed > total_bytes:
            claim = f"Its parts claim {listed:,} bytes, but it has only {total_bytes:,}"
            self.note("estimate", "", f"{claim}: they overlap, or it is damaged.")
        self._findings += exclusion(self._skipped)


def exclusion(skipped: Sequence[str]) -> list[Finding]:
    """The finding for the paths of a file that were left out on request, if any were."""
    if not skipped:
        return []
    others = len(skipped) - 1
    what = f"This path and {others:,} more have" if others else "This path has"
    message = f"{what} no row, but the total is still the whole file's."
    return [Finding(code="excluded", path=skipped[0], message=message)]


def _with_children(part: _Part) -> Node:
    if not part.children:
        return part.node
    children = sorted(part.children, key=lambda node: (-node.retained_bytes, node.path))
    return replace(
        part.node,
        retained_bytes=part.node.retained_bytes + sum(node.retained_bytes for node in children),
        array_bytes=part.node.array_bytes + sum(node.array_bytes for node in children),
        children=tuple(children),
    )
