"""Gives each part one place, at the end of its shortest path, and shares the file's bytes out."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from ..request import Request
from . import limits
from .parts import Extent, Part
from .roles import is_optimizer, role_of

# A shared part with no array in it is not worth a line below this size.
_SMALLEST_LINKED = 4096


@dataclass(slots=True, eq=False, repr=False)
class Placement:
    """`held` is its share of the data, and `own` all else that is not in its children."""

    part: Part
    parent: "Placement | None"
    step: str
    depth: int = 0
    role: str | None = None
    children: Sequence["Placement"] = ()
    own: int = 0
    held: int = 0
    retained: int = 0
    array_bytes: int = 0
    is_view: bool = False
    path: str | None = None
    group_end: str | None = None  # only for a group of dotted names: how its path ends


Reference = tuple[Placement, str]


class Layout:
    """`places` come parents first. `others` has the further ways to each shared one."""

    def __init__(self, root: Part, request: Request) -> None:
        self.root = Placement(root, None, "", path="", role=role_of(root, "", None))
        self.places = [self.root]
        self.others: dict[Placement, list[Reference]] = defaultdict(list)
        self.skipped: list[str] = []
        self.sharers: dict[Extent, list[Placement]] = defaultdict(list)
        self._characters = 0
        if request.excludes(""):
            self.root.part = Part(root.type, file_bytes=root.file_bytes)
            self.skipped.append("")
        self._place_all(request)
        self._share_data()
        self._add_up()

    def path(self, place: Placement, step: str = "") -> str:
        unnamed = []
        while place.path is None and place.parent is not None:
            unnamed.append(place)
            place = place.parent
        path = place.path or ""
        for each in reversed(unnamed):
            each.path = path = self._joined(path, each.step)
        return self._joined(path, step) if step else path

    def links(self) -> list[tuple[Reference, Placement]]:
        """The further ways to large parts that hold others, but for those that lead back up."""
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
                    role = role_of(part, step, place.role)
                    placed[identity] = child = Placement(part, place, step, place.depth + 1, role)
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

    def _add_up(self) -> None:
        for place in reversed(self.places):
            place.own += place.part.own_bytes
            place.array_bytes += 0 if place.part.array is None else place.held
            if (whole := place.part.file_bytes) is not None:
                place.own = max(whole - place.retained - place.held, 0)
            elif place.part.array is not None and place.parent is not None:
                # An array is its data alone, so that a budget for it does not hang on the format.
                place.parent.own, place.own = place.parent.own + place.own, 0
            place.retained += place.own + place.held
            if place.parent is not None:
                place.parent.retained += place.retained
                place.parent.array_bytes += place.array_bytes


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
