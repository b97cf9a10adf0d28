"""Decides, once for each type, how the walk treats its instances."""

import io
import weakref
from dataclasses import replace
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType
from typing import Any

import numpy as np

from ..._base.lazy import cached_property
from ..._runtime.cpython import classes, fields, instances, interpreter, published
from .. import adapters
from ..adapters.contents import Contents
from ..handles.kinds import may_hide_memory
from ..kernels.codes import (
    ABSORBS,
    ARRAY,
    DESCRIBED,
    DICT,
    FIELDS,
    READ_ONCE,
    SEQUENCE,
    STOP,
    TRAVERSE,
    VALUES,
    Plan,
    SplitDict,
)
from .scope import CONSTANT_TYPES, PROGRAM_TYPES, Scope
from .type_table import TypeFacts, TypeTable

# Some dicts are only an instance's attributes, so dicts are cut off after the walk instead.
_NEVER_EXCLUDED = {id(dict), id(SplitDict), id(Contents)}
CYTHON_FUNCTION = "cython_function_or_method"


_cache: dict[int, tuple[TypeFacts, int, weakref.ref[type]]] = {}


class Program:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        # The ids of objects that the walker stops at, though it expands others of their type.
        self.held: set[int] = set()
        self._libraries: set[int] = set()
        # Why it is not known whether some data is the program's or the root's.
        self.undecided: list[str] = []

    @cached_property
    def _in_use(self) -> set[int]:
        return published.namespaces_in_use()

    def is_imported(self, module: object) -> bool:
        name = (published.module_dict(module) or {}).get("__name__")
        is_itself = published.globals_of(name) is published.module_dict(module)
        return is_itself or id(module) in self._in_use

    def is_globals(self, mapping: dict[Any, Any]) -> bool:
        """Whether a dict is the globals of an imported module, or of code that is running."""
        if published.globals_of(mapping.get("__name__")) is mapping:
            return True
        return ("__builtins__" in mapping or "__spec__" in mapping) and id(mapping) in self._in_use

    def meet_library_class(self, cls: type) -> None:
        """Its instances may refer to what it and its module hold, such as a table of rules."""
        for base in classes.mro(cls)[:-1]:
            if id(base) in self._libraries:
                continue
            self._libraries.add(id(base))
            module = classes.module_name(base)
            if not (classes.is_python_class(base) and published.is_installed(module)):
                continue
            if not self._scope.class_attrs and published.is_published_class(base):
                self.held.update(map(id, classes.namespace(base).values()))
            if id(names := published.globals_of(module)) not in self._libraries:
                self._libraries.add(id(names))
                self.held.update(map(id, names.values()))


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
    measure = _trusted_sizeof(cls)
    fixed = instances.header_bytes(cls)
    if measure is vars(object)["__sizeof__"] and not classes.item_size(cls):
        fixed, measure = fixed + classes.basic_size(cls), None
    field_steps = () if describe else tuple(fields.hidden_from_collector(cls))
    return TypeFacts(
        name=name,
        mode=_mode(cls, native, described=describe is not None) | (FIELDS if field_steps else 0),
        field_steps=field_steps,
        fixed_bytes=fixed,
        measure=measure,
        describe=describe,
        lineage=tuple(map(_scope_name, classes.mro(cls))),
        is_users_class=classes.is_python_class(cls) and not classes.is_standard(cls),
        is_from_library=any(
            classes.is_python_class(base) and published.is_installed(classes.module_name(base))
            for base in classes.mro(cls)
        ),
        is_unpublished=not published.is_published_class(cls),
        has_dict=instances.has_dict_slot(cls),
        may_hide_memory=may_hide_memory(cls, described=describe is not None),
    )


def _itself(contents: Contents) -> Contents:
    return contents


def _scope_name(cls: type) -> str:
    """Each version of Cython has its own module for the class of its functions."""
    is_cython = classes.qualname(cls) == CYTHON_FUNCTION
    return CYTHON_FUNCTION if is_cython else classes.dotted_name(cls)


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
    is_plain = others and native is object and not interpreter.SHOWS_VALUES_TWICE
    return others | READ_ONCE if is_plain else others


def _as_part_of_program(cls: type, facts: TypeFacts) -> TypeFacts:
    if issubclass(cls, FunctionType | BuiltinFunctionType):
        # Their adapters leave out what is the program's. The collector shows it all, and faster.
        return replace(facts, mode=TRAVERSE, describe=None)
    if cls is CodeType:  # a third of a program's objects are such parts, which no report names
        return replace(facts, mode=facts.mode | ABSORBS, may_hide_memory=False)
    if facts.may_hide_memory and not PROGRAM_TYPES.isdisjoint(facts.lineage):
        return replace(facts, may_hide_memory=False)  # it points to its library's code
    return facts


class Planner:
    """Tells the walker what to do with each type that one walk meets."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.type_table, self.program = TypeTable(), Program(scope)
        # Whether any walked object can lead to a class, a module or code that is not the program's.
        self.may_have_met_code = False
        self._counts_libraries = scope.is_whole_program

    def plan_for(self, cls: type) -> Plan:
        facts = facts_about(cls)
        is_excluded = id(cls) not in _NEVER_EXCLUDED and self._scope.excludes(cls)
        if self._scope.stops_at_type(facts) or is_excluded:
            self.type_table.number(cls, TypeFacts(name=""))  # only to keep the class alive
            self.may_have_met_code |= facts.name not in CONSTANT_TYPES
            return STOP
        if self._scope.is_whole_program:
            facts = _as_part_of_program(cls, facts)
        return self._plan(cls, facts)

    def plan_for_root(self, cls: type) -> Plan:
        """The root is what the user asked about, whatever its type."""
        facts = facts_about(cls)
        if self._scope.stops_at_type(facts):
            facts, self._counts_libraries = replace(facts, mode=0), True
        return self._plan(cls, facts)

    def _plan(self, cls: type, facts: TypeFacts) -> Plan:
        self.may_have_met_code |= facts.is_unpublished or cls is FunctionType
        if facts.is_from_library and not (facts.describe or self._counts_libraries):
            self.program.meet_library_class(cls)
        wants_data = self._scope.class_attrs and cls is not Contents
        if wants_data and (data := classes.data_attributes(cls)):
            self.type_table.class_data[id(cls)] = data
            facts = replace(facts, mode=facts.mode & ARRAY | DESCRIBED)
        number = self.type_table.number_once(cls, facts)
        hidden = tuple(fields.hidden_from_collector(cls).values()) if facts.mode & FIELDS else ()
        return number, facts.mode, facts.fixed_bytes, facts.measure, hidden

    def stops_at_dict(self, mapping: dict[Any, Any]) -> bool:
        return not self._scope.is_whole_program and self.program.is_globals(mapping)
