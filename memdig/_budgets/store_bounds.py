"""The bytes under a path pattern in a scan, which lists every array with all of its bytes.

What a match links to counts too. A model file's tree is folded, so what lies outside its arrays
may be known only within bounds.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import Generic, TypeVar

from .._diff.combine import COMBINED_TYPE
from .._model.nodes import other_bytes
from .._model.paths import STEP_STARTS, PathPattern, State
from .._model.records import ArrayInfo, Node
from .._model.steps import is_fold, join_paths, split_steps

T = TypeVar("T")


class _ByPath(Generic[T]):
    def __init__(self, items: Iterable[tuple[str, T]]) -> None:
        self._items = sorted(items, key=lambda item: item[0])
        self._paths = [path for path, _ in self._items]

    def under(self, start: str, way: str) -> Iterator[tuple[str, T]]:
        """What lies at or under `start`, with the path it has when `way` leads there."""
        for at in range(bisect_left(self._paths, start), len(self._paths)):
            path, item = self._items[at]
            if not path.startswith(start):
                return
            if not start or path[len(start) : len(start) + 1] in STEP_STARTS:
                yield way + path[len(start) :], item


def bounds_in_store(
    nodes: list[Node], arrays: list[ArrayInfo], pattern: PathPattern
) -> tuple[bool | None, int, int]:
    """Whether the pattern matches, or None if that is open; the least bytes; and the most."""
    matched, least, most = _bounds(nodes, arrays, pattern, with_doubtful_links=False)
    if any(node.link and node.count > 1 for node in nodes):
        may_match, _, most = _bounds(nodes, arrays, pattern, with_doubtful_links=True)
        matched = matched or (None if may_match is not False else False)
    return matched, least, most


def _bounds(
    nodes: list[Node], arrays: list[ArrayInfo], pattern: PathPattern, *, with_doubtful_links: bool
) -> tuple[bool | None, int, int]:
    parts = [node for node in nodes if not node.link]
    listed = {node.path for node in parts}
    row_paths = _ByPath((path, row) for row in arrays for path in (row.path, *row.aliases))
    part_paths = _ByPath((node.path, node) for node in parts)
    rows: dict[str, ArrayInfo] = {}
    sure: dict[int, Node] = {}
    doubts: Counter[int] = Counter()
    for start, way in _ways_in(nodes, pattern, with_doubtful_links):
        rows |= {row.path: row for path, row in row_paths.under(start, way) if pattern.covers(path)}
        under = list(part_paths.under(start, way))
        sure |= {id(node): node for path, node in under if pattern.covers(path)}
        if start not in listed:  # a link into a fold
            doubts |= _doubts([(node.path, node) for node in parts], PathPattern(start), rows)
        elif "*" in pattern.text or pattern.text not in listed:
            doubts |= _doubts(under, pattern, rows)
    least, most = _array_bounds(list(rows.values()), arrays)
    other = sum(map(other_bytes, sure.values()))
    doubt = sum(size for node, size in doubts.items() if node not in sure)
    return True if rows or sure else (None if doubt else False), least + other, most + other + doubt


def _ways_in(
    nodes: list[Node], pattern: PathPattern, with_doubtful_links: bool
) -> list[tuple[str, str]]:
    """The root, and each link's target that the pattern gets to, with the path that led there."""
    links = _ByPath((node.path, node) for node in nodes if node.link)
    roots = [child.path for n in nodes if n.type == COMBINED_TYPE for child in n.children]
    ways = [("", "")]
    seen: set[tuple[str, State | bool]] = set()
    for start, way in ways:  # grows as links are found
        for path, link in links.under(start, way):
            if with_doubtful_links and link.count > 1 and _after(pattern, path) != frozenset():
                path = pattern.text  # one of the fold may match, and then has all of the target
            arrival = (
                _target(link, roots),
                pattern.covers(path) or pattern.advance(pattern.start, path),
            )
            if arrival[1] and arrival not in seen:
                seen.add(arrival)
                ways.append((arrival[0], path))
    return ways


def _target(link: Node, report_roots: list[str]) -> str:
    """In a combined report, a link's target lacks the names that its own path starts with."""
    names = max((root for root in report_roots if link.path.startswith(root)), key=len, default="")
    target = (link.link or "").rstrip("/")
    return join_paths(names, target) if names else target


def _array_bounds(rows: list[ArrayInfo], arrays: list[ArrayInfo]) -> tuple[int, int]:
    """A view keeps all of its storage. Storages can be told apart only by their sizes."""
    sizes = {row.storage.stored_bytes for row in rows if row.is_view and row.storage}
    held_in_all: dict[int | None, int] = defaultdict(int)
    for array in arrays:
        if array.is_view and array.storage and array.storage.stored_bytes in sizes:
            held_in_all[array.storage.stored_bytes] += array.held_bytes
    views: dict[int, list[int]] = defaultdict(list)
    least = most = 0
    for row in rows:
        if row.is_view and row.storage and row.storage.stored_bytes:
            views[row.storage.stored_bytes].append(row.held_bytes)
        else:
            least, most = least + row.held_bytes, most + row.held_bytes
    for size, shares in views.items():
        fewest = max(1, -(-sum(shares) // size))
        least += size * fewest
        most += size * max(fewest, min(len(shares), -(-held_in_all[size] // size)))
    return least, most


def _doubts(
    nodes: list[tuple[str, Node]], pattern: PathPattern, rows: Container[str]
) -> Counter[int]:
    """By node, the bytes outside arrays that a match may have in a fold or in what is omitted."""
    doubts: Counter[int] = Counter()
    for path, node in nodes:
        if not (other := other_bytes(node)) or not (node.omitted_bytes or "*" in path):
            continue
        if (state := _after(pattern, path)) is None:
            doubts[id(node)] = other
        elif state and pattern.text not in rows:
            in_arrays = node.array_bytes - sum(child.array_bytes for child in node.children)
            doubts[id(node)] = min(other, max(node.omitted_bytes - in_arrays, 0))
    return doubts


def _after(pattern: PathPattern, path: str) -> State | None:
    """How far the pattern may have got at the end of a folded path, or None if it may match."""
    state = pattern.start
    for step in split_steps(path):
        if is_fold(step):  # any one index or key may stand where the `*` is
            head, step = step.split("*")
            state = frozenset(
                place
                for at in pattern.advance(state, head)
                for place in range(at, (pattern.text + step).index(step, at) + 1)
                if place < len(pattern.text) or at == place
            )
        if pattern.accepts(state := pattern.advance(state, step)):
            return None
    return state
