"""Why a dataset's values cannot be read, as far as can be told without reading them."""

import os
from collections.abc import Iterator

import h5py

from ..._base.errors import InputError
from ..plain import decode
from .dataset import Dataset
from .files import HDF5_ERRORS, locate, open_file, reason
from .walk import address

_Trail = frozenset[tuple[str, int]]

_LZO = 305
_IN_HDF5PLUGIN = {307, 32001, 32004, 32008, 32013, 32015, 32017, 32018, 32024, 32026, 32028, 32033}


def obstacle(file: h5py.File, dataset: Dataset, trail: _Trail = frozenset()) -> str | None:
    """The reason, as a clause. `trail` holds the virtual datasets that led to this one."""
    if missing := dataset.missing_filters():
        return _needs(missing)
    if not dataset.is_virtual:
        return None
    # HDF5 reads a missing source as fill values without a word, and crashes on a loop.
    identity = os.path.realpath(file.filename), address(dataset.id)
    if identity in trail:
        return "it is a virtual dataset that is its own source"
    for file_name, name in virtual_sources(dataset):
        if problem := _source_obstacle(file, file_name, name, trail | {identity}):
            return f"its virtual source {decode(file_name)}:{decode(name)} {problem}"
    return None


def _needs(missing: dict[int, str]) -> str:
    names = (f"{name} (number {n})" if name else f"number {n}" for n, name in missing.items())
    if missing.keys() <= _IN_HDF5PLUGIN:
        hint = "most filters come with: pip install hdf5plugin"
    elif _LZO in missing:
        hint = "only PyTables has it, so convert with 'ptrepack --complib zlib --complevel 4'"
    else:
        hint = "set HDF5_PLUGIN_PATH to the folder of its plugin, if hdf5plugin does not have it"
    return f"it needs the filter {' and '.join(names)}; {hint}"


def virtual_sources(dataset: Dataset) -> Iterator[tuple[str, str]]:
    """The file and dataset names that a virtual dataset maps; of a numbered series, the first."""
    plist = dataset.plist
    pairs = (
        (plist.get_virtual_filename(at), plist.get_virtual_dsetname(at))
        for at in range(plist.get_virtual_count())
    )
    for file_name, name in dict.fromkeys(pairs):
        yield _first_of_series(file_name), _first_of_series(name)


def _first_of_series(pattern: str) -> str:
    return "%".join(piece.replace("%b", "0") for piece in pattern.split("%%"))


def _source_obstacle(file: h5py.File, file_name: str, name: str, trail: _Trail) -> str | None:
    path = (
        file.filename if file_name == "." else locate(file_name, file.filename, "HDF5_VDS_PREFIX")
    )
    if path is None:
        return "is missing"
    try:
        with open_file(path) as source:
            if name not in source:
                return "is missing"
            problem = obstacle(source, Dataset(source.id, name.encode()), trail)
    except InputError as error:
        problem = str(error)
    except HDF5_ERRORS as error:
        problem = reason(error)
    return problem and f"cannot be read: {problem}"
