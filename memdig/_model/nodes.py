"""Reading a retained-size tree."""

from collections.abc import Iterator, Sequence

from .records import Node


def all_nodes(root: Node) -> Iterator[Node]:
    """Every node, each before its children."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def other_bytes(node: Node) -> int:
    """The bytes of a node that are neither array buffers nor in one of its children."""
    in_children = sum(child.retained_bytes - child.array_bytes for child in node.children)
    return node.retained_bytes - node.array_bytes - in_children


def own_bytes(node: Node) -> int:
    """The bytes of a node that are in none of its children, whether kept or omitted."""
    in_children = sum(child.retained_bytes for child in node.children)
    return node.retained_bytes - in_children - node.omitted_bytes


def omitted_with(node: Node, dropped: Sequence[Node]) -> tuple[int, int]:
    """The count and bytes of what a node omits, once these children are left out too."""
    return (
        node.omitted_count + sum(child.count for child in dropped),
        node.omitted_bytes + sum(child.retained_bytes for child in dropped),
    )
