"""The objects that an object refers to, each with the step of Python source that reaches it."""

import gc
import keyword
import math
import unicodedata
from collections import deque
from collections.abc import Collection, Container, Iterator
from types import CellType, FunctionType, TracebackType
from typing import Any

import numpy as np

from . import classes, fields, instances

DICT_STEP = ".__dict__"

# C getters that only hand over a stored pointer.
_PLAIN_GETTERS: dict[type, tuple[str, ...]] = {
    BaseException: ("args", "__traceback__", "__cause__", "__context__"),
    CellType: ("cell_contents",),
    FunctionType: ("__code__", "__defaults__", "__kwdefaults__", "__name__", "__qualname__"),
    type: ("__bases__",),
    TracebackType: ("tb_next", "tb_frame"),
}
_LARGEST_DECIMAL = 10**100
_DEEPEST_SPELLED_TUPLE = 5


def literal(key: Any, depth: int = 0) -> str | None:
    """Source text for a value equal to `key`, or None. No `__repr__` of a user's runs."""
    cls = type(key)
    if cls is str or cls is bytes or cls is bool or key is None:
        return repr(key)
    if cls is int:
        return repr(key) if abs(key) < _LARGEST_DECIMAL else hex(key)
    if cls is float:
        return repr(key) if math.isfinite(key) else None
    if cls is tuple and depth < _DEEPEST_SPELLED_TUPLE:
        parts = [part for item in key if (part := literal(item, depth + 1)) is not None]
        if len(parts) == len(key):
            return f"({', '.join(parts)}{',' if len(parts) == 1 else ''})"
    is_numpy_scalar = classes.inherits(cls, np.generic) and not classes.is_python_class(cls)
    if is_numpy_scalar and key.dtype.kind in "biufUS" and key.dtype.char != "g":
        return literal(key.item())
    return None


def item_step(key: object, position: int) -> str:
    text = literal(key)
    return f"<value {position}>" if text is None else f"[{text}]"


def is_name(text: str) -> bool:
    """Whether `obj.text` is valid source that looks up exactly this text."""
    if not text.isidentifier() or keyword.iskeyword(text):
        return False
    return text.isascii() or unicodedata.is_normalized("NFKC", text)


def attribute_steps(cls: type, names: Collection[str]) -> list[str]:
    """The steps to entries of an instance's `__dict__`."""
    hidden = {
        name
        for name, defined in classes.lookup_all(cls, names).items()
        if classes.lookup_all(type(defined), ("__set__", "__delete__"))
    }
    return [
        f".{name}" if is_name(name) and name not in hidden else f"{DICT_STEP}[{name!r}]"
        for name in names
    ]


def member_step(cls: type, name: str, member: object) -> str:
    visible = classes.lookup(cls, name) is member and is_name(name)
    return f".{name}" if visible else f"<slot {name}>"


def attribute_references(obj: object, *, without: Container[str] = ()) -> list[tuple[str, Any]]:
    own = {name: value for name, value in instances.attributes(obj).items() if name not in without}
    return list(zip(attribute_steps(type(obj), own), own.values(), strict=True))


def member_references(obj: object) -> Iterator[tuple[str, Any]]:
    cls = type(obj)
    for owner in classes.layout_bases(cls):
        if owner is object or (classes.is_python_class(owner) and not instances.slot_count(owner)):
            continue
        getters: dict[str, Any] = classes.members(owner)
        if type(owner) is type:
            getters |= {name: vars(owner)[name] for name in _PLAIN_GETTERS.get(owner, ())}
        for name, getter in getters.items():
            if name in ("__dict__", "__weakref__"):
                continue
            try:
                yield member_step(cls, name, getter), getter.__get__(obj)
            except (AttributeError, ValueError):  # not set
                continue


def dict_references(obj: Any, base: Any = dict) -> Iterator[tuple[str, Any]]:
    for position, (key, value) in enumerate(list(base.items(obj))):
        yield item_step(key, position), value
        yield f"<key {position}>", key


def item_references(obj: Any) -> Iterator[tuple[str, Any]]:
    if classes.is_a(obj, dict):
        yield from dict_references(obj)
    for base in (list, tuple, deque):
        if classes.is_a(obj, base):
            for position, item in enumerate(list(vars(base)["__iter__"](obj))):
                yield f"[{position}]", item


def named_references(obj: object) -> list[tuple[str, Any]]:
    """Everything `obj` refers to, but its class and the dict that wraps its attributes."""
    held = gc.get_referents(obj)
    held_ids = set(map(id, held))
    # A C getter may make a new object, such as an int, which `obj` does not hold.
    members = [pair for pair in member_references(obj) if id(pair[1]) in held_ids]
    named = [*item_references(obj), *attribute_references(obj), *members]
    named += [pair for pair in fields.field_references(obj) if pair[0] != DICT_STEP]
    known = {id(type(obj)), *(id(value) for _, value in named)}
    wrapper = instances.instance_dict(obj)
    if wrapper is not None and all(type(key) is str for key in list(dict.keys(wrapper))):
        known.add(id(wrapper))
    others = [item for item in held if id(item) not in known]
    return named + [(f"<ref {position}>", item) for position, item in enumerate(others)]
