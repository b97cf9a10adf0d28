"""The members of containers and of objects that pickle their attributes, with `dig`'s steps."""

from collections.abc import Callable, Container
from typing import Any

from ...._runtime.cpython.references import DICT_STEP, is_name, item_step
from ..parts import Field, Part
from .calls import made_class
from .reader import Reader
from .records import Blob, Named, Pickled, is_a, is_object, items_of, type_name

_MOST_ITEMS, _MOST_ENTRIES = 4, 100
_LONGEST_KEY = 32
_UNSPELLED = object()
# These take their items as one argument.
_FROM_ARGUMENT = ("set", "frozenset", "collections.Counter")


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
