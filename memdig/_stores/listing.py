"""Collects the groups and arrays of a store that has a name for each. Its tree lists them all."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._build.report import report_of_store, unique_path
from .._build.tree import Branch, add_up
from .._model.records import MAX_TREE_DEPTH, ArrayInfo, Finding, Measurement

ROOT = 0


class Listing:
    """Parents are added first. All of the store's bytes are of one `kind`."""

    def __init__(self, root_type: str, kind: str) -> None:
        self.root, self._kind = Branch(root_type, path=""), kind
        self._branches, self._depths = [self.root], [1]
        self._uses: Counter[str] = Counter()
        self._findings: list[Finding] = []
        self._skipped: list[str] = []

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
        holder, depth = self._branches[parent], self._depths[parent] + 1
        if depth > MAX_TREE_DEPTH and holder.parent:  # deeper parts sit beside their parents
            holder, depth = holder.parent, MAX_TREE_DEPTH
        self._branches.append(
            Branch(type, holder, path=path, own=own_bytes, attrs=attrs, link=link)
        )
        self._depths.append(depth)
        return len(self._branches) - 1

    def add_array(self, array: ArrayInfo, parent: int = ROOT) -> None:
        path = unique_path(array.path, self._uses)
        branch = self._branches[self.add_part(path, array.type, parent) if path else ROOT]
        branch.row, branch.held = replace(array, path=path, kind=self._kind), array.held_bytes

    def note(self, code: str, path: str, message: str, saving_bytes: int | None = None) -> None:
        finding = Finding(code=code, path=path, message=message, saving_bytes=saving_bytes)
        self._findings.append(finding)

    def skip(self, path: str) -> None:
        """Record that `path` was left out on request."""
        self._skipped.append(path)

    def measurement(self, total_bytes: int | None = None) -> Measurement:
        """Finish. `total_bytes` is the size of a whole store that is more than its parts."""
        listed = sum(branch.own + branch.held for branch in self._branches)
        if total_bytes is not None and listed > total_bytes:
            claim = f"Its parts claim {listed:,} bytes, but it has only {total_bytes:,}"
            self.note("estimate", "", f"{claim}: they overlap, or it is damaged.")
        self.root.own += max((total_bytes or 0) - listed, 0)
        for branch in reversed(self._branches):
            add_up(branch)
        by_path = sorted(self._branches, key=lambda branch: branch.path or "")
        children: dict[Branch, list[Branch]] = {}
        for branch in by_path:
            if branch.parent is not None:
                branch.parent.children = children.setdefault(branch.parent, [])
                children[branch.parent].append(branch)
        return report_of_store(
            self.root, by_path, self._kind, findings=self._findings, skipped=self._skipped
        )
