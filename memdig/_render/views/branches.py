"""The lines of a tree, chosen from a report or a diff, and drawing them as text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..text.terminal import for_terminal, shorten, with_count

ITSELF = "(itself)"

_LABEL_WIDTH = 64


@dataclass(frozen=True, kw_only=True)
class Branch:
    """A line of a tree. Its text is printable, and its children, if any, add up to its `size`."""

    label: str
    size: int
    count: int = 1
    note: str = ""
    details: tuple[str, ...] = ()
    children: tuple["Branch", ...] = ()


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
