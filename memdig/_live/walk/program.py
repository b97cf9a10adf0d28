"""What one walk knows to be the program's by name: imported modules, and libraries' globals."""

from functools import cached_property
from typing import Any

from ..._introspect import classes, published
from .scope import Scope


class Program:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        # The ids of objects that the walker stops at, though it expands others of their type.
        self.held: set[int] = set()
        self._libraries: set[int] = set()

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
