"""The bytes under a path pattern, worked out from a report alone.

A report's tree is pruned and folded, so the answer is a pair of bounds. They are equal when the
tree has all the parts that matter.
"""

from dataclasses import dataclass
from itertools import takewhile

from .._model.nodes import all_nodes, other_bytes
from .._model.paths import PathPattern
from .._model.records import ArrayInfo, Measurement, Node
from .._model.steps import split_steps
from .._model.summary_rows import SUMMARY_TYPE
from .path_reach import most_reached

_LEAF_TYPES = ("numpy.ndarray", "str", "bytes")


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
        return _in_a_store(nodes, arrays, pattern)
    rows = _rows_under(arrays, [pattern])
    least = max(sum(row.held_bytes for row in rows), _least(report.root, pattern))
    array_paths = {array.path for array in arrays}
    most = most_reached(
        report.root,
        pattern,
        may_refer=not _only_leaves(nodes, rows, pattern),
        may_be_array=lambda path: path in array_paths or not lists_all,
    )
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


def _rows_under(arrays: list[ArrayInfo], patterns: list[PathPattern]) -> list[ArrayInfo]:
    return [
        array
        for array in arrays
        if any(pattern.covers(p) for pattern in patterns for p in (array.path, *array.aliases))
    ]


def _in_a_store(nodes: list[Node], arrays: list[ArrayInfo], pattern: PathPattern) -> Bounds:
    """A scan lists every array with all of its bytes. What a match links to counts too."""
    patterns, links = [pattern], [node for node in nodes if node.link]
    for known in patterns:  # grows as links are found
        found = [link for link in links if known.covers(link.path)]
        links = [link for link in links if not known.covers(link.path)]
        patterns += [PathPattern(_link_target(link)) for link in found]
    rows = _rows_under(arrays, patterns)
    parts = [n for n in nodes if not n.link and any(known.covers(n.path) for known in patterns)]
    if not rows and not parts:
        return Bounds.exactly(None)
    return Bounds.exactly(sum(row.held_bytes for row in rows) + sum(map(other_bytes, parts)))


def _link_target(link: Node) -> str:
    """In a combined report, a link's target lacks the names that its own path starts with."""
    names = takewhile(lambda step: step.startswith("["), split_steps(link.path))
    return "".join(names) + (link.link or "")


def _least(node: Node, pattern: PathPattern) -> int:
    # Only some members of a fold may be shared.
    paths = (node.path, *node.shared_by) if node.count == 1 else (node.path,)
    if any(map(pattern.covers, paths)):
        return node.retained_bytes
    return sum(_least(child, pattern) for child in node.children)
