"""xarray objects, named by variable. A lazy variable holds no data, and stays lazy."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._runtime import ndarrays
from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.references import item_step, member_references
from .contents import Contents


def _slots(obj: object) -> dict[str, Any]:
    return dict(member_references(obj))


def _variable(variable: object) -> Contents:
    slots = _slots(variable)
    stored = data = slots["._data"]
    while classes.module_name(type(data)) == "xarray.core.indexing" and ".array" in _slots(data):
        data = _slots(data)[".array"]
    if classes.is_a(data, np.ndarray):
        values = ndarrays.plain(data)
        return Contents(
            backing=[data],
            internals={"._data": stored} if stored is not data else {},
            shape=values.shape,
            dtype=str(values.dtype),
            nbytes=values.nbytes,
            read=lambda: values,
        )
    if classes.library(type(data)) == "pandas":
        return Contents(children={".to_index()": data}, internals={"._data": stored})
    return Contents()


def _named(prefix: str, variables: dict[Any, object]) -> list[tuple[str, object]]:
    named = enumerate(list(variables.items()))
    return [(prefix + item_step(name, at), variable) for at, (name, variable) in named]


def _dataset(dataset: object) -> Contents:
    slots = _slots(dataset)
    return Contents(children=_named("", slots["._variables"]), internals=slots)


def _data_array(array: object) -> Contents:
    slots = _slots(array)
    variable = slots.pop("._variable")
    row = _variable(variable)
    return replace(
        row,
        children=_named(".coords", slots["._coords"]),
        backing=[variable] if row.shape is not None else [],
        internals=slots if row.shape is not None else {**slots, ".variable": variable},
    )


def _file_manager(manager: object) -> Contents:
    """Its cache is the whole process's open files. Its arguments may be a file in memory."""
    return Contents(children={"._args": instances.attributes(manager)["_args"]}, sealed=True)


ADAPTERS = {
    "xarray.DataArray": _data_array,
    "xarray.Dataset": _dataset,
    "xarray.Variable": _variable,
    "xarray.backends.file_manager.CachingFileManager": _file_manager,
}
