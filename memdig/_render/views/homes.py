"""Where in the tree each array's bytes are, which a report does not record.

Mostly that is the node that the array's path leads to. But a buffer that several arrays share has
a node of its own, and the tree omits small parts. So an array goes to the nearest node that has
room for it, among the array bytes that the node's children do not account for.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Self

from ..._model.nodes import all_nodes
from ..._model.records import ArrayInfo, Node
from ..._model.steps import split_steps
from .folding import starred


class Region(Enum):
    ITSELF = auto()  # in the node, and in none of its children
    OMITTED = auto()  # in children that the tree omits
    SPREAD = auto()  # over several nodes, of which this is the nearest


class Home(NamedTuple):
    node_id: int
    region: Region

    @classmethod
    def of(cls, node: Node, region: Region) -> Self:
        return cls(id(node), region)


@dataclass
class _Step:
    """A trie of the nodes' paths."""

    nodes: list[Node] = field(default_factory=list)
    after: dict[str, "_Step"] = field(default_factory=lambda: defaultdict(_Step))

    def along(self, steps: Sequence[str], depth: int = 0) -> Iterator[tuple[int, Node]]:
        """The nodes that a path lies at or under, each with its number of steps."""
        yield from ((depth, node) for node in self.nodes)
        if depth < len(steps) and self.after:
            step = steps[depth]
            for name in dict.fromkeys([step, starred(step), "/*" if step[0] == "/" else None]):
                if name in self.after:
                    yield from self.after[name].along(steps, depth + 1)


def array_homes(root: Node, arrays: Sequence[ArrayInfo]) -> dict[str, Home]:
    """By the arrays' paths."""
    trie, room = _Step(), {}
    for node in all_nodes(root):
        room[id(node)] = node.array_bytes - sum(child.array_bytes for child in node.children)
        for path in dict.fromkeys([node.path, *node.shared_by]):
            at = trie
            for step in split_steps(path):
                at = at.after[step]
            at.nodes.append(node)
    homes: dict[str, Home] = {}
    dtypes: dict[int, str | None] = {}

    def settle(array: ArrayInfo, node: Node, *, is_below: bool) -> bool:
        if fits := room[id(node)] >= array.held_bytes:
            room[id(node)] -= array.held_bytes
            dtypes[id(node)] = array.dtype
            is_omitted = is_below and node.omitted_count
            homes[array.path] = Home.of(node, Region.OMITTED if is_omitted else Region.ITSELF)
        return fits

    left = []
    for array in arrays:
        steps = split_steps(array.path)
        along = sorted(trie.along(steps), key=lambda found: -found[0]) or [(0, root)]
        depth = along[0][0]
        nearest = (node for at, node in along if at == depth)
        if not any(settle(array, node, is_below=depth < len(steps)) for node in nearest):
            left.append((array, [node for _, node in along]))

    # A node names only a few of the arrays that share it, so the others look for what room is left.
    with_room: dict[int, list[Node]] = {}
    for array, nodes in left:
        homes[array.path] = Home.of(nodes[0], Region.SPREAD)
        for node in nodes:
            if id(node) not in with_room:
                shared = (n for n in node.children if n.shared_by or n.path.endswith("*"))
                with_room[id(node)] = [child for child in shared if room[id(child)] > 0]
            buffers = sorted(with_room[id(node)], key=lambda n: dtypes.get(id(n)) != array.dtype)
            if any(settle(array, n, is_below=n is node) for n in [*buffers, node]):
                break
    return homes
