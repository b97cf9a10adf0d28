"""Follows every path that a pattern could still match."""

from array import array
from collections.abc import Callable
from typing import Any

from ..codes import CUT, Costs, Nodes

DEAD, UNSPELLED, NO_MIDDLE = 0, -1, -1


def match_paths(
    offsets: Nodes,
    targets: Nodes,
    costs: Costs,
    forms: Nodes,
    middles: Nodes,
    texts: list[str],
    spell: Callable[[int], None],
    alphabet: str,
    start: int,
    move: Callable[[int, int], int],
) -> tuple[Any, Any]:
    """Search depth first from node 0. A path ends at its first match, and has no node twice.

    An edge's step is `texts[form]`, a middle, and `texts[form + 1]`. A middle from 0 up is that
    number, and one below NO_MIDDLE is `texts[~middle]`. If the form is UNSPELLED, `spell(edge)`
    fills both in. `move(state, letter)` reads a letter, which is a place in `alphabet` or -1. An
    odd state is a match.

    Returns a trail of edges, and for each how many nodes lie above it. `~edge` ends a match, and a
    plain edge is on the way to one. An entry replaces those that are as deep as it, or deeper.
    """
    starts, ends, prices = offsets.data, targets.data, costs.data
    form_of, middle_of = forms.data, middles.data
    known: dict[tuple[int, str], int] = {}

    def read(state: int, text: str) -> int:
        if (after := known.get((state, text))) is None:
            if len(text) == 1:
                after = move(state, alphabet.find(text))
            else:
                after = state
                for char in text:
                    after = after and read(after, char)
            known[state, text] = after
        return after

    trail, depths = array("i"), array("i")
    seen, on_path, recorded = {(0, start)}, {0}, 1
    stack = [(0, start, iter(range(starts[0], starts[1])), -1)]
    while stack:
        node, state, edges, _ = stack[-1]
        for edge in edges:
            if prices[edge] == CUT or (target := ends[edge]) in on_path:
                continue
            if form_of[edge] == UNSPELLED:
                spell(edge)
            form, middle = form_of[edge], middle_of[edge]
            inside = str(middle) if middle >= 0 else "" if middle == NO_MIDDLE else texts[~middle]
            step = texts[form] + inside + texts[form + 1]
            after, onward = read(state, step), range(starts[target], starts[target + 1])
            if step and after & 1:
                trail.extend([*(entry[3] for entry in stack[recorded:]), ~edge])
                depths.extend(range(recorded, len(stack) + 1))
                recorded = len(stack)
            elif after != DEAD and onward and (target, after) not in seen:
                seen.add((target, after))
                on_path.add(target)
                stack.append((target, after, iter(onward), edge))
                break
        else:
            on_path.remove(node)
            stack.pop()
            recorded = min(recorded, len(stack))
    return trail, depths
