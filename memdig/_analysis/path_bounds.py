"""The bytes under a path pattern, worked out from a report alone.

A report's tree is pruned and folded, so the answer is a pair of bounds. They are equal when the
tree has all the parts that matter.
"""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile

from .._nodes import all_nodes, other_bytes
from .._paths import PathPattern, State
from .._records import ArrayInfo, Measurement, Node
from .._steps import folded_path, is_fold, split_steps
from .summary_rows import SUMMARY_TYPE

# From this length on, `Node.shared_by` may have been cut short.
_FULL_SHARED_BY = 20
_MOST_ROUNDS = 20

# The state of a path at or under a match.
_INSIDE: State = frozenset({-1})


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
    if "heap" not in report.by_kind and all(array.type != SUMMARY_TYPE for array in arrays):
        return _in_a_store(nodes, arrays, pattern)
    rows = _rows_under(arrays, [pattern])
    least = max(sum(row.held_bytes for row in rows), _least(report.root, pattern))
    most = _Reach(pattern, nodes).most(report.root)
    if rows or any(pattern.covers(path) for n in nodes for path in (n.path, *n.shared_by)):
        return Bounds(matched=True, least=least, most=max(least, most))
    return Bounds(matched=None if most else False, least=0, most=most)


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


class _Reach:
    """Everything that the matches of a pattern might keep alive."""

    def __init__(self, pattern: PathPattern, nodes: list[Node]) -> None:
        self._pattern = pattern
        self._step = cache(self._read_step)
        self._steps = cache(split_steps)
        self._listed = {node.path for node in nodes}
        self._pruned = {folded_path(node.path) for node in nodes if node.omitted_bytes}
        # How far the pattern has got on arriving at a shared node by its other paths.
        self._arrivals: dict[str, State] = {}
        self._folded_arrivals: dict[str, State] = {}
        self._settled = self._follow_sharing([node for node in nodes if node.shared_by])

    def most(self, root: Node) -> int:
        return self._most(root)[0] if self._settled else root.retained_bytes

    def _most(self, node: Node) -> tuple[int, bool]:
        """The bytes that might be reached, and whether a match might lie at or under the node."""
        state = self._state(node.path)
        if state == _INSIDE:
            return node.retained_bytes, True
        below = [self._most(child) for child in node.children]
        size = sum(size for size, _ in below)
        leads_on = self._goes_on(state) or any(leads for _, leads in below)
        if leads_on:  # what was omitted here may match, or be shared with a match
            size += node.omitted_bytes
        return size, leads_on

    def _goes_on(self, state: State) -> bool:
        return any(self._pattern.advance(state, start) for start in ".[</")

    def _follow_sharing(self, shared: list[Node]) -> bool:
        for _ in range(_MOST_ROUNDS):
            before = dict(self._arrivals)
            for node in shared:
                state = _either(*map(self._state, node.shared_by))
                if state != _INSIDE and self._may_have_other_owners(node):
                    state = _INSIDE
                if state:
                    for states, path in (
                        (self._arrivals, node.path),
                        (self._folded_arrivals, folded_path(node.path)),
                    ):
                        states[path] = _either(state, states.get(path, frozenset()))
            if before == self._arrivals:
                return True
        return False

    def _may_have_other_owners(self, node: Node) -> bool:
        return len(node.shared_by) >= _FULL_SHARED_BY or any(map(self._is_hidden, node.shared_by))

    def _is_hidden(self, reference: str) -> bool:
        """Whether a reference comes from an omitted part, which a match may share unseen."""
        prefixes = list(accumulate(self._steps(reference)[:-1], initial=""))
        if not self._listed.isdisjoint((prefixes[-1], folded_path(prefixes[-1]))):
            return False
        return any(
            folded_path(prefix) in self._pruned and self._goes_on(self._state(prefix))
            for prefix in prefixes
        )

    def _state(self, path: str) -> State:
        state, prefix, in_fold = self._pattern.start, "", False
        for step in self._steps(path):
            state, prefix = self._step(state, step), prefix + step
            in_fold = in_fold or is_fold(step)
            if self._arrivals:
                nowhere: State = frozenset()
                state = _either(state, self._arrivals.get(prefix, nowhere))
                folded = folded_path(prefix)
                via_fold = self._folded_arrivals if in_fold else self._arrivals
                state = _either(state, via_fold.get(folded, nowhere))
        return state

    def _read_step(self, state: State, step: str) -> State:
        if state == _INSIDE or not state:
            return state
        pattern = self._pattern
        if is_fold(step):  # any text may stand where the `*` is
            head, tail = step.split("*")
            state = pattern.advance(state, head)
            anywhere = range(min(state), len(pattern.text) + 1) if state else ()
            state, step = frozenset(anywhere), tail
        state = pattern.advance(state, step)
        return _INSIDE if pattern.accepts(state) else state


def _either(*states: State) -> State:
    return _INSIDE if _INSIDE in states else frozenset().union(*states)
