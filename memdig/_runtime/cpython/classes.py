"""Facts about a class, read through `type`'s own descriptors so that no metaclass code runs."""

import builtins
import ctypes
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MemberDescriptorType
from typing import Any

from ..memory import WORD, library_at, word_in
from ..probes import attempt
from .interpreter import FREE_THREADED, HAS_INLINE_VALUES

_OF_TYPE = vars(type)

_mro: Callable[[type], tuple[type, ...]] = _OF_TYPE["__mro__"].__get__
namespace: Callable[[type], Mapping[str, Any]] = _OF_TYPE["__dict__"].__get__
flags: Callable[[type], int] = _OF_TYPE["__flags__"].__get__
basic_size: Callable[[type], int] = _OF_TYPE["__basicsize__"].__get__
item_size: Callable[[type], int] = _OF_TYPE["__itemsize__"].__get__
dict_offset: Callable[[type], int] = _OF_TYPE["__dictoffset__"].__get__
weakref_offset: Callable[[type], int] = _OF_TYPE["__weakrefoffset__"].__get__
qualname: Callable[[type], str] = _OF_TYPE["__qualname__"].__get__
_base: Callable[[type], type] = _OF_TYPE["__base__"].__get__
_is_subclass: Callable[[type, type], bool] = _OF_TYPE["__subclasscheck__"]

INLINE_VALUES = 1 << 2 if HAS_INLINE_VALUES else 0
MANAGED_WEAKREF = 1 << 3
MANAGED_DICT = 1 << 4
HEAP_TYPE = 1 << 9
HAS_GC = 1 << 14

_SUBCLASS_ENTRY_BYTES = 160  # a weak reference, and its key and slot in a dict

MISSING: Any = object()

_TRAVERSE_SLOT, _FREE_SLOT = 71, 74  # Py_tp_traverse and Py_tp_free, fixed by the stable ABI
_get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)
_BUILT_IN = {id(value) for names in (builtins, types) for value in vars(names).values()}


def slot(cls: type, number: int) -> int:
    """The address of one of the class's C functions, or 0. typeslots.h has the numbers."""
    return _get_slot(id(cls), number) or 0


def _find_free_slot() -> int:
    """The one word of a class that has its `tp_free`, for classes that free in different ways."""
    [offset] = [
        at
        for at in range(0, type.__sizeof__(object), WORD)
        if all(word_in(cls, at) == slot(cls, _FREE_SLOT) for cls in (object, list))
    ]
    return offset


_PYTHON_TRAVERSE = slot(type("Probe", (), {}), _TRAVERSE_SLOT)
FREE_SLOT = None if FREE_THREADED else attempt("classes", _find_free_slot)


def inherits(cls: type, base: type) -> bool:
    return _is_subclass(base, cls)


def is_a(obj: object, base: type) -> bool:
    """`isinstance` that does not ask the object, so proxies can neither lie nor wake."""
    return _is_subclass(base, type(obj))


def module_name(cls: type) -> str:
    try:
        name = _OF_TYPE["__module__"].__get__(cls)
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def library(cls: type) -> str:
    return module_name(cls).partition(".")[0]


def mro(cls: type) -> tuple[type, ...]:
    """An extension may leave a class unfinished. Python finishes it on the first look-up."""
    return _mro(cls) or type.__getattribute__(cls, "__mro__")


def dotted_name(cls: type) -> str:
    """ "numpy.ndarray"; built-in types go without their module."""
    module, name = module_name(cls), str.__str__(qualname(cls))
    return name if module in ("builtins", "") else f"{module}.{name}"


def lookup(cls: type, name: str) -> Any:
    """What the class or a base defines under `name`, unbound, or MISSING."""
    for owner in mro(cls):
        if (found := namespace(owner).get(name, MISSING)) is not MISSING:
            return found
    return MISSING


def lookup_all(cls: type, names: Iterable[str]) -> dict[str, Any]:
    """`lookup` for many names, with an entry for each one that is defined."""
    wanted, found = set(names), {}
    for owner in reversed(mro(cls)) if wanted else ():
        defined = namespace(owner)
        if not wanted.isdisjoint(defined):
            found.update({name: defined[name] for name in wanted if name in defined})
    return found


def is_descriptor(value: object) -> bool:
    return lookup(type(value), "__get__") is not MISSING


def is_python_class(cls: type) -> bool:
    """Whether a `class` statement made it, rather than an extension module."""
    return slot(cls, _TRAVERSE_SLOT) == _PYTHON_TRAVERSE


def layout_bases(cls: type) -> Iterator[type]:
    """The class, then each base that its memory layout extends, down to `object`."""
    while cls is not None:
        yield cls
        cls = _base(cls)


def family(root: type) -> dict[int, type]:
    """By address, a class and all that inherit from it."""
    found, pending = {id(root): root}, [root]
    while pending:
        below: list[type] = type.__subclasses__(pending.pop())
        fresh = {id(cls): cls for cls in below if id(cls) not in found}
        found |= fresh
        pending += fresh.values()
    return found


def native_base(cls: type) -> type:
    """The nearest class of the layout that is written in C."""
    return next(base for base in layout_bases(cls) if not is_python_class(base))


def is_standard(cls: type) -> bool:
    """Whether the class comes with Python."""
    name = library(cls)
    if name == "builtins":  # also what an extension's class says if it names no module
        return _is_in_interpreter(id(cls)) if not flags(cls) & HEAP_TYPE else cls is ExceptionGroup
    return name in sys.stdlib_module_names


@functools.cache
def _is_in_interpreter(static_type: int) -> bool:
    home = library_at(static_type)
    # Where the system cannot tell, only the types that Python names itself are trusted.
    return static_type in _BUILT_IN if home is None else home == library_at(id(object))


def bookkeeping_bytes(python_class: type) -> int:
    """What `__sizeof__` leaves out: a copy of its docstring, and its place among its bases'."""
    doc = namespace(python_class).get("__doc__")
    return _SUBCLASS_ENTRY_BYTES + (len(doc) if type(doc) is str else 0)


def members(cls: type) -> dict[str, MemberDescriptorType]:
    """The slots or C struct members that this very class adds. Reading one runs no code."""
    return {
        value.__name__: value
        for value in list(namespace(cls).values())
        if type(value) is MemberDescriptorType and value.__objclass__ is cls
    }


def method_cache(attribute: Any) -> object | None:
    """The `lru_cache` around a method or property. It keeps the instances and results alive."""
    cls = type(attribute)
    if cls is property:
        attribute = attribute.fget
    elif cls is classmethod or cls is staticmethod:
        attribute = attribute.__func__
    return attribute if type(attribute) is functools._lru_cache_wrapper else None


def data_attributes(cls: type) -> dict[str, object]:
    """The data held by a class and its bases, where these are users' own."""
    found: dict[str, object] = {}
    for owner in reversed(mro(cls)):
        if is_standard(owner) or not is_python_class(owner):
            continue
        for name, value in list(namespace(owner).items()):
            if type(name) is not str or name.startswith(("__", "_abc_")):
                continue
            if is_descriptor(value) and method_cache(value) is None:
                found.pop(name, None)
            else:
                found[name] = value
    return found
