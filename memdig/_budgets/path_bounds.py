"""The bytes under a path pattern, worked out from a report alone.

A report's tree is pruned and folded, so the answer is a pair of bounds. They are equal when the
tree has all the parts that matter.
"""

from dataclasses import dataclass

from .._model.autograd_paths import GRAPHS, names_a_python_step
from .._model.nodes import all_nodes
from .._model.paths import PathPattern
from .._model.records import ArrayInfo, Measurement, Node
from .._model.summary_rows import SUMMARY_TYPE
from .path_reach import most_reached
from .store_bounds import bounds_in_store

_LEAF_TYPES = ("numpy.ndarray", "str", "bytes")
_GRAPHS = PathPattern(GRAPHS)


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """`matched` is None if the report cannot tell whether the pattern matches anything."""

    matched: bool | None
    least: int
    most: int

    @classmethod
    def exactly(cls, size: int | None) -> "Bounds":
        return cls(matched=size is not None, least=size or 0, most=size or 0)


def bounds_under(report: Measurement, pattern: PathPattern) -> Bounds:
    if pattern.covers(""):
        return Bounds.exactly(report.total_bytes)
    nodes = list(all_nodes(report.root))
    arrays = list(report.arrays)
    lists_all = all(array.type != SUMMARY_TYPE for array in arrays)
    if lists_all and "heap" not in report.by_kind:
        matched, least, most = bounds_in_store(nodes, arrays, pattern)
        return Bounds(matched=matched, least=least, most=most)
    rows = [array for array in arrays if any(map(pattern.covers, (array.path, *array.aliases)))]
    least = max(sum(row.held_bytes for row in rows), _least(report.root, pattern))
    array_paths = {array.path for array in arrays}
    most = most_reached(
        report.root,
        pattern,
        may_refer=not _only_leaves(nodes, rows, pattern),
        may_be_array=lambda path: path in array_paths or not lists_all,
    )
    if names_a_python_step(pattern.text):
        # The tree has regrouped these steps, so a match may reach whatever a graph does.
        in_graphs = most_reached(report.root, _GRAPHS, may_refer=True, may_be_array=bool)
        if any(_GRAPHS.covers(node.path) for node in nodes):
            return Bounds(matched=True, least=least, most=max(least, most, in_graphs))
    if rows or any(pattern.covers(path) for n in nodes for path in (n.path, *n.shared_by)):
        return Bounds(matched=True, least=least, most=max(least, most))
    return Bounds(matched=None if most else False, least=0, most=most)


def _only_leaves(nodes: list[Node], rows: list[ArrayInfo], pattern: PathPattern) -> bool:
    """Whether the matches are all arrays or strings that refer to nothing else."""
    matches = [n for n in nodes if any(map(pattern.covers, (n.path, *n.shared_by)))]
    arrays = sum(node.count for node in matches if node.type == "numpy.ndarray")
    owners = {id(child): node.count for node in nodes for child in node.children}
    return (
        bool(matches)
        # A member of a fold that lacks a match of its own may refer to another's part instead.
        and all(node.count >= owners[id(node)] for node in matches)
        and arrays == len(rows)
        and all(node.type in _LEAF_TYPES and not node.children for node in matches)
        and not any(row.is_view or row.aliases or "object" in (row.dtype or "") for row in rows)
    )


def _least(node: Node, pattern: PathPattern) -> int:
    # Only some members of a fold may be shared.
    paths = (node.path, *node.shared_by) if node.count == 1 else (node.path,)
    if any(map(pattern.covers, paths)):
        return node.retained_bytes
    return sum(_least(child, pattern) for child in node.children)
