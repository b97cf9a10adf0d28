"""Joining several reports into one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from .._build.report import build_report
from .._model.nodes import omitted_with
from .._model.records import MAX_TREE_DEPTH, Finding, Measurement, Node
from .._model.steps import join_paths

COMBINED_TYPE = "reports"


def combined(reports: Mapping[str, Measurement]) -> Measurement:
    parts = {f"[{name!r}]": report for name, report in reports.items()}
    arrays = [
        replace(
            array,
            path=join_paths(prefix, array.path),
            aliases=tuple(join_paths(prefix, alias) for alias in array.aliases),
            belongs_to=array.belongs_to and join_paths(prefix, array.belongs_to),
        )
        for prefix, report in parts.items()
        for array in report.arrays
    ]
    findings = [
        replace(finding, path=join_paths(prefix, finding.path))
        for prefix, report in parts.items()
        for finding in report.findings
    ]
    by_kind: Counter[str] = Counter()
    by_type: Counter[str] = Counter()
    roles: Counter[str] = Counter()
    for report in parts.values():
        roles.update(report.by_role)
        by_kind.update(report.by_kind)
        by_type.update(report.by_type)
    children = [
        replace(_moved(report.root, prefix, 1), path=prefix) for prefix, report in parts.items()
    ]
    root = Node(
        path="",
        type=COMBINED_TYPE,
        retained_bytes=sum(child.retained_bytes for child in children),
        array_bytes=sum(child.array_bytes for child in children),
        children=tuple(sorted(children, key=lambda child: -child.retained_bytes)),
    )
    return build_report(
        root,
        arrays=tuple(sorted(arrays, key=lambda array: -array.held_bytes)),
        logical_bytes=sum(report.logical_bytes for report in parts.values()),
        by_kind=by_kind,
        by_type=by_type,
        findings=[*findings, *_counted_twice(parts)],
        roles=roles or None,
        parameter_count=sum(report.parameter_count or 0 for report in parts.values()) or None,
    )


def _moved(node: Node, prefix: str, depth: int) -> Node:
    moved = replace(
        node,
        path=join_paths(prefix, node.path),
        shared_by=tuple(join_paths(prefix, path) for path in node.shared_by),
    )
    if depth < MAX_TREE_DEPTH:
        return replace(moved, children=tuple(_moved(c, prefix, depth + 1) for c in node.children))
    count, size = omitted_with(node, node.children)
    return replace(moved, children=(), omitted_count=count, omitted_bytes=size)


def _counted_twice(parts: Mapping[str, Measurement]) -> list[Finding]:
    """Reports hold no addresses, so whether two of them saw the same mapping is unknown."""
    return [
        Finding(
            code="estimate",
            path="",
            message=f"{holders} of the reports hold {kind} memory. "
            "What they have in common is counted once for each, so the total may be too high.",
        )
        for kind in ("shared", "mapped")
        if (holders := sum(bool(report.by_kind.get(kind)) for report in parts.values())) > 1
    ]
