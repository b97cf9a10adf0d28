"""The retained-size tree as indented text."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._model.nodes import omitted_with
from .._model.records import Measurement, Node
from .._model.units import format_size
from .table import finding_lines, summary_lines
from .terminal import printable, shorten, show_path

_LABEL_WIDTH = 64
_PASSES_ON = 0.95


@dataclass(frozen=True)
class Branch:
    """A line of the tree: a node, the children worth showing, and a sum of the others."""

    node: Node
    children: tuple["Branch", ...]
    more_count: int
    more_bytes: int


def outline(root: Node, *, depth: int | None, cutoff: float, top: int | None) -> Branch:
    """Choose what to show: `top` children a node, each at least `cutoff` of the total."""
    smallest = cutoff * root.retained_bytes

    def grow(node: Node, level: int) -> Branch:
        if depth is not None and level >= depth:
            return Branch(node, (), 0, 0)
        kept = [
            child
            for child in node.children
            if child.retained_bytes >= smallest or child.link or child.attrs
        ][:top]
        if not kept and level:
            return Branch(node, (), 0, 0)
        if len(kept) == len(node.children) - 1 and not node.omitted_count:
            kept = list(node.children)  # "1 more" would take the same line
        kept_ids = set(map(id, kept))
        rest = [child for child in node.children if id(child) not in kept_ids]
        return Branch(
            node,
            tuple(grow(_skip_wrappers(child) if cutoff else child, level + 1) for child in kept),
            *omitted_with(node, rest),
        )

    return grow(root, 0)


def _skip_wrappers(node: Node) -> Node:
    """Step down past nodes that only pass their bytes on to one child."""
    while node.children and not (node.shared_by or node.attrs):
        child = node.children[0]
        is_wrapper = child.retained_bytes >= _PASSES_ON * node.retained_bytes > 0
        if not is_wrapper or child.shared_by or not child.path.startswith(node.path):
            break
        if any(other.link or other.attrs for other in node.children[1:]):
            break
        node = child
    return node


def short_type(name: str) -> str:
    return printable(name.rpartition(".")[2])


def node_note(node: Node) -> str:
    """Where a link leads, or who shares a part."""
    if node.link:
        return printable(f"-> {node.link}")
    if not node.shared_by:
        return ""
    paths = [show_path(path, 40) for path in node.shared_by[:3]]
    if len("".join(paths)) > 60:
        del paths[2:]
    return f"shared by {', '.join(paths)}{', …' if len(node.shared_by) > len(paths) else ''}"


def tree(
    report: Measurement, *, depth: int | None, cutoff: float, top: int | None, si: bool
) -> str:
    branch = outline(report.root, depth=depth, cutoff=cutoff, top=top)
    rows = list(_rows(branch, "", "", ""))
    width = max(len(label) for label, size, _ in rows if size is not None)
    lines = []
    for label, size, note in rows:
        if size is None:
            lines.append(label)
            continue
        share = f"{size / (report.total_bytes or 1):.0%}"
        lines.append(
            f"{label:{width}}  {format_size(size, si=si):>10}  {share:>4}  {note}".rstrip()
        )
    lines += ["", *summary_lines(report, si=si)]
    if report.findings:
        lines += ["", *finding_lines(report.findings, top=5, si=si)]
    return "\n".join(lines)


def _rows(
    branch: Branch, lead: str, indent: str, parent: str
) -> Iterator[tuple[str, int | None, str]]:
    node = branch.node
    room = max(_LABEL_WIDTH - len(lead), 24)
    label = show_path(node.path)
    if len(label) > room and parent and node.path.startswith(parent):
        label = f"…{printable(node.path.removeprefix(parent))}"
    label = shorten(label, room) + (f"  ×{node.count:,}" if node.count > 1 else "")
    yield lead + label, node.retained_bytes, f"{short_type(node.type)}  {node_note(node)}"
    for name, value in (node.attrs or {}).items():
        yield indent + shorten(printable(f"@{name} = {value!r}"), 160), None, ""
    for at, child in enumerate(branch.children, 1):
        last = at == len(branch.children) and not branch.more_count
        corner, rail = ("└─ ", "   ") if last else ("├─ ", "│  ")
        yield from _rows(child, indent + corner, indent + rail, node.path)
    if branch.more_count:
        yield f"{indent}└─ {branch.more_count:,} more", branch.more_bytes, ""
