"""A session's variables ranked by size, and what else its process holds."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from ..._model.records import Measurement, Node
from ..._model.steps import split_steps
from ..._model.units import format_size
from ..views.labels import node_type, printable, show_path, with_count
from ..views.process import process_lines
from ..views.summary import summary_lines
from ..views.trees import node_note, past_wrappers, shown_tree
from .findings import finding_lines
from .terminal import grid

_SHOWN, _SHOWN_ELSEWHERE = 20, 5
_SMALLEST_ELSEWHERE = 1 << 20
_ABOUT_THE_SESSION = ("ipython-history", "garbage")
_FIGURES = "matplotlib._pylab_helpers.Gcf"


def variables_table(
    report: Measurement, snapshot: Measurement, names: Sequence[str], module: str
) -> str:
    """The report's root is a dict of the variables. In the snapshot they are in `module`."""
    assert snapshot.process
    lines = [
        *_variable_lines(report),
        "",
        *map(printable, process_lines(snapshot.process, si=False)),
    ]
    lines += _elsewhere_lines(snapshot, {f"{module}.{name}" for name in names}, module)
    findings = [
        replace(finding, path=finding.path.removeprefix(f"{module}."))
        for finding in snapshot.findings
        if finding.code in _ABOUT_THE_SESSION
    ]
    if findings := [*findings, *report.findings]:
        lines += ["", *map(_as_source, finding_lines(findings, top=5, si=False))]
    return "\n".join(lines)


def _elsewhere_lines(snapshot: Measurement, variables: Set[str], module: str) -> list[str]:
    """The objects that no variable holds."""
    depth = len(split_steps(module)) + 1
    total = snapshot.total_bytes
    rows: list[tuple[int, str]] = []
    for node in sorted(_in_modules(snapshot.root), key=lambda node: -node.retained_bytes):
        if "".join(split_steps(node.path)[:depth]) in variables:
            total -= node.retained_bytes
        elif node.retained_bytes >= _SMALLEST_ELSEWHERE and len(rows) < _SHOWN_ELSEWHERE:
            part = past_wrappers(node, smallest=node.retained_bytes / 20)[-1]
            label = with_count(show_path(part.path.removeprefix(f"{module}."), 70), part.count)
            if part.path.startswith(_FIGURES):
                label += '  (open figures; plt.close("all") frees them)'
            rows.append((part.retained_bytes, label))
    if rows and (rest := total - sum(size for size, _ in rows)):
        rows.append((rest, "elsewhere"))
    heading = f"Objects that no variable holds, {format_size(total)}{':' if rows else ''}"
    return [heading, *(f"{format_size(size):>12}  {label}" for size, label in rows)]


def _in_modules(node: Node) -> Iterator[Node]:
    """The parts that modules name, and the other starts of paths."""
    for child in node.children:
        yield from _in_modules(child) if child.type == "module" else [child]


def _variable_lines(report: Measurement) -> list[str]:
    nodes = [node for node in shown_tree(report.root).children if not node.path.startswith("<key")]
    if not nodes:
        return ["No variables yet."]
    # What variables share is a row of its own, and is often a few bytes of a library's internals.
    least = report.total_bytes / 100
    shown = [n for n in nodes if len(split_steps(n.path)) == 1 or n.retained_bytes >= least]
    rows = [
        [
            with_count(_as_source(show_path(node.path, 60)), node.count),
            node_type(node),
            format_size(node.retained_bytes),
            f"{node.retained_bytes / report.total_bytes:.0%}",
            _as_source(node_note(node)),
        ]
        for node in shown[:_SHOWN]
    ]
    lines = [grid(["variable", "type", "retained", "share", ""], rows, "llrrl")]
    if count := len(nodes) - len(rows) + report.root.omitted_count:
        size = report.total_bytes - sum(node.retained_bytes for node in shown[:_SHOWN])
        lines.append(f"… {count:,} more, {format_size(size)}")
    return [*lines, "", *summary_lines(report, si=False)]


def _as_source(text: str) -> str:
    """`['model'].coef_` is written `model.coef_` at the prompt."""
    return re.sub(r"(^| )\['(\w+)'\]", r"\1\2", text)
