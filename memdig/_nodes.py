"""Reading a retained-size tree."""

from collections.abc import Iterator

from ._records import Node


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
