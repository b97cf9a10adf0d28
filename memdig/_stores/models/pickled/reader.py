"""Makes parts of the objects in a pickle, with `dig`'s steps, and puts each of its bytes in one."""

from collections import Counter, deque
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...._base.errors import InputError
from ...._runtime.cpython.references import DICT_STEP, is_name, item_step
from .. import limits
from ..parts import LARGE_RUN, Extent, Field, Part, StoredArray, note_unexplained
from ..streams import Stream
from .records import (
    Blob,
    Named,
    Pickled,
    entries_of,
    is_a,
    is_object,
    is_saved_class,
    items_of,
    made_class,
    type_name,
)
from .unpickler import Unpickler

SMALLEST_EXTRA = 4096  # of an array that the loaded object does not show
_MOST_ITEMS, _MOST_ENTRIES = 4, 100
_LONGEST_KEY = 32
_UNSPELLED = object()
_CONTAINERS = {"dict", "list", "tuple", "set", "frozenset"} | {
    f"collections.{name}" for name in ("OrderedDict", "defaultdict", "deque")
}
_METHOD_MAKERS = ("._make_function", "._create_function", "property", "classmethod", "staticmethod")
# These take their items as one argument.
_FROM_ARGUMENT = ("set", "frozenset", "collections.Counter")

# What a library's way of pickling raises here if it is not as expected.
UNFAMILIAR = (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError)

ArrayReader = Callable[["Reader", Pickled], StoredArray | None]
Describer = Callable[["Reader", Pickled, Part], None]


class Contradiction(ValueError):
    """An array is saved in a known way, but its sizes do not agree."""


@dataclass(frozen=True, kw_only=True)
class Knowledge:
    """How to read an array, by the name that makes it, and how to fill in any object's part."""

    arrays: Mapping[str, ArrayReader]
    describe: Describer


class Reader:
    def __init__(
        self, stream: Stream, knowledge: Knowledge, storages: Mapping[str, Extent] | None
    ) -> None:
        """`storages` has the data that torch keeps beside a pickle."""
        self.stream, self.storages, self._knowledge = stream, storages, knowledge
        self.rereads = 0
        self._parts: dict[Pickled | Blob, Part] = {}
        self._owners: dict[Any, Part] = {}
        self._waiting: deque[Pickled] = deque()
        self._borrowed: list[tuple[Extent, Pickled]] = []
        self._fields: dict[Field, Field] = {}
        self._references = 0

    def read(self, value: Any, unpickler: Unpickler, expanded_bytes: int) -> Part:
        """The part for a pickle's value, with all that it holds."""
        root = self.part(value) if is_object(value) else Part(type_name(value))
        self._describe_waiting()
        self._adopt_arrays(root, unpickler.objects)
        self._owners = {None: root, **self._parts}
        self._charge(unpickler.objects)
        if self.stream.codec is not None:
            self._compress(unpickler.blobs, expanded_bytes)
        for blob in unpickler.blobs:
            if blob.extent is None:
                self._owner(blob.holder).own_bytes += self.stream.cost(blob.start, blob.length)
        note_unexplained(root, self._unexplained(unpickler.blobs))
        return root

    def part(self, value: Pickled | Blob) -> Part:
        self.count(1)
        if (part := self._parts.get(value)) is None:
            if isinstance(value, Blob):
                part = Part(value.name, blob=self._extent_of(value))
            else:
                array = self.array(value)
                part = Part(value.name if array is None else array.type, array=array)
                self._waiting.append(value)
            self._parts[value] = part
        return part

    def add(self, part: Part, step: str, value: Any) -> None:
        if is_object(value):
            part.members.append((step, self.part(value)))

    def count(self, references: int) -> None:
        """Objects that share their contents could make for far more work than the file's size."""
        self._references += references
        if self._references > limits.REFERENCES:
            raise limits.exceeded(limits.REFERENCES, "references between objects")

    def visit(self, container: Pickled) -> None:
        """Call this before going through a container, which many objects may be made from."""
        if container.is_visited:
            self.count(len(container.items))
        container.is_visited = True

    def field(self, step: str, value: Any, size: int) -> Field:
        found = Field(step, type_name(value), size)
        return self._fields.setdefault(found, found)

    def array(self, value: Any) -> StoredArray | None:
        if type(value) is not Pickled or value.name not in self._knowledge.arrays:
            return None
        if value.meaning is None:
            try:
                value.meaning = self._knowledge.arrays[value.name](self, value) or False
            except InputError:
                raise
            except Contradiction as error:
                raise InputError(f"an array in it is damaged: {error}") from None
            except UNFAMILIAR:  # it is shown as it was saved, and its data is unexplained
                value.meaning = False
        return value.meaning or None

    def data(self, value: Any, source: Pickled, nbytes: int | None = None) -> Extent:
        """The extent of some bytes within `source`, which must be `nbytes` long, if given."""
        if type(value) is Blob:
            extent = self._extent_of(value)
            if nbytes is not None and value.is_text and nbytes <= value.length <= 2 * nbytes:
                extent.nbytes = nbytes
        else:
            content = value.encode("latin-1") if type(value) is str else value  # from Python 2
            if type(content) is not bytes:
                raise ValueError("its data is missing")
            extent = self.borrow(source, len(content), nbytes=len(content))
            extent.content = content
        if nbytes not in (None, extent.nbytes):
            raise Contradiction(f"its shape needs {nbytes:,} bytes, but it has {extent.nbytes:,}")
        return extent

    def borrow(self, source: Pickled, size: int, *, nbytes: int) -> Extent:
        """An extent for `size` of the bytes that would be counted as the object's own."""
        self._borrowed.append((Extent(nbytes=nbytes, stored=size), source))
        return self._borrowed[-1][0]

    def saved_bytes(self, value: Any) -> int:
        """What a value takes in the pickle, with all that was first saved inside it."""
        total, waiting = 0, [value]
        while waiting:
            if type(each := waiting.pop()) is Blob:
                total += each.length
            elif type(each) is Pickled:
                self.count(1)
                total += each.size
                args = each.args if type(each.args) is tuple else (each.args,)
                inside = (*args, each.state, *each.items)
                found = {v: None for v in inside if type(v) in (Pickled, Blob) and v.holder is each}
                waiting += (v for v in found if v is not value)
        return total

    def _describe_waiting(self) -> None:
        while self._waiting:
            pickled = self._waiting.popleft()
            self._knowledge.describe(self, pickled, part := self._parts[pickled])
            if pickled.cls is not None and not pickled.cls.is_visited:
                _add_class_data(self, part, pickled.cls)

    def _adopt_arrays(self, root: Part, objects: list[Pickled]) -> None:
        """Give rows to the arrays that no known step leads to, as in a method's closure."""
        known = self._knowledge.arrays
        sizes = {o: self.saved_bytes(o) for o in objects if o.meaning is None and o.name in known}
        # A library's tiny arrays, such as a masked array's fill value, are only a description.
        smallest = 0 if sum(sizes.values()) >= LARGE_RUN else SMALLEST_EXTRA
        missed = [pickled for pickled, size in sizes.items() if size >= smallest]
        if not missed:
            return
        self._owners, counts = {None: root, **self._parts}, Counter[Part]()
        # A tensor must come before its storage, and an array of objects before its cells.
        for pickled in sorted(missed, key=lambda each: -each.height):
            if pickled.meaning is None and self.array(pickled) is not None:
                owner = self._owner(pickled.holder)
                self.add(owner, f"<array {counts[owner]}>", pickled)
                counts[owner] += 1
                self._describe_waiting()

    def _unexplained(self, blobs: list[Blob]) -> Iterator[tuple[Part, int]]:
        """Bytes in plain containers are what they seem. In an instance they could be anything."""
        in_instance: dict[Pickled | None, bool] = {None: False}
        for blob in blobs:
            if blob.extent is None:
                yield self._owner(blob.holder), blob.length
            elif blob in self._parts and blob.name in ("bytes", "bytearray"):
                holder, climbed = blob.holder, []
                while holder is not None and holder not in in_instance:
                    in_instance[holder] = holder.name not in _CONTAINERS
                    if not in_instance[holder]:
                        climbed.append(holder)
                        holder = holder.holder
                in_instance.update(dict.fromkeys(climbed, in_instance[holder]))
                if in_instance[holder]:
                    yield self._parts[blob], blob.length

    def _extent_of(self, blob: Blob) -> Extent:
        if blob.extent is None:
            blob.extent = Extent(
                nbytes=blob.length,
                stored=self.stream.cost(blob.start, blob.length),
                stream=self.stream,
                start=blob.start,
                length=blob.length,
                is_text=blob.is_text,
                content=blob.head if blob.length == len(blob.head) and not blob.is_text else None,
            )
        return blob.extent

    def _owner(self, pickled: Any) -> Part:
        """What has no part of its own, such as an object's state, counts for the nearest holder."""
        owners, climbed = self._owners, []
        while pickled not in owners:
            owners[pickled] = owners[None]  # in case the holders form a ring
            climbed.append(pickled)
            pickled = pickled.holder
        for each in climbed:
            owners[each] = owners[pickled]
        return owners[pickled]

    def _charge(self, objects: list[Pickled]) -> None:
        for pickled in objects:
            self._owner(pickled).own_bytes += pickled.size
        for extent, source in self._borrowed:
            lender = self._owner(source)
            extent.stored = min(extent.stored, lender.own_bytes)
            lender.own_bytes -= extent.stored
        for part in self._parts.values():
            if part.fields and sum(each.size for each in part.fields) > part.own_bytes:
                part.fields = [each._replace(size=0) for each in part.fields]  # shared ones

    def _compress(self, blobs: list[Blob], expanded_bytes: int) -> None:
        """Long runs have their own cost. All else shares the rest of the file by its length."""
        stored = self.stream.stored_bytes - sum(self.stream.cost(b.start, b.length) for b in blobs)
        expanded = max(expanded_bytes - sum(blob.length for blob in blobs), 1)
        left = 0
        for extent, _ in self._borrowed:
            extent.stored, left = divmod(extent.stored * stored + left, expanded)
        for part in self._parts.values():
            part.own_bytes, left = divmod(part.own_bytes * stored + left, expanded)
            part.fields = [f._replace(size=f.size * stored // expanded) for f in part.fields]


def describe(reader: Reader, pickled: Pickled, part: Part) -> None:
    args = items_of(pickled.args)
    part.type = made_class(pickled.name, args)
    if pickled.name in _FROM_ARGUMENT and args and type(args[0]) is Pickled:
        add_items(reader, part, args[0])
    elif pickled.name == "copyreg._reconstructor" and is_a(args[-1], "tuple", "list", "dict"):
        add_items(reader, part, args[-1])
    else:
        # A class that is made of its arguments alone is most often a named tuple.
        is_tuple = pickled.state is None and pickled.name.rpartition(".")[2][:1].isupper()
        reader.count(len(args))
        for at, arg in enumerate(args):
            reader.add(part, f"[{at}]" if is_tuple else f"<argument {at}>", arg)
    add_items(reader, part, pickled)
    add_state(reader, part, pickled.state)


def _add_class_data(reader: Reader, part: Part, cls: Pickled) -> None:
    """As in `dig`, a class's data is an attribute of its instance: here, of the first one."""
    taken, classes = {step for step, _ in part.members}, [cls]
    for each in classes:  # grows by their bases
        if each.is_visited:
            continue
        each.is_visited = True
        args = items_of(each.args)
        states = each.state.items[:1] if is_a(each.state, "tuple") else []
        for namespace in (*args[3:4], *states):  # dill's, and cloudpickle's
            for name, value in entries_of(namespace).items():
                is_method = type(value) is Pickled and value.name.endswith(_METHOD_MAKERS)
                if is_name(name) and not name.startswith("__") and not is_method:
                    step = f".__class__.{name}" if f".{name}" in taken else f".{name}"
                    taken.add(step)
                    reader.add(part, step, value)
        if len(args) > 2 and is_a(args[2], "tuple"):
            classes += filter(is_saved_class, args[2].items)


def add_state(reader: Reader, part: Part, state: Any, *, without: Container[str] = ()) -> None:
    """Attributes, slots, or whatever else the class's `__getstate__` chose."""
    halves = state.items if is_a(state, "tuple") and len(state.items) == 2 else [state]
    if all(half is None or is_a(half, "dict", "collections.OrderedDict") for half in halves):
        for half in filter(None, halves):
            _add_entries(reader, part, half, as_attributes=True, without=without)
    else:
        reader.add(part, "<state>", state)


def add_items(reader: Reader, part: Part, container: Pickled) -> None:
    if container.keys:
        _add_entries(reader, part, container, as_attributes=False, without=())
        return
    spelling = "<member {}>" if part.type in ("set", "frozenset") else "[{}]"
    _add_values(reader, part, container, spelling.format, spelling.format("*"), _MOST_ITEMS)


def attribute_step(name: Any, position: int) -> str:
    if type(name) is str and is_name(name):
        return f".{name}"
    return DICT_STEP + key_step(name, position)


def key_step(key: Any, position: int) -> str:
    return item_step(plain_key(key) if type(key) is Pickled else key, position)


def plain_key(key: Any) -> Any:
    """A key that is a tuple of tuples, or a long one, as such."""
    if not is_a(key, "tuple") or len(key.items) > _LONGEST_KEY:
        return _UNSPELLED if type(key) in (Pickled, Blob, Named) else key
    return tuple(key.items)


def _add_entries(
    reader: Reader, part: Part, source: Pickled, *, as_attributes: bool, without: Container[str]
) -> None:
    def spell(at: int) -> str | None:
        if type(key := source.keys[at]) is str and key in without:
            return None
        return attribute_step(key, at) if as_attributes else key_step(key, at)

    _add_values(reader, part, source, spell, ".*" if as_attributes else "[*]", _MOST_ENTRIES)
    if len(source.keys) > _MOST_ENTRIES and not is_object(source.keys[0]):
        name, size = type_name(source.keys[0]), source.size - sum(source.sizes)
        part.fields = (*part.fields, Field("<key *>", name, size, len(source.keys)))
    for at, key in enumerate(source.keys):
        if type(key) is not str:
            reader.add(part, f"<key {at}>", key)


def _add_values(
    reader: Reader,
    part: Part,
    source: Pickled,
    spell: Callable[[int], str | None],
    fold: str,
    most: int,
) -> None:
    """Numbers and short strings get steps of their own only where the values are at `most`."""
    if not source.items:
        return
    reader.visit(source)
    fields = list(part.fields)
    counts: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for at, (item, size) in enumerate(zip(source.items, source.sizes, strict=True)):
        if is_object(item):
            if (step := spell(at)) is not None:
                part.members.append((step, reader.part(item)))
        elif len(source.items) > most:
            name = type_name(item)
            counts[name], sizes[name] = counts.get(name, 0) + 1, sizes.get(name, 0) + size
        elif (step := spell(at)) is not None:
            fields.append(reader.field(step, item, size))
    part.fields = (*fields, *(Field(fold, name, sizes[name], counts[name]) for name in counts))
