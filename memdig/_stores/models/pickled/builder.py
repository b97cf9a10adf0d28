"""Builds records on a pickle's stack, and charges each byte that is read to one of them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from .. import limits
from ..streams import Cursor
from .calls import NOT_A_VALUE, plain_value
from .records import PERSISTENT_ID, Blob, Named, Pickled, is_a, is_object, items_of, name_of

KEPT_BYTES = 1024
_LONGEST_PLAIN_TUPLE = 8
_HIGHEST = 4 * limits.NESTING  # a step of a path passes through an object's state or arguments too


class Builder:
    """`objects` and `blobs` list all that it has made."""

    def __init__(self, cursor: Cursor) -> None:
        self.objects: list[Pickled] = []
        self.blobs: list[Blob] = []
        self._cursor = cursor
        self.stack: list[Any] = []
        self.append: Callable[[Any], None] = self.stack.append
        self._marks: list[int] = []
        # Bytes are charged to an object when they leave the stack. `_starts` has, for each place
        # on the stack, how many bytes before it are not yet charged.
        self._charged = 0
        self._starts: list[int] = []

    def blob(self, name: str, length: int) -> Blob:
        self._cursor.require(length)
        start, head = self._cursor.position, self._cursor.read(min(length, KEPT_BYTES))
        self._cursor.skip(length - len(head))
        self._charged += length
        self.blobs.append(Blob(name=name, start=start, length=length, head=head))
        return self.blobs[-1]

    def _new(self, name: str) -> Pickled:
        self.objects.append(Pickled(name))
        return self.objects[-1]

    def _take(self, holder: Pickled, first: int) -> tuple[list[Any], list[int]]:
        """Move the stack from `first` up into an object. Returns the values and their bytes."""
        if not (self._marks[-1] if self._marks else 0) <= first <= len(self.stack):
            raise IndexError(first)
        values, bounds = self.stack[first:], self._starts[first:]
        bounds.append(self._cursor.position - self._charged)
        del self.stack[first:]
        size = bounds[-1] - bounds[0]
        holder.size += size
        self._charged += size
        bounds[-1] -= 1  # the instruction that takes them
        for value in values:
            if type(value) in (Pickled, Blob) and value.holder is None:
                value.holder = holder
                if type(value) is Pickled and value.height >= holder.height:
                    holder.height = value.height + 1
        if holder.height > _HIGHEST:
            raise limits.exceeded(limits.NESTING, "levels of nesting")
        return values, [stop - start for start, stop in pairwise(bounds)]

    def _fill(self, container: Pickled, first: int, *, paired: bool) -> Pickled:
        values, sizes = self._take(container, first)
        if paired and len(values) % 2:
            raise ValueError("a key has no value")
        if not container.items:
            container.keys, container.items, container.sizes = [], [], []
        elif paired != bool(container.keys):
            raise TypeError("an object is filled both as a list and as a dict")
        lists: Any = container
        if paired:
            lists.keys += values[::2]
            values, sizes = values[1::2], sizes[1::2]
        lists.items += values
        lists.sizes += sizes
        return container

    def _add(self, first: int, *, paired: bool = False) -> None:
        if first < 1:
            raise IndexError(first)
        self._fill(_not_a_tuple(self.stack[first - 1]), first, paired=paired)

    def _container(self, name: str, first: int) -> None:
        self.append(self._fill(self._new(name), first, paired=name == "dict"))

    def _tuple(self, first: int) -> None:
        values = self.stack[first:]
        is_plain = 0 <= first <= len(self.stack) and len(values) <= _LONGEST_PLAIN_TUPLE
        if is_plain and not any(type(value) is tuple or is_object(value) for value in values):
            self.stack[first:] = [tuple(values)]
        else:
            self._container("tuple", first)

    def _call(self, count: int) -> None:
        """Replace a class or function, its arguments and any keywords with what they make."""
        first = len(self.stack) - count
        name, args = name_of(self.stack[-count]), self.stack[1 - count]
        if (value := plain_value(name, args)) is not NOT_A_VALUE:
            self.stack[first:] = [value]
            return
        made = self._new(name)
        (_, _, *keywords), _ = self._take(made, first)
        made.args = args
        if keywords and len(items_of(args)) <= _LONGEST_PLAIN_TUPLE:
            made.args = Pickled("tuple", items=[*items_of(args), *keywords], holder=made)
        self.append(made)

    def _old_instance(self, *named: Named) -> None:
        made = self._new("")
        values = self._take(made, self._marks.pop())[0]
        values[:0] = named
        cls, *args = values
        made.name, made.args = (
            name_of(cls),
            Pickled("tuple", items=args, sizes=[0] * len(args), holder=made),
        )
        self.append(made)

    def _persistent_id(self) -> None:
        made = self._new(PERSISTENT_ID)
        (made.state,), _ = self._take(made, len(self.stack) - 1)
        self.append(made)

    def _set_state(self) -> Pickled:
        made = _not_a_tuple(self.stack[-2])
        (made.state,), _ = self._take(made, len(self.stack) - 1)
        return made

    def _pop(self) -> None:
        if self._marks and self._marks[-1] == len(self.stack):
            self._marks.pop()
            return
        call = self.stack.pop()
        # A function that is called only for its effect sets the state of its first argument.
        if type(call) is Pickled and is_a(call.args, "tuple") and len(call.args.items) == 2:
            made, state = call.args.items
            if type(made) is Pickled and made.state is None:
                made.state, call.holder = state, made


def _not_a_tuple(value: Any) -> Pickled:
    if type(value) is not Pickled or value.name in ("tuple", "frozenset"):
        raise TypeError("it adds to something that cannot be changed")
    return value
