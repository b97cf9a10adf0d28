"""Adapters describe objects whose memory or names the walk cannot see for itself.

A library's file may define `ADAPTERS`, from dotted class name to `describe(obj) -> Contents`;
`FORMULAS`, likewise to an estimate of what is behind a handle; `SMALL`, the name prefixes of native
classes known to hide no memory worth counting; and `RETURNS_PAGES`, whether the library's own
allocator gives freed pages back at once. The file is imported when the walk first meets a class of
that library, and never before the program's own import of it has ended.
"""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from ..._base.errors import InputError, InputTypeError
from ..._runtime.cpython import classes
from ..._runtime.cpython.published import resolve
from ..._runtime.modules import is_being_imported
from ..._runtime.ndarrays import is_cython_view
from .contents import Contents

if TYPE_CHECKING:
    from .formula import Formula

Describe = Callable[[Any], Contents]
D = TypeVar("D")

# A library's folder is named after it, and so is its file, with an underscore at the end.
_LIBRARIES = {
    file.name.removesuffix("_"): file.name
    for file in pkgutil.iter_modules(__path__)
    if file.ispkg or file.name.endswith("_")
}
_FILES = {
    **{name: name for name in _LIBRARIES},
    **{f"_{name}": name for name in _LIBRARIES},  # its extension module
    "PIL": "pillow",
    "jaxlib": "jax",
}
_IMPORTED_AS = {name: [each for each in _FILES if _FILES[each] == name] for name in _LIBRARIES}

_by_class: dict[int, tuple[type, Describe]] = {}
_by_name: dict[str, Describe] = {}
# Goes up whenever what was found for a class may no longer hold.
registrations = 0


def register(cls_or_dotted_name: type | str) -> Callable[[D], D]:
    """Decorate `describe(obj) -> Contents` to tell memdig what a type and its subclasses hold.

    The last registration for a class wins, and it wins over memdig's own adapter.

    Args:
        cls_or_dotted_name: The class, or a name such as "package.Class", which saves importing
            the package.

    Example:
        >>> import memdig
        >>> class Texture:
        ...     pixels = 1024 * 1024
        >>> @memdig.register(Texture)
        ... def describe(texture):
        ...     return memdig.Contents(buffers=[(None, 4 * texture.pixels, "device")])
        >>> memdig.dig(Texture()).by_kind["device"]
        4194304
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
            _by_class.pop(id(resolve(target)), None)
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
        if describe := _match(_by_name, base) or _match(_table(base, "ADAPTERS"), base):
            return describe
    return _by_shape(cls) or _excuse(cls)


def find_formula(cls: type) -> "Formula | None":
    """What estimates the native bytes behind instances of a class."""
    for base in classes.mro(cls):
        formulas: Mapping[str, Formula] = _table(base, "FORMULAS")
        if formula := _match(formulas, base):
            return formula
    return None


def is_known_small(cls: type) -> bool:
    return classes.dotted_name(cls).startswith(_table(cls, "SMALL") or ())


def returns_pages(cls: type) -> bool:
    return bool(_table(cls, "RETURNS_PAGES"))


def hooks(name: str) -> list[Any]:
    """What the library files that are loaded so far define under this name."""
    files = filter(None, map(globals().get, _LIBRARIES.values()))  # an import binds its name here
    return [vars(file)[name] for file in files if name in vars(file)]


def _by_shape(cls: type) -> Describe | None:
    """Adapters for native classes that have no module to be found by."""
    describe: Describe | None = None
    if is_cython_view(cls):
        describe = getattr(_load("numpy"), "describe_go_between", None)
    elif "torch" in sys.modules and classes.lookup(cls, "_sequence_nr") is not classes.MISSING:
        describe = getattr(_load("torch"), "autograd_adapter", lambda _: None)(cls)
    elif "scipy" in sys.modules and classes.dotted_name(cls) == "SuperLU":
        describe = getattr(_load("scipy"), "describe_superlu", None)
    elif "PIL.Image" in sys.modules and classes.dotted_name(cls) == "ImagingCore":
        describe = getattr(_load("pillow"), "describe_pixels", None)
    return describe


def _excuse(cls: type) -> Describe | None:
    """For a class whose library's file could not be imported: say that its size is not known."""
    for base in classes.mro(cls):
        if isinstance(reason := _file_for(base), str):
            return lambda _: Contents(unmeasured=reason)
    return None


def _table(cls: type, name: str) -> Any:
    return getattr(_file_for(cls), name, {})


def _file_for(cls: type) -> ModuleType | str | None:
    if cls is object:  # every class's last base, which has no adapter
        return None
    library = classes.library(cls)
    if library in _FILES and library in sys.modules:
        return _load(_FILES[library])
    return _load("stdlib") if classes.is_standard(cls) else None


def _load(name: str) -> ModuleType | str:
    """A library's file, or why it cannot be imported.

    To import a part of a library that another thread is importing can fail in either thread.
    """
    global registrations
    for library in _IMPORTED_AS.get(name, ()):
        if is_being_imported(library):
            registrations += 1
            return f"{library} was still being imported"
    return _import(name)


@functools.cache
def _import(name: str) -> ModuleType | str:
    try:
        return importlib.import_module(f"{__name__}.{_LIBRARIES.get(name, name + '_')}")
    except MemoryError:
        raise
    except Exception as error:
        return f"memdig's adapter does not work with this {name}: {type(error).__name__}: {error}"


def _match(adapters: Mapping[str, D], cls: type) -> D | None:
    """A class answers to the name it was defined under, and to any it is exported under."""
    if not adapters:
        return None
    defined = f"{classes.module_name(cls)}.{classes.qualname(cls)}"
    # memdig's own tables call each class by its own name, and looking all of them up is slow.
    ending = "" if adapters is _by_name else defined.rpartition(".")[2]
    for name, describe in reversed(list(adapters.items())):
        if name == defined or (name.endswith(ending) and resolve(name) is cls):
            return describe
    return None
