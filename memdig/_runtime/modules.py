"""Asking libraries that the program has imported, and never importing one."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

# `vars` would wake a lazy module.
_dict_of: Callable[[object], dict[str, Any]] = vars(ModuleType)["__dict__"].__get__


def imported(module_name: str, name: str) -> Any:
    """A function of a library, or None if that is not wholly imported, or is a test's stand-in."""
    if is_being_imported(module_name) or is_being_imported(module_name.partition(".")[0]):
        return None
    return _namespace(module_name).get(name)


def is_being_imported(module_name: str) -> bool:
    """Whether a thread is still running the module's body."""
    return getattr(_namespace(module_name).get("__spec__"), "_initializing", False) is True


def _namespace(module_name: str) -> dict[str, Any]:
    module = sys.modules.get(module_name)
    return _dict_of(module) if issubclass(type(module), ModuleType) else {}
