"""The TOML files in which cute-shm describes a project's arrays."""

import ast
import math
import os
import tomllib
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..._base.errors import InputError

DIRECTORY = Path("/tmp/cute-shm")
_PREFIX, _SUFFIX = "cute-shm.", ".toml"


@dataclass(frozen=True, kw_only=True)
class SharedArray:
    path: str
    parent: str
    segment: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    attrs: dict[str, Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True, kw_only=True)
class Project:
    groups: list[tuple[str, str]]
    """Each group's path and its parent's, parents first."""
    arrays: list[SharedArray]


def metadata_file(name: str) -> Path:
    return DIRECTORY / f"{_PREFIX}{name}{_SUFFIX}"


def exists(name: str) -> bool:
    return "/" not in name and os.path.isfile(metadata_file(name))


def names() -> list[str]:
    files = sorted(DIRECTORY.glob(f"{_PREFIX}*{_SUFFIX}"))
    return [file.name[len(_PREFIX) : -len(_SUFFIX)] for file in files if file.is_file()]


def load(name: str) -> Project:
    file = metadata_file(name)
    try:
        tables = deque([("", tomllib.loads(file.read_text(encoding="utf-8-sig")))])
    except (ValueError, RecursionError) as error:
        raise InputError(f"its metadata, {file}, is not valid TOML: {error}") from None
    project = Project(groups=[], arrays=[])
    while tables:
        parent, table = tables.popleft()
        for key, value in table.items():
            path = f"{parent}/{key}"
            if not isinstance(value, dict):
                raise InputError(f"its metadata, {file}, has no array or group at {path}")
            if isinstance(value.get("shm_name"), str):
                project.arrays.append(_array(path, parent, value, file))
            else:
                project.groups.append((path, parent))
                tables.append((path, value))
    return project


def _array(path: str, parent: str, table: dict[str, Any], file: Path) -> SharedArray:
    try:
        shape, dtype = tuple(table["shape"]), table["dtype"]
        if not all(type(side) is int and side >= 0 for side in shape):
            raise ValueError(shape)
        return SharedArray(
            path=path,
            parent=parent,
            segment=os.fsdecode(table["shm_name"].lstrip("/").encode()),
            shape=shape,
            # The text of a record type is a Python literal.
            dtype=np.dtype(ast.literal_eval(dtype) if dtype[0] in "[{(" else dtype),
            attrs=dict(table.get("attrs", {})),
        )
    except (LookupError, TypeError, ValueError, SyntaxError):
        raise InputError(f"its metadata, {file}, has no valid shape and dtype at {path}") from None
