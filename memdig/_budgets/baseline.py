"""A baseline: a report cut down to what is worth keeping in git."""

import re
from dataclasses import replace

from .._model.nodes import all_nodes, omitted_with
from .._model.places import covering_path
from .._model.records import Finding, FrozenDict, Measurement, Node, worst_doubts_first
from .._model.summary_rows import SUMMARY_TYPE, summarised

_MOST_ROWS = 60
_MOST_NODES = 30
_MOST_DOUBTS = 5
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}")


def condensed(report: Measurement) -> Measurement:
    """The same totals with few rows and nodes, and nothing that differs from run to run."""
    rows = summarised(list(report.arrays), _MOST_ROWS)
    worst_first = worst_doubts_first(sorted(report.findings, key=lambda finding: finding.path))
    findings = [
        replace(doubt, message=_ADDRESS.sub("0x...", doubt.message))
        for doubt in worst_first[:_MOST_DOUBTS]
    ]
    # Without these, a budget that allows the listed paths would pass on the others.
    if rest := [doubt.path for doubt in worst_first[_MOST_DOUBTS:] if doubt.code == "unmeasured"]:
        message = f"This is a baseline, which sums up {len(rest):,} more findings like these."
        findings.append(Finding(code="unmeasured", path=covering_path(rest), message=message))
    if len(rows) < len(report.arrays):
        message = f"This is a baseline: its {len(rows)} rows sum up {len(report.arrays):,} arrays."
        findings.append(Finding(code="summary", path="", message=message))
    # The sort is stable, so a parent always comes before its children.
    largest = sorted(all_nodes(report.root), key=lambda node: -node.retained_bytes)[:_MOST_NODES]
    return Measurement(
        total_bytes=report.total_bytes,
        array_bytes=report.array_bytes,
        logical_bytes=report.logical_bytes,
        by_kind=report.by_kind,
        by_type=FrozenDict(),
        arrays=tuple(
            row
            if row.type == SUMMARY_TYPE
            else replace(row, stats=None, attrs=None, value_counts=None)
            for row in rows
        ),
        findings=tuple(findings),
        root=_pruned(report.root, set(map(id, largest))),
    )


def _pruned(node: Node, kept_ids: set[int]) -> Node:
    count, size = omitted_with(node, [c for c in node.children if id(c) not in kept_ids])
    return replace(
        node,
        children=tuple(_pruned(c, kept_ids) for c in node.children if id(c) in kept_ids),
        omitted_count=count,
        omitted_bytes=size,
        attrs=None,
    )
