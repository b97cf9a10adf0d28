"""Findings that say how to save memory, and the statistics that come from reading the data."""

from collections import defaultdict
from collections.abc import Iterator

from ..._model.records import Finding, Stats
from ..graph.graph import Graph
from ..graph.names import Names
from ..graph.ownership import Ownership
from ..graph.steps import SMALLEST_FOLD
from .advice import SMALLEST_PART, Advice
from .attached_graphs import attached_graphs
from .pinned import pinned_buffers
from .roles import Roles

_SMALLEST_SAVING = 64 * 1024
_SMALLEST_SHARE = 0.01
_MOST_PER_CODE = 50


def review(
    graph: Graph,
    ownership: Ownership,
    names: Names,
    total: int,
    roles: Roles,
    *,
    analyze: bool,
) -> tuple[dict[int, Stats], list[Finding]]:
    """Each row's statistics, if `analyze`, and the savings worth mentioning."""
    advice = list(pinned_buffers(graph, ownership, roles))
    stats: dict[int, Stats] = {}
    if analyze:
        from .wasteful_data import analyse

        stats, from_data = analyse(graph, ownership, names, roles)
        advice += from_data
    findings = [
        *_folded(advice, ownership, names),
        *attached_graphs(graph, ownership, names, roles),
    ]
    return stats, _worth_saying(findings, total)


def _folded(advice: list[Advice], ownership: Ownership, names: Names) -> Iterator[Finding]:
    """Fold like siblings' advice together."""
    alike: dict[tuple[str, str, str], list[Advice]] = defaultdict(list)
    for each in advice:
        if each.saving >= SMALLEST_PART:
            pattern = names.starred(names.entry(ownership.nodes[each.row]))
            alike[each.code, pattern, each.remedy].append(each)
    for (code, pattern, _), group in alike.items():
        for members in [group] if len(group) >= SMALLEST_FOLD else [[each] for each in group]:
            if (saving := sum(each.saving for each in members)) < _SMALLEST_SAVING:
                continue
            largest = max(members, key=lambda each: each.saving)
            path, message = names.path(ownership.nodes[largest.row]), largest.message
            if len(members) > 1:
                path, message = pattern, f"At {path} and {len(members) - 1:,} like it: {message}"
            yield Finding(code=code, path=path, message=message, saving_bytes=saving)


def _worth_saying(found: list[Finding], total: int) -> list[Finding]:
    by_code: dict[str, list[Finding]] = defaultdict(list)
    for finding in found:
        if (finding.saving_bytes or 0) >= _SMALLEST_SAVING:
            by_code[finding.code].append(finding)
    findings = []
    for group_findings in by_code.values():
        if sum(finding.saving_bytes or 0 for finding in group_findings) >= _SMALLEST_SHARE * total:
            group_findings.sort(key=lambda finding: -(finding.saving_bytes or 0))
            findings += group_findings[:_MOST_PER_CODE]
    return findings
