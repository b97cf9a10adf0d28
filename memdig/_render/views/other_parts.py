"""Where the bytes outside arrays are: a few parts of the tree, which do not overlap."""

from typing import NamedTuple

from ..._model.records import Node

_PASSES_ON = 0.95


class OtherPart(NamedTuple):
    """`size` bytes in a node. They are only the rest of it if parts of it are listed too."""

    node: Node
    size: int
    is_rest: bool


def other_parts(root: Node, *, smallest: float) -> list[OtherPart]:
    """Each has at least `smallest` bytes. A fold stays whole, unless one child is nearly all."""

    def within(node: Node) -> list[OtherPart]:
        size = _outside_arrays(node)
        least = max(smallest, _PASSES_ON * size) if node.count > 1 else smallest
        large = [child for child in node.children if _outside_arrays(child) >= least]
        found = [part for child in large for part in within(child)]
        size -= sum(part.size for part in found)
        return [*found, OtherPart(node, size, bool(found))] if size >= smallest else found

    return within(root)


def _outside_arrays(node: Node) -> int:
    return node.retained_bytes - node.array_bytes
