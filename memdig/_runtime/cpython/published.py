"""Whether the program knows an object by name, so that it lives whoever else refers to it."""

import _thread
import atexit
import gc
import sys
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

from . import classes, frames, instances

module_dict = vars(ModuleType)["__dict__"].__get__

_INSTALL_FOLDERS = ("site-packages", "dist-packages")
_MOST_PER_THREAD = 10_000


def globals_of(module_name: object) -> Mapping[str, Any]:
    """An imported module's globals, without waking a lazy one; else nothing."""
    module = sys.modules.get(module_name) if type(module_name) is str else None
    return (module_dict(module) or {}) if classes.is_a(module, ModuleType) else {}


def resolve(dotted_name: str) -> object:
    """Look a name up among the imported modules and their classes."""
    module, _, name = dotted_name.rpartition(".")
    if not module:
        return None
    owner: Any = sys.modules.get(module)
    if owner is None:
        owner = resolve(module)
    if classes.is_a(owner, ModuleType):
        return (module_dict(owner) or {}).get(name)
    return classes.namespace(owner).get(name) if classes.is_a(owner, type) else None


def is_published_class(cls: type) -> bool:
    if not classes.is_python_class(cls):
        return True
    return resolve(f"{classes.module_name(cls)}.{str.__str__(classes.qualname(cls))}") is cls


def is_published_function(function: FunctionType) -> bool:
    module = function.__module__
    name = str.__str__(function.__qualname__)
    return type(module) is str and resolve(f"{module}.{name}") is function


def is_published_logger(logger: object) -> bool:
    """Whether `logging.getLogger` gives it."""
    root, name = globals_of("logging")["root"], instances.attributes(logger).get("name")
    return logger is root or (type(name) is str and root.manager.loggerDict.get(name) is logger)


def is_installed(module_name: str) -> bool:
    """Whether a module is part of an installed library, rather than of the user's own code."""
    path = globals_of(module_name).get("__file__")
    return type(path) is str and any(folder in path for folder in _INSTALL_FOLDERS)


def per_thread_state(module_name: str) -> list[int]:
    """The ids of what an installed module keeps in its `threading.local`s."""
    values = list(globals_of(module_name).values()) if is_installed(module_name) else []
    level = [each for each in values if classes.is_a(each, _thread._local)]
    found: list[int] = []
    while level and len(found) < _MOST_PER_THREAD:
        referents = gc.get_referents(*level)
        found += map(id, referents)
        level = [each for each in referents if type(each) is dict]
    return found


def namespaces_in_use() -> set[int]:
    """The ids of the imported modules, of their globals, and of the globals of running code."""
    modules = [module for module in list(sys.modules.values()) if classes.is_a(module, ModuleType)]
    found = {*map(id, modules), *map(id, map(module_dict, modules))}
    # No variable ends up holding this very frame, which would keep its callers' alive in a cycle.
    for stack in map(frames.callers, sys._current_frames().values()):
        while stack:
            found.add(id(stack.pop().f_globals))
    return found


def exit_handlers(held: object) -> list[Any] | None:
    """If this is the list in which `atexit` keeps them since 3.14, their parts."""
    if type(held) is not list or not 0 < len(held) == atexit._ncallbacks():
        return None
    entries = held.copy()
    if all(type(e) is tuple and len(e) == 3 and type(e[1]) is tuple for e in entries):
        return [part for entry in entries for part in entry]
    return None
