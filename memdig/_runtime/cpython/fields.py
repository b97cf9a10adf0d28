"""The fields of C structs that neither the garbage collector nor an attribute shows.

A type that cannot be part of a cycle need not tell the collector what it refers to. Its references
are read through descriptors that only hand over a stored pointer.
"""

import ctypes
import datetime
import gc
import io
import sys
import threading
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from ..memory import OBJECT_HEADER, WORD, Words, object_at, try_words, word_in, words_at
from ..probes import attempt
from . import classes

_OBJECT, _OBJECT_OR_UNSET = 6, 16  # kinds of member, fixed by the stable ABI
_READ_ONLY = 1
_FIRST, _SECOND, _THIRD, _FOURTH = range(OBJECT_HEADER, OBJECT_HEADER + 4 * WORD, WORD)
_DEFINITION = MemberDescriptorType.__basicsize__ - WORD
# What the system's own lock takes: a semaphore, or a mutex and a condition variable.
# Measured on Linux and under Wine; macOS's is worked out from its structs.
_SYSTEM_LOCK_BYTES = {"win32": 64, "darwin": 120}.get(sys.platform, 32)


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
    return _Definition.from_address(word_in(member, _DEFINITION))


def _field_at(cls: type, offset: int) -> Any:
    """A descriptor for a field that the class does not expose. The class is not changed."""
    made = _Definition(b"field", _OBJECT_OR_UNSET, offset, _READ_ONLY, None)
    return _new_member(cls, ctypes.addressof(_definitions.setdefault(offset, made)))


def _probe_members() -> bool:
    member = vars(type("Probe", (), {"__slots__": ("a", "b")}))["b"]
    if not try_words(word_in(member, _DEFINITION), ctypes.sizeof(_Definition) // WORD):
        return False
    return (_definition(member).kind, _definition(member).offset) == (_OBJECT_OR_UNSET, _SECOND)


def _confirmed(probe: object, expected: dict[str, tuple[int, type]]) -> dict[str, Any] | None:
    """Descriptors by their steps, if the probe has an object of each type at each offset."""
    for offset, cls in expected.values():
        if try_words(word_in(probe, offset) + OBJECT_HEADER - WORD, 1) != [id(cls)]:
            return None
    return {step: _field_at(type(probe), offset) for step, (offset, _) in expected.items()}


def _zone_fields() -> dict[str, Any] | None:
    zone = datetime.timezone(datetime.timedelta(hours=1), "probe")
    return _confirmed(zone, {"<offset>": (_FIRST, datetime.timedelta), "<name>": (_SECOND, str)})


def _range_fields() -> dict[str, Any] | None:
    return _confirmed(range(7), {"<length>": (_FOURTH, int)})


def _code_fields() -> dict[str, Any] | None:
    kinds = _definition(vars(CodeType)["co_filename"]).offset - WORD
    expected: Any = {"<variable names>": (kinds - WORD, tuple), "<variable kinds>": (kinds, bytes)}
    return _confirmed(_field_at.__code__, expected)


_MEMBERS_KNOWN = attempt("C structs' members", _probe_members)
# The standard library's fields that are no members.
_UNEXPOSED: dict[int, Any] = {
    **{id(cls): {".tzinfo": vars(cls)["tzinfo"]} for cls in (datetime.datetime, datetime.time)},
    id(datetime.timezone): attempt("time zones", _zone_fields, datetime.timezone),
    id(range): attempt("ranges", _range_fields, range),
    id(CodeType): _MEMBERS_KNOWN and attempt("code", _code_fields, CodeType),
}


def hidden_from_collector(cls: type) -> dict[str, Any]:
    """A descriptor for each such field of the class's instances, by the step that names it."""
    found: dict[str, Any] = {}
    is_collected = classes.flags(cls) & classes.HAS_GC
    for owner in classes.layout_bases(cls) if _MEMBERS_KNOWN else ():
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
        found |= _UNEXPOSED.get(id(owner)) or {}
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


def _note_offsets() -> dict[str, int] | None:
    """Where a function keeps what its `def` declares. Asking for annotations can run code."""
    held = object()

    def probe(argument: held) -> None: ...  # type: ignore[valid-type]

    def words() -> list[int]:
        return [word_in(probe, at) for at in range(0, FunctionType.__basicsize__, WORD)]

    as_defined, declared, found = words(), gc.get_referents(probe), {}
    markers = {
        "<annotate>": ("__annotate__", lambda format: {}),
        ".__type_params__": ("__type_params__", (held,)),
        "<annotations>": ("__annotations__", {"return": None}),
    }
    for step, (name, marker) in markers.items():
        if name in vars(FunctionType):
            setattr(probe, name, marker)
            found[step] = words().index(id(marker)) * WORD
    # What the annotation named must be behind one of those fields: in a tuple, or in a closure.
    stored = {as_defined[offset // WORD] for offset in found.values()}
    reached = [getattr(note, "__closure__", note) for note in declared if id(note) in stored]
    reached = gc.get_referents(*reached)
    return found if id(held) in map(id, reached + gc.get_referents(*reached)) else None


NOTES = attempt("functions", _note_offsets, FunctionType) or {}


def note_addresses(functions: Words, step: str) -> Words:
    """For held functions: the address of what each has under one of the steps in `NOTES`, or 0."""
    return words_at(functions + NOTES[step])


def function_notes(functions: Words, step: str) -> list[Any]:
    """The objects themselves, for functions that have them."""
    return list(map(object_at, (functions + NOTES[step]).tolist()))


def lack_zones(moments: Words) -> Any:
    """For held datetimes or times: whether each was allocated without its last field."""
    return words_at(moments + _SECOND).astype(np.intp, copy=False).view(np.uint8)[::WORD] == 0


def _probe_moments() -> bool:
    aware = datetime.datetime.now(datetime.UTC)
    probes = [aware, aware.timetz(), aware.replace(tzinfo=None), aware.time()]
    return bool(lack_zones(np.array(list(map(id, probes)))).tolist() == [False, False, True, True])


def _probe_streams() -> bool:
    data, text = bytes(77), io.StringIO("x" * 77)
    length, room = text_room(text)
    return word_in(io.BytesIO(data), _FIRST) == id(data) and length == 77 <= room < 100


def stream_bytes(stream: io.BytesIO) -> bytes | None:
    """Its data, which it may share; `getvalue` could copy or resize that."""
    return object_at(id(stream) + _FIRST) if _STREAMS_KNOWN else None


def text_room(stream: io.StringIO) -> tuple[int, int]:
    """Its length, and how many characters its buffer has room for."""
    return word_in(stream, _THIRD), word_in(stream, _FOURTH)


def lock_bytes(reentrant: bool) -> int:
    """Older Pythons' locks each point to one of the system's. Newer ones start out as zeros."""
    probe = threading.RLock() if reentrant else threading.Lock()
    return _SYSTEM_LOCK_BYTES if word_in(probe, _FIRST) else 0


attempt("datetimes", _probe_moments, datetime.datetime, datetime.time)
_STREAMS_KNOWN = attempt("streams in memory", _probe_streams, io.BytesIO, io.StringIO)
