"""The other files that an HDF5 file leans on, which a copy elsewhere may not find."""

import os
from collections.abc import Iterator

import h5py

from .._base.errors import InputError
from .._model.nodes import all_nodes
from .._model.records import Measurement
from .._stores.hdf5.dataset import Dataset
from .._stores.hdf5.files import locate
from .._stores.hdf5.obstacles import virtual_sources
from .._stores.hdf5.places import Places
from .._stores.hdf5.walk import walk


def notes_on_other_files(source: h5py.File, report: Measurement, dest: str) -> list[str]:
    """Warn of files that `dest` will not find, and refuse to replace one of them."""
    lost = []
    for name, variable in dict.fromkeys(_file_names(source, report)):
        if (found := locate(name, source.filename, variable)) is None:
            continue
        if os.path.exists(dest) and os.path.samefile(found, dest):
            raise InputError("the source keeps data in it; choose another name")
        from_dest = locate(name, dest, variable)
        if from_dest is None or not os.path.samefile(found, from_dest):
            lost.append(name)
    if not lost:
        return []
    more = f" and {len(lost) - 1:,} more" if len(lost) > 1 else ""
    return [f"The file refers to {lost[0]!r}{more}, which it will not find from its new folder."]


def _file_names(source: h5py.File, report: Measurement) -> Iterator[tuple[str, str]]:
    """Each stored file name, with the environment variable that tells HDF5 where to look."""
    elsewhere = {f.path for f in report.findings if f.code in ("virtual", "external")}
    if not elsewhere and "h5py.ExternalLink" not in {node.type for node in all_nodes(report.root)}:
        return
    places = Places(source.id)
    for entry in walk(places):
        if entry.kind == "external":
            yield entry.file, "HDF5_EXT_PREFIX"
        elif entry.kind == "dataset" and entry.path in elsewhere:
            dataset = Dataset(*places.of(entry.name))
            for at in range(dataset.plist.get_external_count()):
                yield os.fsdecode(dataset.plist.get_external(at)[0]), "HDF5_EXTFILE_PREFIX"
            if dataset.is_virtual:
                yield from ((name, "HDF5_VDS_PREFIX") for name, _ in virtual_sources(dataset))
