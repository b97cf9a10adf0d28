"""The lines of a report's or a diff's tree: which parts to show, and what to say of each."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from ..._model.autograd_paths import borrower, graph_path
from ..._model.diff_records import Change, Comparison
from ..._model.nodes import own_bytes
from ..._model.records import Measurement, Node
from ..._model.steps import split_steps
from .change_rows import ChangeFolds
from .folding import NEARLY_ALL, Group
from .labels import counted, node_type, printable, shorten, show_path

ITSELF = "(itself)"

_BACKING = "<backing>"
# A part with less of all the change than this is not opened, unless every level is asked for.
_SMALLEST_OPENED = 0.02


@dataclass(frozen=True, kw_only=True)
class Branch:
    """A line of a tree. Its text is printable, and its children, if any, add up to its `size`."""

    label: str
    size: int
    count: int = 1
    note: str = ""
    details: tuple[str, ...] = ()
    children: tuple["Branch", ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Model(Node):
    """A part that is shown with its parameters, which the `borrowers` keep alive too."""

    borrowers: tuple[str, ...]


def shown_tree(node: Node) -> Node:
    """The retained-size tree, changed in two places where it would blame the wrong part.

    Parameters that an optimiser shares stand beside their model, which leaves the model nearly
    empty: they go back under it. And the block behind many columns is named after one of them.
    """
    children = [shown_tree(_with_block_name(child)) for child in node.children if not _lent(child)]
    for parameter in filter(_lent, node.children):
        sharers = tuple(path for path in parameter.shared_by if not borrower(path, parameter.type))
        own = replace(parameter, shared_by=sharers if len(sharers) > 1 else ())
        children = _with_parameter(node, children, own, _lent(parameter))
    if len(children) == len(node.children) and all(map(operator.is_, children, node.children)):
        return node
    return replace(node, children=_largest_first(children))


def _lent(node: Node) -> tuple[str, ...]:
    """The optimisers and graphs that share a parameter whose own path leads through a model."""
    if not node.shared_by or borrower(node.path, node.type) is not None:
        return ()
    found = (borrower(path, node.type) for path in node.shared_by)
    return tuple(path for path in found if path is not None)


def _with_parameter(
    parent: Node, children: list[Node], parameter: Node, borrowers: tuple[str, ...] = ()
) -> list[Node]:
    """Put a parameter as far down among the children as its path leads."""
    steps = split_steps(parameter.path.removeprefix(parent.path))
    starts = list(accumulate(steps[:-1], initial=parent.path))[1:]
    holders = [child for child in children if child.path in starts]
    if holders:
        holder = max(holders, key=lambda child: (len(child.path), child.retained_bytes))
    elif starts and parent.omitted_count and "*" not in steps[0]:
        # Without its parameters, the model was too small for the report to keep.
        holder = Node(path=starts[0], type="", retained_bytes=0, count=parent.count)
    else:
        return [*children, parameter]
    grown = replace(
        holder,
        retained_bytes=holder.retained_bytes + parameter.retained_bytes,
        array_bytes=holder.array_bytes + parameter.array_bytes,
        children=_largest_first(_with_parameter(holder, list(holder.children), parameter)),
    )
    if borrowers:
        fields = vars(grown).copy()
        grown = _Model(borrowers=tuple({*fields.pop("borrowers", ()), *borrowers}), **fields)
    return [*(child for child in children if child is not holder), grown]


def _largest_first(nodes: list[Node]) -> tuple[Node, ...]:
    return tuple(sorted(nodes, key=lambda node: -node.retained_bytes))


def _with_block_name(node: Node) -> Node:
    """`frame['a']<backing>` becomes `frame[*]<backing>` if other columns lie in it too."""
    column = node.path.removesuffix(_BACKING)
    if column == node.path or not column.endswith("]"):
        return node
    frame = "".join(split_steps(column)[:-1])
    if sum(path.startswith(f"{frame}[") for path in node.shared_by) < 2:
        return node
    return replace(node, path=f"{frame}[*]{_BACKING}")


def parameter_notes(report: Measurement) -> dict[str, str]:
    """By the path of an optimiser's tensor, and of the dict that it is in: whose state it is."""
    arrays = report.arrays if report.by_role.get("optimizer") else ()
    return {
        path: f"for {show_path(array.belongs_to)}"
        for array in arrays
        if array.belongs_to
        for path in (array.path, "".join(split_steps(array.path)[:-1]))
    }


def outline(report: Measurement, *, depth: int | None, cutoff: float, top: int | None) -> Branch:
    """Choose what to show: `top` children a node, each at least `cutoff` of the total."""
    smallest, parameters = cutoff * report.total_bytes, parameter_notes(report)

    def grow(node: Node, level: int) -> Branch:
        return Branch(
            label=show_path(node.path),
            size=node.retained_bytes,
            count=node.count,
            note=f"{node_type(node)}  {parameters.get(node.path) or node_note(node)}".strip(),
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
        chains = [past_wrappers(child, smallest) for child in kept]
        shown = sorted((chain[-1] for chain in chains), key=lambda child: -child.retained_bytes)
        more = _count(node) - sum(child.count for child in kept)
        more += sum(_count(n) - n.children[0].count for chain in chains for n in chain[:-1])
        rest = node.retained_bytes - sum(child.retained_bytes for child in shown)
        # A node's own bytes go with "N more", unless they are worth a line.
        itself = rest if not more else own if own >= smallest else 0
        tail = [Branch(label=ITSELF, size=itself)] if itself else []
        tail += [Branch(label=f"{more:,} more", size=rest - itself)] if more else []
        return (*(grow(child, level + 1) for child in shown), *tail)

    return grow(shown_tree(report.root), 0)


def _count(node: Node) -> int:
    """How many parts lie directly in a node."""
    return node.omitted_count + sum(child.count for child in node.children)


def past_wrappers(node: Node, smallest: float) -> list[Node]:
    """The way down through nodes that hold nothing worth a line besides one child."""
    chain, least = [node], NEARLY_ALL * node.retained_bytes
    while smallest and node.children and not (node_note(node) or node.attrs):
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
    if isinstance(node, _Model):
        borrowers = ", ".join(show_path(path, 40) for path in sorted(node.borrowers)[:2])
        return f"shares its parameters with {borrowers}{', …' if node.borrowers[2:] else ''}"
    if not (sharers := node.shared_by):
        return ""
    paths = [show_path(graph_path(path) or path, 40) for path in sharers]
    lead, most = "shared by", 3
    if len("".join(paths[:most])) > 45:
        most = 1
        if len(paths) > 1 and node.path.startswith(sharers[0]):  # the line names it already
            lead, paths = "shared with", paths[1:]
    return f"{lead} {', '.join(paths[:most])}{', …' if len(paths) > most else ''}"


def change_outline(
    diff: Comparison, changes: Sequence[Change], *, depth: int | None, top: int | None
) -> Branch:
    folds = ChangeFolds(diff, changes)
    smallest = _SMALLEST_OPENED * folds.root.weight

    def grow(group: Group[Change], level: int) -> Branch:
        size = _delta(group.rows)
        if not group.children and level:
            row = folds.row(group)
            note = printable(row.note)
            return Branch(label=show_path(row.path), size=size, count=row.count, note=note)
        is_open = depth is None or (level < depth and (group.weight >= smallest or not size))
        children = inside(group, level) if is_open and group.children else ()
        return Branch(label=show_path(group.path), size=size, count=group.count, children=children)

    def inside(group: Group[Change], level: int) -> tuple[Branch, ...]:
        branches = [grow(child, level + 1) for child in group.children[:top]]
        if rest := group.children[len(branches) :]:
            size = sum(_delta(child.rows) for child in rest)
            branches.append(Branch(label=counted(len(rest), "more path"), size=size))
        if any(change.is_array or change.delta_bytes for change in group.own):
            own = folds.own_row(group)
            branches.append(Branch(label=ITSELF, size=own.delta_bytes, note=printable(own.note)))
        return tuple(branches)

    return grow(folds.root, 0)


def _delta(changes: Sequence[Change]) -> int:
    return sum(change.delta_bytes for change in changes)
