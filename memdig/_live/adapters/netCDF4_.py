"""netCDF4's files are known by a number, behind which the library keeps its caches."""

import os
from typing import Any

import netCDF4

from ..._model.units import format_size
from .contents import Contents
from .formula import Measurable

_IN_MEMORY = "Its file is kept in memory by netCDF."


def _dataset(dataset: Any) -> Contents:
    """Groups and variables lead here, to the file's root."""
    if dataset.parent is not None or not netCDF4.Dataset.isopen(dataset):
        return Contents()
    path = netCDF4.Dataset.filepath(dataset)
    if "://" not in path and not os.path.exists(path):
        return Contents(unmeasured=_IN_MEMORY)
    limit = format_size(netCDF4.get_chunk_cache()[0])
    return Contents(
        estimate=Measurable(
            f"netCDF's caches are not counted: by default up to {limit} for each chunked variable."
        )
    )


ADAPTERS = {"netCDF4.Dataset": _dataset}
