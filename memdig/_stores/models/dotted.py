"""Groups tensors by the pieces of their dotted names, such as `h.0.attn.weight`."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .layout import Placement
from .parts import Part

_MOST_PIECES = 16
_QUOTED = re.compile(r"\['[^\\']*'\]")
_NUMBERED = re.compile(r"(\['|[./]?)[0-9]+('\])?")
_GROUP = Part("group")


def grouped(place: Placement) -> Sequence[Placement]:
    """A place's children, with new places for the groups. Within a key, a group is a pattern."""
    is_bare = place.part.has_bare_names
    named, others = [], []
    for child in place.children:
        is_name = child.part.array is not None and (is_bare or _QUOTED.fullmatch(child.step))
        if is_name and "." in child.step:
            first, *rest = child.step.split(".", _MOST_PIECES)
            named.append(([first, *(f".{piece}" for piece in rest)], child))
        else:
            others.append(child)
    return [*others, *_branches(named, 0, "" if is_bare else ".*']")]


def folded_piece(step: str) -> str | None:
    """What a layer's number becomes in a fold, or None if the piece is no number."""
    numbered = _NUMBERED.fullmatch(step)
    return numbered and f"{numbered[1]}*{numbered[2] or ''}"


def _branches(named: list[tuple[list[str], Placement]], at: int, end: str) -> list[Placement]:
    by_piece = defaultdict(list)
    for pieces, place in named:
        by_piece[pieces[at], at == len(pieces) - 1].append((pieces, place))
    branches = []
    for (piece, is_last), members in by_piece.items():
        if is_last:
            branches += [_renamed(place, piece) for _, place in members]
            continue
        children = _branches(members, at + 1, end)
        group = Placement(_GROUP, None, piece, children=children, group_end=end)
        group.retained = sum(child.retained for child in children)
        group.array_bytes = sum(child.array_bytes for child in children)
        branches.append(group)
    return branches


def _renamed(place: Placement, step: str) -> Placement:
    """Its path is already spelled out, as every array's is, so its step is free to change."""
    place.step = step
    return place
