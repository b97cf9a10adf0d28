"""Rewriting an HDF5 file: its links in order, then what refers to other objects."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import h5py
from h5py import h5f, h5g, h5o, h5p, h5t

from .._base.progress import Progress
from .._stores.hdf5.dataset import Dataset
from .._stores.hdf5.files import HDF5_ERRORS
from .._stores.hdf5.places import Places
from .._stores.hdf5.walk import Entry, address, walk
from .attributes import copy_attributes
from .copying import copy_references
from .datasets import DatasetWriter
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
    paths = _all_paths(entries)
    with _created(source, path, version) as dest:
        new, named_types = Places(dest.id), NamedTypes(dest.id)
        writer = DatasetWriter(old, new, named_types, options, progress)
        with writer, Pipeline() as pipeline:
            for entry in entries:
                if entry.kind == "dataset":
                    writer.write(entry, paths[entry.name], _link_options(entry), pipeline)
                else:
                    pipeline.then(functools.partial(_link, entry, old, new, named_types))
        names = {entry.address: entry.name for entry in entries if entry.address is not None}
        names[address(source["/"].id)] = b""
        references = References(old, new, names)
        for name in writer.with_references:
            copy_references(Dataset(*old.of(name)), new.open(name), references)
        for name in names.values():
            if h5o.get_info(*old.of(name)).num_attrs:
                narrowed = writer.narrowed.get(name)
                copy_attributes(old.open(name), new.open(name), named_types, references, narrowed)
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
    creation = _ordered_like(source["/"].id, h5p.FILE_CREATE)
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


def _link(entry: Entry, source: Places, dest: Places, named_types: NamedTypes) -> None:
    (group, name), options = dest.of(entry.name), _link_options(entry)
    if entry.kind == "group":
        h5g.create(group, name, options, _ordered_like(source.open(entry.name), h5p.GROUP_CREATE))
    elif entry.kind == "type":
        h5o.link(named_types.counterpart(source.open(entry.name)), group, name, options)
    elif entry.kind == "hard":
        group.links.create_hard(name, *dest.of(entry.target), options)
    elif entry.kind == "soft":
        group.links.create_soft(name, entry.target, options)
    else:
        group.links.create_external(name, os.fsencode(entry.file), entry.target, options)


def _copy_comment(name: bytes, source: Places, dest: Places) -> None:
    group, link = source.of(name)
    if comment := group.get_comment(link):
        dest.of(name)[0].set_comment(link, comment)


def _ordered_like(group: Any, plist_class: Any) -> Any:
    """Creation options that keep track of the order of links and attributes if `group` does."""
    old, new = group.get_create_plist(), h5p.create(plist_class)
    new.set_link_creation_order(old.get_link_creation_order())
    new.set_attr_creation_order(old.get_attr_creation_order())
    new.set_obj_track_times(False)
    return new


def _link_options(entry: Entry) -> Any:
    options = h5p.create(h5p.LINK_CREATE)
    options.set_char_encoding(h5t.CSET_UTF8 if entry.utf8 else h5t.CSET_ASCII)
    return options


def _copy_user_block(source: h5py.File, path: str) -> None:
    left = source.userblock_size
    with open(source.filename, "rb") as old, open(path, "rb+") as new:
        while left and (data := old.read(min(left, 1 << 20))):
            left -= new.write(data)
