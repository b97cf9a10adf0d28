"""Pickled results outlive the package's layout.

A result pickles as a call of `memdig._restore` with its class's bare name. Its fields are then a
stored format: one may be added if it has a default, but none may be renamed or change its meaning.
"""

import copyreg
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

C = TypeVar("C", bound=type)

# Where the private classes that pickles name are today. The rest are found among the public names.
_HOMES = {
    "ArrayRows": "_build.rows",
    "FileError": "_base.files",
    "FrozenDict": "_model.records",
    "InputError": "_base.errors",
    "InputTypeError": "_base.errors",
    "MissingFileError": "_base.files",
    "PathTable": "_build.rows",
    "Run": "_model.process",
    "Text": "_render.text.terminal",
    "Timeline": "_model.process",
}

# The modules of version 0.1.0 that its pickles name, and that are gone.
_MOVED = {
    f"memdig.{name}"
    for name in (
        *("_api_compare", "_api_reports", "_contents", "_diff_records", "_errors", "_records"),
        *("_report", "_text_files", "_graph", "_graph.path_table"),
        *("_sources", "_sources.objects", "_sources.objects.rows"),
    )
}


def pickles_by_name(cls: C) -> C:
    """Decorate a class of results. A user's subclass still pickles in the usual way."""
    copyreg.pickle(cls, _reduce)
    return cls


def _reduce(result: Any) -> Any:
    name = type(result).__name__
    if isinstance(result, dict | str):
        return _restore, (name, dict(result) if isinstance(result, dict) else str(result))
    return _restore, (name,), vars(result)


def _restore(name: str, *contents: object) -> object:
    cls = _class_named(name)
    return cls(*contents) if contents else cls.__new__(cls)


_restore.__module__ = "memdig"


def _class_named(name: str) -> Any:
    return getattr(import_module(f"memdig.{_HOMES.get(name, '_public')}"), name)


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[:1].isupper():
            raise AttributeError(name)
        return _class_named(name)


class _MovedModules:
    """The import system asks this last, so it costs other imports nothing."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in _MOVED else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It has no code of its own."""


sys.meta_path.append(_MovedModules())
