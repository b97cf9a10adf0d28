"""Adapters describe objects whose memory or names the walk cannot see for itself.

A library's file defines `ADAPTERS`, from dotted class name to `describe(obj) -> Contents`. It may
define `SMALL`, the name prefixes of native classes known to hide no memory worth counting. The file
is imported when the walk first meets a class of that library, so the user has imported it already.
"""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeVar

from ..._base.errors import InputError, InputTypeError
from ..._introspect import classes
from ..._introspect.ndarrays import is_cython_view
from .contents import Contents

Describe = Callable[[Any], Contents]
D = TypeVar("D", bound=Describe)

# A library's file is named after it, with an underscore at the end.
_FILES = {
    **{
        file.name[:-1]: file.name[:-1]
        for file in pkgutil.iter_modules(__path__)
        if file.name.endswith("_")
    },
    "PIL": "pillow",
    "_ctypes": "ctypes",
    "jaxlib": "jax",
}

_by_class: dict[int, tuple[type, Describe]] = {}
_by_name: dict[str, Describe] = {}
registrations = 0


def register(cls_or_dotted_name: type | str) -> Callable[[D], D]:
    """Decorate `describe(obj) -> Contents` to tell memdig what a type and its subclasses hold.

    A dotted name such as "package.Class" saves importing the package. The last registration for a
    class wins, and it wins over memdig's own adapter.
    """
    target = cls_or_dotted_name
    if not isinstance(target, type | str):
        raise InputTypeError(
            f"register takes a class or its dotted name, not {type(target).__name__}; "
            "write @memdig.register(MyClass)"
        )
    if isinstance(target, str) and ("." not in target or not all(target.split("."))):
        raise InputError(f"{target!r} is not a dotted name; write it as 'package.Class'")

    def add(describe: D) -> D:
        global registrations
        if not callable(describe):
            raise InputTypeError(f"register decorates a function, not {type(describe).__name__}")
        if isinstance(target, str):
            _by_class.pop(id(_resolve(target)), None)
            _by_name.pop(target, None)
            _by_name[target] = describe
        else:
            _by_class[id(target)] = target, describe
        registrations += 1
        return describe

    return add


def find(cls: type) -> Describe | None:
    """The adapter for the nearest of a class and its bases."""
    for base in classes.mro(cls):
        if id(base) in _by_class:
            return _by_class[id(base)][1]
        if describe := _match(_by_name, base):
            return describe
        if (file := _file_for(base)) and (describe := _match(file.ADAPTERS, base)):
            return describe
    return _by_shape(cls)


def _by_shape(cls: type) -> Describe | None:
    """Adapters for native classes that have no module to be found by."""
    describe: Describe | None = None
    if is_cython_view(cls):
        describe = _load("numpy").describe_go_between
    elif "torch" in sys.modules and classes.lookup(cls, "_sequence_nr") is not classes.MISSING:
        describe = _load("torch").autograd_adapter(cls)
    elif "scipy" in sys.modules and classes.dotted_name(cls) == "SuperLU":
        describe = _load("scipy").describe_superlu
    elif "PIL.Image" in sys.modules and classes.dotted_name(cls) == "ImagingCore":
        describe = _load("pillow").describe_pixels
    return describe


def is_known_small(cls: type) -> bool:
    return classes.dotted_name(cls).startswith(getattr(_file_for(cls), "SMALL", ()))


def _file_for(cls: type) -> ModuleType | None:
    library = classes.library(cls)
    if library in _FILES and library in sys.modules:
        return _load(_FILES[library])
    return _load("stdlib") if classes.is_standard(cls) else None


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}_")


def _match(adapters: Mapping[str, Describe], cls: type) -> Describe | None:
    """A class answers to the name it was defined under, and to any it is exported under."""
    defined = f"{classes.module_name(cls)}.{classes.qualname(cls)}"
    for name, describe in reversed(list(adapters.items())):
        if name == defined or _resolve(name) is cls:
            return describe
    return None


def _resolve(dotted_name: str) -> object:
    """Look a name up among the imported modules, without waking a lazy one."""
    module, _, name = dotted_name.rpartition(".")
    if not module:
        return None
    owner: Any = sys.modules.get(module) or _resolve(module)
    if classes.is_a(owner, ModuleType):
        return vars(ModuleType)["__dict__"].__get__(owner).get(name)
    return classes.namespace(owner).get(name) if classes.is_a(owner, type) else None
