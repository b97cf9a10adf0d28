"""The retained-size tree: which of its nodes to show, and as indented text."""

import re

from ..._model.nodes import own_bytes
from ..._model.records import Measurement, Node
from ..._model.units import format_size
from ..views.autograd import graph_path
from ..views.branches import ITSELF, Branch, draw
from ..views.cells import short_type
from .table import finding_lines, summary_lines
from .terminal import for_terminal, printable, shorten, show_path

__all__ = ["node_note", "outline", "short_type", "tree"]

_PASSES_ON = 0.95
# Every parameter is shared with its optimiser, which is no news.
_TRAINING = re.compile(r"\.state<key |\.param_groups\[")


def tree(
    report: Measurement, *, depth: int | None, cutoff: float, top: int | None, si: bool
) -> str:
    def figures(size: int) -> str:
        return f"{format_size(size, si=si):>10}  {size / (report.total_bytes or 1):4.0%}"

    drawing = draw(outline(report.root, depth=depth, cutoff=cutoff, top=top), figures)
    lines = [drawing, "", *summary_lines(report, si=si)]
    if report.findings:
        lines += ["", *finding_lines(report.findings, top=5, si=si)]
    return for_terminal("\n".join(lines))


def outline(root: Node, *, depth: int | None, cutoff: float, top: int | None) -> Branch:
    """Choose what to show: `top` children a node, each at least `cutoff` of the total."""
    smallest = cutoff * root.retained_bytes

    def grow(node: Node, level: int) -> Branch:
        return Branch(
            label=show_path(node.path),
            size=node.retained_bytes,
            count=node.count,
            note=f"{short_type(node.type)}  {node_note(node)}".rstrip(),
            details=tuple(
                shorten(printable(f"@{name} = {value!r}"), 160)
                for name, value in (node.attrs or {}).items()
            ),
            children=() if depth is not None and level >= depth else inside(node, level),
        )

    def inside(node: Node, level: int) -> tuple[Branch, ...]:
        kept = [c for c in node.children if c.retained_bytes >= smallest or c.link or c.attrs][:top]
        if not kept and (level or not (node.children or node.omitted_count)):
            return ()
        own = own_bytes(node)
        if len(kept) == len(node.children) - 1 and not node.omitted_count and not own:
            kept = list(node.children)  # "1 more" would take the same line
        chains = [_past_wrappers(child, smallest) for child in kept]
        shown = sorted((chain[-1] for chain in chains), key=lambda child: -child.retained_bytes)
        more = _count(node) - sum(child.count for child in kept)
        more += sum(_count(n) - n.children[0].count for chain in chains for n in chain[:-1])
        rest = node.retained_bytes - sum(child.retained_bytes for child in shown)
        # A node's own bytes go with "N more", unless they are worth a line.
        itself = rest if not more else own if own >= smallest else 0
        tail = [Branch(label=ITSELF, size=itself)] if itself else []
        tail += [Branch(label=f"{more:,} more", size=rest - itself)] if more else []
        return (*(grow(child, level + 1) for child in shown), *tail)

    return grow(root, 0)


def _count(node: Node) -> int:
    """How many parts lie directly in a node."""
    return node.omitted_count + sum(child.count for child in node.children)


def _past_wrappers(node: Node, smallest: float) -> list[Node]:
    """The way down through nodes that hold nothing worth a line besides one child."""
    chain, least = [node], _PASSES_ON * node.retained_bytes
    while smallest and node.children and not (node.shared_by or node.attrs):
        child, *others = node.children
        if not child.retained_bytes >= least > 0 or child.shared_by:
            break
        if not child.path.startswith(node.path):
            break
        if any(other.retained_bytes >= smallest or other.link or other.attrs for other in others):
            break
        chain.append(node := child)
    return chain


def node_note(node: Node) -> str:
    """Where a link leads, or who shares a part."""
    if node.link:
        return printable(f"-> {node.link}")
    sharers = node.shared_by
    if node.type.endswith(".Parameter"):
        sharers = tuple(path for path in sharers if not _TRAINING.search(path))
    if not sharers or sharers == (node.path,) != node.shared_by:
        return ""
    paths = [show_path(graph_path(path) or path, 40) for path in sharers]
    lead, most = "shared by", 3
    if len("".join(paths[:most])) > 45:
        most = 1
        if len(paths) > 1 and node.path.startswith(sharers[0]):  # the line names it already
            lead, paths = "shared with", paths[1:]
    return f"{lead} {', '.join(paths[:most])}{', …' if len(paths) > most else ''}"
