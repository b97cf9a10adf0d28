"""A report on a namespace, as a ranking of its variables."""

import re
from collections.abc import Sequence

from ..._model.records import Finding, Measurement
from ..._model.units import format_size
from ..views.labels import short_type, show_path
from ..views.summary import summary_lines
from ..views.trees import node_note
from .findings import finding_lines
from .terminal import grid

_SHOWN = 20


def variables_table(report: Measurement, history: Sequence[Finding]) -> str:
    """The report's root is a dict of the variables. `history` is about what else IPython keeps."""
    lines = _variable_lines(report)
    if findings := [*history, *report.findings]:
        lines += ["", *map(_as_source, finding_lines(findings, top=5, si=False))]
    return "\n".join(lines)


def _variable_lines(report: Measurement) -> list[str]:
    nodes = [node for node in report.root.children if not node.path.startswith("<key")]
    if not nodes:
        return ["No variables yet."]
    rows = [
        [
            _as_source(show_path(node.path, 60)) + (f"  ×{node.count:,}" if node.count > 1 else ""),
            short_type(node.type),
            format_size(node.retained_bytes),
            f"{node.retained_bytes / report.total_bytes:.0%}",
            _as_source(node_note(node)),
        ]
        for node in nodes[:_SHOWN]
    ]
    lines = [grid(["variable", "type", "retained", "share", ""], rows, "llrrl")]
    if rest := nodes[_SHOWN:]:
        size = report.root.omitted_bytes + sum(node.retained_bytes for node in rest)
        lines.append(f"… {len(rest) + report.root.omitted_count:,} more, {format_size(size)}")
    return [*lines, "", *summary_lines(report, si=False)]


def _as_source(text: str) -> str:
    """`['model'].coef_` is written `model.coef_` at the prompt."""
    return re.sub(r"(^| )\['(\w+)'\]", r"\1\2", text)
