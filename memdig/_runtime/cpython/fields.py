"""The references in an object's C struct that the garbage collector is not shown.

A type that cannot be part of a cycle need not tell the collector what it refers to. Its fields are
read through descriptors that only hand over a stored pointer.
"""

import ctypes
import datetime
from collections.abc import Iterable, Iterator
from types import CodeType, MemberDescriptorType
from typing import Any

from ..memory import OBJECT_HEADER, WORD, word_at
from . import classes
from .instances import LAYOUT_KNOWN

_OBJECT, _OBJECT_OR_UNSET = 6, 16  # kinds of member, fixed by the stable ABI
_READ_ONLY = 1


class _Definition(ctypes.Structure):
    """PyMemberDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("kind", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_member = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)(
    ("PyDescr_NewMember", ctypes.pythonapi)
)
# A descriptor points at its definition without owning it.
_definitions: dict[int, _Definition] = {}


def _definition(member: MemberDescriptorType) -> _Definition:
    return _Definition.from_address(word_at(id(member) + MemberDescriptorType.__basicsize__ - WORD))


def _field_at(cls: type, offset: int) -> Any:
    """A descriptor for a field that the class does not expose. The class is not changed."""
    made = _Definition(b"field", _OBJECT_OR_UNSET, offset, _READ_ONLY, None)
    return _new_member(cls, ctypes.addressof(_definitions.setdefault(offset, made)))


def _unexposed() -> dict[int, dict[str, Any]]:
    """The standard library's fields that are no members, where a probe confirms their places."""
    found = {
        id(cls): {".tzinfo": vars(cls)["tzinfo"]} for cls in (datetime.datetime, datetime.time)
    }
    if not LAYOUT_KNOWN:
        return found
    offset, name = datetime.timedelta(hours=1), "probe"
    zone, places = datetime.timezone(offset, name), (OBJECT_HEADER, OBJECT_HEADER + WORD)
    if [word_at(id(zone) + at) for at in places] == [id(offset), id(name)]:
        zone_fields = [_field_at(datetime.timezone, at) for at in places]
        found[id(datetime.timezone)] = dict(zip(("<offset>", "<name>"), zone_fields, strict=True))
    if word_at(id(range(7)) + range.__basicsize__ - WORD) == id(7):
        found[id(range)] = {"<length>": _field_at(range, range.__basicsize__ - WORD)}
    code, after = _field_at.__code__, _definition(vars(CodeType)["co_filename"]).offset
    places = after - 2 * WORD, after - WORD
    pointers = [word_at(id(code) + at) for at in places]
    if all(pointer > 1 << 16 and pointer % WORD == 0 for pointer in pointers):
        kinds = [word_at(pointer + OBJECT_HEADER - WORD) for pointer in pointers]
        if kinds == [id(tuple), id(bytes)]:
            code_fields = [_field_at(CodeType, at) for at in places]
            steps = "<variable names>", "<variable kinds>"
            found[id(CodeType)] = dict(zip(steps, code_fields, strict=True))
    return found


_UNEXPOSED = _unexposed()


def hidden_from_collector(cls: type) -> dict[str, Any]:
    """A descriptor for each such field of the class's instances, by the step that names it."""
    found: dict[str, Any] = {}
    is_collected = classes.flags(cls) & classes.HAS_GC
    for owner in classes.layout_bases(cls):
        is_shown = classes.flags(owner) & classes.HAS_GC or classes.is_python_class(owner)
        if owner is object or (is_collected and is_shown):
            continue
        elsewhere = {classes.dict_offset(owner), classes.weakref_offset(owner)}
        for name, member in sorted(classes.members(owner).items()):
            definition = _definition(member)
            if (
                definition.kind in (_OBJECT, _OBJECT_OR_UNSET)
                and definition.offset not in elsewhere
            ):
                elsewhere.add(definition.offset)  # one field can have two names
                found.setdefault(f".{name}", member)
        found |= _UNEXPOSED.get(id(owner), {})
    if not is_collected and classes.dict_offset(cls) > 0:
        found[".__dict__"] = _field_at(cls, classes.dict_offset(cls))
    return found


def values(obj: object, descriptors: Iterable[Any]) -> Iterator[Any]:
    for field in descriptors:
        try:
            yield field.__get__(obj)
        except AttributeError:  # not set
            continue


def field_references(obj: object) -> list[tuple[str, Any]]:
    """What those fields of one object hold."""
    hidden = hidden_from_collector(type(obj))
    return [(step, value) for step, field in hidden.items() for value in values(obj, [field])]
