"""Asking libraries that the program has imported, and never importing one."""

import sys
from types import ModuleType
from typing import Any


def imported(module_name: str, name: str) -> Any:
    """A function of a library, or None if that is not imported, or is only a test's stand-in."""
    module = sys.modules.get(module_name)
    return vars(module).get(name) if issubclass(type(module), ModuleType) else None
