"""A tree as indented text."""

from collections.abc import Callable, Iterator

from ..._model.records import Measurement
from ..._model.units import format_size
from ..views.labels import shorten, with_count
from ..views.summary import summary_lines
from ..views.trees import Branch, outline
from .table import with_findings
from .terminal import for_terminal

_LABEL_WIDTH = 64


def tree(
    report: Measurement, *, depth: int | None, cutoff: float, top: int | None, si: bool
) -> str:
    def figures(size: int) -> str:
        return f"{format_size(size, si=si):>10}  {size / (report.total_bytes or 1):4.0%}"

    drawing = draw(outline(report, depth=depth, cutoff=cutoff, top=top), figures)
    return with_findings(report, [[drawing], summary_lines(report, si=si)], si=si)


def draw(root: Branch, figures: Callable[[int], str]) -> str:
    """`figures` writes a size, always at the same width."""
    rows = [(for_terminal(label), branch) for label, branch in _labelled(root, "", "", "")]
    width = max(len(label) for label, branch in rows if branch)
    return "\n".join(
        f"{label:{width}}  {figures(branch.size)}  {branch.note}".rstrip() if branch else label
        for label, branch in rows
    )


def _labelled(
    branch: Branch, lead: str, indent: str, parent: str
) -> Iterator[tuple[str, Branch | None]]:
    label, room = branch.label, max(_LABEL_WIDTH - len(lead), 24)
    if len(label) > room and parent and label.startswith(parent):
        label = f"…{label.removeprefix(parent)}"
    yield lead + with_count(shorten(label, room), branch.count), branch
    for detail in branch.details:
        yield indent + detail, None
    for at, child in enumerate(branch.children, 1):
        corner, rail = ("└─ ", "   ") if at == len(branch.children) else ("├─ ", "│  ")
        yield from _labelled(child, indent + corner, indent + rail, branch.label)
