"""Rows gathered by their paths, with like siblings folded into one `*`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from ..._model.steps import folded_step, split_steps
from .autograd import SAVED_FOR_BACKWARD, graph_path, operation_of
from .labels import counted, show_path

R = TypeVar("R")

# A part that is this much of its parent is shown in the parent's place.
NEARLY_ALL = 0.95
_SMALLEST_FOLD = 5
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


class _Member(NamedTuple):
    steps: list[str]
    weight: int
    number: int
    operation: str | None


def grouped(
    weighed: Iterable[tuple[str, int, R]], *, crowd: int, counts: Mapping[str, int]
) -> Group[R]:
    """A tree of rows, each given with its path and weight. Every inner group branches.

    Numbered siblings fold. Those with names fold only in a `crowd` of at least that many.
    `counts` says how many places a path stands for that has a `*` already.
    """
    rows: list[R] = []
    members = []
    for path, weight, row in weighed:
        graph = graph_path(path)
        operation = graph and operation_of(path)
        members.append(_Member(split_steps(graph or path), weight, len(rows), operation))
        rows.append(row)

    def gather(path: str, depth: int, members: list[_Member]) -> Group[R]:
        while True:
            own = [member for member in members if len(member.steps) == depth]
            below = _folded_siblings(members, depth, crowd)
            if own or not depth or len(below) != 1:
                break
            ((step, _),) = below.items()
            path, depth = path + step, depth + 1
        group = Group(path, _weight(members), [rows[member.number] for member in members])
        if "*" in path:
            places = {"".join(member.steps[:depth]) for member in members}
            named = places - {path}
            group.count = len(named) or counts.get(path, 1)
            group.path = named.pop() if len(places) == len(named) == 1 else path
        group.own = [rows[member.number] for member in own]
        for member in own:
            if member.operation is not None:
                group.operations[member.operation] += member.weight
        group.children = [
            gather(group.path + step, depth + 1, inside) for step, inside in below.items()
        ]
        group.children.sort(key=lambda child: -child.weight)
        return group

    return gather("", 0, members)


def parts(group: Group[R]) -> Iterator[Group[R]]:
    """Groups that share out the rows. A fold stays whole, unless one child is nearly all of it."""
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


def _folded_siblings(members: list[_Member], depth: int, crowd: int) -> dict[str, list[_Member]]:
    """The members that go on, by their next step."""
    below: dict[str, list[_Member]] = {}
    for member in members:
        if len(member.steps) > depth:
            below.setdefault(member.steps[depth], []).append(member)
    if len(below) < _SMALLEST_FOLD:
        return below
    alike: dict[str | None, list[str]] = {}
    for step in below:
        alike.setdefault(_starred(step), []).append(step)
    named = alike.pop(None, [])
    for star, steps in alike.items():
        assert star is not None
        _fold(below, star, steps, fewest=_SMALLEST_FOLD, apart=1 / 2)
    for star in ("[*]", "/*"):
        steps = [step for step in named if step[0] == star[0]]
        _fold(below, star, steps, fewest=crowd, apart=2 / crowd)
    return below


def _fold(
    below: dict[str, list[_Member]], star: str, steps: list[str], *, fewest: int, apart: float
) -> None:
    """A sibling with more than the share `apart` is the answer to "which part?", and stays."""
    if len(steps) < fewest:
        return
    weights = {step: _weight(below[step]) for step in steps}
    most = apart * sum(weights.values())
    folded = [step for step in steps if weights[step] <= most and step != star]
    if len(folded) >= _SMALLEST_FOLD:
        below.setdefault(star, []).extend(m for step in folded for m in below.pop(step))


@lru_cache(maxsize=4096)
def _starred(step: str) -> str | None:
    if star := folded_step(step):
        return star
    star = _LAYER_NUMBER.sub("*", step)
    return None if star == step else star


def _weight(members: list[_Member]) -> int:
    return sum(member.weight for member in members)
