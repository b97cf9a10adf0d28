"""Rows gathered by their paths, with like siblings folded into one `*`."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from ..._build.folding import SMALLEST_FOLD, in_fold
from ..._model.autograd_paths import SAVED_FOR_BACKWARD, graph_path, operation_of
from ..._model.records import ArrayInfo
from ..._model.steps import folded_step, split_steps
from .labels import counted, show_path

R = TypeVar("R")

# A part that is this much of its parent is shown in the parent's place.
NEARLY_ALL = 0.95
# A fold is split into growth and shrinkage if the lesser has this share of all its change.
_WORTH_SPLITTING = 0.01
_COLUMN_TYPES = (".Series", ".ChunkedArray")
# The number of a layer in a dotted name, such as "h.0.weight".
_LAYER_NUMBER = re.compile(r"(?<=[.'])[0-9]+(?=\.)|(?<=\.)[0-9]+(?='\]$|$)")


@dataclass
class Group(Generic[R]):
    """The `rows` at or under a path. Those in `own` are under none of the `children`.

    A path with `*` stands for `count` places. Children come heaviest first.
    """

    path: str
    weight: int
    rows: list[R]
    count: int = 1
    operations: Counter[str] = field(default_factory=Counter)  # of an autograd graph, by weight
    columns: tuple[str, ...] = ()  # the last steps of the like columns that it folds
    own: list[R] = field(default_factory=list)
    children: list["Group[R]"] = field(default_factory=list)

    @property
    def is_graph(self) -> bool:
        return bool(self.operations)

    def makeup(self, noun: str) -> str:
        """What several rows consist of, where the path alone does not say."""
        if self.is_graph:
            shares = self._shares([item for item in self.operations.most_common(2) if item[0]])
            return f"{SAVED_FOR_BACKWARD}: {shares}" if shares else SAVED_FOR_BACKWARD
        if len(self.columns) > 1:
            names = [show_path(step[1:-1], 18) for step in self.columns]
            return ", ".join(names if len(names) <= 3 else [*names[:2], "…", names[-1]])
        if self.children and self.weight:
            return self._shares(
                [(child.path.removeprefix(self.path), child.weight) for child in self.children[:2]]
            )
        return counted(len(self.rows), noun) if len(self.rows) >= 2 * self.count else ""

    def _shares(self, weights: list[tuple[str, int]]) -> str:
        return ", ".join(
            f"{show_path(name, 24)} {weight / self.weight:.0%}"
            for name, weight in weights
            if weight
        )


class Weighed(NamedTuple, Generic[R]):
    """A row, with its path and its bytes, which are negative if it shrank.

    `column` is set for a table's column, and is equal for columns of one length and dtype.
    """

    row: R
    path: str
    size: int
    column: Hashable = None


class _Member(NamedTuple):
    steps: list[str]
    size: int
    column: Hashable
    number: int
    operation: str | None


class _Siblings(NamedTuple):
    """The members whose next step is `step`. `columns` has the steps of folded columns."""

    step: str
    members: list[_Member]
    columns: tuple[str, ...] = ()


def grouped(weighed: Iterable[Weighed[R]], *, crowd: int, counts: Mapping[str, int]) -> Group[R]:
    """A tree of rows, in which every inner group has several parts.

    Numbered siblings and like columns fold. Other siblings with names fold only in a `crowd` of at
    least that many. `counts` says how many places a path stands for that has a `*` already.
    """
    rows: list[R] = []
    members = []
    for row, path, size, column in weighed:
        graph = graph_path(path)
        operation = graph and operation_of(path)
        members.append(_Member(split_steps(graph or path), size, column, len(rows), operation))
        rows.append(row)

    def gather(path: str, depth: int, members: list[_Member]) -> Group[R]:
        columns: tuple[str, ...] = ()
        while True:
            own = [member for member in members if len(member.steps) == depth]
            below = _folded_siblings(members, depth, crowd)
            if own or not depth or len(below) != 1:
                break
            path, depth, columns = path + below[0].step, depth + 1, below[0].columns
        group = Group(path, _weight(members), [rows[m.number] for m in members], columns=columns)
        if "*" in path:
            places = {"".join(member.steps[:depth]) for member in members}
            named = places - {path}
            group.count = len(named) or counts.get(path, 1)
            group.path = named.pop() if len(places) == len(named) == 1 else path
        group.own = [rows[member.number] for member in own]
        for member in own:
            if member.operation is not None:
                group.operations[member.operation] += abs(member.size)
        for step, inside, columns in below:
            group.children.append(child := gather(group.path + step, depth + 1, inside))
            child.columns = child.columns or columns
        group.children.sort(key=lambda child: -child.weight)
        return group

    return gather("", 0, members)


def column_form(array: ArrayInfo) -> Hashable:
    """What like columns have in common, or None if the array is no column."""
    return (array.shape, array.dtype) if array.type.endswith(_COLUMN_TYPES) else None


def parts(group: Group[R]) -> Iterator[Group[R]]:
    """A group for each row of a table. A fold is one, unless a child is nearly all of it."""
    largest = group.children[0].weight if group.children else 0
    if group.count > 1 and largest < NEARLY_ALL * group.weight:
        yield group
        return
    if group.own:
        yield own_part(group)
    for child in group.children:
        yield from parts(child)


def own_part(group: Group[R]) -> Group[R]:
    """A group without its children."""
    weight = group.weight - sum(child.weight for child in group.children)
    return replace(group, weight=weight, rows=group.own, children=[])


def _folded_siblings(members: list[_Member], depth: int, crowd: int) -> list[_Siblings]:
    """The members whose paths are longer than `depth`, by their next step."""
    below: dict[str, list[_Member]] = {}
    for member in members:
        if len(member.steps) > depth:
            below.setdefault(member.steps[depth], []).append(member)
    if len(below) < SMALLEST_FOLD:
        return [_Siblings(*item) for item in below.items()]

    def take(steps: list[str], **rule: Any) -> list[_Member]:
        """Remove those of the steps that fold, and give their members."""
        folded = in_fold([_weight(below[step]) for step in steps], **rule)
        if len(folded) < SMALLEST_FOLD:
            return []
        return [member for at in folded for member in below.pop(steps[at])]

    columns: dict[Hashable, list[str]] = {}
    for member in members:
        if member.column and len(member.steps) == depth + 1:
            columns.setdefault(member.column, []).append(member.steps[depth])
    found = []
    for steps in columns.values():
        taken = take(steps, apart=2 / len(steps))
        for side in _by_direction(taken):
            found.append(_Siblings("[*]", side, tuple({m.steps[depth]: 0 for m in side})))

    alike: dict[str | None, list[str]] = {}
    for step in below:
        alike.setdefault(starred(step), []).append(step)
    named = alike.pop(None, [])
    folds = {
        star: take([step for step in steps if step != star])
        for star, steps in alike.items()
        if star
    }
    for star in ("[*]", "/*"):
        steps = [step for step in named if step[0] == star[0]]
        folds[star] = folds.get(star, []) + take(steps, fewest=crowd, apart=2 / crowd)
    for star, taken in folds.items():
        if taken:
            found += (_Siblings(star, side) for side in _by_direction(below.pop(star, []) + taken))
    return [*map(_Siblings, below, below.values()), *found]


def _by_direction(members: list[_Member]) -> list[list[_Member]]:
    """What grew and what shrank, which would cancel out in one fold."""
    sides = [[m for m in members if m.size >= 0], [m for m in members if m.size < 0]]
    if min(map(_weight, sides)) > _WORTH_SPLITTING * _weight(members):
        return sides
    return [members] if members else []


@lru_cache(maxsize=4096)
def starred(step: str) -> str | None:
    """What a numbered step becomes in a fold."""
    if star := folded_step(step):
        return star
    star = _LAYER_NUMBER.sub("*", step)
    return None if star == step else star


def _weight(members: list[_Member]) -> int:
    return sum(abs(member.size) for member in members)
