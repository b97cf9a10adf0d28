"""An instance's attributes and their cost, found without making it a `__dict__`.

Since 3.11 an instance keeps its attribute values in a bare array, and its class keeps the names.
`vars()` would wrap them in a dict for good, and no public API shows them otherwise. So the few
offsets needed are found on a probe object at import, and nothing is read unless they check out.
"""

import ctypes
import gc
import sys
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..allocators import has_size
from ..memory import OBJECT_HEADER, WORD, Words, object_at, try_words, word_at, words_at
from ..probes import attempt
from . import classes
from .interpreter import HAS_INLINE_VALUES, HAS_TAGGED_VALUES

_MOST_SHARED_KEYS = 30
_KEYS_USABLE, _KEYS_COUNT, _KEYS_FIRST_ENTRY = 2 * WORD, 3 * WORD, 4 * WORD + 64
_DICT_KEYS, _DICT_VALUES = dict.__basicsize__ - 2 * WORD, dict.__basicsize__ - WORD
_GC_HEADER = sys.getsizeof([]) - [].__sizeof__()
EMPTY_DICT_BYTES = dict.__basicsize__ + _GC_HEADER

_existing_dict = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)


def _find_offsets() -> tuple[int, int] | None:
    """Where a class keeps its instances' attribute names, and an instance its managed dict."""
    if WORD != 8:
        return None
    cls = type("Probe", (), {})
    probe = cls()
    probe.first, probe.second = 1, 2
    attributes = vars(probe)
    keys = word_at(id(attributes) + _DICT_KEYS)
    in_class = [at for at in range(0, type.__basicsize__, WORD) if word_at(id(cls) + at) == keys]
    before = range(-WORD, -_GC_HEADER - 3 * WORD, -WORD)
    in_instance = [at for at in before if word_at(id(probe) + at) == id(attributes)]
    if len(in_class) != 1 or not in_instance or not word_at(id(attributes) + _DICT_VALUES):
        return None
    names = (try_words(keys + _KEYS_FIRST_ENTRY, 4) or [])[::2]
    is_known = try_words(keys + _KEYS_COUNT, 1) == [2] and names == list(map(id, attributes))
    return (in_class[0], in_instance[-1]) if is_known else None


_offsets = attempt("instances' attributes", _find_offsets)
_LAYOUT_KNOWN = _offsets is not None
_CLASS_KEYS, _MANAGED_DICT = _offsets or (0, 0)


def bytes_in_front(flags: int) -> int:
    """How far into its block an instance of a class with these flags starts."""
    size = _GC_HEADER if flags & classes.HAS_GC else 0
    if flags & (classes.MANAGED_DICT | classes.MANAGED_WEAKREF):
        size += 2 * WORD
    return size


def header_bytes(cls: type) -> int:
    """What the interpreter allocates in front of each instance, or beyond its `__sizeof__`."""
    size = bytes_in_front(classes.flags(cls))
    if classes.inherits(cls, tuple) and classes.is_python_class(cls):
        size += WORD  # the generic allocator adds a spare item
    elif classes.inherits(cls, tuple):  # such as `os.stat_result`, with fields beyond its items
        counts = [classes.lookup(cls, name) for name in ("n_fields", "n_sequence_fields")]
        if all(type(count) is int for count in counts):
            size += (counts[0] - counts[1]) * WORD
    elif classes.inherits(cls, str):  # its `__sizeof__` knows nothing of subclasses
        size += classes.basic_size(cls) - str.__basicsize__
    return size


def has_slots(cls: type) -> bool:
    """Whether it or any of its Python bases added `__slots__`."""
    return any(map(slot_count, filter(classes.is_python_class, classes.layout_bases(cls))))


def slot_count(python_class: type) -> int:
    """How many `__slots__` this very class added when it was made."""
    return word_at(id(python_class) + OBJECT_HEADER)


def slot_offsets(cls: type) -> list[int]:
    """Where a pure Python class's instances keep their slots, in the collector's order."""
    if not _LAYOUT_KNOWN or classes.native_base(cls) is not object:
        return []
    return [
        classes.basic_size(base) + at * WORD
        for owner, base in pairwise(classes.layout_bases(cls))
        for at in range(slot_count(owner))
    ]


def _shared_keys(cls: type) -> int:
    if _LAYOUT_KNOWN and classes.flags(cls) & classes.HEAP_TYPE:
        return word_at(id(cls) + _CLASS_KEYS)
    return 0


def shared_count(cls: type) -> int:
    return word_at(keys + _KEYS_COUNT) if (keys := _shared_keys(cls)) else 0


def shared_names(cls: type) -> list[str]:
    """The attribute names that the class keeps for its instances, in the order of their values."""
    first = _shared_keys(cls) + _KEYS_FIRST_ENTRY
    # Entries are only ever appended, and live as long as the class.
    return [object_at(first + 2 * WORD * entry) for entry in range(shared_count(cls))]


def values_bytes(cls: type) -> int:
    """The size of one instance's array of attribute values.

    A class's first 30 instances get spare room that shrinks with each one. They are charged the
    size it settles at, so that like objects have like sizes.
    """
    if not (keys := _shared_keys(cls)):
        return 0
    count = word_at(keys + _KEYS_COUNT)
    capacity = count + word_at(keys + _KEYS_USABLE)
    if capacity < _MOST_SHARED_KEYS:
        capacity = min(capacity, count + 1)
    if HAS_INLINE_VALUES:
        return _whole_words(capacity) + (capacity + 1) * WORD
    return _whole_words(capacity + 2) + capacity * WORD


def _whole_words(size: int) -> int:
    return (size + WORD - 1) // WORD * WORD


def _dict_slots(cls: type, addresses: Any, read: Any) -> Any:
    """Where instances keep their dict pointers. Works on one address or an array of them."""
    if classes.flags(cls) & classes.MANAGED_DICT:
        return addresses + _MANAGED_DICT
    offset = classes.dict_offset(cls)
    if offset > 0:
        return addresses + offset
    length = abs(read(addresses + OBJECT_HEADER))
    size = _whole_words(classes.basic_size(cls) + length * classes.item_size(cls))
    return addresses + size + offset


def has_dict_slot(cls: type) -> bool:
    return _LAYOUT_KNOWN and classes.dict_offset(cls) != 0


def attribute_storage(cls: type, addresses: Words) -> tuple[Words, NDArray[np.bool_]]:
    """For held instances: the address of each one's dict or 0, and whether it has bare values."""
    flags = classes.flags(cls)
    dicts = words_at(_dict_slots(cls, addresses, words_at))
    if HAS_INLINE_VALUES or not flags & classes.MANAGED_DICT:
        return dicts, np.full(len(dicts), bool(flags & classes.INLINE_VALUES))
    if HAS_TAGGED_VALUES:
        bare = (dicts & 1).astype(bool)
        return np.where(bare, 0, dicts), bare
    return dicts, words_at(addresses + (_MANAGED_DICT - WORD)) != 0


def is_split(wrapper: dict[Any, Any]) -> bool:
    """Whether a dict is only a wrapper around an array of values, whose keys are a class's."""
    return _LAYOUT_KNOWN and word_at(id(wrapper) + _DICT_VALUES) != 0


def instance_dict(obj: object) -> dict[Any, Any] | None:
    """The instance's `__dict__`, if it has been made."""
    cls = type(obj)
    if not has_dict_slot(cls):
        return None
    pointer = word_at(_dict_slots(cls, id(obj), word_at))
    return _existing_dict(id(obj), None) if pointer and not pointer & 1 else None


def attributes(obj: object) -> dict[str, Any]:
    """What `vars(obj)` would hold under string keys."""
    if (existing := instance_dict(obj)) is not None:
        return {key: value for key, value in list(dict.items(existing)) if type(key) is str}
    cls = type(obj)
    names = shared_names(cls)
    held = gc.get_referents(obj) if names else []
    found, behind_descriptors, defaults = {}, [], classes.lookup_all(cls, names)
    for name in names:
        default = defaults.get(name, classes.MISSING)
        if default is not classes.MISSING and classes.is_descriptor(default):
            behind_descriptors.append(name)
            continue
        try:
            value = object.__getattribute__(obj, name)
        except AttributeError:
            continue
        if value is not default or any(value is item for item in held):
            found[name] = value
    if behind_descriptors:
        known = {id(cls), *map(id, found.values())}
        rest = [item for item in held if id(item) not in known]
        if len(rest) == len(behind_descriptors):
            found.update(zip(behind_descriptors, rest, strict=True))
    return found


def own_bytes(obj: object) -> int:
    """An object's size without its attributes' storage, or anything else that it refers to."""
    cls = type(obj)
    native = classes.native_base(cls)
    measure = classes.lookup(native if classes.is_standard(native) else object, "__sizeof__")
    return int(measure(obj)) + header_bytes(cls)


def _probe_sizes() -> bool:
    """Compare what this module says of an instance with the blocks that it was given."""
    cls, slotted = type("Probe", (), {}), type("Probe", (), {"__slots__": ("a", "b")})
    for _ in range(_MOST_SHARED_KEYS):  # until the class settles
        probe = cls()
        probe.a = probe.b = probe.c = probe.d = probe.e = probe.f = probe.g = probe.h = None
    addresses, size = np.array([id(probe)]), sys.getsizeof(probe)
    dicts, has_values = attribute_storage(cls, addresses)
    values = word_at(id(vars(probe)) + _DICT_VALUES)
    return (
        (dicts[0], has_values[0]) == (0, True)
        and attribute_storage(cls, addresses)[0][0] == id(vars(probe))
        and size == classes.basic_size(cls) + header_bytes(cls)
        and has_size(values, values_bytes(cls) + size * HAS_INLINE_VALUES)
        and slot_offsets(slotted) == [OBJECT_HEADER, OBJECT_HEADER + WORD]
    )


_LAYOUT_KNOWN = _LAYOUT_KNOWN and bool(attempt("instances' blocks", _probe_sizes))
