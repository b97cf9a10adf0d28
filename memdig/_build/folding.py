"""Which like siblings fold into one `*`, and a tree cut down to the size that a report keeps.

A live graph has too many nodes to make a branch of each, so its kernels apply the rule of
`in_fold` to flat arrays, and its branches reach the builder folded.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from .._model.records import MAX_TREE_DEPTH
from .._model.steps import folded_step
from .tree import Branch

SMALLEST_FOLD = 5
MOST_CHILDREN = 200
_MOST_NODES = 5000
_MOST_PIECES = 16
_QUOTED = re.compile(r"\['[^\\']*'\]")
_NUMBERED_PIECE = re.compile(r"(\['|[./]?)[0-9]+('\])?")


def in_fold(
    weights: Sequence[int], *, fewest: int = SMALLEST_FOLD, apart: float = 1 / 2
) -> list[int]:
    """The places of those among like siblings that fold.

    One with more than the share `apart` is the answer to "which part is big?", and stays out.
    """
    if len(weights) < fewest:
        return []
    most = apart * sum(weights)
    return [at for at, weight in enumerate(weights) if apart >= 1 or weight <= most]


@dataclass(slots=True, eq=False, repr=False)
class _Group(Branch):
    """The arrays whose dotted names start alike. Within a key, its path has an `end` too."""

    end: str = ""


@dataclass(slots=True, eq=False, repr=False)
class _Fold(Branch):
    """It stands for `members`, and for any fields with their step."""

    members: list[Branch] = field(default_factory=list)
    depth: int = 0

    def take(self, member: Branch) -> None:
        self.members.append(member)
        self.count += 1
        self.retained += member.retained
        self.array_bytes += member.array_bytes


def folded(root: Branch, links: Sequence[Branch]) -> Branch:
    """A new tree of the largest parts. Each of `links` goes under what stands for its parent."""
    top = _Fold(root.type, path="", count=0)
    top.take(root)
    folds: dict[Branch, _Fold] = {}
    order, room = count(), _MOST_NODES
    largest = [(0, next(order), top)]
    while largest:
        *_, fold = heapq.heappop(largest)
        most = min(room, MOST_CHILDREN) if fold.depth < MAX_TREE_DEPTH - 2 else 0
        fold.children = children = _largest_children(fold, most)
        room -= len(children)
        for child in children:
            heapq.heappush(largest, (-child.retained, next(order), child))
        if links:
            folds.update(dict.fromkeys(fold.members, fold))
    links_of: dict[Branch, list[Branch]] = defaultdict(list)
    for link in links:
        holder = link
        while holder not in folds and holder.parent is not None:
            holder = holder.parent
        links_of[folds[holder]].append(link)
    for holder, found in links_of.items():
        holder.children = [*holder.children, *found]
    return _finished(top)


def _largest_children(fold: _Fold, most: int) -> list[_Fold]:
    """The rest are noted in the fold as omitted."""
    found: dict[tuple[str, str], _Fold] = {}

    def child(step: str, type: str) -> _Fold:
        if (step, type) not in found:
            path = f"{fold.path}{step}"
            found[step, type] = _Fold(type, step=step, path=path, count=0, depth=fold.depth + 1)
        return found[step, type]

    for member in fold.members:
        if member.children:
            for step, branch in _with_folded_steps(member, is_alone=fold.count == 1):
                child(step, branch.type).take(branch)
        for step, type, size, number in member.fields:
            plain = child(step, type)
            plain.count, plain.retained = plain.count + number, plain.retained + size
    # A fold of fields is kept first, since what is omitted could be anything to a path budget.
    ranked = sorted(
        found.values(), key=lambda c: (bool(c.members) or c.step[-2:-1] != "*", -c.retained)
    )
    fold.omitted_count = sum(each.count for each in ranked[most:])
    fold.omitted_bytes = sum(each.retained for each in ranked[most:])
    return sorted(ranked[:most], key=lambda each: -each.retained)


def _with_folded_steps(parent: Branch, *, is_alone: bool) -> Iterator[tuple[str, Branch]]:
    is_group = isinstance(parent, _Group)
    alike: dict[tuple[str, str], list[Branch]] = defaultdict(list)
    for child in parent.children if is_group else _grouped_by_name(parent):
        is_layer = is_group or isinstance(child, _Group)
        star = _folded_piece(child.step) if is_layer else folded_step(child.step)
        if star is None:
            yield child.step, child
        else:
            alike[star, "layer" if is_layer else child.type].append(child)
    for (star, kind), members in alike.items():
        weights = [member.retained for member in members]
        are_twins = kind == "layer" and len(set(weights)) == 1
        fewest = 2 if are_twins else SMALLEST_FOLD
        folding = set(in_fold(weights, fewest=fewest, apart=1 / 2 if is_alone else 1))
        for at, member in enumerate(members):
            yield star if at in folding else member.step, member


def _folded_piece(step: str) -> str | None:
    """What a layer's number becomes in a fold, or None if the piece is no number."""
    numbered = _NUMBERED_PIECE.fullmatch(step)
    return numbered and f"{numbered[1]}*{numbered[2] or ''}"


def _grouped_by_name(parent: Branch) -> list[Branch]:
    """Its children, with arrays grouped by the pieces of names such as `h.0.attn.weight`."""
    named, others = [], []
    for child in parent.children:
        is_name = child.row is not None and (parent.has_bare_names or _QUOTED.fullmatch(child.step))
        if is_name and "." in child.step:
            first, *rest = child.step.split(".", _MOST_PIECES)
            named.append(([first, *(f".{piece}" for piece in rest)], child))
        else:
            others.append(child)
    return [*others, *_groups(named, 0, "" if parent.has_bare_names else ".*']")]


def _groups(named: list[tuple[list[str], Branch]], at: int, end: str) -> Iterator[Branch]:
    by_piece = defaultdict(list)
    for pieces, array in named:
        by_piece[pieces[at], at == len(pieces) - 1].append((pieces, array))
    for (piece, is_last), members in by_piece.items():
        if is_last:
            for _, array in members:
                array.step = piece  # its row has the whole path already
                yield array
            continue
        children = list(_groups(members, at + 1, end))
        group = _Group("group", step=piece, children=children, end=end)
        group.retained = sum(child.retained for child in children)
        group.array_bytes = sum(child.array_bytes for child in children)
        yield group


def _finished(fold: Branch) -> Branch:
    """Give each fold the details of its first member. A group of one child is that child."""
    fold.children = list(map(_finished, fold.children))
    if not isinstance(fold, _Fold) or not fold.members:
        return fold
    first = fold.members[0]
    if isinstance(first, _Group):
        if len(fold.children) == 1 and not fold.omitted_count:
            return fold.children[0]
        fold.path = f"{fold.path}{first.end}"
    fold.attrs, fold.shared_by = first.attrs, first.shared_by if fold.count == 1 else ()
    return fold
