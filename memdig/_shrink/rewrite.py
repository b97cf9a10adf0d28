"""Rewriting an HDF5 file: its links in order, then what refers to other objects."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Iterator

import h5py
from h5py import h5f, h5o, h5p

from .._base.progress import Progress
from .._stores.hdf5.dataset import Dataset
from .._stores.hdf5.files import HDF5_ERRORS
from .._stores.hdf5.heaps import GlobalHeaps
from .._stores.hdf5.places import Places
from .._stores.hdf5.walk import Entry, address, walk
from .attributes import copy_attributes
from .copying import copy_references
from .datasets import DatasetWriter
from .links import copy_link, ordered_like
from .named_types import NamedTypes
from .pipeline import Pipeline
from .plan import CannotRewrite, Options, Outcome
from .references import References


def file_versions(source: h5py.File) -> list[int]:
    """The format versions to try: the source's own, so that its readers can read the copy, and
    then one that has room for any attribute.
    """
    superblock = source.id.get_create_plist().get_version()[0]
    if superblock >= 3:
        return [h5f.LIBVER_V110]
    return [h5f.LIBVER_V18] if superblock == 2 else [h5f.LIBVER_EARLIEST, h5f.LIBVER_V18]


def rewrite(
    source: h5py.File, path: str, options: Options, version: int, progress: Progress
) -> dict[str, Outcome]:
    """Write the new file at `path`. Returns what became of each dataset, by each of its paths."""
    old = Places(source.id)
    entries = list(walk(old, creation_order=True))
    paths, heaps = _all_paths(entries), GlobalHeaps(source, old, entries)
    with _created(source, path, version) as dest:
        new, named_types = Places(dest.id), NamedTypes(dest.id)
        writer = DatasetWriter(old, new, named_types, heaps, options, progress)
        with writer, Pipeline() as pipeline:
            for entry in entries:
                if entry.kind == "dataset":
                    writer.write(entry, paths[entry.name], pipeline)
                else:
                    pipeline.then(functools.partial(copy_link, entry, old, new, named_types))
        names = {entry.address: entry.name for entry in entries if entry.address is not None}
        names[address(source["/"].id)] = b""
        references = References(old, new, names)
        for name in writer.with_references:
            copy_references(Dataset(*old.of(name)), new.open(name), references)
        for name in names.values():
            if h5o.get_info(*old.of(name)).num_attrs:
                narrowed = writer.narrowed.get(name)
                copy_attributes(
                    old.open(name), new.open(name), named_types, references, heaps, narrowed
                )
            _copy_comment(name, old, new)
    _copy_user_block(source, path)
    return {path: writer.outcomes[name] for name in writer.outcomes for path in paths[name]}


def _all_paths(entries: list[Entry]) -> dict[bytes, list[str]]:
    """Each object's first path and its other hard links."""
    paths = defaultdict(list)
    for entry in entries:
        if entry.kind == "unreadable":
            raise CannotRewrite(f"{entry.path or '/'} cannot be opened: {entry.problem}")
        paths[entry.target if entry.kind == "hard" else entry.name].append(entry.path)
    return paths


@contextlib.contextmanager
def _created(source: h5py.File, path: str, version: int) -> Iterator[h5py.File]:
    creation = ordered_like(source["/"].id, h5p.FILE_CREATE)
    creation.set_userblock(source.userblock_size)
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_libver_bounds(version, h5f.LIBVER_LATEST)
    # Data held back in these buffers is written as a dataset closes. If the disk is full then,
    # h5py cannot raise, and HDF5 crashes later.
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 1.0)
    dest = h5py.File(h5f.create(os.fsencode(path), h5f.ACC_TRUNC, creation, access))
    try:
        yield dest
    except BaseException:
        with contextlib.suppress(*HDF5_ERRORS):  # the first error is the one to report
            dest.close()
        raise
    dest.close()


def _copy_comment(name: bytes, source: Places, dest: Places) -> None:
    group, link = source.of(name)
    if comment := group.get_comment(link):
        dest.of(name)[0].set_comment(link, comment)


def _copy_user_block(source: h5py.File, path: str) -> None:
    left = source.userblock_size
    with open(source.filename, "rb") as old, open(path, "rb+") as new:
        while left and (data := old.read(min(left, 1 << 20))):
            left -= new.write(data)
