"""Gives each part one place, at the end of its shortest path, and shares the file's bytes out."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..._build.folding import SMALLEST_FOLD
from ..._build.savings import TABLE_TYPES
from ..._build.tree import Branch, add_up
from ..._model.places import covering_path
from ..._model.steps import folded_path
from ..request import Request
from . import limits
from .parts import Extent, Part
from .roles import is_optimizer, role_of

# A shared part with no array in it is not worth a line below this size.
_SMALLEST_LINKED = 4096
_NUMBER = re.compile(r"(?:(?<=[.\['])|^)[0-9]+(?=[.\]']|$)")


@dataclass(slots=True, eq=False, repr=False)
class Placement(Branch):
    """The branch of a part."""

    parent: "Placement | None" = None
    children: Sequence["Placement"] = ()
    part: Part = field(kw_only=True)
    depth: int = 0
    is_view: bool = False


def _placed(part: Part, parent: Placement | None, step: str) -> Placement:
    return Placement(
        part.type,
        parent,
        step,
        part=part,
        depth=parent.depth + 1 if parent else 0,
        role=role_of(part, step, parent.role if parent else None),
        fields=part.fields if part.array is None else (),
        has_bare_names=part.has_bare_names,
    )


Reference = tuple[Placement, str]


class Layout:
    """`places` come parents first. `others` has the further ways to each shared one."""

    def __init__(self, root: Part, request: Request) -> None:
        self.others: dict[Placement, list[Reference]] = defaultdict(list)
        self.skipped: list[str] = []
        self.sharers: dict[Extent, list[Placement]] = defaultdict(list)
        self._characters = 0
        if request.excludes(""):
            root = Part(root.type, file_bytes=root.file_bytes)
            self.skipped.append("")
        self.root = _placed(root, None, "")
        self.root.path = ""
        self.places = [self.root]
        self._place_all(request)
        self._share_data()

    def path(self, place: Placement, step: str = "") -> str:
        unnamed = []
        while place.path is None and place.parent is not None:
            unnamed.append(place)
            place = place.parent
        path = place.path or ""
        for each in reversed(unnamed):
            each.path = path = self._joined(path, each.step)
        return self._joined(path, step) if step else path

    def pattern(self, place: Placement) -> str:
        """Its path with `*` for each number, and for the name of a column."""
        self.path(place)  # which keeps to the limit on paths
        steps = []
        while (parent := place.parent) is not None:
            is_column = parent.type.endswith(TABLE_TYPES) and place.step.startswith("[")
            steps.append("[*]" if is_column else _NUMBER.sub("*", place.step))
            place = parent
        return "".join(reversed(steps))

    def links(self) -> Iterator[Branch]:
        """A branch of no size for each further way to a shared part, with like ways folded."""
        alike: dict[tuple[str, Placement], list[tuple[Placement, str]]] = defaultdict(list)
        for (holder, step), target in self._further_ways():
            path = self.path(holder, step)
            alike[folded_path(path), target].append((holder, path))
        for (_, target), ways in alike.items():
            for group in [ways] if len(ways) >= SMALLEST_FOLD else ([way] for way in ways):
                path, link = covering_path([path for _, path in group]), self.path(target)
                yield Branch(target.type, group[0][0], path=path, count=len(group), link=link)

    def _further_ways(self) -> list[tuple[Reference, Placement]]:
        """Those to large parts that hold others, but for the ones that lead back up."""
        shared = [
            place
            for place in self.others
            if (place.children or place.part.array is None)
            and (place.array_bytes or place.retained >= _SMALLEST_LINKED)
        ]
        if not shared:
            return []
        # Number the places so that all that lies under each comes right after it.
        counts = dict.fromkeys(self.places, 1)
        for place in reversed(self.places):
            counts[place] += sum(counts[child] for child in place.children)
        numbers = {self.root: 0}
        for place in self.places:
            number = numbers[place] + 1
            for child in place.children:
                numbers[child], number = number, number + counts[child]
        return [
            (reference, place)
            for place in shared
            for reference in self.others[place]
            if not 0 <= numbers[reference[0]] - numbers[place] < counts[place]
        ]

    def _joined(self, path: str, step: str) -> str:
        self._characters += len(path) + len(step)
        if self._characters > limits.PATH_CHARACTERS:
            raise limits.exceeded(limits.PATH_CHARACTERS, "characters in its paths")
        return path + step

    def _place_all(self, request: Request) -> None:
        placed: dict[object, Placement] = {self.root.part: self.root}
        # An optimiser waits, so that a parameter is named through its model.
        waiting, optimizers = deque([self.root]), deque[Placement]()
        while waiting or optimizers:
            place = (waiting or optimizers).popleft()
            if place.depth >= limits.NESTING:
                raise limits.exceeded(limits.NESTING, "levels of nesting")
            children = []
            for step, part in place.part.members:
                if request.exclude and request.excludes(path := self.path(place, step)):
                    self.skipped.append(path)
                elif (first := placed.get(identity := _identity(part))) is not None:
                    self.others[first].append((place, step))
                    if part is not first.part and part not in placed:
                        placed[part] = first
                        place.own += part.own_bytes
                else:
                    placed[identity] = child = _placed(part, place, step)
                    children.append(child)
                    if part.members:
                        (optimizers if is_optimizer(part) else waiting).append(child)
            place.children = children
            self.places += children

    def _share_data(self) -> None:
        """An extent goes to the array that is all of it, or else to each in proportion to size."""
        for place in self.places:
            for extent in place.part.extents:
                self.sharers[extent].append(place)
        for extent, sharers in self.sharers.items():
            needs = [need(place, extent) for place in sharers]
            for place, size in zip(sharers, needs, strict=True):
                place.is_view |= len(sharers) > 1 or size < extent.nbytes
            if extent.nbytes in needs:
                sharers[needs.index(extent.nbytes)].held += extent.stored
                continue
            total = max(sum(needs), 1)
            shares = [extent.stored * size // total for size in needs]
            shares[0] += extent.stored - sum(shares)
            for place, share in zip(sharers, shares, strict=True):
                place.held += share

    def add_up(self) -> None:
        """Call this once the arrays have their rows."""
        for place in reversed(self.places):
            place.own += place.part.own_bytes
            if (whole := place.part.file_bytes) is not None:
                place.own = max(whole - place.retained - place.held, 0)
            elif place.part.array is not None and place.parent is not None:
                # An array is its data alone, so that a budget for it does not hang on the format.
                place.parent.own, place.own = place.parent.own + place.own, 0
            add_up(place)


def need(place: Placement, extent: Extent) -> int:
    """How many of an extent's bytes a part would take if it were saved by itself."""
    array = place.part.array
    return extent.nbytes if array is None else min(array.nbytes, extent.nbytes)


def _identity(part: Part) -> object:
    """Tied weights are saved as two tensors that view one storage in the same way."""
    array = part.array
    if array is None or not array.is_tensor or array.view is None or part.members:
        return part
    return array.view, array.dtype
