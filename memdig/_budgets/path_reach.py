"""An upper bound on what the matches of a path pattern keep alive, from a report's tree.

The pattern is read along every path that the tree knows of, also the other paths to shared nodes.
Wherever the tree leaves it open whether a match reaches something, that is counted.
"""

from collections.abc import Callable
from functools import cache
from itertools import accumulate

from .._model.nodes import all_nodes
from .._model.paths import STEP_STARTS, PathPattern, State
from .._model.records import Node
from .._model.steps import folded_path, is_fold, split_steps

# `Node.shared_by` is made from at most 20 references, and some of those may share a path.
_FULL_SHARED_BY = 10
_MOST_ROUNDS = 20

_NOWHERE: State = frozenset()
_INSIDE: State = frozenset({-1})  # at or under a match


def most_reached(
    root: Node, pattern: PathPattern, *, may_refer: bool, may_be_array: Callable[[str], bool]
) -> int:
    """`may_refer` is false if the matches are known to refer to nothing."""
    reach = _Reach(root, pattern, may_refer, may_be_array)
    for _ in range(_MOST_ROUNDS):
        known = dict(reach.entry_states)
        most, _ = reach.visit(root)
        if reach.entry_states == known:
            return most
    return root.retained_bytes


class _Reach:
    def __init__(
        self, root: Node, pattern: PathPattern, may_refer: bool, may_be_array: Callable[[str], bool]
    ) -> None:
        self._pattern = pattern
        self._may_refer = may_refer
        self._may_be_array = may_be_array
        self._step = cache(self._read_step)
        self._steps = cache(split_steps)
        self._folded = cache(folded_path)
        self._listed = {node.path for node in all_nodes(root)}
        self._pruned = {folded_path(node.path) for node in all_nodes(root) if node.omitted_bytes}
        # How far the pattern has got on arriving at a shared node by its other paths.
        self.entry_states: dict[str, State] = {}
        self._folded_entry_states: dict[str, State] = {}

    def visit(self, node: Node) -> tuple[int, bool]:
        """The bytes that might be reached, and whether a match might lie at or under the node."""
        self._enter(node, *map(self._state, node.shared_by))
        if len(node.shared_by) >= _FULL_SHARED_BY or any(map(self._is_hidden, node.shared_by)):
            self._enter(node, _INSIDE)
        state = self._state(node.path)
        if state == _INSIDE:
            return node.retained_bytes, True
        below = [self.visit(child) for child in node.children]
        if not self._goes_on(state) and not any(leads_on for _, leads_on in below):
            return 0, False
        for child in node.children:
            # A fold's `shared_by` is that of one member. A match may share the others.
            if child.count > 1 and (self._may_refer or (child.shared_by and child.children)):
                self._enter(child, _INSIDE)
        # What was omitted here may match, or be shared with a match.
        return sum(size for size, _ in below) + node.omitted_bytes, True

    def _enter(self, node: Node, *states: State) -> None:
        if any(states):
            path, folded = node.path, self._folded(node.path)
            self.entry_states[path] = _either(*states, self.entry_states.get(path, _NOWHERE))
            so_far = self._folded_entry_states.get(folded, _NOWHERE)
            self._folded_entry_states[folded] = _either(*states, so_far)

    def _goes_on(self, state: State) -> bool:
        return any(self._step(state, start) for start in STEP_STARTS)

    def _is_hidden(self, reference: str) -> bool:
        """Whether a reference comes from an omitted part, which a match may share unseen."""
        prefixes = list(accumulate(self._steps(reference)[:-1], initial=""))
        # A buffer is shared by arrays themselves, and anything else by what holds the reference.
        owners = [prefixes[-1], reference] if self._may_be_array(reference) else [prefixes[-1]]
        if all(path in self._listed or self._folded(path) in self._listed for path in owners):
            return False
        return any(
            self._folded(prefix) in self._pruned and self._goes_on(self._state(prefix))
            for prefix in prefixes
        )

    def _state(self, path: str) -> State:
        state, prefix, in_fold = self._pattern.start, "", False
        for step in self._steps(path):
            state, prefix = self._step(state, step), prefix + step
            in_fold = in_fold or is_fold(step)
            by_fold = self._folded_entry_states if in_fold else self.entry_states
            state = _either(
                state,
                self.entry_states.get(prefix, _NOWHERE),
                by_fold.get(self._folded(prefix), _NOWHERE),
            )
        return state

    def _read_step(self, state: State, step: str) -> State:
        if state in (_INSIDE, _NOWHERE):
            return state
        pattern = self._pattern
        if is_fold(step):  # any text may stand where the `*` is
            head, step = step.split("*")
            state = pattern.advance(state, head)
            state = frozenset(range(min(state), len(pattern.text) + 1)) if state else _NOWHERE
        state = pattern.advance(state, step)
        return _INSIDE if pattern.accepts(state) else state


def _either(*states: State) -> State:
    return _INSIDE if _INSIDE in states else _NOWHERE.union(*states)
