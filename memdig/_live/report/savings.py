"""Findings that say how to save memory, and the statistics that come from reading the data."""

from collections import defaultdict

from ..._model.records import Finding, Stats
from ..graph.graph import Graph
from ..graph.names import Names
from ..graph.ownership import Ownership
from ..graph.steps import SMALLEST_FOLD
from .advice import SMALLEST_PART, Advice
from .pinned import pinned_buffers
from .row_data import mask_of, readable_rows

_SMALLEST_SAVING = 64 * 1024
_SMALLEST_SHARE = 0.01
_MOST_PER_CODE = 50


def review(
    graph: Graph, ownership: Ownership, names: Names, total: int, *, analyze: bool
) -> tuple[dict[int, Stats], list[Finding]]:
    """Each row's statistics, if `analyze`, and the savings worth mentioning."""
    advice = list(pinned_buffers(graph, ownership))
    stats: dict[int, Stats] = {}
    if analyze:
        from ..._values.stats import array_stats
        from .wasteful_data import from_data, replaceable_rows

        readable = readable_rows(graph, ownership)
        stats = {
            row: found
            for row, data in readable.items()
            if (found := array_stats(data, mask_of(data)))
        }
        replaceable = replaceable_rows(graph, ownership)
        readable = {
            row: data
            for row, data in readable.items()
            if replaceable[row] and mask_of(data) is None
        }
        advice += from_data(graph, ownership, names, readable, stats)
    if not advice:
        return stats, []
    return stats, _worth_saying(advice, ownership, names, total)


def _worth_saying(
    advice: list[Advice], ownership: Ownership, names: Names, total: int
) -> list[Finding]:
    """Fold like siblings' advice together, and drop what would save too little."""
    alike: dict[tuple[str, str, str], list[Advice]] = defaultdict(list)
    for each in advice:
        if each.saving >= SMALLEST_PART:
            pattern = names.starred(names.entry(ownership.nodes[each.row]))
            alike[each.code, pattern, each.remedy].append(each)
    by_code: dict[str, list[Finding]] = defaultdict(list)
    for (code, pattern, _), group in alike.items():
        for members in [group] if len(group) >= SMALLEST_FOLD else [[each] for each in group]:
            if (saving := sum(each.saving for each in members)) < _SMALLEST_SAVING:
                continue
            largest = max(members, key=lambda each: each.saving)
            path, message = names.path(ownership.nodes[largest.row]), largest.message
            if len(members) > 1:
                path, message = pattern, f"At {path} and {len(members) - 1:,} like it: {message}"
            by_code[code].append(
                Finding(code=code, path=path, message=message, saving_bytes=saving)
            )
    findings = []
    for group_findings in by_code.values():
        if sum(finding.saving_bytes or 0 for finding in group_findings) >= _SMALLEST_SHARE * total:
            group_findings.sort(key=lambda finding: -(finding.saving_bytes or 0))
            findings += group_findings[:_MOST_PER_CODE]
    return findings
