"""Making groups, named types and the links that lead to no new object."""

import os
from typing import Any

from h5py import h5g, h5o, h5p, h5t

from .._stores.hdf5.places import Places
from .._stores.hdf5.walk import Entry
from .named_types import NamedTypes


def copy_link(entry: Entry, source: Places, dest: Places, named_types: NamedTypes) -> None:
    (group, name), options = dest.of(entry.name), link_options(entry)
    if entry.kind == "group":
        h5g.create(group, name, options, ordered_like(source.open(entry.name), h5p.GROUP_CREATE))
    elif entry.kind == "type":
        h5o.link(named_types.counterpart(source.open(entry.name)), group, name, options)
    elif entry.kind == "hard":
        group.links.create_hard(name, *dest.of(entry.target), options)
    elif entry.kind == "soft":
        group.links.create_soft(name, entry.target, options)
    else:
        group.links.create_external(name, os.fsencode(entry.file), entry.target, options)


def ordered_like(group: Any, plist_class: Any) -> Any:
    """Creation options that keep track of the order of links and attributes if `group` does."""
    old, new = group.get_create_plist(), h5p.create(plist_class)
    new.set_link_creation_order(old.get_link_creation_order())
    new.set_attr_creation_order(old.get_attr_creation_order())
    new.set_obj_track_times(False)
    return new


def link_options(entry: Entry) -> Any:
    if not entry.utf8:
        return None
    options = h5p.create(h5p.LINK_CREATE)
    options.set_char_encoding(h5t.CSET_UTF8)
    return options
