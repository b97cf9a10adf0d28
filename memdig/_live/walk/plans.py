"""Decides, once for each type, how the walk treats its instances."""

import io
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import MethodDescriptorType, ModuleType
from typing import Any

import numpy as np

from ..._introspect import classes, instances
from ..._introspect.memory import OBJECT_HEADER
from .. import adapters
from ..adapters.contents import Contents
from ..kernels.codes import (
    ARRAY,
    DESCRIBED,
    DICT,
    OUTSIDE,
    READ_ONCE,
    SEQUENCE,
    TRAVERSE,
    VALUES,
    Plan,
    SplitDict,
)
from . import handles

# These belong to the program, not to any object that refers to them.
_PROGRAM_TYPES = {
    "NoneType",
    "NotImplementedType",
    "bool",
    "classmethod_descriptor",
    "code",
    "ctypes.CDLL",
    "ellipsis",
    "enum.Enum",
    "getset_descriptor",
    "logging.Logger",
    "member_descriptor",
    "method_descriptor",
    "module",
    "numpy.ufunc",
    "type",
    "wrapper_descriptor",
}
# Some dicts are only an instance's attributes, so dicts are cut off after the walk instead.
_NEVER_EXCLUDED = {id(dict), id(SplitDict), id(Contents)}
_CYTHON_FUNCTION = "cython_function_or_method"


@dataclass(frozen=True, kw_only=True)
class TypeFacts:
    """It holds no reference to a class that a user made, so that caching keeps none alive."""

    name: str
    mode: int = 0
    fixed_bytes: int = 0
    measure: Callable[[Any], int] | None = None
    describe: adapters.Describe | None = None
    is_program: bool = False
    is_users_class: bool = False
    has_dict: bool = False
    may_hide_memory: bool = False


_cache: dict[int, tuple[TypeFacts, int, weakref.ref[type]]] = {}


def facts_about(cls: type) -> TypeFacts:
    key, registrations = id(cls), adapters.registrations
    cached = _cache.get(key)
    if cached is None or cached[1] != registrations:
        watcher = weakref.ref(cls, lambda _, forget=_cache.pop: forget(key, None))  # type: ignore[misc]
        cached = _cache[key] = _study(cls), registrations, watcher
    return cached[0]


def _study(cls: type) -> TypeFacts:
    name = classes.dotted_name(cls)
    if cls is Contents:  # a part that an adapter made up, such as a column
        return TypeFacts(name=name, mode=DESCRIBED, describe=_itself)
    if cls is SplitDict:
        return replace(_study(dict), mode=VALUES)
    describe = adapters.find(cls)
    native = classes.native_base(cls)
    is_foreign = not (describe or classes.is_standard(native) or adapters.is_known_small(native))
    if is_foreign and handles.reports_its_size(native):
        describe = handles.describe_by_sizeof
    measure = _trusted_sizeof(cls)
    fixed = instances.header_bytes(cls)
    if measure is vars(object)["__sizeof__"] and not classes.item_size(cls):
        fixed, measure = fixed + classes.basic_size(cls), None
    return TypeFacts(
        name=name,
        mode=_mode(cls, native, described=describe is not None),
        fixed_bytes=fixed,
        measure=measure,
        describe=describe,
        is_program=any(map(_is_program_type, classes.mro(cls))),
        is_users_class=classes.is_python_class(cls) and not classes.is_standard(cls),
        has_dict=instances.has_dict_slot(cls),
        may_hide_memory=is_foreign and not describe and classes.basic_size(native) > OBJECT_HEADER,
    )


def _itself(contents: Contents) -> Contents:
    return contents


def _is_program_type(cls: type) -> bool:
    return classes.dotted_name(cls) in _PROGRAM_TYPES or classes.qualname(cls) == _CYTHON_FUNCTION


def _trusted_sizeof(cls: type) -> Any:
    """The nearest `__sizeof__` written in C that is known to be shallow."""
    for owner in classes.layout_bases(cls):
        method = classes.namespace(owner).get("__sizeof__")
        is_its_own = type(method) is MethodDescriptorType and method.__objclass__ is owner
        is_shallow = owner is np.ndarray or (classes.is_standard(owner) and owner is not io.BytesIO)
        if is_its_own and is_shallow:
            return method


def _mode(cls: type, native: type, *, described: bool) -> int:
    if classes.inherits(cls, np.ndarray):
        return ARRAY if cls is np.ndarray and not described else ARRAY | DESCRIBED
    if described:
        return DESCRIBED
    others = TRAVERSE if classes.flags(cls) & classes.HAS_GC else 0
    for container, items in ((list, SEQUENCE), (tuple, SEQUENCE), (dict, DICT)):
        if classes.inherits(cls, container):
            same_size = classes.basic_size(cls) == classes.basic_size(container)
            adds_nothing = native is container and same_size and not classes.dict_offset(cls)
            return items if adds_nothing else items | others
    # In 3.13 an instance and its dict can both lead to one value.
    is_plain = others and native is object and sys.version_info[:2] != (3, 13)
    return others | READ_ONCE if is_plain else others


class Planner:
    """Numbers the types that one walk meets."""

    def __init__(self, excluded: tuple[type, ...], class_attrs: bool) -> None:
        self.classes: list[type] = [object]
        self.facts = [TypeFacts(name="")]
        self.class_data: dict[int, dict[str, object]] = {}
        self._excluded, self._class_attrs = excluded, class_attrs
        self._numbers: dict[int, int] = {}
        self._made_up: dict[str, int] = {}

    def number(self, cls: type, facts: TypeFacts) -> int:
        self.classes.append(cls)
        self.facts.append(facts)
        return len(self.facts) - 1

    def number_made_up(self, name: str) -> int:
        """A type number for nodes that are not Python objects, such as buffers and columns."""
        if name not in self._made_up:
            self._made_up[name] = self.number(Contents, TypeFacts(name=name, mode=DESCRIBED))
        return self._made_up[name]

    def number_of(self, exactly: type) -> int:
        """The number of this very type, or -1 if the walk has not met it."""
        return self._numbers.get(id(exactly), -1)

    def numbers_of(self, *bases: type) -> list[int]:
        """The types met that are one of these or a subclass."""
        return [
            number
            for number, cls in enumerate(self.classes)
            if issubclass(cls, bases) and self.facts[number].name
        ]

    def excludes(self, cls: type) -> bool:
        try:
            return bool(self._excluded) and issubclass(cls, self._excluded)
        except TypeError:  # an abstract base class met a class that cannot be hashed
            return any(classes.inherits(cls, base) for base in self._excluded)

    def plan_for(self, cls: type) -> Plan:
        facts = facts_about(cls)
        is_excluded = id(cls) not in _NEVER_EXCLUDED and self.excludes(cls)
        if facts.is_program or is_excluded:
            self.number(cls, TypeFacts(name=""))  # only to keep the class alive
            return OUTSIDE, 0, 0, None
        return self._plan(cls, facts)

    def plan_for_root(self, cls: type) -> Plan:
        """The root is what the user asked about, whatever its type."""
        facts = facts_about(cls)
        return self._plan(cls, replace(facts, mode=0) if facts.is_program else facts)

    def _plan(self, cls: type, facts: TypeFacts) -> Plan:
        if self._class_attrs and cls is not Contents and (data := classes.data_attributes(cls)):
            self.class_data[id(cls)] = data
            facts = replace(facts, mode=facts.mode & ARRAY | DESCRIBED)
        if id(cls) not in self._numbers:
            self._numbers[id(cls)] = self.number(cls, facts)
        return self._numbers[id(cls)], facts.mode, facts.fixed_bytes, facts.measure


def is_namespace(mapping: dict[Any, Any]) -> bool:
    """Whether a dict that starts with "__name__" is a module's globals."""
    name = mapping.get("__name__")
    module = sys.modules.get(name) if type(name) is str else None
    if classes.is_a(module, ModuleType) and instances.instance_dict(module) is mapping:
        return True
    return "__builtins__" in mapping
